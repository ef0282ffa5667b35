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


@pytest.mark.parametrize(
    ("name", "spell"), [("user_id", str), ("token a", "{:x}z".format), ("k", "{}.0".format)]
)
def test_repeated_users_stop_the_test_until_the_unit_is_named(abtest, name, spell):
    users = USERS.drop(columns="user_id").assign(**{name: USERS.user_id.map(spell)})
    visits = pd.concat([users.assign(spend=users.spend * share) for share in (0.25, 0.75)])
    with pytest.raises(UserError, match=f"800 rows have 400 values.*--unit '?{name}.*--unit none"):
        abtest(visits)
    assert abtest(visits, "--unit", name)["control"] == pytest.approx(abtest(USERS)["control"])
    assert abtest(visits, "--unit", "none")["rows"] == 800


def test_a_user_in_two_arms_stops_the_test_and_a_product_does_not(abtest):
    crossed = USERS.assign(user_id=np.arange(400) % 51)
    with pytest.raises(UserError, match="51 of those are in more than one arm"):
        abtest(crossed.rename(columns={"user_id": "Kunden-Nr"}))
    with pytest.raises(UserError, match="51 of the units"):
        abtest(crossed, "--unit", "user_id")
    assert abtest(crossed.rename(columns={"user_id": "shop_id"})) == abtest(USERS)


def test_a_few_repeated_users_stop_the_test_only_if_they_make_many_rows(abtest):
    with pytest.raises(UserError, match="--unit user_id"):
        abtest(USERS.assign(user_id=np.arange(400) % 10))
    (warning,) = abtest(USERS.assign(user_id=np.arange(400) % 396))["warnings"]
    assert "400 rows have 396 values" in warning


def test_values_that_stay_in_a_large_arm_by_chance_are_no_users(abtest):
    lopsided = USERS.assign(arm=["A"] * 394 + ["B"] * 6, points=np.arange(400) % 370)
    assert abtest(lopsided, "--expected-share", "B=0.015")["warnings"] == []


def test_a_flag_or_a_copied_value_is_not_summed_unasked(abtest):
    rows = [("A", 1, 1), ("A", 1, 0), ("A", 2, 0), ("B", 3, 1), ("B", 3, 1), ("B", 4, 1)]
    visits = pd.DataFrame(rows, columns=["arm", "who", "spend"])
    for frame in (visits, visits.assign(spend=visits.who * 9.5)):
        with pytest.raises(UserError, match=r"--per-unit max.*--per-unit mean.*--per-unit sum"):
            abtest(frame, "--unit", "who")
    for how, expected in {"sum": (0.5, 1.5), "mean": (0.25, 1), "max": (0.5, 1)}.items():
        result = abtest(visits, "--unit", "who", "--per-unit", how)
        assert (result["control"]["mean"], result["arms"][0]["mean"]) == expected


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("seen", lambda day, row: f"2025-03-{day + 1:02} {row % 24}:{row % 60:02}"),
        ("Tag", lambda day, row: f"{day + 1}/4/2025"),
        ("week", lambda day, row: day),
    ],
)
def test_shares_that_change_over_time_stop_the_test_until_it_is_stratified(abtest, name, spell):
    days, rows = np.arange(400) // 40, np.arange(400)
    ramp = USERS.assign(arm=np.where(rows % 10 < days, "B", "A"))
    ramp = ramp.assign(spend=10 * days + rows % 2 / 100 + 3 * (ramp.arm == "B"))
    ramp[name] = list(map(spell, days, rows))
    with pytest.raises(UserError, match=f"--by {name}.*--by none"):
        abtest(ramp)
    assert abtest(ramp, "--by", "none")["arms"][0]["difference"] > 30
    result = abtest(ramp, "--by", name, "--date-order", "dmy")
    assert result["arms"][0]["difference_interval"] == pytest.approx([3, 3], abs=0.01)
    assert result["left_out"] == {f"an arm is absent from their {name}": 40}
    assert abtest(ramp.assign(arm=USERS.arm))["warnings"] == []


def test_a_column_that_is_not_used_cannot_stop_the_test(abtest):
    assert abtest(USERS.assign(age=["ask", 999, 999, *np.arange(397) % 9])) == abtest(USERS)


def test_uneven_blanks_are_noticed_and_can_count_as_zero(abtest):
    blanks = USERS.assign(spend=USERS.spend.mask((USERS.arm == "A") & (USERS.user_id < 200)))
    with pytest.raises(UserError, match=r"\(A 50%, B 0%\).*--blank-is-zero.*--blank-is-unknown"):
        abtest(blanks)
    assert abtest(blanks, "--blank-is-unknown")["left_out"] == {"no value": 100}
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
