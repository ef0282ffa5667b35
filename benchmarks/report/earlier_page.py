"""Runs from before a data set's protocol changed. No other page uses them."""

from collections import defaultdict
from dataclasses import replace

from benchmarks.catalog.index import DATASETS
from benchmarks.core.spec import RunSpec
from benchmarks.harness.overrides import name_run
from benchmarks.harness.records import Record, Records, failed
from benchmarks.report import wording
from benchmarks.report.document import Page, Table, heading

NOTICE = "Some stored runs are from an earlier protocol, and enter no verdict."


def has_earlier_runs(records: Records) -> bool:
    return any(map(records.of_earlier_protocol, DATASETS))


def earlier(page: Page, records: Records) -> None:
    page.parts.append(f"{NOTICE} These are their test scores, with tuning trials among them.")
    for dataset in DATASETS:
        alike: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for record in records.of_earlier_protocol(dataset):
            alike[replace(RunSpec(**record["spec"]), seed=0).key, record["data"]].append(record)
        if alike:
            headers = ["Runs", "Protocol", *wording.METRICS.values(), "Seeds", "Failed"]
            table = Table(dataset.label, headers, sorted(map(_line, alike.values())))
            page.parts += [heading(dataset.label), table]


def _line(runs: list[Record]) -> list[str]:
    spec, ended = RunSpec(**runs[0]["spec"]), [run["test"] for run in runs if not failed(run)]
    scores = [[x[m] for x in ended if x.get(m) is not None] for m in wording.METRICS]
    return [
        name_run(spec).rpartition(" seed=")[0],
        str(spec.protocol),
        *(wording.mean_and_spread(values) if values else "" for values in scores),
        str(len(ended)),
        str(len(runs) - len(ended)),
    ]
