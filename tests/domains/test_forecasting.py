from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from adaprl import pairwise_loss
from benchmarks.catalog.index import BUILT_IN
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.options import StudyOptions
from benchmarks.studies import forecasting
from benchmarks.timeseries import backbone, data, networks
from benchmarks.timeseries.sparsity import masked_pairs, pair_by_pair
from data_prep.errors import DataError


def series(rows, channels=2):
    values = np.random.default_rng(0).normal(size=(rows, channels))
    return pd.DataFrame(values, pd.date_range("2016-07-01", periods=rows, freq="h"))


@pytest.mark.parametrize(
    ("dataset", "rows", "horizon", "counts"),
    [
        ("etth1", 17420, 96, [8449, 2785, 2785]),
        ("etth2", 17420, 720, [7825, 2161, 2161]),
        ("ettm1", 69680, 336, [34129, 11185, 11185]),
        ("ecl", 26304, 192, [18125, 2441, 5069]),
    ],
)
def test_window_counts_are_the_published_ones(dataset, rows, horizon, counts):
    parts = data.windows(series(rows), BUILT_IN.dataset(dataset).borders(rows), 96, horizon)
    assert list(map(len, parts)) == counts


def test_windows_are_views_that_hold_the_right_rows():
    frame = series(60)
    scaled = ((frame - frame[:30].mean()) / frame[:30].std(ddof=0)).to_numpy(np.float32)
    parts = data.windows(frame, (30, 45, 60), lookback=8, horizon=4)
    batch = parts[2].batch(torch.tensor([0, len(parts[2]) - 1]))
    np.testing.assert_allclose(batch.inputs[0][0].T, scaled[37:45], atol=1e-6)
    np.testing.assert_allclose(batch.target, [scaled[45:49], scaled[56:60]], atol=1e-6)
    # Row 37 is 13:00 on Saturday 2 July 2016, the year's 184th day.
    expected = np.array([13 / 23, 5 / 6, 1 / 30, 183 / 365]) - 0.5
    np.testing.assert_allclose(batch.inputs[1][0, :, 0], expected, atol=1e-6)
    tensors = [tensor for part in parts for tensor in (part.inputs[0], part.target)]
    assert len({tensor.untyped_storage().data_ptr() for tensor in tensors}) == 1


def test_later_rows_never_reach_training():
    frame, shifted = series(60), series(60)
    shifted.iloc[30:] += 1000
    first, second = (data.windows(x, (30, 45, 60), 8, 4)[0] for x in (frame, shifted))
    assert torch.equal(first.inputs[0], second.inputs[0])
    assert torch.equal(first.target, second.target)


def test_a_short_series_is_refused():
    with pytest.raises(DataError, match="too few"):
        data.windows(series(1000), BUILT_IN.dataset("etth1").borders(1000), 96, 96)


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
    torch.testing.assert_close(moved[1:], 3 * output.prediction[1:] + 100, atol=1e-3, rtol=0)
    output.prediction.sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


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
    noise = execute(Job(spec, "smoke", ""), generated_dir)["noise"]
    for sampler in ("groups", "mask"):
        none, some, most = (level[sampler] for level in noise.values())
        assert none < 1e-4 < some < most
