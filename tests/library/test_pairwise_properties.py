"""Both fast paths against the dense transcription of the equations, in value and gradient."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from adaprl import pairwise_loss
from adaprl.reference import dense_pairwise_loss

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PATHS = [("auto", "cpu"), ("torch", "cpu"), pytest.param("auto", "cuda", marks=CUDA)]
TOLERANCE = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 1e-5, torch.float64: 1e-8}


@st.composite
def cases(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))
    rows = draw(st.integers(1, 40))
    shape = draw(st.sampled_from([(rows,), (rows, 1), (rows, 3), (rows // 4 + 1, 4, 2)]))
    dtype = draw(st.sampled_from(DTYPES))

    def values(levels):
        if levels:
            return torch.randint(levels, shape, generator=generator).double()
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    target = values(draw(st.sampled_from([0, 1, 2, 5]))) * draw(st.sampled_from([1, 0.3]))
    prediction = target + values(draw(st.sampled_from([0, 0, 1, 3])))
    if dtype in DTYPES[2:]:
        prediction = prediction + draw(st.sampled_from([0, 0, 1e6]))
        target = target + draw(st.sampled_from([0, 0, 0, 1e6]))
    case = {
        "prediction": prediction.to(dtype),
        "target": target.to(draw(st.sampled_from([dtype, dtype, torch.int64, torch.float32]))),
        "kind": draw(st.sampled_from(["mae", "rmse"])),
        "threshold": draw(st.sampled_from([0.0, 0.0, 0.3, 1.0, 50.0])),
    }
    if draw(st.booleans()):
        case["variance"] = (values(draw(st.sampled_from([0, 1, 3]))).abs() + 0.1).to(dtype)
    if draw(st.booleans()):
        case["mask"] = values(0) > draw(st.sampled_from([-1.0, 1.0]))
        case["prediction"][~case["mask"]] = torch.nan
    area = draw(st.sampled_from(["all", "groups", "pairs"]))
    row_shape = shape[: max(1, len(shape) - 1)]
    if area == "groups":
        group_shape = draw(st.sampled_from([row_shape, row_shape[:1]]))
        case["groups"] = torch.randint(-1, 3, group_shape, generator=generator) * 2**61
    if area == "pairs":
        every = torch.combinations(torch.arange(torch.Size(row_shape).numel())).reshape(-1, 2)
        pairs = every[torch.rand(len(every), generator=generator) < 0.3]
        case["pairs"] = torch.cat([pairs[::2], pairs[1::2].flip(1)])
    if draw(st.booleans()):
        for name in ("prediction", "target"):
            case[name] = torch.stack([case[name]] * 2, dim=-1)[..., 0]  # not contiguous
    return case


def dense(prediction, groups=None, pairs=None, **case):
    rows = prediction.numel() // (prediction.shape[-1] if prediction.dim() > 1 else 1)
    area = None
    if groups is not None:
        per_row = groups.flatten().repeat_interleave(rows // groups.numel())
        area = per_row[:, None] == per_row[None, :]
    if pairs is not None:
        area = torch.zeros(rows, rows, dtype=torch.bool)
        area[pairs[:, 0], pairs[:, 1]] = area[pairs[:, 1], pairs[:, 0]] = True
    return dense_pairwise_loss(prediction, area=area, **case)


def value_and_gradient(function, prediction, **case):
    leaf = prediction.detach().requires_grad_()
    value = function(leaf, **case)
    return value.detach().cpu().double(), torch.autograd.grad(value, leaf)[0].cpu().double()


@pytest.mark.parametrize(("backend", "device"), PATHS)
@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(case=cases(), autocast=st.booleans())
def test_value_and_gradient_match_the_dense_formula(backend, device, case, autocast):
    expected, expected_gradient = value_and_gradient(dense, **case)
    moved = {key: x.to(device) if torch.is_tensor(x) else x for key, x in case.items()}
    with torch.autocast(device, dtype=torch.bfloat16, enabled=autocast):
        value, gradient = value_and_gradient(pairwise_loss, backend=backend, **moved)

    dtype = case["prediction"].dtype
    precise = torch.float64 if dtype == torch.float64 else torch.float32
    torch.testing.assert_close(value, expected, rtol=TOLERANCE[precise], atol=1e-12)
    torch.testing.assert_close(
        gradient, expected_gradient, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype] * 1e-3
    )


@pytest.mark.parametrize(("backend", "device"), PATHS)
@pytest.mark.parametrize("kind", ["mae", "rmse"])
@pytest.mark.parametrize("threshold", [0.0, 0.3])
def test_values_that_differ_only_in_their_last_bits_are_ordered(backend, device, kind, threshold):
    generator = torch.Generator().manual_seed(0)
    steps = torch.randint(300, (2, 1025), generator=generator).double()
    target = (1 + steps[0] * 2**-52) * (steps[0] % 2)
    case = {"target": target, "kind": kind, "threshold": threshold}
    prediction = target + 1 + steps[1] * 2**-50
    expected = value_and_gradient(dense, prediction, **case)
    case["target"] = target.to(device)
    actual = value_and_gradient(pairwise_loss, prediction.to(device), backend=backend, **case)
    torch.testing.assert_close(actual[0], expected[0], rtol=1e-6, atol=0)
    torch.testing.assert_close(actual[1], expected[1], rtol=1e-6, atol=1e-12)
