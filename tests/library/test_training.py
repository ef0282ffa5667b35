import math
from dataclasses import replace

import pytest
import torch

from adaprl import AdaPRLLoss, gaussian_nll, training
from adaprl.network import Dropout, Regressor
from adaprl.randomness import Stream, derive_generator
from adaprl.samples import TensorSamples
from adaprl.schedule import Schedule
from adaprl.tabular import TabularMLP, mlp
from adaprl.training import DivergedError, Objective, train

INPUTS = torch.randn(90, 3, generator=torch.Generator().manual_seed(0))
SAMPLES = TensorSamples((INPUTS,), INPUTS.sum(1) + INPUTS[:, 0].square())
SCHEDULE = Schedule(epochs=4, patience=4, batch_size=32, learning_rate=0.01, decay="cosine")


def build(gaussian):
    return Regressor(mlp(3, [8], dropout=0.2), 8, gaussian)


def objective(alpha, auxiliary=True, sparsity=0.0):
    def terms(step):
        loss = AdaPRLLoss(alpha, sparsity=sparsity, generator=step.generator)
        return {"loss": loss(step.prediction, step.target, step.variance)}

    return Objective(terms, auxiliary)


def fit(goal, seed=0, schedule=SCHEDULE, **options):
    return train(build, goal, SAMPLES, SAMPLES, schedule, seed=seed, **options)


def weights(network):
    return torch.cat([parameter.flatten() for parameter in network.parameters()])


def test_the_loop_is_algorithm_1():
    streams = [Stream(0, purpose, torch.device("cpu")) for purpose in ("main", "auxiliary")]
    with streams[0]:
        main = build(False)
    with streams[1]:
        auxiliary = build(True)
    optimizer = torch.optim.Adam([*main.parameters(), *auxiliary.parameters()], 0.01)
    for rows in torch.randperm(90, generator=derive_generator(0, "order/0")).split(32):
        with streams[0]:
            prediction = main(INPUTS[rows]).prediction
        with streams[1]:
            mean, variance, _ = auxiliary(INPUTS[rows])
        target = SAMPLES.target[rows]
        optimizer.zero_grad()
        loss = AdaPRLLoss(2.0)(prediction, target, variance) + gaussian_nll(mean, target, variance)
        loss.backward()
        optimizer.step()

    trained = fit(objective(2.0), schedule=replace(SCHEDULE, epochs=1, decay="constant"))
    torch.testing.assert_close(weights(trained.main), weights(main))
    torch.testing.assert_close(weights(trained.auxiliary), weights(auxiliary))


def test_with_alpha_zero_the_second_network_changes_nothing():
    plain = weights(fit(objective(0, auxiliary=False)).main)
    assert torch.equal(weights(fit(objective(0)).main), plain)
    assert not torch.equal(weights(fit(objective(0.5)).main), plain)


def test_a_seed_fixes_the_run_whatever_came_before():
    first, state = weights(fit(objective(1), seed=1).main), torch.get_rng_state()
    assert not torch.equal(weights(fit(objective(1), seed=2).main), first)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(5)
    assert torch.equal(weights(fit(objective(1), seed=1).main), first)


def test_the_best_finite_epoch_is_restored(monkeypatch):
    errors, seen = iter([0.9, 0.5, 0.7, math.nan, 0.1]), []

    def scripted(loop):
        (trainer,) = loop.mains
        seen.append(weights(trainer.learner.model).detach().clone())
        return {trainer.runs[0]: next(errors)}

    monkeypatch.setattr(training._Loop, "_validate", scripted)
    trained = fit(objective(1), schedule=replace(SCHEDULE, epochs=9, patience=5))
    assert (trained.best_epoch, len(trained.history)) == (2, 4)
    assert torch.equal(weights(trained.main), seen[1])


def test_a_run_that_is_never_finite_is_an_error():
    with pytest.raises(DivergedError):
        fit(Objective(lambda step: {"loss": step.prediction.sum() * math.nan}))


def test_a_stopped_run_goes_on_from_its_last_epoch_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    goal, path, epochs = objective(1, sparsity=0.5), tmp_path / "run.pt", []

    def stop_after_two(epoch, _):
        if epoch == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(goal, checkpoint=path, on_epoch=stop_after_two)
    assert len(torch.load(path, weights_only=True)["history"]) == 2
    resumed = fit(goal, checkpoint=path, on_epoch=lambda epoch, _: epochs.append(epoch))
    whole = fit(goal)
    assert epochs == [3, 4]
    assert torch.equal(weights(resumed.main), weights(whole.main))
    assert torch.equal(weights(resumed.auxiliary), weights(whole.auxiliary))


def test_learning_rates():
    halving = replace(SCHEDULE, decay="halving", learning_rate=8)
    assert [halving.rate(epoch, 0, 10) for epoch in range(4)] == [8, 8, 4, 2]
    cosine = replace(SCHEDULE, learning_rate=1, warmup=0.5, epochs=1)
    expected = [0.25, 0.5, 0.75, 1, 1, 0.8536, 0.5, 0.1464]
    assert [cosine.rate(0, step, 8) for step in range(8)] == pytest.approx(expected, abs=1e-4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.1)(torch.ones(100_000, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.004)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9], abs=1e-4)
    assert Dropout(0.1).eval()(INPUTS) is INPUTS


def test_each_field_of_the_tabular_mlp_has_embeddings_of_its_own():
    trunk = TabularMLP([2, 3], numbers=1, embedding=4, hidden=[])
    table = trunk.embedding.weight
    features = trunk(torch.tensor([[1, 1]], dtype=torch.int16), torch.tensor([[7.0]]))
    assert torch.equal(features[0], torch.cat([table[1], table[3], torch.tensor([7.0])]))


@pytest.mark.parametrize("readable", [False, True])
def test_with_a_damaged_checkpoint_the_run_starts_again(tmp_path, monkeypatch, readable):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    path = tmp_path / "run.pt"
    expected = fit(objective(1.0), checkpoint=path)
    if readable:  # the first network loads, and the second does not
        saved = torch.load(path)
        del saved["runs"][1]["parts"][-1]
        torch.save(saved, path)
    else:
        path.write_bytes(path.read_bytes()[:500])
    with pytest.warns(UserWarning, match="starts again"):
        again = fit(objective(1.0), checkpoint=path)
    assert torch.equal(weights(again.main), weights(expected.main))


@pytest.mark.parametrize(("samples", "size"), [(10, 4), (3, 3)])
def test_an_epoch_of_fixed_steps_passes_over_the_samples_again_and_again(samples, size):
    batches = Schedule(1, 1, 4, 0.1, steps_per_epoch=6).batches(samples, torch.Generator())
    assert list(map(len, batches)) == [size] * 6
    for one_pass in torch.cat(batches)[: 2 * samples].split(samples):
        assert sorted(one_pass.tolist()) == list(range(samples))
