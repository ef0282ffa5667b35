"""The loss in other people's programs: small batches, transforms, threads and odd machines."""

import math
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from scipy.stats import ttest_1samp
from torch import nn

from adaprl import AdaPRLLoss, AdaPRLRegressor, gaussian_nll, paired_gain, pairwise_loss
from adaprl.jit import jit
from adaprl.kernels import sorting
from adaprl.network import Regressor
from adaprl.reference import dense_pairwise_loss
from adaprl.rivals import ranksim_loss

KINDS = ("mae", "rmse")


def batch(*shape):
    generator = torch.Generator().manual_seed(0)
    prediction, target, spread = torch.randn(3, *shape, generator=generator, dtype=torch.float64)
    return prediction.requires_grad_(), target.round(decimals=1), spread.exp()


def dense(prediction, target, variance, **options):
    pairs = dense_pairwise_loss(prediction, target, variance, **options)
    return (prediction - target).square().mean() + 0.7 * pairs


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("threshold", [0, 0.3])
@pytest.mark.parametrize("shape", [(1,), (50,), (20, 3), (4, 6, 2)])
@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_both_terms_in_one_kernel_are_the_dense_formula(kind, threshold, shape, backend):
    given = batch(*shape)
    found = AdaPRLLoss(0.7, kind=kind, threshold=threshold, backend=backend)(*given)
    expected = dense(*given, kind=kind, threshold=threshold)
    assert found.grad_fn.next_functions[0][0].variable is given[0]  # one node
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(3 * x, given[0]) for x in (found, expected)))


def test_that_kernel_takes_views_and_keeps_the_curvature_of_l2():
    prediction, target, variance = (each.T for each in batch(3, 8))
    hessians = [
        torch.autograd.functional.hessian(
            lambda x, loss=loss: loss(x, target, variance), prediction
        )
        for loss in (AdaPRLLoss(0.7), dense)
    ]
    torch.testing.assert_close(*hessians)


@pytest.mark.parametrize("rows", [300, 5000])
@pytest.mark.parametrize("outlier", [1.0, 1e4, 1e12, 1.7e308])
def test_the_sort_is_exact_when_an_outlier_crowds_the_rest_together(rows, outlier):
    values = np.random.default_rng(0).normal(size=(2, 2, rows))
    values[1] = values[1].round(1)
    values[..., :2] = outlier, -outlier
    for found, own in zip(sorting.order(values), values, strict=True):
        np.testing.assert_array_equal(own.ravel()[found], np.sort(own).ravel())


@pytest.mark.parametrize("kind", KINDS)
def test_torch_func_gives_each_batchs_gradient(kind):
    given = batch(4, 12, 2)
    loss = AdaPRLLoss(0.7, kind=kind, threshold=0.1)
    found = torch.func.vmap(torch.func.grad_and_value(loss))(*given)
    expected = torch.stack(
        [dense(*own, kind=kind, threshold=0.1) for own in zip(*given, strict=True)]
    )
    torch.testing.assert_close(found, (*torch.autograd.grad(expected.sum(), given[0]), expected))
    torch.testing.assert_close(torch.func.vmap(loss)(*given), expected)


def test_torch_func_refuses_a_second_derivative_that_would_be_wrong():
    prediction, target, _ = batch(5)
    gradient = torch.func.grad(lambda x: pairwise_loss(x, target, kind="rmse"))
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.func.grad(lambda x: gradient(x).square().sum())(prediction)


@pytest.mark.parametrize("dtype", [torch.int64, torch.float64])
def test_labels_beyond_float32_are_compared_as_given(dtype):
    prediction, target = torch.full((2,), 2.0**24), torch.tensor([2**24, 2**24 + 1], dtype=dtype)
    assert (
        pairwise_loss(prediction, target) == pairwise_loss(prediction, target, backend="torch") == 1
    )
    assert AdaPRLLoss(1.0)(prediction, target) == 1.5
    assert gaussian_nll(prediction, target, torch.ones(2)) == 0.25
    features, labels = batch(6, 3)[0], torch.tensor([0, 1, 3, 7, 12, 20], dtype=dtype)
    values = [
        ranksim_loss(features, each, generator=torch.Generator().manual_seed(0))
        for each in (labels, labels + 2**30)
    ]
    torch.testing.assert_close(*values)


def test_fits_in_two_threads_equal_a_lone_fit():
    X = np.random.default_rng(0).normal(size=(300, 4))

    def predictions(_):
        model = AdaPRLRegressor(dropout=0.3, max_epochs=4, random_state=0)
        return model.fit(X, X.sum(axis=1)).predict(X)

    alone = predictions(0)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(predictions, range(2))), [alone, alone])


def doubled(number):
    return 2 * number


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_of_machine_code_is_rebuilt(pattern, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    jit(doubled)(1)
    next(tmp_path.rglob(pattern)).write_bytes(b"damaged")
    assert jit(doubled)(2) == 4
    again = jit(doubled)
    assert again(3) == 6 and again.stats.cache_hits


def test_a_full_disk_only_costs_the_cache(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("os.replace", full)
    assert jit(doubled)(2) == 4 and not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("gaussian", [False, True])
def test_the_last_layer_is_not_rounded_under_autocast(gaussian):
    network, features = Regressor(nn.Identity(), 4, gaussian), 70 * torch.rand(9, 4).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        found = network(features)[:2]
    torch.testing.assert_close(found, network(features.float())[:2], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shift", "spread", "verdict"),
    [(-0.03, 0.01, "helps"), (0.03, 0.01, "hurts"), (0, 1e-3, "no effect"), (0, 0.1, "undecided")],
)
def test_the_paired_gain_is_a_t_interval_of_log_ratios(shift, spread, verdict):
    baseline = np.array([1.0, 20, 0.5, 3, 7])
    change = shift + spread * np.array([1, -1, 0.5, -0.5, 0])
    found = paired_gain(list(baseline), torch.tensor(baseline * (1 + change)))
    logs = np.log1p(change)
    expected = -np.expm1([logs.mean(), *ttest_1samp(logs, 0).confidence_interval()[::-1]])
    assert list(found[:3]) == pytest.approx(expected) and found.verdict == verdict


def test_two_seeds_decide_nothing():
    assert paired_gain([2, 2], [1, 1]) == (0.5, -math.inf, math.inf, "undecided")


@pytest.mark.parametrize(
    ("baseline", "new", "message"),
    [
        ([1, 2], [1], "pair up"),
        ([], [], "one error for each seed"),
        ([[1]], [[1]], "one error for each seed"),
        ([1], [math.nan], "new_errors must be finite"),
        ([0], [1], "above 0"),
    ],
)
def test_errors_that_cannot_be_paired_are_refused(baseline, new, message):
    with pytest.raises(ValueError, match=message):
        paired_gain(baseline, new)


def test_every_example_of_the_api_page_runs():
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert examples
    for code in examples:
        torch.manual_seed(0)
        exec(code, {})
