"""The Triton kernel against the dense formula: on a GPU, or under Triton's interpreter.

Triton reads TRITON_INTERPRET when it is imported, so without a GPU one test runs the tests marked
`runs_kernel` in a process of their own.
"""

import math
import os
import subprocess
import sys
import warnings
from functools import cache
from types import SimpleNamespace

import pytest
import torch

from adaprl import AdaPRLLoss, kernels, pairwise_loss
from adaprl.loss import stacked_pairwise_loss
from adaprl.reference import dense_pairwise_loss

triton = pytest.importorskip("triton")
tiled = pytest.importorskip("adaprl.kernels.tiled")

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cuda" if torch.cuda.is_available() and not INTERPRETED else "cpu"
runs_kernel = pytest.mark.skipif(DEVICE == "cpu" and not INTERPRETED, reason="runs in a subprocess")
compiles = pytest.mark.skipif(INTERPRETED, reason="the interpreter compiles nothing")
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
KINDS = pytest.mark.parametrize("kind", ["mae", "rmse"])
TOLERANCE = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 1e-5, torch.float64: 1e-12}


def batch(*shape, dtype=torch.float32):
    values = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    parts = values[0], values[1].round(decimals=1), values[2].exp()
    return [part.to(DEVICE, dtype) for part in parts]


def assert_same(found, expected, prediction):
    """Compare two functions of the prediction, in value and in gradient."""
    leaf = prediction.detach().requires_grad_()
    ours, dense = found(leaf), expected(leaf)
    upstream = torch.linspace(-300, 200, ours.numel(), device=DEVICE).reshape(ours.shape)
    torch.testing.assert_close(ours.double(), dense, rtol=TOLERANCE[ours.dtype], atol=0)
    ours, dense = (torch.autograd.grad(loss, leaf, upstream)[0] for loss in (ours, dense))
    tolerance = TOLERANCE[leaf.dtype]
    torch.testing.assert_close(ours, dense, rtol=0, atol=tolerance * dense.abs().max().item())


def assert_is_dense(prediction, target, variance=None, groups=None, **options):
    area = None if groups is None else groups.reshape(-1, 1) == groups.reshape(1, -1)
    assert_same(
        lambda x: pairwise_loss(x, target, variance, groups=groups, backend="triton", **options),
        lambda x: dense_pairwise_loss(x, target, variance, area=area, **options),
        prediction,
    )


