"""Each rival against a slow literal version, its authors' values, and its edge cases."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, normalize

from adaprl import gaussian_nll
from adaprl.rivals import HLGauss, fredf_loss, gar_loss, ordinal_entropy_loss, ranksim_loss

FEATURES = torch.tensor([[1.0, 0], [0, 1], [3, 4], [-4, 3]])
LABELS, PREDICTIONS = torch.tensor([0.0, 1, 3, 7]), torch.tensor([1.0, 0, 4, 5])


def test_the_values_of_the_authors_code():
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


def test_ranksim_keeps_one_random_sample_per_label():
    torch.manual_seed(0)
    features, labels = torch.randn(5, 3), torch.tensor([0.0, 0, 1, 3, 7])
    either = {ranksim_loss(features[[k, 2, 3, 4]], labels[1:]).item() for k in (0, 1)}
    assert len(either) == 2
    assert {ranksim_loss(features, labels).item() for _ in range(30)} == either


def test_ordinal_entropy_matches_a_literal_version():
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
def test_feature_losses_stay_finite_on_degenerate_batches(loss, labels, fill, dtype):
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
    [gar_loss, fredf_loss, lambda a, b: gaussian_nll(a, b, a), lambda a, b: ranksim_loss(a, b[:2])],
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
