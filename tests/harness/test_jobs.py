"""Which runs share a job, and what is left of a job that is stopped."""

from types import SimpleNamespace

import pytest
import torch

from benchmarks.catalog.index import BUILT_IN
from benchmarks.catalog.plugin_files import read_plugins
from benchmarks.core.dataset import Description
from benchmarks.harness import jobs, training
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.coordinator import Coordinator
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import build_spec
from benchmarks.harness.records import Records
from benchmarks.studies.index import gather_needs

PLUGIN = """
calls = []

def counts(step, weight):
    calls.append(weight)
    assert len(set(calls)) == 1, "another run's calls are here"
    if weight == 2 and len(calls) == 3:
        raise ValueError("on the third step")
    return weight * (step.prediction - step.target).abs().mean()

LOSSES = {"counts": (counts, {"weight": [1, 2, 3]})}
"""


def specs(name, methods, variant=None, **settings):
    options, dataset = StudyOptions("smoke"), BUILT_IN.trained(name)
    protocol = BUILT_IN.protocol(dataset, "smoke", variant or {})
    return [
        build_spec(dataset, method, 1, variant or {}, values, options)
        for method in methods
        for values in [BUILT_IN.method(method).usual_values(protocol) | settings]
    ]


def scores(job_specs, data_dir, plugins=(), folder=None):
    records = jobs.execute(
        jobs.Job(job_specs, "smoke", "", plugins), data_dir, "cpu", folder
    ).records
    by_id = {x["id"]: x.get("error") or x["test"]["mse"] for x in records}
    return [by_id[spec.id("")] for spec in job_specs]


@pytest.mark.parametrize("data", [("ml-1m", {}), ("etth1", {"backbone": "window-mlp"})])
def test_every_method_scores_in_a_job_as_it_does_alone(data, generated_dir, monkeypatch):
    (name, variant), dataset = data, BUILT_IN.trained(data[0])
    names = [*(x for x in BUILT_IN.leading if x != "placebo"), *(f"l2+{x}" for x in BUILT_IN.added)]
    names = [name for name in names if dataset.takes_method(BUILT_IN.method(name))]
    schedule = {"learning_rate": 0.02, "optimizer": "adamw", "weight_decay": 1.0}
    runs = specs(name, names, variant) + specs(name, names, variant, **schedule)
    together = scores(runs, generated_dir)
    monkeypatch.setattr("adaprl.training.may_stack", lambda *_: False)
    alone = [score for spec in runs for score in scores([spec], generated_dir)]
    assert len(set(alone)) > len(names)
    assert together == pytest.approx(alone, rel=1e-4)


@pytest.mark.parametrize("backbone", [x.name for x in BUILT_IN.backbones.values() if x.for_series])
def test_a_stacked_backbone_scores_as_it_does_unstacked(backbone, generated_dir, monkeypatch):
    runs = specs("etth1", ["l2", "l2+adaprl", "l2+adaprl-head"], {"backbone": backbone})
    runs += specs("etth1", ["l2+adaprl", "l2+adaprl-head"], {"backbone": backbone}, alpha=1.0)
    stacked = scores(runs, generated_dir)
    monkeypatch.setattr("adaprl.training.may_stack", lambda *_: False)
    assert stacked == pytest.approx(scores(runs, generated_dir), rel=1e-4)


def test_a_plugin_that_raises_fails_alone(generated_dir, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    plugins = read_plugins([tmp_path / "mine.py"])
    options = StudyOptions("smoke", plugins=plugins)
    runs = [
        build_spec(BUILT_IN.trained("ml-1m"), "counts", 1, {}, {"counts.weight": x}, options)
        for x in (1, 2, 3)
    ]
    first, second, third = scores(runs, generated_dir, plugins)
    assert "mine.py failed at line 8" in second
    alone = [score for spec in runs[::2] for score in scores([spec], generated_dir, plugins)]
    assert [first, third] == pytest.approx(alone, rel=1e-4)


def test_a_killed_job_keeps_the_runs_that_had_ended(generated_dir, tmp_path, monkeypatch):
    runs = specs("ml-1m", ["l2"], epochs=1) + specs("ml-1m", ["l1"])
    expected, score, scored = scores(runs, generated_dir), training._score, []

    def killed_at_the_second(trained, *others):
        scored.append(len(trained[0].history))
        if len(scored) == 2:
            raise KeyboardInterrupt
        return score(trained, *others)

    monkeypatch.setattr(training, "_score", killed_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        scores(runs, generated_dir, folder=tmp_path)
    assert scores(runs, generated_dir, folder=tmp_path) == pytest.approx(expected, rel=1e-4)
    assert scored == [1, 2, 2]
    jobs.discard_kept_records(tmp_path, [spec.id("") for spec in runs])
    assert not list(tmp_path.iterdir())


class PretendWorkers:
    def __init__(self, workers, crashes=False):
        self.workers, self.crashes, self.running, self.sizes = workers, crashes, [], []

    def submit(self, job):
        if len(self.running) == self.workers:
            return False
        assert len({spec.seed for spec in job.specs}) == 1
        self.running.append(job)
        self.sizes.append(len(job.specs))
        return True

    def collect(self):
        job = self.running.pop(0)
        ended = [] if self.crashes and len(job.specs) > 1 else job.specs
        return [jobs.Result(job, [job.record(spec, validation={"mse": 1.0}) for spec in ended])]

    def confirm_stored(self, ids):
        pass


@pytest.mark.parametrize(
    ("workers", "sizes"),
    [
        (PretendWorkers(1), [7, 7]),
        (PretendWorkers(4), [4, 3, 4, 3]),
        (PretendWorkers(1, crashes=True), [7, *[1] * 7, 7, *[1] * 7]),
    ],
)
def test_jobs_hold_a_seeds_runs_keep_all_workers_busy_and_are_retried_run_by_run(workers, sizes):
    (needs,) = gather_needs(["figure2"], StudyOptions("cpu", seeds=2), ["ml-1m"])
    records = Records()
    records.add(records.revise_data(needs.dataset, "cpu", Description("data", 9, 1, 1), False))
    store, stored = SimpleNamespace(records=records, append=records.add), []
    Coordinator(store, workers).run([Backlog(needs, records)], stored.append, lambda _: None)
    assert sorted(workers.sizes) == sorted(sizes) and len(stored) == 14


def test_the_pair_is_the_mean_of_l2s_network_and_of_one_on_another_seed(generated_dir, monkeypatch):
    networks, evaluate = [], training.evaluate
    monkeypatch.setattr(training, "evaluate", lambda *x: networks.append(x) or evaluate(*x))
    plain, pair = scores(specs("ml-1m", ["l2", "l2-pair"]), generated_dir)
    (alone, problem, _), (both, _, _) = networks
    inputs, target, _ = problem.test.batch(torch.arange(len(problem.test)))
    l2, first, second = (x(*inputs).prediction for x in (alone.main, *both.main.networks))
    torch.testing.assert_close(first, l2)
    assert pair == pytest.approx(((first + second) / 2 - target).square().mean().item(), rel=1e-5)
    assert pair != pytest.approx(plain, rel=1e-5)


def test_a_run_stores_what_its_loss_learnt(generated_dir):
    (record,) = jobs.execute(
        jobs.Job(specs("ml-1m", ["barron"]), "smoke", ""), generated_dir
    ).records
    assert set(record["learnt"]) == {"barron.alpha", "barron.scale"}
    assert all(0 < abs(value - 1) < 0.2 for value in record["learnt"].values())