@compiles
def test_the_kernel_passes_its_tests_under_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    result = subprocess.run(
        command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout


@runs_kernel
@KINDS
@pytest.mark.parametrize(
    ("shape", "threshold"), [((1,), 0), ((2,), 0), ((67,), 0), ((33, 2), 0.3), ((3, 7, 3), 50)]
)
def test_odd_shapes(kind, shape, threshold):
    assert_is_dense(*batch(*shape), kind=kind, threshold=threshold)


@runs_kernel
@KINDS
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_each_type_with_a_mask_groups_and_strides(kind, dtype):
    prediction, target, variance = (part.permute(2, 1, 0) for part in batch(2, 5, 7, dtype=dtype))
    mask = variance > 0.5
    prediction[~mask], target[~mask], variance[~mask] = math.nan, math.inf, -math.inf
    groups = (torch.arange(35, device=DEVICE).reshape(7, 5) % 3 - 1) * 2**61
    assert_is_dense(prediction, target, variance, groups, mask=mask, kind=kind, threshold=0.3)


@runs_kernel
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("label_dtype", [torch.float32, torch.float64])
def test_the_threshold_rounds_as_the_labels_do(dtype, label_dtype):
    target = torch.tensor([0.0, 0.3, 0.6, 0.9, 0.3 + 1e-9], dtype=label_dtype, device=DEVICE)
    assert_is_dense(batch(5, dtype=dtype)[0], target, threshold=0.3)


@runs_kernel
@KINDS
def test_integer_labels_are_not_rounded_to_float32(kind):
    target = 2**24 + torch.arange(9, device=DEVICE) // 2
    assert_is_dense(2**24 + 4 * batch(9)[0], target, kind=kind)


@runs_kernel
@KINDS
def test_a_large_offset_in_one_group_neither_flips_signs_nor_cancels(kind):
    prediction, target, variance = batch(40)
    groups = torch.arange(40, device=DEVICE) % 2
    assert_is_dense(prediction / 8 + 1e6 * groups, target / 8, variance, groups, kind=kind)


@runs_kernel
@KINDS
def test_ties_equal_variances_and_a_perfect_fit(kind):
    prediction, target, _ = batch(20)
    target = target.round()
    assert_is_dense(prediction.round(), target, torch.ones_like(target), kind=kind)
    assert_is_dense(target + 1, target, kind=kind)
    assert_is_dense(prediction, target, target, mask=target > 99, kind=kind)


@runs_kernel
@KINDS
@pytest.mark.parametrize("where", range(3))
@pytest.mark.parametrize(("bad", "threshold"), [(math.nan, 0), (math.inf, 0), (-math.inf, 99)])
def test_a_bad_value_gives_nan_and_masked_values_still_get_zero(kind, where, bad, threshold):
    values, mask = batch(9), torch.arange(9, device=DEVICE) > 0
    values[where][4] = bad
    values[0].requires_grad_()
    loss = pairwise_loss(*values, kind=kind, threshold=threshold, mask=mask, backend="triton")
    (gradient,) = torch.autograd.grad(loss, values[0])
    assert loss.isnan() and gradient[1:].isnan().all() and gradient[0] == 0


@runs_kernel
@pytest.mark.parametrize(("kind", "shared"), [("mae", False), ("rmse", True)])
def test_a_stack(kind, shared):
    prediction, target, variance = batch(3, 35, 2)
    target, each = target[0], [variance[0]] * 3 if shared else variance
    options = {"kind": kind, "mask": target < 1}

    def found(x):
        spread = variance[0] if shared else variance
        return stacked_pairwise_loss(x, target, spread, backend="triton", **options)

    def expected(x):
        members = zip(x, each, strict=True)
        return torch.stack([dense_pairwise_loss(own, target, v, **options) for own, v in members])

    assert_same(found, expected, prediction)
    prediction[1, 0] = math.nan
    assert found(prediction).isnan().tolist() == [False, True, False]


@runs_kernel
@pytest.mark.parametrize(
    ("kind", "dtype", "across_targets"),
    [("mae", torch.float32, False), ("rmse", torch.float64, False), ("mae", torch.float16, True)],
)
def test_both_terms_fused(kind, dtype, across_targets, monkeypatch):
    if INTERPRETED:  # so that a small batch needs several blocks, and more sums than one holds
        monkeypatch.setattr(tiled, "BLOCK", 4)
    prediction, target, variance = batch(7, 5, dtype=dtype)
    loss = AdaPRLLoss(0.7, kind=kind, across_targets=across_targets, backend="triton")

    def expected(x):
        values = (part.flatten() if across_targets else part for part in (x, target, variance))
        return (x.double() - target).square().mean() + 0.7 * dense_pairwise_loss(*values, kind=kind)

    assert_same(lambda x: loss(x, target, variance), expected, prediction)


@runs_kernel
def test_every_tile_that_the_autotuner_may_choose(monkeypatch):
    prediction, target, variance = batch(131)
    for tile in list(tiled.TILES):
        monkeypatch.setattr(tiled, "TILES", [tile])
        assert_is_dense(prediction, target, variance)


@runs_kernel
def test_the_autotuner_keeps_the_fastest_tile_for_similar_sizes(monkeypatch):
    pytest.importorskip("triton", "3.3", reason="older interpreters refuse the autotuner's options")
    times = iter([3.0, 2.0, 1.0, 4.0])

    def measure(launch, quantiles):
        launch()
        return [next(times)] * len(quantiles)

    monkeypatch.setattr(tiled, "_worth_tuning", lambda _: True)
    driver = SimpleNamespace(active=SimpleNamespace(get_benchmarker=lambda: measure))
    monkeypatch.setattr(triton.runtime.autotuner, "driver", driver)
    monkeypatch.setattr(tiled, "_tuner", cache(tiled._tuner.__wrapped__))
    for rows in (20, 21):
        assert_is_dense(*batch(rows))
    assert list(tiled._tuner().cache.values()) == [tiled.TILES[2]]


@runs_kernel
def test_torch_compile_and_torch_func():
    prediction, target, variance = batch(12)

    def loss(x):
        return pairwise_loss(x, target, variance, backend="triton")

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for function in (compiled, lambda x: torch.func.vmap(loss)(x[None])[0]):
        assert_same(function, lambda x: dense_pairwise_loss(x, target, variance), prediction)


@runs_kernel
@pytest.mark.parametrize("fault", [None, "disagrees", "cannot compile", "fails later"])
def test_auto_checks_the_kernel_once_and_sorts_if_it_fails(fault, monkeypatch):
    kernel, calls = tiled.over_all_pairs, []

    def faulty(*arguments):
        calls.append(arguments)
        if fault == "cannot compile" or (fault == "fails later" and len(calls) == 3):
            raise RuntimeError("no C compiler")
        loss, gradient = kernel(*arguments)
        return loss, gradient * (1.01 if fault == "disagrees" else 1)

    monkeypatch.setattr(tiled, "over_all_pairs", faulty)
    monkeypatch.setattr(kernels, "_triton_works", {})
    monkeypatch.setattr(kernels, "choose_kernel", lambda *_: "tiled")  # as on CUDA
    prediction, target, variance = batch(10)
    state = torch.get_rng_state()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert_same(
                lambda x: AdaPRLLoss(2.0)(x, target, variance),
                lambda x: (
                    (x - target).square().mean() + 2 * dense_pairwise_loss(x, target, variance)
                ),
                prediction,
            )
    assert sum("will sort instead" in str(each.message) for each in caught) == (fault is not None)
    assert len(calls) == {None: 4, "fails later": 3}.get(fault, 1)
    assert torch.equal(state, torch.get_rng_state())


def test_auto_takes_tiles_on_cuda_for_short_targets_if_triton_is_there(monkeypatch):
    def chosen(device, rows, backend="auto"):
        prediction = SimpleNamespace(is_cpu=False, is_cuda=device == "cuda")
        options = kernels.Options(3, False, 0.0, backend)
        return kernels.choose_kernel(prediction, torch.empty(rows, 3), options)

    assert chosen("cuda", 16_384) == chosen("cuda", 16_385, "triton") == "tiled"
    assert chosen("cuda", 16_385) == chosen("mps", 8) == chosen("cuda", 8, "torch") == "portable"
    monkeypatch.setattr(kernels, "HAS_TRITON", False)
    assert chosen("cuda", 8) == "portable"
    with pytest.raises(ValueError, match="not installed"):
        pairwise_loss(*batch(4), backend="triton")


@compiles
def test_forcing_the_kernel_where_it_cannot_run_is_an_error():
    values = torch.zeros(2, 4)
    with pytest.raises(ValueError, match="needs CUDA tensors; got cpu"):
        pairwise_loss(*values, backend="triton")
    with pytest.raises(ValueError, match="pairs cannot be combined"):
        pairwise_loss(*values, pairs=torch.tensor([[0, 1]]), backend="triton")


class Compiler:
    """Stands in for a kernel, and compiles it for the arguments that it is launched with."""

    def __init__(self, kernel, capability):
        self.kernel, self.capability, self.binaries = kernel, capability, []

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *tensors, **named):
        names = self.kernel.arg_names
        values = dict(zip(names, tensors, strict=False)) | named
        fixed = {name: values[name] for name in names if name.isupper() or values[name] is None}
        signature = {
            name: "constexpr" if name in fixed else triton.runtime.jit.mangle_type(values[name])
            for name in names
        }
        compiled = triton.compile(
            triton.compiler.ASTSource(self.kernel, signature, fixed),
            triton.backends.compiler.GPUTarget("cuda", self.capability, 32),
            {"num_warps": named.get("num_warps", 4)},
        )
        self.binaries.append(compiled.asm["cubin"])


