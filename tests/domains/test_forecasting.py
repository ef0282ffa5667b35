from dataclasses import replace

import pytest
import torch
from scipy.ndimage import uniform_filter1d
from torch import nn

from adaprl import pairwise_loss
from benchmarks.catalog.index import BUILT_IN
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.options import StudyOptions
from benchmarks.studies import forecasting
from benchmarks.timeseries import backbone, networks
from benchmarks.timeseries.sparsity import masked_pairs, pair_by_pair


def small(name, **changes):
    variant = {"backbone": name, "horizon": 5}
    settings = BUILT_IN.protocol(BUILT_IN.trained("ettm2"), "smoke", variant).settings
    torch.manual_seed(0)
    return replace(settings, **{"lookback": 12, "layers": 2} | changes)


@pytest.mark.parametrize("name", BUILT_IN.backbones)
@pytest.mark.parametrize("gaussian", [False, True])
def test_every_backbone_forecasts_in_its_inputs_units(name, gaussian):
    network = backbone.builder(BUILT_IN.backbone(name), small(name))(gaussian).eval()
    values, calendar = torch.randn(3, 2, 12), torch.rand(3, 4, 12)
    values[0, 1] = 7.0  # a flat window
    output = network(values, calendar)
    assert output.prediction.shape == (3, 5, 2) and output.prediction.isfinite().all()
    assert not gaussian or (output.variance.shape == (3, 5, 2) and (output.variance > 0).all())
    moved = network(3 * values + 100, calendar).prediction
    scales = torch.allclose(moved[1:], 3 * output.prediction[1:] + 100, atol=1e-3, rtol=0)
    assert scales == (name != "dlinear")
    output.prediction.sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    assert len(network.last_weight()) % 5 == 0 and network.last_weight().grad.any()


@pytest.mark.parametrize("name", BUILT_IN.backbones)
def test_no_backbone_reads_a_value_on_the_host(name):
    network = backbone.builder(BUILT_IN.backbone(name), small(name))(True).to("meta")
    values, calendar = (torch.empty(3, rows, 12, device="meta") for rows in (2, 4))
    assert network(values, calendar).variance.shape == (3, 5, 2)


def test_dlinear_splits_a_window_into_its_moving_average_and_the_rest():
    network = networks.DLinear(30, small("dlinear", lookback=30))
    values, biases = torch.randn(1, 1, 30), network.remainder.bias + network.trend.bias
    torch.testing.assert_close(network(values, None)[0, 0], values.mean() + biases)
    network.remainder.weight.data, network.trend.weight.data = torch.eye(30), 3 * torch.eye(30)
    trend = torch.tensor(uniform_filter1d(values.numpy(), 25, mode="nearest"))
    torch.testing.assert_close(network(values, None), values + 2 * trend + biases)


def test_patchtst_cuts_twelve_patches_and_keeps_the_series_apart():
    network = networks.PatchTST(5, small("patchtst", lookback=96)).eval()
    values, seen = torch.arange(96.0).expand(1, 2, 96), []
    network.embedding.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    forecast = network(values, None)
    assert seen[0].shape == (2, 12, 16) and seen[0][0, -1].tolist() == [*range(88, 96)] + [95] * 8
    other = network(values * torch.tensor([[1], [-1]]), None)
    assert torch.equal(other[:, 0], forecast[:, 0]) and not torch.equal(other, forecast)


def test_an_itransformer_layer_is_torchs_post_norm_layer():
    ours = networks.EncoderLayer(16, 24, dropout=0.0)
    theirs = nn.TransformerEncoderLayer(16, 8, 24, 0.0, "gelu", batch_first=True)
    attention = ours.attention[0]
    theirs.self_attn.in_proj_weight = attention.query_key_value.weight
    theirs.self_attn.in_proj_bias = attention.query_key_value.bias
    theirs.self_attn.out_proj = attention.output
    theirs.linear1, theirs.linear2 = ours.feed_forward[0], ours.feed_forward[3]
    tokens = torch.randn(2, 5, 16)
    torch.testing.assert_close(ours(tokens), theirs(tokens))


@pytest.mark.parametrize("attention", [False, True])
def test_minusformer_follows_its_equations(attention):
    network = networks.Minusformer(5, small("minusformer", attention=attention, layers=3)).eval()
    values, calendar = torch.randn(2, 3, 12), torch.rand(2, 4, 12)

    def gate(module, v):
        linear, switch = module.both(v).chunk(2, dim=-1)
        return switch.sigmoid() * linear

    x, outputs = network.embedding(torch.cat([values, calendar], dim=1)), []
    for block in network.blocks:
        a = block.attention(x) if attention else torch.zeros(2, 7, 0)
        x = block.norm(x - a if attention else x)
        activation = nn.functional.gelu if attention else torch.relu
        f = block.feed_forward[3](activation(block.feed_forward[0](x)))
        outputs.append(gate(block.output, torch.cat([a, f], dim=-1)))
        if block.onward:
            x = block.onward[1](gate(block.onward[0], x - f))
    expected = (outputs[2] - outputs[1] + outputs[0])[:, :3]
    torch.testing.assert_close(network(values, calendar), expected)


def test_the_pair_by_pair_form_on_all_pairs_is_the_kernels_loss():
    prediction, target, variance = torch.rand(3, 40, 2, generator=torch.Generator().manual_seed(0))
    pairs = masked_pairs(40, 0.0, torch.Generator())
    expected = pairwise_loss(prediction, target, variance)
    torch.testing.assert_close(pair_by_pair(prediction, target, variance, pairs), expected)


def test_a_sampler_that_drops_nothing_adds_no_noise_and_a_sparser_one_adds_more(generated_dir):
    spec = forecasting.sampler_noise(StudyOptions("smoke"))
    spec = replace(spec, settings={**spec.settings, "levels": [0.0, 0.5, 0.9]})
    noise = execute(Job([spec], "smoke", ""), generated_dir).records[0]["noise"]
    for sampler in ("groups", "mask"):
        none, some, most = (level[sampler] for level in noise.values())
        assert none < 1e-4 < some < most
