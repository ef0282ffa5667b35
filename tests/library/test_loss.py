"""Hand-worked cases, edge cases and bad arguments of the public loss."""

import math
import subprocess
import sys

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from adaprl import AdaPRLLoss, GaussianHead, gaussian_nll, pairwise_loss
from adaprl.reference import dense_pairwise_loss
from adaprl.sparsity import draw_groups, group_shares

BACKENDS = pytest.mark.parametrize("backend", ["auto", "torch"])
KINDS = pytest.mark.parametrize("kind", ["mae", "rmse"])


def batch(*shape, dtype=torch.float32):
    values = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0), dtype=dtype)
    return values[0].clone().requires_grad_(), values[1], values[2].exp()


@BACKENDS
def test_a_hand_worked_case(backend):
    # Residuals 1, 0, 3 and shares c = 1, 1/2, 0: the pairs weigh 3/2, 1, 1/2 and err by 1, 2, 3.
    target, variance = torch.tensor([0.0, 10.0, 30.0]), torch.tensor([1.0, 2.0, 3.0])
    prediction = torch.tensor([1.0, 10.0, 33.0], requires_grad=True)
    loss = pairwise_loss(prediction, target, variance, backend=backend)
    assert loss.item() == pytest.approx(5 / 3)
    assert torch.autograd.grad(loss, prediction)[0].tolist() == pytest.approx([1 / 6, -2 / 3, 0.5])
    root = pairwise_loss(prediction, target, variance, kind="rmse", backend=backend)
    assert root.item() == pytest.approx(math.sqrt(10 / 3))
    assert pairwise_loss(prediction, target, threshold=10, backend=backend).item() == 2.5


@BACKENDS
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_threshold_rounds_as_the_labels_do(backend, dtype):
    target = torch.tensor([0.0, 0.3, 0.6, 0.9], dtype=dtype)
    prediction = target + torch.tensor([0, 1, 10, 100])
    errors = [
        abs((prediction - target)[i] - (prediction - target)[j])
        for i in range(4)
        for j in range(4)
        if target[i] - target[j] > 0.3
    ]
    loss = pairwise_loss(prediction, target, threshold=0.3, backend=backend)
    assert loss.item() == pytest.approx(float(sum(errors)) / len(errors))


@BACKENDS
@KINDS
@pytest.mark.parametrize("target", [[], [1.0], [2.0, 2.0, 2.0]])
def test_no_valid_pair_gives_zero_attached_to_the_graph(backend, kind, target):
    prediction = torch.arange(float(len(target)), requires_grad=True)
    loss = pairwise_loss(prediction, torch.tensor(target), kind=kind, backend=backend)
    assert loss.item() == 0
    assert not torch.autograd.grad(loss, prediction)[0].any()


@BACKENDS
@KINDS
@pytest.mark.parametrize("where", range(3))
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_bad_value_gives_nan_unless_it_is_masked(backend, kind, where, bad):
    values = [x.detach().clone() for x in batch(9)]
    values[where][4] = bad
    values[0].requires_grad_()
    loss = pairwise_loss(*values, kind=kind, threshold=0.1, backend=backend)
    assert loss.isnan() and torch.autograd.grad(loss, values[0])[0].isnan().all()

    mask = torch.arange(9) != 4
    loss = AdaPRLLoss(1.0, kind=kind)(*values, mask=mask)
    gradient = torch.autograd.grad(loss, values[0])[0]
    assert loss.item() == pytest.approx(
        AdaPRLLoss(1.0, kind=kind)(*(x[mask] for x in values)).item()
    )
    assert gradient[4] == 0 and gradient.isfinite().all()


@BACKENDS
def test_the_loss_can_be_added_to_in_place(backend):
    prediction, target, variance = batch(6)
    expected = torch.autograd.grad(
        2 * dense_pairwise_loss(prediction, target, variance), prediction
    )
    loss = pairwise_loss(prediction, target, variance, backend=backend)
    loss += pairwise_loss(prediction, target, variance, backend=backend)
    torch.testing.assert_close(torch.autograd.grad(loss, prediction), expected)


