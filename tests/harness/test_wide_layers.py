from dataclasses import replace

import pytest
import torch

from benchmarks.catalog.index import BUILT_IN
from benchmarks.common import provenance
from benchmarks.common.runtime import accelerated
from benchmarks.timeseries import backbone

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


def pretend(monkeypatch, processor, instructions):
    monkeypatch.setattr(provenance, "get_host_cpu_name", lambda: processor)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)


def builder(name):
    settings = BUILT_IN.protocol(BUILT_IN.trained("etth1"), "cpu", {"backbone": name}).settings
    return backbone.builder(BUILT_IN.backbone(name), replace(settings, width=136, feed_forward=160))


def one_pass(build):
    """The outputs and gradients, and the names of the operations that gave them."""
    torch.manual_seed(0)
    network = build(True)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        prediction, variance, _ = network(torch.randn(3, 7, 96), torch.randn(3, 4, 96))
        (prediction.square() / variance).mean().backward()
    gradients = {name: weight.grad for name, weight in network.named_parameters()}
    return (prediction, variance, gradients), {event.key for event in profile.key_averages()}


@pytest.mark.parametrize("name", ["itransformer", "minusformer"])
def test_wide_layers_take_the_other_route_to_the_same_numbers(name, monkeypatch):
    pretend(monkeypatch, "znver4", "AVX512")
    expected, plain_operations = one_pass(builder(name))
    found, operations = one_pass(accelerated(builder(name), "cpu"))

    assert "aten::mkldnn_linear" in operations - plain_operations
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("device", "processor", "instructions"),
    [
        ("cuda:1", "znver4", "AVX512"),
        ("cpu", "icelake-server", "AVX512"),
        ("cpu", "znver3", "AVX2"),
        ("cpu", "apple-m1", "DEFAULT"),
    ],
)
def test_a_network_is_left_alone_elsewhere(device, processor, instructions, monkeypatch):
    pretend(monkeypatch, processor, instructions)
    build = builder("itransformer")

    assert accelerated(build, device) is build
