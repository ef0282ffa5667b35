import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.harness.tuning import select
from benchmarks.stats.seeds import (
    Interval,
    control_verdict,
    relative_gains,
    shortfall,
    t_interval,
    verdict,
    weakest,
)


def interval(low, high):
    return Interval((low + high) / 2, low, high, 5)


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_interval_is_scipys_paired_one(seeds):
    ours, baseline = np.random.default_rng(seeds).normal(2, 0.1, size=(2, seeds))
    expected = np.array(stats.ttest_rel(baseline, ours).confidence_interval()) / baseline.mean()
    gain = t_interval(relative_gains(ours, baseline, higher_is_better=False))
    assert [gain.low, gain.high] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("gain", "paper", "remarked"),
    [
        (interval(-1, 2), 2.5, True),
        (interval(-1, 3), 2.5, False),
        (interval(1, 2), 2.5, False),  # "smaller" says it already
        (interval(-1, 2), -2.5, False),
        (interval(-1, 2), None, False),
        (t_interval([0.0, 0.0]), 2.5, False),
    ],
)
def test_an_inconclusive_interval_can_still_rule_out_the_papers_gain(gain, paper, remarked):
    assert bool(shortfall(gain, paper)) == remarked


def test_a_rise_from_a_negative_score_is_a_gain():
    assert relative_gains([-1.0], [-2.0], higher_is_better=True) == [0.5]


@pytest.mark.parametrize(
    ("gain", "paper", "expected"),
    [
        (interval(1, 3), 2.5, "reproduced"),
        (interval(4, 5), 2.5, "reproduced"),
        (interval(1, 2), 2.5, "smaller"),
        (interval(-2, -1), 2.5, "contradicted"),
        (interval(-1, 9), 2.5, "inconclusive"),
        (interval(0, 0), 2.5, "inconclusive"),
        (interval(-3, -1), -2.5, "reproduced"),
        (interval(1, 3), -2.5, "contradicted"),
        (interval(1, 2), None, "holds"),
        (interval(-2, -1), None, "fails"),
        (t_interval([1.0, 1.0]), 1.0, "inconclusive"),
        (None, 1.0, "not run"),
    ],
)
def test_verdicts(gain, paper, expected):
    assert verdict(gain, paper) == expected


def test_a_joint_claim_takes_its_weakest_part():
    assert weakest(["reproduced", "inconclusive", "holds"]) == "inconclusive"
    assert weakest(["inconclusive", "fails"]) == "fails"


@pytest.mark.parametrize(
    ("lead", "expected"),
    [
        (interval(-1, 0.9), "does as well"),
        (interval(0.1, 0.9), "does as well"),
        (interval(0.1, 1.1), "worse"),
        (interval(-1, 1.1), "cannot tell"),
        (interval(-math.inf, math.inf), "cannot tell"),
    ],
)
def test_a_control_does_as_well_only_within_half_the_gain(lead, expected):
    assert control_verdict(lead, gain=interval(1, 3)) == expected


@pytest.mark.parametrize("seeds", [3, 5])
def test_with_no_true_effect_about_one_gain_in_twenty_gets_a_verdict(seeds):
    """Six settings are tuned on the first seed, whose luck carries over to its test score."""
    random, trials, found = np.random.default_rng(0), 3000, 0
    for _ in range(trials):
        shared, baseline, ours = random.normal(size=(3, seeds))
        luck = random.normal(size=6)
        ours[0] = luck[select(luck + 0.5 * random.normal(size=6))]
        gains = relative_gains(100 + shared + ours, 100 + shared + baseline, higher_is_better=False)
        found += verdict(t_interval(gains), 0.01) != "inconclusive"
    assert 0.035 < found / trials < 0.07
