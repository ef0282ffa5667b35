"""What `reproduce` tells the user before and while it works."""

import sys
from pathlib import Path

from benchmarks.harness import cost
from benchmarks.harness.coordinator import Work
from benchmarks.harness.records import Record, Records, failed
from benchmarks.harness.settings import name_run
from benchmarks.harness.spec import TRAIN, RunSpec
from benchmarks.reproduction import sourcing
from benchmarks.reproduction.order import Order

_PUBLISHED = Path(__file__).parents[2] / "results" / "reports"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def remaining_seconds(work: Work, records: Records) -> float:
    now, later = work.outstanding(records)
    return sum(cost.seconds(spec, work.request) for spec in now + later)


def overview(order: Order, works: list[Work], skipped: dict[str, str], records: Records) -> str:
    lines = []
    if order.studies != ["demo"] and order.request.profile != "smoke":
        page = f"{order.studies[0]}.md" if len(order.studies) == 1 else "README.md"
        place = "" if _PUBLISHED.is_dir() else " of the project's repository"
        lines.append(f"The published results need no training: results/reports/{page}{place}.")
    lines.append(f"Profile {order.request.profile}, into {order.out}, cheapest first:")
    total = 0.0
    for work in works:
        now, later = work.outstanding(records)
        seconds = remaining_seconds(work, records)
        total += seconds
        todo = f"{len(now) + len(later)} to run, about {cost.spell_duration(seconds)}"
        source, fetch = work.dataset.source, ""
        if source and sourcing.needs_fetching(work.dataset, order.request.profile, order.data_dir):
            fetch = f"fetch {source.download_mb:,.0f} MB, " if source.download_mb else "fetch, "
        lines.append(f"  {work.dataset.label}: {fetch}{todo if now else 'nothing to train'}")
    lines += [f"  Skipping {name}: {why}." for name, why in skipped.items()]
    if total:
        lines.append(f"Roughly {cost.spell_duration(total)} on one core; --jobs divides that.")
    if total and order.request.profile == "cpu" and any(work.dataset.extra for work in works):
        lines.append("Frozen encoders add about half an hour per data set, the first time only.")
    return "\n".join(lines)


def progress(record: Record, done: int, left: int) -> str:
    if failed(record):
        outcome = f"FAILED: {record['error']}"
    elif record["spec"]["task"] == TRAIN:
        outcome = f"validation MSE {record['validation']['mse']:.5g}, {record['seconds']:.0f} s"
    else:
        outcome = "done"
    return f"[{done}/{done + left}] {name_run(RunSpec(**record['spec']))}: {outcome}"
