import numpy as np
import pandas as pd
import pytest

from benchmarks.errors import UserError

USERS = pd.DataFrame(
    {
        "user_id": range(400),
        "product_id": np.arange(400) % 7,
        "arm": ["A", "B"] * 200,
        "spend": np.random.default_rng(0).gamma(4, 5, 400).round(2),
    }
)


@pytest.fixture
def abtest(adaprl, write):
    def run(frame, *options):
        usual = ("--group", "arm", "--value", "spend", "--control", "a", "--json")
        return adaprl("abtest", write(frame), *usual, *options)

    return run


def test_a_clean_table_gets_no_warning(abtest):
    assert abtest(USERS)["warnings"] == []


def test_rows_per_visit_are_noticed_and_summed(abtest):
    visits = pd.concat([USERS.assign(spend=USERS.spend / 2)] * 2)
    (warning,) = abtest(visits)["warnings"]
    assert "--unit user_id" in warning
    assert abtest(visits, "--unit", "user_id") == abtest(USERS)
    with pytest.raises(UserError, match="in more than one arm"):
        abtest(USERS, "--unit", "product_id")


def test_uneven_blanks_are_noticed_and_can_count_as_zero(abtest):
    blanks = USERS.assign(spend=USERS.spend.mask((USERS.arm == "A") & (USERS.user_id < 200)))
    assert "(A 50%, B 0%)" in abtest(blanks)["warnings"][0]
    assert abtest(blanks, "--blank-is-zero") == abtest(blanks.fillna(0))


def test_the_arms_sizes_are_held_to_their_planned_shares(abtest):
    uneven = USERS.assign(arm=["A"] * 300 + ["B"] * 100)
    assert "(A 300, B 100)" in abtest(uneven)["warnings"][0]
    assert not abtest(uneven, "--expected-share", "b=25%")["warnings"]
    assert abtest(USERS, "--expected-share", "B=0.25")["warnings"]
    for shares, message in [
        (["B"], "as in B=0.1"),
        (["C=0.2"], "'C'"),
        (["A=0.5", "B=0.2"], "add up"),
    ]:
        with pytest.raises(UserError, match=message):
            abtest(USERS, *(word for share in shares for word in ("--expected-share", share)))


def test_every_outcome_is_analysed_and_a_dominant_row_is_named(abtest):
    frame = USERS.assign(visits=[1] * 399 + [597])
    result = abtest(frame, "--value", "visits")
    assert result["values"]["spend"] == abtest(USERS)
    assert "597 (line 401), is 75%" in result["values"]["visits"]["warnings"][0]
