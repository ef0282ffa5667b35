"""Sends wide linear layers through oneDNN on AMD processors with AVX-512.

torch's default, MKL, leaves those instructions unused there. On Intel's it uses them, and a step
through oneDNN takes longer.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from adaprl.network import NetworkBuilder
from adaprl.uncertainty import LastLayer
from benchmarks.common import provenance

# Up to this many inputs or outputs, converting the tensors costs about as much as it saves.
_NARROW_INPUTS, _NARROW_OUTPUTS = 128, 16


def accelerated(build: NetworkBuilder, device: str) -> NetworkBuilder:
    """The same networks, weights and results, up to rounding."""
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
