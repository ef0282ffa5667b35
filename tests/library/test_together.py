"""Members that train together end as they would alone, whatever happens to the others."""

import math
from dataclasses import replace

import pytest
import torch
from torch import nn

from adaprl import learners, pairwise_loss, training
from adaprl.loss import stacked_pairwise_loss
from adaprl.network import Dropout, Regressor
from adaprl.pointwise import pointwise_loss
from adaprl.samples import DeviceSamples, TensorSamples
from adaprl.schedule import Schedule
from adaprl.tabular import TabularMLP
from adaprl.training import DivergedError, Member, Objective, StackedTerms, train, train_together

GENERATOR = torch.Generator().manual_seed(0)
CODES = torch.randint(3, (75, 2), generator=GENERATOR)
NUMBERS = torch.randn(75, 3, generator=GENERATOR, dtype=torch.float64)
SAMPLES = TensorSamples((CODES, NUMBERS), NUMBERS.sum(1) + CODES[:, 0], NUMBERS[:, 0].abs())
SCHEDULE = Schedule(epochs=3, patience=3, batch_size=32, learning_rate=0.01, weight_decay=0.01)
EVERY_WAY = pytest.mark.parametrize("stack", [False, True])


def build(gaussian):
    trunk = TabularMLP([3, 3], 3, embedding=2, hidden=[8], dropout=0.2)
    trunk.layers.append(nn.LayerNorm(8))
    return Regressor(trunk, 8, gaussian).double()


def adaprl(alpha, auxiliary=True, **options):
    def terms(step):
        pairs = pairwise_loss(step.prediction, step.target, step.variance)
        return {"l2": pointwise_loss(step.prediction, step.target), "pairs": alpha * pairs}

    def stacked(step, weights):
        pairs = stacked_pairwise_loss(step.prediction, step.target, step.variance)
        l2 = pointwise_loss(step.prediction, step.target, stacked=True)
        return {"l2": l2, "pairs": weights["alpha"] * pairs}

    together = StackedTerms(("adaprl", auxiliary), stacked, {"alpha": alpha})
    return Objective(terms, auxiliary, stacked=together, **options)


def own(loss, **options):
    return Objective(lambda step: {"own": loss(step)}, **options)


def sampled_l1(step):
    kept = torch.rand(len(step.target), generator=step.generator) < 0.5
    return (kept * (step.prediction - step.target).abs()).mean() + step.features.square().mean()


L2 = own(lambda step: pointwise_loss(step.prediction, step.target))
MEMBERS = [
    Member(adaprl(0.5), SCHEDULE),
    Member(L2, replace(SCHEDULE, epochs=1)),
    Member(adaprl(2.0), replace(SCHEDULE, learning_rate=0.03, decay="cosine")),
    Member(own(sampled_l1), replace(SCHEDULE, optimizer="adamw", weight_decay=0.5)),
    Member(adaprl(4.0), SCHEDULE),
    Member(adaprl(1.0, on_features=True), SCHEDULE),
    Member(adaprl(3.0, on_features=True), replace(SCHEDULE, epochs=2)),
    Member(adaprl(1.0, auxiliary=False), replace(SCHEDULE, monitor="mae")),
    Member(L2, replace(SCHEDULE, batch_size=50)),
]


def together(members, stack, build=build, samples=SAMPLES, **options):
    ended = dict(train_together(build, members, samples, samples, seed=3, stack=stack, **options))
    return [ended[position] for position in range(len(members))]


def alone(member):
    return train(build, member.objective, SAMPLES, SAMPLES, member.schedule, seed=3)


def weights(trained):
    networks = [each for each in (trained.main, trained.auxiliary) if each is not None]
    return torch.cat([x.detach().flatten() for each in networks for x in each.parameters()])


