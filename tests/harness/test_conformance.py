"""Every data set and every loss in the tables learns; adding one enrols it here."""

import json
from dataclasses import replace
from functools import cache

import pytest
import torch
from sklearn.linear_model import Ridge

from benchmarks.catalog.index import BUILT_IN, TASKS
from benchmarks.catalog.losses import ADDED_TERMS, LEADING_TERMS
from benchmarks.core.dataset import Context, Files
from benchmarks.core.profiles import PROFILES
from benchmarks.harness.data_access import cache_dir
from benchmarks.harness.options import (
    LOSS_SETTINGS,
    PROTOCOL_SETTINGS,
    StudyOptions,
    parse_overrides,
    spell,
)
from benchmarks.recsys import Interactions
from benchmarks.studies.index import STUDIES
from data_prep import real_series, real_tables
from data_prep.catalog import SOURCES

# The rows of one index share their code, so one of each kind trains, and all of them are read.
LISTED = [*real_tables.TABLES, *real_series.SETS]
ONE_OF_EACH_KIND = ["king-county", "airfares", "illness", "tree-rings", "m3-monthly"]
TRAINED = [x.name for x in BUILT_IN.appearing_in() if x.name not in LISTED] + ONE_OF_EACH_KIND
METHODS = [*LEADING_TERMS, *(f"l2+{name}" for name in ADDED_TERMS), "l2+ranksim+adaprl"]
VARIANTS = ("backbone", "horizon", "repeat", "noise", "strength", "samples")
LONGER = ["epochs=12", "patience=12", "learning_rate=0.01", "decay=cosine", "warmup=0"]
# A tiny random encoder loses the signal unless it is trained, and reads whole texts.
ENCODERS = {"frozen": "false", "tokens": 128, "optimizer": "adam"}


def run(smoke, *words):
    return json.loads(smoke("run", *words, "--json", out=None).stdout)


@pytest.mark.parametrize("name", TRAINED)
def test_every_data_set_repeats_exactly_and_alpha_zero_is_l2(smoke, name):
    plain = run(smoke, name, "--seed", 1)
    assert set(plain["test"]) == {"mse", "mae", "kendall_tau", "weighted_r2"}
    uncoupled = run(smoke, name, "--seed", 1, "--method", "l2+adaprl", "--alpha", 0)
    assert (uncoupled["test"], uncoupled["validation"]) == (plain["test"], plain["validation"])
    assert run(smoke, name, "--seed", 2)["test"] != plain["test"]


def test_sigma_covers_gaussian_noise_as_often_as_it_should(smoke):
    own = ("rows=2000", "batch_size=32", "alpha=0.3")
    settings = [word for each in (*LONGER, *own) for word in ("--set", each)]
    covered = run(smoke, "king-county", "--method", "l2+adaprl", *settings)["uncertainty"]
    assert covered["within_1_sigma"] == pytest.approx(0.683, abs=0.04)
    assert covered["within_2_sigma"] == pytest.approx(0.954, abs=0.02)


@pytest.mark.parametrize("name", LISTED)
def test_every_listed_data_set_gives_samples_that_hold_its_planted_signal(generated_dir, name):
    dataset = BUILT_IN.trained(name)
    settings = dataset.protocol("smoke").settings
    problem = dataset.problem(settings, 0, Context(Files(generated_dir, cache_dir())))
    pairs = []
    for part in (problem.training, problem.test):
        inputs, target, _ = part.batch(torch.arange(len(part)))
        if dataset.forecasts:  # each series' window, and its next step
            pairs.append((inputs[0].flatten(0, 1), target[:, 0].flatten()))
        else:
            pairs.append((inputs[-1], target))
    assert Ridge(10).fit(*pairs[0]).score(*pairs[1]) > 0.3


@cache
def constant_error(name, data_dir, rows):
    dataset = BUILT_IN.trained(name)
    settings = replace(dataset.protocol("smoke").settings, rows=rows)
    problem = dataset.problem(settings, 0, Context(Files(data_dir, cache_dir())))
    training, test = (x.batch(torch.arange(len(x))) for x in (problem.training, problem.test))
    return float((test.target - training.target.mean()).square().mean())


def is_real(dataset):
    return dataset.source and not dataset.source.generate


