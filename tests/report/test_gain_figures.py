"""The words beside a forest plot's marks."""

import pytest

from adaprl.gains import Interval
from benchmarks.report.gain_figures import Mark, forest
from benchmarks.report.judging import Judged


@pytest.mark.parametrize(
    ("low", "high", "provisional", "expected"),
    [
        (0.01, 0.03, False, "helps"),
        (0.001, 0.003, False, "helps, slight"),
        (-0.003, -0.001, True, "hurts, slight, provisional"),
        (-0.001, 0.003, True, "no effect, provisional"),
    ],
)
def test_a_verdict_keeps_its_qualifiers(low, high, provisional, expected):
    judged = Judged(Interval((low + high) / 2, low, high, 5), provisional=provisional)
    figure = forest([Mark("Data", "mse", "l2+adaprl", "Test set", judged, judged.verdict)])
    assert [text.get_text() for text in figure.axes[0].texts] == [expected]
