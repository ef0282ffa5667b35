import math
from collections import Counter
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from adaprl import paired_gain
from adaprl.gains import Interval, t_interval
from benchmarks.analysis import verdicts
from benchmarks.analysis.pairing import gain_interval
from benchmarks.analysis.verdicts import survive_correction
from benchmarks.core.method import Stage
from benchmarks.core.protocol import ONE_SPLIT, SPLIT_PER_SEED, Splitting
from benchmarks.harness.tuning import tune


def interval(low, high):
    """From percent."""
    return Interval(
        (low + high) / 200, (high - low) / 200 * math.sqrt(5) / stats.t.ppf(0.975, 4), 5
    )


@pytest.mark.parametrize("seeds", [3, 5, 100])
def test_the_interval_and_its_p_value_are_scipys(seeds):
    gains = np.random.default_rng(seeds).normal(0.02, 0.1, seeds)
    expected, ours = stats.ttest_1samp(gains, 0), t_interval(gains.tolist())
    assert [ours.low, ours.high] == pytest.approx(expected.confidence_interval())
    assert ours.p_value == pytest.approx(expected.pvalue)


def by_unit(scores):
    return pd.Series(scores, dtype=float).rename_axis("unit")


def test_a_rise_from_a_negative_score_is_a_gain():
    assert gain_interval(by_unit([-1, -1]), by_unit([-1, -3]), "weighted_r2").mean == 0.5


def test_an_error_of_zero_has_no_ratio():
    gain = gain_interval(by_unit([1, 0, 1, 0]), by_unit([2, 2, 0, 0]), "mse")
    assert (gain.mean, gain.units) == (0.5, 1)


@pytest.mark.parametrize(
    "judge",
    [
        lambda a, b: paired_gain(a, b).verdict,
        lambda a, b: verdicts.does_it_help(gain_interval(by_unit(a), by_unit(b), "mse")),
        lambda a, b: verdicts.does_it_help(gain_interval(by_unit(a), by_unit(b), "kendall_tau")),
    ],
)
def test_two_samples_of_one_distribution_help_as_often_as_they_hurt(judge):
    samples = np.random.default_rng(0).lognormal(sigma=0.3, size=(1000, 2, 30))
    counts = Counter(judge(*pair) for pair in samples)
    # 25 of each are expected, give or take 5. A mean of ratios gives about 100 and 3.
    assert 12 <= counts["helps"] <= 38 and 12 <= counts["hurts"] <= 38


@pytest.mark.parametrize(
    ("gain", "helps", "control", "grows", "small"),
    [
        (interval(0.6, 3), "helps", "better", "holds", "fails"),
        (interval(0.1, 0.4), "helps", "better", "holds", "holds"),
        (interval(-2, -0.1), "hurts", "worse", "fails", "undecided"),
        (interval(-0.19, 0.2), "no effect", "the same", "fails", "holds"),
        (interval(0, 0), "no effect", "the same", "fails", "holds"),
        (interval(-0.1, 0.6), "undecided", "undecided", "undecided", "undecided"),
        (t_interval([1.0, 1.0]), "undecided", "undecided", "undecided", "undecided"),
    ],
)
def test_the_words(gain, helps, control, grows, small):
    assert (verdicts.does_it_help(gain), verdicts.is_it_better(gain)) == (helps, control)
    assert (verdicts.is_it_positive(gain), verdicts.is_it_small(gain)) == (grows, small)


@pytest.mark.parametrize(
    ("gain", "paper", "expected"),
    [
        (interval(1.1, 1.2), 0.02, "reproduced"),
        (interval(0.9, 90), 0.02, "open"),  # a wider interval does not make it easier
        (interval(-0.19, 0.2), 0.0046, "not reproduced"),
        (interval(1, 2), -0.02, ""),
        (interval(1, 2), None, ""),
    ],
)
def test_against_the_paper(gain, paper, expected):
    assert verdicts.against_paper(gain, paper) == expected


@pytest.mark.parametrize(("mean", "reach"), [(0.0, 0.005), (0.001, 0.004), (-0.01, 0.01)])
def test_the_seeds_that_would_decide_are_the_fewest(mean, reach):
    spread = 0.02
    needed = verdicts.units_to_decide(t_interval([mean - spread, mean, mean + spread]))
    half = [stats.t.ppf(0.975, n - 1) * spread / math.sqrt(n) for n in (needed - 1, needed)]
    assert half[0] >= reach > half[1]


def test_the_correction_by_hand():
    def with_p(p):
        return Interval(stats.t.ppf(1 - p / 2, 4), math.sqrt(5), 5)

    # The thresholds of four p-values in order are 0.0125, 0.025, 0.0375 and 0.05.
    survive = survive_correction([with_p(p) for p in (0.04, 0.02, 0.9, 0.015)])
    assert survive == [False, True, False, True]


def test_a_joint_claim_takes_its_weakest_part():
    assert verdicts.weakest(["holds", "undecided", "holds"]) == "undecided"
    assert verdicts.weakest(["undecided", "fails"]) == "fails"


def verdict_without_an_effect(random, splitting, seeds, outlier):
    """Every model is the truth plus noise of its own, on 200 rows that the splits share."""
    residuals = random.normal(size=200)
    residuals[0] = outlier or residuals[0]
    base = int(random.integers(2**30))

    def errors(seed, noise):
        rows = np.random.default_rng([base, splitting.split(seed)]).permutation(200)
        squares = (residuals + 0.1 * noise) ** 2
        return squares[rows[:40]].mean(), squares[rows[40:80]].mean()

    # A model's luck on the validation rows carries over to its test rows.
    draws = random.normal(size=(6, 200)) * random.uniform(0.5, 1.5, (6, 1))
    grid = {"stream": list("012345")}
    choice = tune([Stage("m", grid)], lambda _, x: errors(0, draws[int(x["stream"])])[0])
    gains = {}
    for seed in splitting.seeds(seeds):
        ours, baseline = random.normal(size=(2, 200)) * random.uniform(0.5, 1.5, (2, 1))
        ours = draws[int(choice.values["stream"])] if seed == 0 else ours
        gain = math.log(errors(seed, baseline)[1] / errors(seed, ours)[1])
        gains.setdefault(splitting.unit(seed), []).append(gain)
    return verdicts.does_it_help(t_interval(map(fmean, gains.values()), of_logs=True))


@pytest.mark.parametrize(
    ("splitting", "seeds", "outlier"),
    [
        (ONE_SPLIT, 5, 0),
        (SPLIT_PER_SEED, 10, 0),
        (SPLIT_PER_SEED, 10, 9),  # where it is tested, that row is two thirds of the error
        (Splitting("origins", 6), 12, 0),
    ],
)
def test_with_no_effect_about_one_verdict_in_twenty_is_helps_or_hurts(splitting, seeds, outlier):
    random = np.random.default_rng(0)
    found = [verdict_without_an_effect(random, splitting, seeds, outlier) for _ in range(800)]
    assert 0.025 < fmean(word in ("helps", "hurts") for word in found) < 0.075