def unexplained(smoke, name, data_dir, *words):
    """The test error after a longer run, as a share of a constant's."""
    dataset = BUILT_IN.trained(name)
    # Data that comes installed is real, and its signal takes more rows to find.
    usual = dataset.protocol("smoke").settings.as_values()
    rows = usual["rows"] * (30 if is_real(dataset) else 3)
    own = [f"{key}={value}" for key, value in ENCODERS.items() if {key, "encoder"} <= usual.keys()]
    settings = [word for each in (*LONGER, *own, f"rows={rows}") for word in ("--set", each)]
    return run(smoke, name, *settings, *words)["test"]["mse"] / constant_error(name, data_dir, rows)


@pytest.mark.parametrize("name", TRAINED)
def test_every_data_set_learns_the_signal_planted_in_its_files(smoke, generated_dir, name):
    # StockNet's files are the noisiest: no model can explain more than a third of them.
    most = 0.95 if is_real(BUILT_IN.dataset(name)) else 0.8
    assert unexplained(smoke, name, generated_dir) < most


@pytest.mark.parametrize("method", METHODS)
def test_every_loss_learns_a_planted_signal(smoke, generated_dir, method):
    name = "ml-1m" if Interactions.takes_method(BUILT_IN.method(method)) else "etth1"
    # RankSim's term is a sum, and drowns L2 at the paper's weights.
    weight = ["--set", "ranksim_weight=0.005"] if "ranksim" in method else []
    assert unexplained(smoke, name, generated_dir, "--method", method, *weight) < 0.75


def test_the_catalog_has_every_source_and_names_only_studies_and_tasks_that_exist():
    datasets = BUILT_IN.datasets.values()
    assert {name: x.source for name, x in BUILT_IN.datasets.items() if x.source} == SOURCES
    assert {study for dataset in datasets for study in dataset.appears_in} <= set(STUDIES)
    tasks = {spec.task for study in STUDIES.values() for spec in study.tasks(StudyOptions("cpu"))}
    assert tasks == set(TASKS)


@pytest.mark.parametrize("method", METHODS[1:])
def test_every_method_trains_to_something_other_than_l2(smoke, method):
    dataset = "kuairec" if Interactions.takes_method(BUILT_IN.method(method)) else "etth1"
    assert run(smoke, dataset, "--method", method)["test"] != run(smoke, dataset)["test"]


def test_shuffling_the_variances_changes_the_run(smoke):
    real, shuffled = (run(smoke, "etth1", "--method", m) for m in ("l2+adaprl", "l2+shuffled"))
    assert real["test"] != shuffled["test"]


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", TRAINED)
def test_every_setting_can_be_overridden(name, profile):
    protocol = BUILT_IN.dataset(name).protocol(profile)
    settings = {k: v for k, v in protocol.settings.as_values().items() if k not in VARIANTS}
    assert parse_overrides([f"{key}={spell(value)}" for key, value in settings.items()]) == settings
    for term in (*LEADING_TERMS.values(), *ADDED_TERMS.values()):
        assert set(term.grid(protocol)) <= set(LOSS_SETTINGS) - set(PROTOCOL_SETTINGS)


def test_the_placebo_keeps_its_seeds_split_and_changes_its_streams(smoke, monkeypatch):
    problem, seeds = Interactions.problem, []
    monkeypatch.setattr(Interactions, "problem", lambda *x: seeds.append(x[2]) or problem(*x))
    words = ("kuairec-sample", "--seed", 3, "--method", "placebo", "--set")
    first, second = (run(smoke, *words, f"stream={name}")["test"] for name in ("s1", "s2"))
    assert seeds == [3, 3] and first != second


@pytest.mark.parametrize(
    "words", [("ml-1m",), ("jigsaw",), ("etth1",), ("ettm2", "--backbone", "minusformer")]
)
def test_a_variance_head_at_alpha_zero_leaves_l2s_network_as_it_is(smoke, words):
    plain = run(smoke, *words)
    headed = run(smoke, *words, "--method", "l2+adaprl-head", "--alpha", 0)
    assert (headed["test"], headed["validation"]) == (plain["test"], plain["validation"])
    assert 0 < headed["uncertainty"]["within_1_sigma"] < 1
