import numpy as np
import pytest

from adaprl.training import DivergedError
from benchmarks.core.method import Stage
from benchmarks.own_data.bootstrap import PairedBootstrap
from benchmarks.own_data.report import judge
from benchmarks.own_data.selection import (
    Candidate,
    Fit,
    TunedCandidate,
    one_by_one,
    tune_and_repeat,
)

TRIALS = 300


def coverage(units, rows, seeds, seed_noise=0.0, unit_noise=0.0, grouped=True):
    """How often the interval holds the true ratio of two methods' MSE."""
    rng, hits = np.random.default_rng(0), 0
    # Each error is the sum of a shared part, the method's own and, for "a", one for the unit.
    truth = (1 + 0.7**2 + unit_noise**2) / (1 + 0.5**2) - 1
    for trial in range(TRIALS):
        shared, own, other = rng.normal(size=(3, units, rows))
        errors = {
            "a": shared + 0.7 * own + unit_noise * rng.normal(size=(units, 1)),
            "b": shared + 0.5 * other,
        }
        losses = {
            name: rng.normal(1, seed_noise, (seeds, 1))
            * (error**2).sum(1 if grouped else ()).ravel()
            for name, error in errors.items()
        }
        bootstrap = PairedBootstrap(losses, np.ones(losses["a"].shape[1]), seed=trial)
        low, high = bootstrap.change("a", "b")[1]
        hits += low <= truth <= high
    return hits / TRIALS


@pytest.mark.parametrize(
    "case",
    [
        {"units": 100, "rows": 1, "seeds": 5},
        {"units": 10, "rows": 1, "seeds": 5},
        {"units": 50, "rows": 200, "seeds": 3, "seed_noise": 0.1},
        {"units": 100, "rows": 1, "seeds": 5, "seed_noise": 0.15},
        {"units": 20, "rows": 20, "seeds": 5, "unit_noise": 0.5},
    ],
    ids=["rows", "ten rows", "seeds", "rows and seeds", "groups"],
)
def test_the_interval_covers_the_truth_about_95_times_in_100(case):
    assert coverage(**case) == pytest.approx(0.95, abs=0.038)  # three standard errors


def test_resampling_rows_of_correlated_groups_would_not():
    assert coverage(units=6, rows=30, seeds=5, unit_noise=1.5, grouped=False) < 0.7


def test_weighted_errors_and_their_ratio_by_hand():
    losses = {"a": np.array([[1.0, 3.0], [3.0, 5.0]]), "b": np.array([[2.0, 10.0]])}
    bootstrap = PairedBootstrap(losses, np.array([1.0, 3.0]))
    assert bootstrap.errors("a").tolist() == [1, 2]
    assert bootstrap.change("a", "b")[0] == pytest.approx(-0.5)


def test_one_unit_gives_no_interval_and_no_error_gives_a_finite_one():
    one = PairedBootstrap({"a": np.ones((3, 1)), "b": np.ones((3, 1))}, np.ones(1))
    assert one.change("a", "b") == (0, None)
    perfect = PairedBootstrap({"a": np.ones((3, 9)), "b": np.zeros((1, 9))}, np.ones(9))
    assert np.isfinite(perfect.change("a", "b")[1]).all()
    assert perfect.change("b", "a")[0] == pytest.approx(-1)


def test_the_first_seed_tunes_and_ties_go_to_the_smaller_weight():
    calls = []

    def fit(method, settings, seed):
        calls.append((settings["alpha"], seed))
        return Fit(None, {1: 5.0, 2: 3.0, 3: 3.0, 4: float("nan")}[settings["alpha"]] + seed)

    (tuned,) = tune_and_repeat(
        [Candidate("m", "M", one_by_one(fit), [Stage("m", {"alpha": (1, 2, 3, 4)})])], 3, print
    )
    assert calls == [(1, 0), (2, 0), (3, 0), (4, 0), (2, 1), (2, 2)]
    assert (tuned.tuned, tuned.validation) == ({"alpha": 2}, 4)


def test_candidates_with_one_function_are_fitted_in_rounds_and_no_trial_twice():
    rounds = []

    def fit(trials, seed):
        rounds.append((seed, [(name, *values.values()) for name, values in trials]))
        for _, values in trials:
            error = abs(values["rate"] - 2) + abs(values.get("alpha", 9) - 8)
            yield DivergedError() if values["rate"] == 1 else Fit(None, error)

    rate, alpha = Stage("a", {"rate": (1, 2, 4)}), {"alpha": (2, 4)}
    stages = {"a": [rate], "b": [rate, Stage("b", alpha, True)], "c": [rate, Stage("c", alpha)]}
    tuned = tune_and_repeat([Candidate(x, x, fit, own) for x, own in stages.items()], 2, print)
    assert rounds == [
        (0, [("a", 1), ("a", 2), ("a", 4)]),
        (0, [("b", 2, 2), ("b", 2, 4), ("c", 2, 2), ("c", 2, 4)]),
        (0, [("b", 2, 8)]),
        (1, [("a", 2), ("b", 2, 8), ("c", 2, 4)]),
    ]
    assert [each.validation for each in tuned] == [1, 0, 4]


@pytest.mark.parametrize(("error", "words"), [(2, "AdaPRL did harm"), (0.5, "AdaPRL helped")])
def test_the_winner_comes_from_validation_and_the_verdict_from_test(error, words):
    errors = {"l2": (2, 1), "l2+adaprl": (1, error), "constant": (3, 9)}
    titles = {"l2": "L2", "l2+adaprl": "AdaPRL", "constant": "a constant"}
    tuned = [TunedCandidate(x, titles[x], [Fit(None, each[0])]) for x, each in errors.items()]
    losses = {name: np.full((1, 50), float(each[1])) for name, each in errors.items()}
    result = judge(tuned, dict.fromkeys(errors), PairedBootstrap(losses, np.ones(50)), "mse")
    assert result["best"] == "l2+adaprl"
    assert result["adaprl_against_l2"]["relative_change"] == pytest.approx(error - 1)
    assert result["answer"][-1].startswith(words)
