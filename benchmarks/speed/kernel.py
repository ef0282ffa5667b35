"""Times the loss beside `mse_loss`, one sort and the dense formula."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from tabulate import tabulate
from torch import Tensor
from torch.nn.functional import mse_loss

from adaprl import AdaPRLLoss, kernels, pairwise_loss
from adaprl.reference import dense_pairwise_loss
from benchmarks.common.meter import best_seconds, extra_megabytes, hardware, random_batch, step
from benchmarks.common.runtime import one_thread

SMALL_BATCH = 256
ETT_BATCH = (32 * 96, 7)  # horizon 96
ECL_BATCH = (16 * 720, 321)  # horizon 720
CASES = (("mae", 0.0), ("rmse", 0.0), ("mae", 0.3), ("rmse", 0.3))
GROWTH_SIZES = (10_000, 100_000, 1_000_000)
SWITCH_SIZES = (8_192, 16_384, 32_768, 65_536)  # around the switch from tiles to sorting


def measure(device: str, dense: bool) -> dict[str, Any]:
    """Return all timings of the loss, as stored in results/measurements/speed.json."""
    with one_thread():
        small, cases = small_batch(device), ett_batch(device, dense)
        growth = [
            _time_and_memory((size, 1), *case, device) for case in CASES for size in GROWTH_SIZES
        ]
        large = [_time_and_memory(ECL_BATCH, *case, device) for case in CASES]
    return {
        "hardware": hardware(device),
        "torch": torch.__version__,
        "huge_pages": os.environ.get("THP_MEM_ALLOC_ENABLE") == "1",
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "small": small,
        "cases": cases,
        "growth": growth,
        "large": large,
    }


def small_batch(device: str) -> dict[str, float]:
    """Time AdaPRLLoss and `mse_loss` on a small batch."""
    batch = random_batch((SMALL_BATCH,), device)
    calls = {
        "microseconds": step(AdaPRLLoss(), batch),
        "mse_microseconds": step(mse_loss, batch[:2]),
    }
    return {"values": SMALL_BATCH, **_microseconds(calls, device)}


def backends(device: str, dense: bool) -> list[dict[str, Any]]:
    """Time AdaPRLLoss on each backend that the device has, for several shapes, in microseconds.

    The compiled dense formula is timed on a GPU only: a CPU would first compile C++ for minutes.
    """
    on_gpu = device.startswith("cuda")
    names = ["auto", "torch", "triton"] if on_gpu and kernels.HAS_TRITON else ["auto", "torch"]
    usual = [(SMALL_BATCH, 1), ETT_BATCH]
    results = []
    for shape in usual + [(size, 7) for size in SWITCH_SIZES if on_gpu]:
        batch = random_batch(shape, device)
        calls = {"mse_loss": step(mse_loss, batch[:2])}
        calls |= {name: step(AdaPRLLoss(backend=name), batch) for name in names}
        if dense and "triton" in names and shape in usual:
            compiled = torch.compile(dense_loss, fullgraph=True, dynamic=False)
            calls["compiled_dense"] = step(compiled, batch)
        results.append({"values": shape[0], "targets": shape[1], **_microseconds(calls, device)})
    return results


def dense_loss(prediction: Tensor, target: Tensor, variance: Tensor) -> Tensor:
    """Return `AdaPRLLoss()` on (rows, targets), without the reference's loops and branches."""
    residual = prediction - target
    confidence = (variance.amax(0) - variance) / (variance.amax(0) - variance.amin(0))
    valid = target[:, None] > target
    errors = (confidence[:, None] + confidence) * (residual[:, None] - residual).abs()
    return residual.square().mean() + 0.1 * (errors * valid).sum() / valid.sum()


def _microseconds(calls: dict[str, Callable], device: str) -> dict[str, float]:
    """Time the calls in turns, so that a machine whose speed drifts treats them alike."""
    turns = [
        {name: best_seconds(call, device, budget=0.1) for name, call in calls.items()}
        for _ in range(5)
    ]
    return {name: 1e6 * min(turn[name] for turn in turns) for name in calls}


def ett_batch(device: str, dense: bool) -> list[dict[str, Any]]:
    """Time each type of loss on a forecasting batch, beside one sort and the dense formula."""
    batch = random_batch(ETT_BATCH, device)
    sort = partial(torch.sort, batch[0].detach().T.contiguous())
    results = []
    for kind, threshold in CASES:
        result = _time_and_memory(ETT_BATCH, kind, threshold, device)
        result["sort_ms"] = 1e3 * best_seconds(sort, device)
        if dense:
            # float32, as the paper would have it; the tests' float64 reference is slower still.
            options = {"kind": kind, "threshold": threshold, "dtype": torch.float32}
            slow = step(dense_pairwise_loss, batch, **options)
            result["dense_ms"] = 1e3 * best_seconds(slow, device)
            result["dense_mb"] = extra_megabytes(slow, device)
        results.append(result)
    return results


def _time_and_memory(
    shape: tuple[int, int], kind: str, threshold: float, device: str
) -> dict[str, Any]:
    fast = step(pairwise_loss, random_batch(shape, device), kind=kind, threshold=threshold)
    return {
        "kind": kind,
        "threshold": threshold,
        "targets": shape[1],
        "values": shape[0],
        "ms": 1e3 * best_seconds(fast, device, budget=0.5),
        "mb": extra_megabytes(fast, device),
    }


def describe(result: dict[str, Any]) -> str:
    """Format the result of `measure` as Markdown."""

    def name(case: dict[str, Any]) -> str:
        return f"{case['kind'].upper()}, θ = {case['threshold']:g}"

    def shown(value: float | None, digits: int = 0) -> str:
        return "-" if value is None else f"{value:,.{digits}f}"

    small = [
        [
            name(case),
            shown(case["ms"], 2),
            shown(case["ms"] / case["sort_ms"], 2),
            shown(case["mb"], 1),
            shown(case.get("dense_ms")),
            shown(case.get("dense_mb")),
            shown(case["dense_ms"] / case["ms"] if "dense_ms" in case else None),
        ]
        for case in result["cases"]
    ]
    sizes, scaled = len(GROWTH_SIZES), []
    for number, large in enumerate(result["large"]):
        times = [case["ms"] for case in result["growth"][number * sizes : (number + 1) * sizes]]
        scaled.append(
            [
                name(large),
                *(shown(ms, 2) for ms in times),
                shown(times[-1] / times[0]),
                shown(large["ms"]),
                shown(large["mb"]),
            ]
        )
    ours, plain = result["small"]["microseconds"], result["small"]["mse_microseconds"]
    pages = "on" if result["huge_pages"] else "off; THP_MEM_ALLOC_ENABLE=1 speeds the dense formula"
    small_headers = ["Type", "ms", "Sorts", "MB", "Dense ms", "Dense MB", "Times faster"]
    scaled_headers = ["Type", "10⁴ ms", "10⁵ ms", "10⁶ ms", "Growth", "321 × 11,520 ms", "MB"]
    return "\n\n".join(
        [
            f"Forward and backward, float32, on {result['hardware']}. Huge pages: {pages}.",
            f"AdaPRLLoss on {SMALL_BATCH} values: {ours:.0f} µs, which is {ours / plain:.1f} times "
            f"mse_loss ({plain:.0f} µs).",
            "7 targets × 3,072 values:",
            tabulate(small, small_headers, "github", disable_numparse=True),
            "One target, by number of values; then an Electricity batch at horizon 720:",
            tabulate(scaled, scaled_headers, "github", disable_numparse=True),
        ]
    )