def test_the_variance_gets_no_gradient_and_the_target_gets_the_opposite():
    prediction, target, variance = (x.requires_grad_() for x in batch(12))
    pairwise_loss(prediction, target, variance).backward()
    assert variance.grad is None
    assert torch.equal(target.grad, -prediction.grad)


@KINDS
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_does_not_overflow(kind, dtype):
    values = ([300.0, 0.0], [0.0, 300.0], [1e-4, 1.0])
    loss = AdaPRLLoss(1.0, kind=kind)(*(torch.tensor(x, dtype=dtype) for x in values))
    assert loss.dtype == torch.float32 and loss.item() == pytest.approx(300**2 + 600)


def test_second_derivatives_are_right_or_an_error():
    prediction, target, variance = batch(6, dtype=torch.float64)
    hessians = [
        torch.autograd.functional.hessian(lambda x, f=f: f(x**2, target, variance), prediction)
        for f in (pairwise_loss, dense_pairwise_loss)
    ]
    torch.testing.assert_close(*hessians)
    with pytest.raises(RuntimeError, match="second derivative"):
        loss = AdaPRLLoss(kind="rmse")(prediction, target)
        torch.autograd.grad(loss, prediction, create_graph=True)


def test_across_targets_flattens_everything():
    prediction, target, variance = batch(5, 4, 3)
    groups = torch.tensor([0, 1, 0, 1, 1])
    flat = groups.repeat_interleave(12)
    expected = dense_pairwise_loss(
        prediction.flatten(), target.flatten(), variance.flatten(), area=flat[:, None] == flat
    )
    actual = pairwise_loss(prediction, target, variance, groups=groups, across_targets=True)
    assert actual.item() == pytest.approx(expected.item())


@pytest.mark.parametrize("sparsity", [1e-9, 0.1, 0.3, 0.5, 2 / 3, 0.7, 0.9, 0.99])
def test_random_groups_keep_a_pair_with_the_stated_probability(sparsity):
    count, share = group_shares(sparsity)
    exact = (count - 1) * share**2 + (1 - (count - 1) * share) ** 2
    assert exact == pytest.approx(1 - sparsity)
    groups = draw_groups(200_000, sparsity, torch.Generator().manual_seed(0), torch.device("cpu"))
    assert (groups.bincount() / len(groups)).square().sum() == pytest.approx(exact, abs=0.005)


def test_keeping_one_pair_in_g_draws_g_equal_groups():
    assert (group_shares(0.8), group_shares(0.9)) == ((5, 0.2), (10, 0.1))
    for count in range(2, 1000):
        assert group_shares(1 - 1 / count) == (count, 1 / count)


@BACKENDS
def test_sparsity_and_groups_intersect(backend):
    prediction, target, variance = batch(60, 2)
    groups = torch.arange(60) % 3 * 2**61
    drawn = draw_groups(60, 0.4, torch.Generator().manual_seed(1), torch.device("cpu"))
    area = (groups[:, None] == groups) & (drawn[:, None] == drawn)
    options = {"sparsity": 0.4, "generator": torch.Generator().manual_seed(1), "backend": backend}
    actual = pairwise_loss(prediction, target, variance, groups=groups, **options)
    expected = dense_pairwise_loss(prediction, target, variance, area=area)
    assert actual.item() == pytest.approx(expected.item())


def test_no_sparsity_draws_nothing():
    values, state = batch(8), torch.get_rng_state()
    pairwise_loss(*values)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("base", "reference"),
    [("l2", functional.mse_loss), ("l1", functional.l1_loss), ("huber", functional.huber_loss)],
)
def test_sample_weights_apply_to_the_base_loss_alone(base, reference):
    prediction, target, variance = batch(10, 2)
    weight = torch.arange(10.0)
    pointwise = (reference(prediction, target, reduction="none").mean(1) @ weight) / weight.sum()
    expected = pointwise + 0.5 * dense_pairwise_loss(prediction, target, variance)
    actual = AdaPRLLoss(0.5, base)(prediction, target, variance, weight=weight)
    assert actual.item() == pytest.approx(expected.item())


