"""A stack of networks' losses, against the dense formula on each member."""

import pytest
import torch
from torch.nn import functional

from adaprl.loss import stacked_pairwise_loss
from adaprl.pointwise import pointwise_loss
from adaprl.reference import dense_pairwise_loss
from adaprl.uncertainty import gaussian_nll

BACKENDS = ["auto", "torch"]
UPSTREAM = torch.tensor([1.0, -2.0, 0.5])


def stack(shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(len(shape))
    prediction = torch.randn(3, *shape, generator=generator, dtype=dtype).requires_grad_()
    target = torch.randn(shape, generator=generator, dtype=dtype).round(decimals=1)
    return prediction, target, torch.rand(3, *shape, generator=generator, dtype=dtype)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("kind", "threshold"), [("mae", 0), ("mae", 0.3), ("rmse", 0.3)])
@pytest.mark.parametrize(
    ("shape", "variances", "restricted"),
    [((13,), "none", False), ((9, 2), "shared", False), ((5, 3, 2), "own", True)],
)
def test_each_member_has_its_own_loss(backend, kind, threshold, shape, variances, restricted):
    prediction, target, variance = stack(shape)
    variance = {"none": None, "shared": variance[0], "own": variance}[variances]
    options = {"kind": kind, "threshold": threshold, "mask": target < 1 if restricted else None}
    groups = area = None
    if restricted:
        groups = torch.arange(15).reshape(5, 3) % 2
        area = groups.reshape(-1, 1) == groups.reshape(1, -1)
    found = stacked_pairwise_loss(
        prediction, target, variance, groups=groups, backend=backend, **options
    )
    each = variance if variances == "own" else [variance] * 3
    expected = torch.stack(
        [
            dense_pairwise_loss(member, target, spread, area=area, **options)
            for member, spread in zip(prediction, each, strict=True)
        ]
    ).float()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, prediction, UPSTREAM) for loss in (found, expected))
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", ["mae", "rmse"])
@pytest.mark.parametrize("spoiled", ["prediction", "variance", "target", "shared variance"])
def test_a_value_that_is_not_finite_spoils_only_the_members_that_use_it(backend, kind, spoiled):
    prediction, target, variance = stack((8,))
    variance = variance[0] if spoiled == "shared variance" else variance

    def evaluate():
        loss = stacked_pairwise_loss(prediction, target, variance, kind=kind, backend=backend)
        return loss.detach(), torch.autograd.grad(loss.sum(), prediction)[0]

    expected = evaluate()
    tensor = {"prediction": prediction.detach(), "target": target}.get(spoiled, variance)
    tensor[(1, 4) if tensor.dim() == 2 else 4] = torch.inf
    for part in expected:
        part[1 if tensor.dim() == 2 else slice(None)] = torch.nan
    torch.testing.assert_close(evaluate(), expected, equal_nan=True)


def test_the_shared_target_gets_every_members_gradient():
    prediction, target, _ = stack((6,))
    stacked_pairwise_loss(prediction, target.requires_grad_()).backward(UPSTREAM)
    torch.testing.assert_close(target.grad, -prediction.grad.sum(0))


def test_a_stack_never_waits_for_its_device():
    prediction, target, variance = (part.detach().to("meta") for part in stack((4, 2)))
    loss = stacked_pairwise_loss(prediction.requires_grad_(), target, variance, threshold=0.1)
    loss.sum().backward()
    assert loss.shape == (3,) and prediction.grad.shape == (3, 4, 2)


def test_an_empty_batch_costs_each_member_nothing():
    assert stacked_pairwise_loss(torch.ones(3, 0), torch.ones(0)).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (((4,), (4,), (4,)), "prediction must be shaped"),
        (((3, 4), (3, 4), (4,)), "target must have the shape of one member's"),
        (((3, 4), (4,), (2, 4)), "variance must have the shape"),
    ],
)
def test_other_shapes_are_refused(shapes, message):
    with pytest.raises(ValueError, match=message):
        stacked_pairwise_loss(*map(torch.ones, shapes))


@pytest.mark.parametrize("weighted", [False, True])
def test_pointwise_losses_take_a_stack_with_a_setting_per_member(weighted):
    prediction, target, variance = stack((7, 2))
    settings = torch.tensor([0.25, 0.5, 1.0])
    options = {"mask": target < 1, "weight": torch.arange(7.0)} if weighted else {}
    share = (target < 1) * torch.arange(7.0)[:, None] if weighted else torch.ones(7, 2)
    found = [
        pointwise_loss(prediction, target, stacked=True, **options),
        pointwise_loss(
            prediction, target, base="huber", huber_delta=settings, stacked=True, **options
        ),
        gaussian_nll(prediction, target, variance, beta=settings, stacked=True, **options),
    ]
    for member, setting in enumerate(settings.tolist()):
        own, spread = prediction[member], variance[member]
        terms = [
            (own - target).square(),
            functional.huber_loss(own, target, reduction="none", delta=setting),
            functional.gaussian_nll_loss(own, target, spread, reduction="none") * spread**setting,
        ]
        for losses, term in zip(found, terms, strict=True):
            both = losses[member], (term * share).sum() / share.sum()
            torch.testing.assert_close(*both)
            torch.testing.assert_close(
                *(torch.autograd.grad(loss, prediction, retain_graph=True) for loss in both)
            )


@pytest.mark.parametrize("base", ["l2", "l1"])
@pytest.mark.parametrize("rows", [7, 32, 93])
def test_a_members_pointwise_gradient_has_the_bits_of_a_lone_one(base, rows):
    prediction, target, _ = stack((rows,))
    together = pointwise_loss(prediction, target, base=base, stacked=True).sum()
    alone = sum(pointwise_loss(member, target, base=base) for member in prediction)
    assert torch.equal(*(torch.autograd.grad(loss, prediction)[0] for loss in (together, alone)))