def assert_same_run(found, expected):
    torch.testing.assert_close(weights(found), weights(expected), rtol=0, atol=1e-9)
    assert found.best_epoch == expected.best_epoch
    for ours, theirs in zip(found.history, expected.history, strict=True):
        times = dict.fromkeys(["seconds", "processor_seconds"], 0)
        assert ours | times == pytest.approx(theirs | times, rel=1e-5)


@pytest.fixture(scope="module")
def lone_runs():
    return list(map(alone, MEMBERS))


@EVERY_WAY
@pytest.mark.parametrize("chosen", [range(9), [4, 0], [8, 6, 5, 3], [2]])
def test_a_member_ends_as_it_would_alone(stack, chosen, lone_runs):
    for found, k in zip(together([MEMBERS[k] for k in chosen], stack), chosen, strict=True):
        assert_same_run(found, lone_runs[k])


def test_a_stack_that_is_too_large_is_divided(monkeypatch, lone_runs):
    sizes, stack = [], learners.Stack.__init__

    def counted(self, model, schedules):
        sizes.append(len(schedules))
        stack(self, model, schedules)

    monkeypatch.setattr(learners.Stack, "__init__", counted)
    monkeypatch.setitem(learners._MOST_VALUES, "cpu", 2000)
    for found, expected in zip(together(MEMBERS[:5], True), lone_runs, strict=False):
        assert_same_run(found, expected)
    assert sizes == [2, 1, 2, 2]  # two auxiliary networks, and then the five main ones


def test_every_alpha_shares_one_auxiliary_network():
    steps = []

    def watched(gaussian):
        network = build(gaussian)
        network.register_forward_hook(lambda x, *_: steps.extend([gaussian] * x.training))
        return network

    together([Member(adaprl(alpha), SCHEDULE) for alpha in (1, 2, 3, 4)], False, watched)
    assert (steps.count(True), steps.count(False)) == (9, 36)


def test_each_member_keeps_the_auxiliary_network_of_its_own_best_epoch():
    uphill = own(lambda step: -pointwise_loss(step.prediction, step.target), auxiliary=True)
    members = [Member(uphill, SCHEDULE), MEMBERS[0]]
    found = together(members, True)
    assert [each.best_epoch for each in found] == [1, 3]
    assert_same_run(found[0], alone(members[0]))


def test_alpha_zero_is_exactly_the_base_loss_within_a_stack():
    samples = TensorSamples((CODES, NUMBERS.float()), SAMPLES.target.float())
    members = [Member(x, SCHEDULE) for x in (adaprl(0.0), adaprl(1.0), L2)]
    zero, one, base = together(members, True, lambda x: build(x).float(), samples)
    zero, one = (weights(each._replace(auxiliary=None)) for each in (zero, one))
    assert torch.equal(zero, weights(base)) and not torch.equal(one, weights(base))


class FailsBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        return values.sum()

    @staticmethod
    def backward(ctx, _):
        raise KeyError("in the backward pass")


def fails_on_the_last_batch(step):
    return step.prediction[20]


def overwrites(step):
    for values in (step.target, step.weight, step.variance, *step.inputs):
        values.zero_()
    return step.prediction.mul_(2).square().mean()


@EVERY_WAY
@pytest.mark.parametrize(
    ("objective", "outcome"),
    [
        (adaprl(math.inf), DivergedError),
        (own(lambda step: step.prediction.sum() * math.nan), DivergedError),
        (own(fails_on_the_last_batch), IndexError),
        (own(lambda step: FailsBackward.apply(step.prediction)), KeyError),
        (own(lambda step: torch.ones(())), RuntimeError),
        (own(lambda step: 0, modules={"broken": lambda *_: 1 / 0}), ZeroDivisionError),
        (own(overwrites, auxiliary=True), training.Trained),
    ],
)
def test_a_bad_member_spoils_no_other(stack, objective, outcome, lone_runs):
    bad, *others = together([Member(objective, SCHEDULE), *MEMBERS[:5]], stack)
    assert isinstance(bad, outcome)
    for found, expected in zip(others, lone_runs, strict=False):
        assert_same_run(found, expected)


