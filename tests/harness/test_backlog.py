"""The backlog's running account equals a plan made afresh, and does no needless work."""

import random
from dataclasses import replace

import pytest

from benchmarks.catalog.index import BUILT_IN
from benchmarks.core.dataset import Description
from benchmarks.harness import backlog as module
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.records import Records, new_record
from benchmarks.studies import tasks
from benchmarks.studies.index import gather_needs

CPU = StudyOptions("cpu", seeds=3)


def described(name, description):
    records = Records()
    records.add(records.revise_data(BUILT_IN.dataset(name), "cpu", description, False))
    return records


def keys(specs):
    return {spec.key for spec in specs}


@pytest.mark.parametrize("seed", range(2))
def test_records_in_any_order_leave_what_a_new_plan_would(seed, monkeypatch):
    (needs,) = gather_needs(["table15", "figure7"], CPU, ["kuairec"])
    records, draw = described("kuairec", Description("data", 9, 1, 1)), random.Random(seed)
    backlog, plan, planned = Backlog(needs, records), module.plan, []
    monkeypatch.setattr(module, "plan", lambda *given: planned.append(1) or plan(*given))
    while len(backlog):
        spec = draw.choice(list(backlog.ready()))
        record = new_record(spec, "cpu", "data", validation={"mse": draw.random()})
        records.add(record)
        backlog.settle(record)
        so_far = len(planned)
        assert keys(backlog.ready()) == keys(Backlog(needs, records).ready())
        del planned[so_far:]
    assert not len(Backlog(needs, records))
    # A cell is planned again once for each of its tuned terms.
    assert 0 < len(planned) <= 2 * len(set(needs.cells))


def test_a_new_or_changed_table_voids_no_other_tables_runs():
    first, *_, last = tasks.pdl(StudyOptions("cpu"))
    before = Description("both", 9, None, 1, parts={first.part: "a", last.part: "b"})
    records = described("small-tabular", before)
    for spec in (first, last):
        records.add(new_record(spec, "cpu", records.fingerprint(spec)))
    after = replace(
        before, fingerprint="three", parts={first.part: "a", last.part: "c", "new": "d"}
    )
    records.add(records.revise_data(BUILT_IN.dataset("small-tabular"), "cpu", after, False))
    assert records.find(first) and not records.find(last)


def test_runs_stored_under_the_whole_collections_fingerprint_still_count():
    spec, old = tasks.pdl(StudyOptions("cpu"))[0], Description("whole", 9, None, 1)
    records = described("small-tabular", old)
    records.add(new_record(spec, "cpu", "whole"))
    assert records.find(spec)
    now = replace(old, parts={spec.part: "own"})
    records.add(records.revise_data(BUILT_IN.dataset("small-tabular"), "cpu", now, False))
    assert records.fingerprint(spec) == "own" and records.find(spec)["data"] == "whole"