@compiles
@pytest.mark.parametrize("capability", [80, 90])
def test_the_kernel_compiles(capability, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    compilers = {name: Compiler(getattr(tiled, name), capability) for name in ("pulls", "finish")}
    for name, compiler in compilers.items():
        monkeypatch.setattr(tiled, name, compiler)
    values, groups = torch.zeros(5, 2), torch.zeros(5, dtype=torch.int64)
    fused = kernels.Options(2, squared=False, threshold=0.0, alpha=0.1, with_l2=True)
    tiled.over_all_pairs(kernels.Inputs(values.half(), values, values), fused)
    squared = kernels.Options(2, squared=True, threshold=0.3)
    restricted = kernels.Inputs(values.bfloat16(), values.long(), None, values > 0, groups)
    tiled.over_all_pairs(restricted, squared)
    binaries = [binary for compiler in compilers.values() for binary in compiler.binaries]
    assert len(set(binaries)) == 4 and all(binary.startswith(b"\x7fELF") for binary in binaries)


@needs_gpu
@KINDS
@pytest.mark.parametrize("shape", [(3072, 7), (50, 1100)])
def test_a_large_batch_on_a_gpu(kind, shape):
    assert_is_dense(*batch(*shape), kind=kind, threshold=0.1)


@needs_gpu
def test_auto_takes_the_kernel_on_a_gpu_and_then_never_waits():
    prediction, target, variance = batch(256)
    AdaPRLLoss()(prediction.requires_grad_(), target, variance)
    assert kernels._triton_works[prediction.device]
    torch.cuda.set_sync_debug_mode("error")
    try:
        AdaPRLLoss()(prediction, target, variance).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
