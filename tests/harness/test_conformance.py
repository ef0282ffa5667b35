"""Every data set and every loss in the tables trains; adding one enrols it here."""

import json

import pytest

from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.domain import PROFILES
from benchmarks.harness.settings import LOSS_SETTINGS, PROTOCOL_SETTINGS, parse_overrides, spell
from benchmarks.harness.terms import ADDED_TERMS, LEADING_TERMS

TRAINED = [name for name, dataset in DATASETS.items() if dataset.domain]


def run(smoke, *words):
    return json.loads(smoke("run", *words, "--json", out=None).stdout)


@pytest.mark.parametrize("name", TRAINED)
def test_every_data_set_repeats_exactly_and_alpha_zero_is_l2(smoke, name):
    plain = run(smoke, name, "--seed", 1)
    assert set(plain["test"]) == {"mse", "mae", "kendall_tau", "weighted_r2"}
    uncoupled = run(smoke, name, "--seed", 1, "--method", "l2+adaprl", "--alpha", 0)
    assert (uncoupled["test"], uncoupled["validation"]) == (plain["test"], plain["validation"])
    assert (
        0
        <= uncoupled["uncertainty"]["within_1_sigma"]
        <= uncoupled["uncertainty"]["within_2_sigma"]
    )
    assert run(smoke, name, "--seed", 2)["test"] != plain["test"]


@pytest.mark.parametrize(
    "method",
    [*list(LEADING_TERMS)[1:], *(f"l2+{name}" for name in ADDED_TERMS), "l2+ranksim+adaprl"],
)
def test_every_method_trains_to_something_other_than_l2(smoke, method):
    dataset = "etth1" if method == "fredf" else "kuairec"
    assert run(smoke, dataset, "--method", method)["test"] != run(smoke, dataset)["test"]


def test_shuffling_the_variances_changes_the_run(smoke):
    real, shuffled = (run(smoke, "etth1", "--method", m) for m in ("l2+adaprl", "l2+shuffled"))
    assert real["test"] != shuffled["test"]


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", TRAINED)
def test_every_setting_can_be_overridden(name, profile):
    protocol = DATASETS[name].protocol(profile)
    settings = {k: v for k, v in protocol.settings.items() if k not in ("backbone", "horizon")}
    assert parse_overrides([f"{key}={spell(value)}" for key, value in settings.items()]) == settings
    for term in (*LEADING_TERMS.values(), *ADDED_TERMS.values()):
        assert set(term.grid(protocol)) <= set(LOSS_SETTINGS) - set(PROTOCOL_SETTINGS)