def test_the_likelihood_matches_torchs_and_the_head_stays_positive():
    mean, target, variance = batch(10, 2)
    expected = functional.gaussian_nll_loss(mean, target, variance)
    assert gaussian_nll(mean, target, variance).item() == pytest.approx(expected.item())
    # With β = 1 the mean feels half the squared error.
    gradient = torch.autograd.grad(gaussian_nll(mean, target, variance, beta=1), mean)[0]
    torch.testing.assert_close(gradient, (mean - target) / 20)
    mean, variance = GaussianHead(3)(torch.tensor([[1e4] * 3, [-1e4] * 3]))
    assert mean.shape == variance.shape == (2,) and (variance > 0).all()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("target", {"target": torch.zeros(4, 1)}),
        ("target", {"target": [0, 1, 2, 3]}),
        ("variance", {"variance": torch.ones(4, 1)}),
        ("prediction", {"prediction": torch.zeros(1, 1, 2, 2), "target": torch.zeros(1, 1, 2, 2)}),
        ("prediction", {"prediction": torch.arange(4)}),
        ("mask", {"mask": torch.ones(4)}),
        ("groups", {"groups": torch.zeros(4)}),
        ("groups", {"groups": torch.arange(3)}),
        ("pairs", {"pairs": torch.tensor([0, 1])}),
        ("pairs", {"pairs": torch.tensor([[0, 4]])}),
        ("pairs", {"pairs": torch.tensor([[0, -1]])}),
        ("pairs", {"pairs": torch.tensor([[0, 1]]), "sparsity": 0.5}),
        ("threshold", {"threshold": -0.1}),
        ("threshold", {"threshold": math.nan}),
        ("sparsity", {"sparsity": 1.0}),
        ("sparsity", {"sparsity": -0.1}),
        ("kind", {"kind": "mse"}),
    ],
)
def test_a_bad_argument_is_named(name, arguments):
    with pytest.raises(ValueError, match=f"^{name} "):
        pairwise_loss(**{"prediction": torch.zeros(4), "target": torch.zeros(4)} | arguments)


@pytest.mark.parametrize("options", [{"alpha": -1}, {"base": "l3"}, {"kind": "x"}, {"sparsity": 1}])
def test_the_module_checks_its_options_when_it_is_built(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} "):
        AdaPRLLoss(**options)


class Watch(TorchDispatchMode):
    operations = largest = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.operations += 1
        self.largest = max(self.largest, result.numel() if torch.is_tensor(result) else 0)
        return result


@KINDS
@pytest.mark.parametrize("threshold", [0.0, 0.3])
def test_the_torch_path_never_reads_a_value_or_builds_a_matrix(kind, threshold):
    """A meta tensor has no values, so any host synchronisation raises."""
    counts = []
    for targets in (1, 50):
        prediction = torch.empty(100, 10, targets, device="meta", requires_grad=True)
        other, groups = prediction.detach(), torch.empty(100, dtype=torch.int32, device="meta")
        loss = AdaPRLLoss(kind=kind, threshold=threshold, sparsity=0.5)
        with Watch() as watch:
            loss(prediction, other, other, mask=other > 0, groups=groups, weight=other).backward()
        assert watch.largest <= 2 * prediction.numel()
        counts.append(watch.operations)
        pairs = torch.empty(7, 2, dtype=torch.int64, device="meta")
        pairwise_loss(prediction, other, other, kind=kind, pairs=pairs).backward()
        assert prediction.grad.shape == prediction.shape
    assert counts[1] <= counts[0] + 10  # no loop over the targets


def test_importing_loads_nothing_heavy_beside_a_users_own_benchmarks_folder(tmp_path):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks" / "__init__.py").write_text("raise SystemExit('not ours')")
    heavy = {"numba", "pandas", "scipy", "sklearn", "matplotlib", "benchmarks", "data_prep"}
    code = f"import sys, adaprl; print(sorted({heavy} & set(sys.modules)))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.strip() == "[]"
