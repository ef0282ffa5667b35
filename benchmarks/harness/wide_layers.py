"""Sends wide linear layers through oneDNN when they run on a CPU.

torch's default, MKL, leaves AVX-512 unused on AMD processors, and takes twice as long there.
"""

import torch
from torch import nn

from adaprl.network import NetworkBuilder

# Up to this many inputs or outputs, converting the tensors costs about as much as it saves.
_NARROW_INPUTS, _NARROW_OUTPUTS = 128, 16


def accelerated(build: NetworkBuilder, device: str) -> NetworkBuilder:
    """The same networks, weights and results, up to rounding."""
    if torch.device(device).type != "cpu" or not torch.backends.mkldnn.is_available():
        return build

    def build_accelerated(gaussian: bool) -> nn.Module:
        network = build(gaussian)
        for layer in filter(_is_wide, network.modules()):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].to_mkldnn())
            layer.register_forward_hook(lambda _, __, output: output.to_dense())
        return network

    return build_accelerated


def _is_wide(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Linear
        and layer.in_features > _NARROW_INPUTS
        and layer.out_features > _NARROW_OUTPUTS
    )
