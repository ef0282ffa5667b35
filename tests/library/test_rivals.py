"""Each rival against a slow literal version, its authors' values, and its edge cases."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import integrate
from sklearn.decomposition import PCA
from torch.nn.functional import cosine_similarity, normalize

from adaprl import gaussian_nll, rivals
from adaprl.rivals import HLGauss, fredf_loss, gar_loss, ordinal_entropy_loss, ranksim_loss

FEATURES = torch.tensor([[1.0, 0], [0, 1], [3, 4], [-4, 3]])
LABELS, PREDICTIONS = torch.tensor([0.0, 1, 3, 7]), torch.tensor([1.0, 0, 4, 5])


@pytest.fixture(params=["as on a CPU", "as on a GPU"])
def either_path(request, monkeypatch):
    """A GPU pads the tensors whose size depends on the data."""
    if request.param == "as on a GPU":
        for module in (rivals.features, rivals.forecasting):
            monkeypatch.setattr(module, "padded_size", lambda _, bound: bound)


def test_the_values_of_the_authors_code(either_path):
    assert ranksim_loss(FEATURES, LABELS).item() == pytest.approx(0.156250)
    tied = torch.tensor([0.0, 0, 3, 7])
    assert ordinal_entropy_loss(FEATURES, tied).item() == pytest.approx(0.410231, abs=1e-6)
    assert gar_loss(PREDICTIONS, LABELS).item() == pytest.approx(-0.318272, abs=1e-6)
    assert gar_loss(PREDICTIONS, LABELS, alpha=0.2).item() == pytest.approx(-0.193494, abs=1e-6)


def literal_ranks(row):
    order = sorted(range(len(row)), key=lambda j: (-float(row[j]), -j))
    return torch.tensor([(order.index(j) + 1) / len(row) for j in range(len(row))])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_ranksim_and_its_blackbox_gradient_match_a_literal_version(dtype):
    torch.manual_seed(0)
    features = torch.randn(12, 5, dtype=dtype, requires_grad=True)
    labels, weight = torch.randperm(12).float(), 3.0  # equal distances tie
    value, surrogate = 0, 0
    for i in range(12):
        similarity = cosine_similarity(features[i : i + 1], features)
        ranks = literal_ranks(similarity.detach())
        gap = ranks - literal_ranks(-(labels[i] - labels).abs())
        value += gap.square().mean()
        moved = literal_ranks(similarity.detach() + 2 * weight * 2 * gap / 12)
        surrogate += (similarity * (moved - ranks) / 2).sum()
    loss = weight * ranksim_loss(features, labels)
    assert loss.item() == pytest.approx(weight * value.item())
    expected = torch.autograd.grad(surrogate, features)[0]
    assert expected.any()
    torch.testing.assert_close(torch.autograd.grad(loss, features)[0], expected, atol=1e-5, rtol=0)


def test_ranksim_keeps_one_random_sample_per_label(either_path):
    torch.manual_seed(0)
    features, labels = torch.randn(5, 3), torch.tensor([0.0, 0, 1, 3, 7])
    either = {ranksim_loss(features[[k, 2, 3, 4]], labels[1:]).item() for k in (0, 1)}
    assert len(either) == 2
    found = {ranksim_loss(features, labels).item() for _ in range(30)}
    assert sorted(found) == pytest.approx(sorted(either))


def test_ranksims_gradient_ignores_the_samples_that_it_leaves_out(either_path):
    torch.manual_seed(0)
    features, labels = torch.randn(8, 3, requires_grad=True), torch.randperm(8).float()
    once = torch.autograd.grad(9 * ranksim_loss(features, labels), features)[0]
    doubled = ranksim_loss(features.repeat_interleave(2, dim=0), labels.repeat_interleave(2))
    assert once.any()
    torch.testing.assert_close(torch.autograd.grad(9 * doubled, features)[0], once)


def test_ordinal_entropy_matches_a_literal_version(either_path):
    torch.manual_seed(0)
    features = torch.randn(14, 4, dtype=torch.float64, requires_grad=True)
    labels = torch.tensor([0, 0, 0, 2, 2, 5, 5, 5, 5, 6, 10, 10, 11, 30])
    centres = {u: normalize(features[labels == u].mean(0), dim=0) for u in set(labels.tolist())}
    gaps = {pair: abs(pair[0] - pair[1]) for pair in itertools.combinations(centres, 2)}
    diversity = [
        (gap - min(gaps.values())) / max(gaps.values()) * (centres[a] - centres[b]).norm()
        for (a, b), gap in gaps.items()
    ]
    distances = [
        (normalize(z, dim=0) - centres[int(u)]).norm()
        for z, u in zip(features, labels, strict=True)
    ]
    tightness = [distance for distance in distances if distance > 1e-9]
    expected = sum(tightness) / len(tightness) - sum(diversity) / len(diversity)
    actual = ordinal_entropy_loss(features, labels)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, features) for x in (actual, expected)))


@pytest.mark.parametrize("loss", [ranksim_loss, ordinal_entropy_loss])
@pytest.mark.parametrize("labels", [[1], [2, 2, 2], [1, 2, 2], [1, 2, 3, 4]])
@pytest.mark.parametrize("fill", [None, 0.0, 300.0])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_feature_losses_stay_finite_on_degenerate_batches(either_path, loss, labels, fill, dtype):
    features = FEATURES[: len(labels)] if fill is None else torch.full((len(labels), 2), fill)
    features = features.to(dtype, copy=True).requires_grad_()
    value = loss(features, torch.tensor(labels))
    assert value.isfinite() and torch.autograd.grad(value, features)[0].isfinite().all()
    if loss is ranksim_loss and len(set(labels)) < 3:
        assert value == 0


def test_gar_is_built_from_the_mae_the_variance_and_the_correlation():
    prediction, target = np.random.default_rng(0).normal(size=(2, 20))
    error, correlation = prediction - target, np.corrcoef(prediction, target)[0, 1]
    terms = [np.abs(error).mean(), error.var() / 2, (1 - correlation) * 19 / 20]
    actual = gar_loss(torch.tensor(prediction), torch.tensor(target))
    assert actual.item() == pytest.approx(np.log(np.mean(terms)), abs=1e-6)


@pytest.mark.parametrize("prediction", [[1.0], [2.0, 2.0, 2.0], [0.0, 1.0, 3.0]])
def test_gar_stays_finite(prediction):
    prediction = torch.tensor(prediction, requires_grad=True)
    value = gar_loss(prediction, LABELS[: len(prediction)], alpha=0.1)
    assert value.isfinite() and torch.autograd.grad(value, prediction)[0].isfinite().all()


def test_fredf_matches_numpy_and_is_flat_at_zero_error():
    prediction, target = np.random.default_rng(0).normal(size=(2, 3, 8, 2))
    error = prediction - target
    expected = 0.2 * np.mean(error**2) + 0.8 * np.abs(np.fft.rfft(error, axis=1)).mean()
    exact = torch.tensor(target, requires_grad=True)
    assert fredf_loss(torch.tensor(prediction), exact).item() == pytest.approx(expected)
    assert not torch.autograd.grad(fredf_loss(exact, exact.detach()), exact)[0].any()


@pytest.mark.parametrize(
    "loss",
    [
        gar_loss,
        fredf_loss,
        rivals.db_loss,
        rivals.BarronLoss(),
        lambda a, b: gaussian_nll(a, b, a),
        lambda a, b: ranksim_loss(a, b[:2]),
    ],
)
def test_shapes_never_broadcast(loss):
    with pytest.raises(ValueError, match=r"\(3, 1\)"):
        loss(torch.ones(3, 1), torch.ones(3))


def test_hl_gauss_by_hand():
    loss = HLGauss(0, 1, bins=3, smoothing=0.5, padding=1)  # edges −1, 0, 1 and 2
    # Around 0.5 with σ = 0.5: 68.27% lies within one σ, and 99.73% within three.
    middle = 0.682689 / 0.997300
    side, target = (1 - middle) / 2, torch.tensor([0.5])
    assert loss.histogram(target)[0].tolist() == pytest.approx([side, middle, side], abs=1e-5)
    logits = torch.tensor([[1.0, 2.0, 5.0]]).log()
    assert loss.predict(logits).item() == pytest.approx((-0.5 + 2 * 0.5 + 5 * 1.5) / 8)
    entropy = -(side * math.log(1 / 8) + middle * math.log(2 / 8) + side * math.log(5 / 8))
    assert loss(logits, target).item() == pytest.approx(entropy, abs=1e-5)


def test_hl_gauss_keeps_the_mean_of_labels_at_its_ends_and_survives_those_beyond():
    loss, labels = HLGauss(-3, 7, bins=16), torch.tensor([-3, 0.123, 7])
    torch.testing.assert_close(
        loss.predict(loss.histogram(labels).log()), labels, atol=2e-3, rtol=0
    )
    assert loss(torch.zeros(2, 16), torch.tensor([-1e9, 1e9])).item() == pytest.approx(math.log(16))
    with pytest.raises(ValueError, match="logits must be shaped"):
        loss(torch.zeros(3, 16), labels[:, None])


def forecasts(*values):
    return torch.tensor(values, dtype=torch.float64)[..., None]


def test_time_o1_by_hand():
    # Standardised, the two steps correlate at 1/√2, so the axes are (1, 1)/√2 and (1, −1)/√2.
    targets = forecasts([1, 2], [1, 0], [-1, 0], [-1, -2])  # deviations 1 and √2
    error, exact = forecasts([3, math.sqrt(2)]), forecasts([0, 0])  # standardised: (3, 1)
    assert rivals.TimeO1(targets)(error, exact).item() == pytest.approx(3 / math.sqrt(2))
    first = rivals.TimeO1(targets, share=0.8, kept=0.5)(error, exact)
    assert first.item() == pytest.approx(0.2 * 11 / 2 + 0.8 * 4 / math.sqrt(2))


def test_time_o1_fits_each_series_own_components_as_scikit_learn_does():
    random = np.random.default_rng(0)
    targets, error = 100 + random.normal(size=(50, 10, 3)).cumsum(1), random.normal(size=(4, 10, 3))
    expected = []
    for series, errors in zip(targets.T, error.T, strict=True):
        axes = PCA(7).fit(series.T / series.std(axis=1)).components_
        expected.append(np.abs(errors.T / series.std(axis=1) @ axes.T).mean())
    loss = rivals.TimeO1(iter(torch.tensor(targets).split(16)), kept=0.7)
    assert loss(torch.tensor(error), torch.zeros(4, 10, 3)).item() == pytest.approx(
        np.mean(expected)
    )
    with pytest.raises(ValueError, match=r"\(B, 10, 3\)"):
        loss(torch.zeros(4, 10, 1), torch.zeros(4, 10, 1))


def test_time_o1_on_constant_targets_is_the_mae():
    value = rivals.TimeO1(torch.full((9, 2, 1), 0.1))(forecasts([3, -1]), forecasts([0, 0]))
    assert value.item() == pytest.approx(2)


@pytest.mark.parametrize("beta", [0.1, 0.5])
def test_dbloss_by_hand(beta):
    # The trend is (1, 0.8·1 + 0.2·6) = (1, 2), and the rest (0, 4): S = 8 and A = 1.5.
    error = forecasts([1, 6]).requires_grad_()
    value = rivals.db_loss(error, forecasts([0, 0]), beta=beta)
    expected = beta * forecasts([-3.2, 3.2]) + (1 - beta) * 8 / 1.5 * forecasts([0.9, 0.1])
    assert value.item() == pytest.approx(8)
    torch.testing.assert_close(torch.autograd.grad(value, error)[0], expected)


def test_dbloss_ignores_a_constant_error_even_at_a_long_horizon():
    error = torch.full((1, 720, 2), 3.0, requires_grad=True)
    value = rivals.db_loss(error, torch.zeros(1, 720, 2))
    assert value < 1e-10 and torch.autograd.grad(value, error)[0].abs().max() < 1e-7


def literal_ps(prediction, target, weight, length):
    def correlation(p, y):
        covariance = ((p - p.mean()) * (y - y.mean())).mean()
        return (covariance + 1e-5) / (p.std(correction=0) * y.std(correction=0) + 1e-5)

    def agreement(p, y):
        one, other = p.std(correction=0), y.std(correction=0)
        return (1 + correlation(p, y)) / 2 * (2 * one * other + 1e-5) / (one**2 + other**2 + 1e-5)

    whole = list(zip(prediction.mT.flatten(0, 1), target.mT.flatten(0, 1), strict=True))
    starts = range(0, target.shape[1] - length + 1, length // 2)
    patches = [(p[k : k + length], y[k : k + length]) for p, y in whole for k in starts]
    terms = [
        sum(term(p, y) for p, y in patches) / len(patches)
        for term in (
            lambda p, y: 1 - correlation(p, y),
            lambda p, y: (y.softmax(0) * (y.softmax(0) / p.softmax(0)).log()).sum(),
            lambda p, y: (p - y).mean().abs(),
        )
    ]
    gradients = [torch.autograd.grad(term, weight, retain_graph=True)[0] for term in terms]
    weights = [(sum(gradients) / 3).norm() / each.norm() for each in gradients]
    weights[2] *= (sum(agreement(p, y) for p, y in whole) / len(whole)).detach()
    return (prediction - target).square().mean() + 3 * sum(map(torch.mul, weights, terms))


@pytest.mark.parametrize(("horizon", "cycles", "length"), [(30, 3, 5), (60, 1, 24), (12, 5, 2)])
def test_ps_matches_a_literal_version(either_path, horizon, cycles, length):
    torch.manual_seed(0)
    wave = 9 + 4 * torch.sin(2 * math.pi * cycles * torch.arange(horizon) / horizon)
    target = wave[:, None] + torch.randn(2, horizon, 2, dtype=torch.float64)
    weight = torch.randn(horizon, 4, dtype=torch.float64, requires_grad=True)
    prediction = weight @ torch.randn(2, 4, 2, dtype=torch.float64)
    values = (
        rivals.ps_loss(prediction, target, weight),
        literal_ps(prediction, target, weight, length),
    )
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*(torch.autograd.grad(x, weight, retain_graph=True) for x in values))


def test_ps_of_a_shifted_perfect_forecast_by_hand():
    # Only the mean term, |c| = 2, has a gradient, so its weight is a third: 4 + 3 · 2/3.
    shift, target = (
        torch.tensor(-2.0, dtype=torch.float64, requires_grad=True),
        forecasts([0, 1] * 4),
    )
    terms, _ = rivals.forecasting._patch_terms((target + shift).mT, target.mT)
    assert [term.item() for term in terms] == pytest.approx([0, 0, 2])
    assert rivals.ps_loss(target + shift, target, shift).item() == pytest.approx(6)


@pytest.mark.parametrize("horizon", [1, 3, 20])
def test_ps_stays_finite_on_constant_forecasts(either_path, horizon):
    level = torch.ones((), requires_grad=True)
    for target in (torch.ones(1, horizon, 1), torch.arange(float(horizon)).view(1, -1, 1)):
        value = rivals.ps_loss(level.expand(1, horizon, 1), target, level)
        assert value.isfinite() and torch.autograd.grad(value, level)[0].isfinite()


def test_barrons_loss_starts_as_the_smooth_l1_likelihood():
    # At α = c = 1, ρ = √(e² + 1) − 1, and log Z = 1.1855.
    errors, weight = torch.tensor([0.75, -2.4]), torch.tensor([3.0, 1.0])
    value = rivals.BarronLoss()(errors, torch.zeros(2), weight=weight)
    assert value.item() == pytest.approx((3 * 0.25 + 1.6) / 4 + 1.1855, abs=1e-4)


@pytest.mark.parametrize("alpha", [0.001, 0.3, 1.7, 1.999])
def test_barrons_density_integrates_to_one(alpha):
    def density(x):
        return math.exp(-(2 - alpha) / alpha * ((x * x / (2 - alpha) + 1) ** (alpha / 2) - 1))

    expected = math.log(integrate.quad(density, -math.inf, math.inf)[0])
    found = rivals.BarronLoss().log_partition(torch.tensor(alpha))
    assert found.item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("draw", "low", "high", "scale"),
    [("standard_normal", 1.9, 2, 3), ("standard_cauchy", 0, 0.1, 3 / math.sqrt(2))],
)
def test_barrons_loss_learns_the_noises_shape_and_scale(draw, low, high, scale):
    errors, loss = (
        torch.tensor(3 * getattr(np.random.default_rng(0), draw)(2000)),
        rivals.BarronLoss(),
    )
    optimizer = torch.optim.LBFGS(loss.parameters(), max_iter=50, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        (value := loss(errors, torch.zeros(2000))).backward()
        return value

    optimizer.step(closure)
    assert low < loss.alpha < high and loss.scale.item() == pytest.approx(scale, rel=0.1)


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, y, _: ranksim_loss(p[..., 0], y[:, 0, 0]),
        lambda p, y, _: ordinal_entropy_loss(p[..., 0], y[:, 0, 0]),
        lambda p, y, _: gar_loss(p, y, alpha=2),
        lambda p, y, _: HLGauss(0, 1, 8).to("meta")(p.mT, y[:, 0]),
        lambda p, y, _: rivals.BarronLoss().to("meta")(p, y),
        lambda p, y, _: fredf_loss(p, y),
        lambda p, y, _: rivals.db_loss(p, y),
        lambda p, y, _: rivals.TimeO1(torch.randn(20, 8, 2)).to("meta")(p, y),
        rivals.ps_loss,
    ],
)
def test_no_rival_reads_a_value_on_the_host(loss):
    """Tensors on the meta device hold no values, so whatever would stall a GPU raises."""
    weight = torch.empty(8, 2, device="meta", requires_grad=True)
    loss(weight.expand(5, 8, 2) + 1, torch.empty(5, 8, 2, device="meta"), weight).backward()
    assert weight.grad is not None
