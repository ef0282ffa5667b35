"""The catalog's loss terms, on steps made by hand."""

import pytest
import torch

from adaprl.objective import Step
from benchmarks.catalog.index import BUILT_IN

PAIRS = {"kind": "rmse", "threshold": 0.1, "sparsity": 0.5}


def step_of(prediction, target, variance):
    generator = torch.Generator().manual_seed(0)
    return Step(prediction, target, torch.arange(len(target)), None, variance, variance, generator)


@pytest.mark.parametrize("shape", [(9,), (9, 2), (4, 3, 2)])
@pytest.mark.parametrize(
    ("method", "weight", "tried"),
    [
        ("placebo", "unused", (1, 2)),
        ("huber-tuned", "huber_delta", (0.2, 3)),
        ("beta-nll", "beta", (0.5, 1)),
        ("gar", "gar_alpha", (0.5, 2)),
        ("gar", "gar_alpha", (1, 0.1)),
        ("l2+l1", "l1_weight", (0.5, 2)),
        ("l1+prl", "alpha", (0.5, 2)),
        ("l2+adaprl", "alpha", (0.5, 2)),
        ("l2+adaprl", "alpha", (0, 0)),
        ("l2+shuffled", "alpha", (0.5, 2)),
    ],
)
def test_a_stack_gets_the_losses_of_its_members(shape, method, weight, tried):
    torch.manual_seed(0)
    predictions, variances, target = *torch.rand(2, 2, *shape), torch.rand(shape)
    objectives = [BUILT_IN.method(method).objective({**PAIRS, weight: x}) for x in tried]
    first, second = (each.stacked for each in objectives)
    assert first.key == second.key
    weights = {key: torch.tensor([x, second.weights[key]]) for key, x in first.weights.items()}
    together = first.terms(step_of(predictions, target, variances), weights)
    for member, objective in enumerate(objectives):
        alone = objective.terms(step_of(predictions[member], target, variances[member]))
        torch.testing.assert_close({name: x[member] for name, x in together.items()}, alone)


@pytest.mark.parametrize(
    "other", [{"alpha": 0}, {"kind": "mae"}, {"threshold": 0}, {"sparsity": 0}]
)
def test_losses_of_another_form_are_not_computed_in_one_call(other):
    method, usual = BUILT_IN.method("l2+adaprl"), {"alpha": 1, **PAIRS}
    assert method.objective(usual).stacked.key != method.objective(usual | other).stacked.key


def test_the_two_weighted_pointwise_losses_by_hand():
    prediction, variance = torch.tensor([1.0, -2, 4]), torch.tensor([1.0, 2, 4])
    step = Step(prediction, torch.zeros(3), None, None, variance, None, torch.Generator())
    # The confidences are 2, 4/3 and 0; the precisions are 12/7, 6/7 and 3/7 of their mean.
    confident = BUILT_IN.added["sigma-l1"].loss(step, {"l1_weight": 3.0})
    assert confident.item() == pytest.approx(2 + 8 / 3)
    weighted = BUILT_IN.leading["inverse-variance"].loss(step, {})
    assert weighted.item() == pytest.approx((12 + 24 + 48) / 7 / 3)
