"""Kernels that compute the pairwise loss and its gradient.

Each takes `Inputs` and `Options`, and returns a loss per network and the prediction's gradient.

With residuals r and confidences c, a pair's weight is c_i + c_j. A kernel computes each value's
*pull*, the sum over its partners j of (c_i + c_j)·φ(r_i − r_j), where φ is the sign for the MAE
type and the identity for the RMSE type. The sum over all pairs is then pull · r, and the gradient
is a multiple of the pull. docs/method.md derives this.
"""

import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from adaprl.kernels import portable
from adaprl.kernels.portable import Inputs, Options

# Values per target up to which "auto" prefers tiles to sorting. An estimate, not a measurement.
MOST_TILED_ROWS = 16_384
HAS_TRITON = find_spec("triton") is not None
_triton_works: dict[torch.device, bool] = {}  # for each device where it has been checked


def is_transformed() -> bool:
    """Return whether this is inside `torch.func`, where tensors have no memory to read."""
    return not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active()


def loss_and_gradient(inputs: Inputs, options: Options) -> tuple[Tensor, Tensor]:
    """Run the kernel that suits the arguments. Call it without grad."""
    if inputs.pairs is not None:
        return portable.over_listed_pairs(inputs, inputs.pairs, options)
    kernel = choose_kernel(inputs.prediction, inputs.target, options)
    if kernel == "portable":
        return portable.over_all_pairs(inputs, options)
    if torch.compiler.is_compiling():
        prediction, target, variance, mask, groups, _ = inputs  # torch 2.6 cannot trace a slice
        return _operator(prediction, target, variance, mask, groups, *options, kernel)
    return _run(kernel, inputs, options)  # the operator's dispatch is slow


def choose_kernel(prediction: Tensor, target: Tensor, options: Options) -> str:
    """Return the name of the module to run: "cpu", "tiled" or "portable"."""
    if options.backend != "auto":
        return "tiled" if options.backend == "triton" else "portable"
    if prediction.is_cpu:
        return "cpu"
    is_short = target.numel() // options.targets <= MOST_TILED_ROWS
    return "tiled" if prediction.is_cuda and HAS_TRITON and is_short else "portable"


def _run(kernel: str, inputs: Inputs, options: Options) -> tuple[Tensor, Tensor]:
    if kernel == "tiled":
        if options.backend == "auto":
            return _tile_or_sort(inputs, options)
        if reason := why_no_triton(inputs.prediction.device):
            raise ValueError(f'backend "triton" {reason}')
    return _load(kernel).over_all_pairs(inputs, options)


def why_no_triton(device: torch.device) -> str | None:
    """Return what the Triton kernel lacks to run on this device, or None."""
    if not HAS_TRITON:
        return "needs the package triton, which is not installed"
    if device.type == "cuda" or (device.type == "cpu" and _load("tiled").triton_interprets()):
        return None
    return f"needs CUDA tensors; got {device}"


def _tile_or_sort(inputs: Inputs, options: Options) -> tuple[Tensor, Tensor]:
    """Run the Triton kernel, unless it has failed on this device; then warn once, and sort."""
    device = inputs.prediction.device
    try:
        # The check waits for the device, which is not allowed while a CUDA graph is captured.
        if device not in _triton_works and not (
            device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        ):
            _check_against_sorting(device)
            _triton_works[device] = True
        if _triton_works.get(device):
            return _load("tiled").over_all_pairs(inputs, options)
    except torch.cuda.OutOfMemoryError:
        raise
    except Exception as error:  # importing, compiling and linking each fail in their own ways
        _triton_works[device] = False
        warnings.warn(
            f"AdaPRL's Triton kernel does not work on {device}, so the loss will sort instead, "
            f"which is slower. {type(error).__name__}: {error}",
            RuntimeWarning,
            stacklevel=2,
        )
    return portable.over_all_pairs(inputs, options)


def _check_against_sorting(device: torch.device) -> None:
    """Raise unless both kernels agree on a small stack with ties, a mask and groups."""
    generator = torch.Generator().manual_seed(0)
    values = torch.randn(4, 37, 2, generator=generator, dtype=torch.float32, device="cpu").to(
        device
    )
    target, variance = values[2].round(decimals=1), values[3].exp()
    plain = Inputs(values[:2], target, variance)
    restricted = plain._replace(mask=variance > 0.3, groups=torch.arange(37, device=device) % 2)
    for case in [
        (plain, Options(2, squared=False, threshold=0.0, alpha=0.5, with_l2=True)),
        (restricted, Options(2, squared=True, threshold=0.3)),
    ]:
        found = _load("tiled").over_all_pairs(*case)
        for ours, expected in zip(found, portable.over_all_pairs(*case), strict=True):
            if not torch.allclose(ours, expected, rtol=1e-4, atol=1e-6):
                raise ArithmeticError("its results differ from those of sorting")


@cache
def _load(kernel: str) -> ModuleType:
    """Import a kernel on first use, since its compiler is slow to import."""
    return import_module(f"adaprl.kernels.{kernel}")


@torch.library.custom_op("adaprl::over_all_pairs", mutates_args=())
def _operator(
    prediction: Tensor,
    target: Tensor,
    variance: Tensor | None,
    mask: Tensor | None,
    groups: Tensor | None,
    targets: int,
    squared: bool,
    threshold: float,
    backend: str,
    alpha: float,
    with_l2: bool,
    kernel: str,
) -> tuple[Tensor, Tensor]:
    """Run a kernel as one operation, which torch.compile does not look into."""
    options = Options(targets, squared, threshold, backend, alpha, with_l2)
    return _run(kernel, Inputs(prediction, target, variance, mask, groups), options)


@_operator.register_fake
def _shapes(prediction: Tensor, target: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    dtype = portable.loss_dtype(prediction, target)
    loss = prediction.new_empty(portable.stack_shape(prediction, target), dtype=dtype)
    return loss, prediction.new_empty(prediction.shape, dtype=dtype)
