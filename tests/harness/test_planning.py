import math
from itertools import product

import pytest

from benchmarks.catalog.index import BUILT_IN
from benchmarks.catalog.plugin_files import PluginPart
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, plan
from benchmarks.studies import tables
from benchmarks.studies.index import STUDIES, gather_needs

CPU = StudyOptions("cpu")
ADAPRL = Cell(BUILT_IN.dataset("kuairec"), "l2+adaprl")


def test_trials_come_first_and_on_the_first_seed():
    waiting = plan(ADAPRL, CPU, lambda _: None)
    assert [spec.seed for spec in waiting.trials] == [0] * 6 and not waiting.runs


def test_the_least_validation_error_runs_on_all_seeds():
    def scores(spec):
        return abs(spec.settings["alpha"] - 0.1) + (spec.settings["kind"] == "mae")

    done = plan(ADAPRL, CPU, scores)
    assert {(s.settings["alpha"], s.settings["kind"]) for s in done.runs} == {(0.1, "rmse")}
    assert [spec.seed for spec in done.runs] == [0, 1, 2, 3, 4]
    assert done.runs[0] in done.trials and not done.choice.at_edge


def test_ties_go_to_the_smaller_weight_and_the_edge_is_marked():
    done = plan(ADAPRL, CPU, lambda _: 1.0)
    assert done.choice.values["alpha"] == 0.02 and done.choice.at_edge == ["alpha"]


def test_a_failed_trial_is_never_chosen():
    done = plan(ADAPRL, CPU, lambda spec: 9.0 if spec.settings["alpha"] == 0.5 else math.inf)
    assert done.choice.values["alpha"] == 0.5
    assert not plan(ADAPRL, CPU, lambda _: math.inf).runs


def test_a_rivals_weight_is_tuned_before_alpha():
    def scores(spec):
        return -spec.settings["ranksim_weight"] if spec.method == "l2+ranksim" else None

    cell = Cell(BUILT_IN.dataset("kuairec"), "l2+ranksim+adaprl")
    assert {spec.method for spec in plan(cell, CPU, lambda _: None).trials} == {"l2+ranksim"}
    second = [spec for spec in plan(cell, CPU, scores).trials if spec.method == cell.method]
    assert [spec.settings["ranksim_weight"] for spec in second] == [0.8] * 6


@pytest.mark.parametrize(("profile", "tuned_at"), [("cpu", 96), ("paper", 720)])
def test_only_the_cpu_profile_reuses_alpha_across_horizons(profile, tuned_at):
    cell = Cell(
        BUILT_IN.dataset("etth1"), "l2+adaprl", {"backbone": "itransformer", "horizon": 720}
    )
    done = plan(cell, StudyOptions(profile), lambda _: 1.0)
    assert {spec.settings["horizon"] for spec in done.trials} == {tuned_at}
    assert {(s.settings["horizon"], s.settings["width"]) for s in done.runs} == {(720, 512)}


def own_trials(cell, options):
    """Those of the loss's own grid, once the schedule is chosen."""
    trials = plan(cell, options, lambda spec: 1.0 if spec.method == "l2" else None).trials
    return [spec for spec in trials if spec.method != "l2"]


@pytest.mark.parametrize("profile", ["cpu", "paper"])
def test_every_control_with_a_weight_gets_adaprls_number_of_trials(profile):
    for block in tables.controls(StudyOptions(profile)):
        trials = {
            row.method: len(own_trials(row.cells[0], StudyOptions(profile)))
            for row in block.rows
            if row.title is None
        }
        assert trials.pop("l2") == trials.pop("l1") == 0
        assert set(trials.values()) == {trials["l2+adaprl"]}


@pytest.mark.parametrize(("first", "second"), [("table6", "table14"), ("table4", "figure5")])
def test_studies_share_runs(first, second):
    keys = [
        {
            spec.key
            for cell in STUDIES[name].cells(CPU)
            for spec in plan(cell, CPU, lambda _: 1).runs
        }
        for name in (first, second)
    ]
    assert keys[0] & keys[1]


THOROUGH = Cell(BUILT_IN.dataset("kuairec-sample"), "l2+adaprl")


def best_at(alpha):
    def error(spec):
        asked = spec.settings
        schedule = (asked["learning_rate"], asked["decay"], asked["weight_decay"])
        return (schedule != (1e-3, "cosine", 3e-4)) + abs(math.log(asked.get("alpha", 1) / alpha))

    return error


def test_the_schedule_is_tuned_on_l2_and_frozen_and_the_tuning_seed_is_in_no_interval():
    waiting = plan(THOROUGH, CPU, lambda _: None)
    assert [(spec.method, spec.seed) for spec in waiting.trials] == [("l2", 0)] * 36
    done = plan(THOROUGH, CPU, best_at(0.1))
    later = [spec for spec in done.needed if spec.method != "l2"]
    assert {(s.settings["decay"], s.settings["weight_decay"]) for s in later} == {("cosine", 3e-4)}
    assert len(done.trials) == 36 + 12 and [spec.seed for spec in done.runs] == [*range(1, 21)]


