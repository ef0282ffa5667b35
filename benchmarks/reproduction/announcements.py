"""What `reproduce` tells the user before and while it works."""

from pathlib import Path

from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.harness import cost
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.overrides import name_run
from benchmarks.harness.records import Record, failed
from benchmarks.reproduction import sourcing
from benchmarks.reproduction.invocation import Invocation

_PUBLISHED = Path(__file__).parents[2] / "results" / "reports"


def remaining_seconds(backlog: Backlog) -> float:
    return sum(cost.seconds(spec, backlog.options) for spec in (*backlog.ready(), *backlog.later))


def main_page(studies: list[str]) -> str:
    return f"{studies[0]}.md" if len(studies) == 1 else "README.md"


def overview(
    invocation: Invocation, backlogs: list[Backlog], skipped: dict[str, str], reused: int
) -> list[str]:
    lines, profile = [], invocation.options.profile
    if invocation.reuse:
        lines.append(f"{reused} stored runs are taken from {invocation.reuse}.")
    elif invocation.studies != ["demo"] and not invocation.options.is_check:
        page = f"results/reports/{main_page(invocation.studies)}"
        place = "" if _PUBLISHED.is_dir() else " of the project's repository"
        lines.append(f"The published results need no training: {page}{place}.")
    lines.append(f"Profile {profile}, into {invocation.out}, cheapest first:")
    for backlog in backlogs:
        dataset, fetch = backlog.dataset, ""
        todo = f"{len(backlog)} to run, about {cost.spell_duration(remaining_seconds(backlog))}"
        if dataset.source and sourcing.needs_fetching(dataset, profile, invocation.data_dir):
            size = dataset.source.download_mb
            fetch = f"fetch {size:,.0f} MB, " if size else "fetch, "
        lines.append(f"  {dataset.label}: {fetch}{todo if len(backlog) else 'nothing to train'}")
    lines += [f"  Skipping {name}: {why}." for name, why in skipped.items()]
    if total := sum(map(remaining_seconds, backlogs)):
        lines.append(f"Roughly {cost.spell_duration(total)} on one core; --jobs divides that.")
    encoders = (spec.settings.get("frozen") for each in backlogs for spec in each.ready())
    if any(encoders) and not invocation.options.is_check:
        lines.append("Frozen encoders add about half an hour per data set, the first time only.")
    return lines


def progress(record: Record, done: int, left: int) -> str:
    if failed(record):
        outcome = f"FAILED: {record['error']}"
    elif record["spec"]["task"] == TRAIN:
        outcome = f"validation MSE {record['validation']['mse']:.5g}, {record['seconds']:.0f} s"
    else:
        outcome = "done"
    return f"[{done}/{done + left}] {name_run(RunSpec(**record['spec']))}: {outcome}"