@EVERY_WAY
def test_a_stopped_job_goes_on_within_its_epoch_with_any_companions(
    stack, lone_runs, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    steps = []

    def stops_once(step):
        steps.append(1)
        if len(steps) == 5:
            raise KeyboardInterrupt
        return sampled_l1(step)

    members = [x._replace(checkpoint=tmp_path / f"{k}.pt") for k, x in enumerate(MEMBERS[:7])]
    members[3] = members[3]._replace(objective=own(stops_once))
    with pytest.raises(KeyboardInterrupt):
        together(members[1:], stack)
    found = together(members[:4], stack) + together(members[4:], stack)
    assert len(steps) == 10  # of the nine steps, only the one that was stopped is taken again
    for each, expected in zip(found, lone_runs, strict=False):
        assert_same_run(each, expected)


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(3), nn.Dropout(0.5), nn.Linear(3, 3, bias=False)])
def test_a_network_with_another_kind_of_layer_is_not_stacked(layer):
    def size(middle):
        network = Regressor(nn.Sequential(nn.Linear(3, 3), middle), 3, False)
        model = learners.Model(network, None, torch.no_grad())
        return learners.stack_size(model, (NUMBERS.float(),))

    assert size(layer) == 0 < size(Dropout(0.5))


def test_a_loss_can_read_the_last_layer_and_exempt_its_parameters_from_decay():
    class Unmoved(nn.Module):
        def __init__(self, exempt):
            super().__init__()
            self.value, self.no_weight_decay = nn.Parameter(torch.ones(())), exempt

    def loss(step):
        (gradient,) = torch.autograd.grad(
            step.prediction.sum(), step.last_weight, retain_graph=True
        )
        torch.testing.assert_close(gradient[0], step.features.sum(0))
        return step.prediction.square().mean() + 0 * sum(x.value for x in step.modules.values())

    modules = {"exempt": lambda *_: Unmoved(True), "decayed": lambda *_: Unmoved(False)}
    (trained,) = together([Member(own(loss, modules=modules, last_weight=True), SCHEDULE)], True)
    assert trained.main.by_name["exempt"].value == 1 > trained.main.by_name["decayed"].value


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_training_works_where_gradients_are_off(mode, lone_runs):
    with mode():
        found = alone(MEMBERS[0])
    assert_same_run(found, lone_runs[0])


@EVERY_WAY
def test_no_step_waits_for_the_host(stack, monkeypatch):
    """The meta device holds no values, so any attempt to read one is an error."""

    class EpochEnded(BaseException):
        pass

    def stop(loop):
        assert len(loop.members) == 6 and loop.setup.training.rows_device.type == "meta"
        raise EpochEnded

    monkeypatch.setattr(training._Loop, "_validate", stop)
    with pytest.raises(EpochEnded):
        together([MEMBERS[k] for k in (0, 1, 2, 4, 5, 6)], stack, device="meta")
    reads = own(lambda step: step.prediction.sum() * step.target[0].item())
    assert "meta" in str(*together([Member(reads, SCHEDULE)], stack, device="meta"))


def test_overlapping_windows_move_as_views():
    windows = torch.arange(100.0)[3:].unfold(0, 20, 1)
    samples = TensorSamples((windows[:, :15],), windows[:, 15:])
    assert torch.equal(samples.to(torch.device("cpu")).target, samples.target)
    moved = DeviceSamples(samples, torch.device("meta")).samples
    assert moved.target.is_meta and moved.target.untyped_storage().nbytes() == 400


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_stack_on_a_gpu_ends_as_its_members_would_alone():
    members = [MEMBERS[k] for k in (0, 1, 2, 4, 5, 6)]
    for member, found in zip(members, together(members, True, device="cuda"), strict=True):
        assert_same_run(found, *together([member], False, device="cuda"))
