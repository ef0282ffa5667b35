"""Set torch up to run on one thread, repeatably, and with the faster library for wide layers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from adaprl.network import NetworkBuilder
from adaprl.uncertainty import LastLayer
from benchmarks.common import provenance

# Up to this many inputs or outputs, converting the tensors costs about as much as it saves.
_NARROW_INPUTS, _NARROW_OUTPUTS = 128, 16


@contextmanager
def one_thread() -> Iterator[None]:
    """Use one thread, so that results do not depend on the cores and workers do not compete."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Weight decay drives unused weights into the denormal range, where a CPU crawls.
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    """Make a GPU repeat its results, more slowly. An operation that cannot is an error."""
    if not wanted or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def accelerated(build: NetworkBuilder, device: str) -> NetworkBuilder:
    """Send wide linear layers through oneDNN on AMD processors with AVX-512.

    torch's default, MKL, leaves those instructions unused there. Results change only in rounding.
    """
    if torch.device(device).type != "cpu" or not _onednn_is_faster():
        return build

    def build_accelerated(gaussian: bool) -> nn.Module:
        network = build(gaussian)
        for layer in filter(_is_wide, network.modules()):
            layer.forward = partial(_through_onednn, layer)  # type: ignore[method-assign]
        return network

    return build_accelerated


def _through_onednn(layer: Any, values: Tensor) -> Tensor:
    return nn.functional.linear(values.to_mkldnn(), layer.weight, layer.bias).to_dense()


def _onednn_is_faster() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and provenance.processor("cpu").startswith("znver")
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )


def _is_wide(layer: nn.Module) -> bool:
    return (
        isinstance(layer, nn.Linear)
        and type(layer) in (nn.Linear, LastLayer)  # another subclass has its own forward
        and layer.in_features > _NARROW_INPUTS
        and layer.out_features > _NARROW_OUTPUTS
    )
