"""A user's options, checked, and turned into the work that each data set needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.errors import UserError
from benchmarks.harness.coordinator import Work
from benchmarks.harness.datasets import DATASETS, lookup
from benchmarks.harness.planning import plan
from benchmarks.harness.plugins import Plugin
from benchmarks.harness.request import Request
from benchmarks.harness.settings import parse_overrides
from benchmarks.harness.spec import RunSpec
from benchmarks.studies.catalog import STUDIES


@dataclass(frozen=True)
class Order:
    studies: list[str]
    request: Request
    works: list[Work]
    plugins: list[Plugin]
    data_dir: Path
    out: Path
    offline: bool
    named_datasets: bool  # then missing data is an error, not a remark


def build_request(
    profile: str,
    seeds: int | None,
    overrides: Sequence[str],
    plugins: Sequence[Plugin],
    methods: Sequence[str],
) -> Request:
    losses = [loss for plugin in plugins for loss, _ in plugin.losses()]
    if len({loss.name for loss in losses}) < len(losses):
        raise UserError("Two plugins define a loss of the same name.")
    known = Request(profile, plugins=losses)
    names = list(dict.fromkeys(known.method(method).name for method in methods))
    unused = [loss.name for loss in losses if all(loss.name not in n.split("+") for n in names)]
    if unused and len(unused) == len(losses):
        raise UserError(f"No method uses the plugin. Add, for example, --method l2+{unused[0]}.")
    return Request(profile, seeds, parse_overrides(overrides), names, losses)


def gather_work(studies: Sequence[str], request: Request, only: Sequence[str]) -> list[Work]:
    works: dict[str, Work] = {}

    def work_on(name: str) -> Work:
        return works.setdefault(name, Work(DATASETS[name], request))

    for study in (STUDIES[name] for name in studies):
        for cell in study.cells(request):
            if cell not in work_on(cell.dataset).cells:
                work_on(cell.dataset).cells.append(cell)
        for task in study.tasks(request):
            work_on(task.dataset).tasks.append(task)
        for name in study.counted:
            work_on(name)

    wanted = [lookup(name).name for entry in only for name in entry.split(",")]
    for name in wanted:
        if name not in works:
            raise UserError(f"{name} is not in {', '.join(studies)}. Choose {', '.join(works)}.")
    chosen = [work for name, work in works.items() if name in wanted or not wanted]
    plans = [plan(cell, request, lambda _: None) for work in chosen for cell in work.cells]
    refuse_unused(request, [spec for each in plans for spec in each.needed + each.later])
    return chosen


def refuse_unused(request: Request, specs: Sequence[RunSpec]) -> None:
    """An option that changes nothing would make the report claim a setting that never ran."""
    for key in request.overrides:
        if all(key not in spec.settings for spec in specs):
            raise UserError(f"None of these runs has the setting {key}.")
    for method in request.methods:
        if all(spec.method != method for spec in specs):
            raise UserError(f"The method {method} applies to none of these runs.")