@pytest.mark.parametrize(
    ("best", "chosen", "at_edge"),
    [(0.5, 0.5, False), (9, 1.25, True), (0.01, 0.01, False), (1e-9, 0.005, True)],
)
def test_a_choice_at_an_edge_widens_the_grid_by_one_step(best, chosen, at_edge):
    choice = plan(THOROUGH, CPU, best_at(best)).choice
    assert (choice.values["alpha"], "alpha" in choice.at_edge) == (chosen, at_edge)


def test_a_users_grid_and_schedule_are_taken_as_they_are():
    options = StudyOptions("cpu", overrides={"alpha": [0.1, 0.2], "learning_rate": 0.5})
    needed = plan(THOROUGH, options, best_at(9)).needed
    assert {spec.settings.get("alpha") for spec in needed} == {None, 0.1, 0.2}
    assert {spec.settings["learning_rate"] for spec in needed} == {0.5}


@pytest.mark.parametrize(("method", "trials", "seeds"), [("l2+prl", 12, 10), ("l1+prl", 6, 5)])
def test_movielens_has_the_papers_grid_on_l2_alone(method, trials, seeds):
    done = plan(Cell(BUILT_IN.dataset("ml-1m"), method), CPU, lambda _: 1.0)
    assert (len(done.trials), len(done.runs)) == (trials, seeds)


def test_the_id_follows_the_settings_the_protocol_and_the_data():
    spec = RunSpec("ml-1m", 1, method="l2", settings={"a": 1, "b": 2})
    assert spec.id("x") == RunSpec("ml-1m", 1, method="l2", settings={"b": 2, "a": 1}).id("x")
    others = [
        RunSpec("ml-1m", 2, method="l2", settings=spec.settings).id("x"),
        RunSpec("ml-1m", 1, method="l2", settings={"a": 1, "b": 3}).id("x"),
        spec.id("y"),
    ]
    assert len({spec.id("x"), *others}) == 4


@pytest.mark.parametrize("backbone", ["dlinear", "own"])
def test_a_backbone_without_a_published_rate_has_it_tuned_on_l2(backbone):
    part = PluginPart("own", "own.py", "0", needs=["series"], kind="BACKBONES")
    cell = Cell(BUILT_IN.dataset("etth1"), "l2+adaprl", {"backbone": backbone, "horizon": 96})
    options = StudyOptions("cpu", plugins=[part])
    done = plan(cell, options, lambda spec: abs(spec.settings["learning_rate"] - 3e-3))
    assert [spec.method for spec in done.trials] == ["l2"] * 5 + ["l2+adaprl"] * 3
    assert {spec.settings["learning_rate"] for spec in done.runs} == {3e-3}


def forecast_loss_plans(backbone, horizon, scores):
    cells = STUDIES["forecast-losses"].cells(CPU)
    variant = {"backbone": backbone, "horizon": horizon}
    return {
        x.method: plan(x, CPU, scores)
        for x in cells
        if (x.dataset.name, x.variant) == ("etth1", variant)
    }


def test_each_forecasting_loss_gets_its_own_rate_on_dlinear_at_horizon_96():
    def scores(spec):
        return abs(spec.settings["learning_rate"] - (1e-2 if spec.method == "l2" else 3e-4))

    plans = forecast_loss_plans("dlinear", 720, scores)
    assert [len(each.trials) for each in plans.values()] == [5, 5, *[15] * 7]
    for method, each in plans.items():
        assert {(x.method, x.settings["horizon"]) for x in each.trials} == {(method, 96)}
        chosen = [(x.settings["horizon"], x.settings["learning_rate"]) for x in each.runs]
        assert chosen == [(720, 1e-2 if method == "l2" else 3e-4)] * 3


def test_the_forecasting_losses_reuse_table_6s_runs():
    table6 = {
        x.key for cell in STUDIES["table6"].cells(CPU) for x in plan(cell, CPU, lambda _: 1).needed
    }
    plans = forecast_loss_plans("itransformer", 336, lambda _: 1)
    reused = [method for method, each in plans.items() if {x.key for x in each.needed} <= table6]
    assert reused == ["l2", "l2+adaprl"]


def test_weather_and_other_backbones_run_only_when_asked_for():
    def needed(only=(), backbone=None):
        needs = gather_needs(["forecast-losses"], StudyOptions("cpu", backbone=backbone), only)
        return {(x.dataset.name, x.variant["backbone"]) for each in needs for x in each.cells}

    ett = ["etth1", "etth2", "ettm1", "ettm2"]
    assert needed() == set(product(ett, ["dlinear", "itransformer"]))
    assert needed(["weather-jena"], "patchtst") == {("weather-jena", "patchtst")}
