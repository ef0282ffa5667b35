"""The messages that `reproduce` prints: its plan, time estimates and progress."""

from collections import Counter
from pathlib import Path

from benchmarks.catalog.index import TASKS
from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.harness import data_access
from benchmarks.harness.backlog import Backlog
from benchmarks.harness.options import name_run
from benchmarks.harness.planning import protocol_of_run
from benchmarks.harness.records import Record, failed, monitored, validation_error
from benchmarks.harness.training import sharing_key
from benchmarks.reproduction.invocation import Invocation

_PUBLISHED = Path(__file__).parents[2] / "results" / "reports"
# As multiples of a plain run. A shared auxiliary network lasts as long as its longest member.
_AUXILIARY_NETWORK, _FEATURE_LOSS = 1.2, 2.0


def run_seconds(backlog: Backlog) -> dict[str, float]:
    """Estimate each remaining run's time on one core, by its key."""
    catalog, seconds, auxiliary_of = backlog.options.catalog, {}, {}
    for spec in (*backlog.ready(), *backlog.later):
        if spec.task != TRAIN:
            seconds[spec.key] = TASKS[spec.task].seconds(spec)
            continue
        method, plain = catalog.method(spec.method), protocol_of_run(spec, backlog.options).seconds
        seconds[spec.key] = (
            method.networks
            * plain
            * (_FEATURE_LOSS if any(x.features for x in method.terms) else 1)
        )
        if method.auxiliary and not method.on_features:
            auxiliary_of[spec.key] = sharing_key(catalog.trained(spec.dataset), spec), plain
    users = Counter(auxiliary_of.values())
    for key, auxiliary in auxiliary_of.items():
        seconds[key] += _AUXILIARY_NETWORK * auxiliary[1] / users[auxiliary]
    return seconds


def remaining_seconds(backlog: Backlog) -> float:
    return sum(run_seconds(backlog).values())


def spell_duration(seconds: float) -> str:
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(1, round(seconds))} s"


def overview(
    invocation: Invocation, backlogs: list[Backlog], skipped: dict[str, str], reused: int
) -> list[str]:
    """Return the lines that say what will be run, fetched and skipped."""
    lines, profile = [], invocation.options.profile
    if invocation.reuse:
        lines.append(f"{reused} stored runs are taken from {invocation.reuse}.")
    elif invocation.studies != ["demo"] and not invocation.options.is_check:
        first, *others = invocation.studies
        page = f"results/reports/{'README' if others else first}.md"
        place = "" if _PUBLISHED.is_dir() else " of the project's repository"
        lines.append(f"The published results need no training: {page}{place}.")
    lines.append(f"Profile {profile}, into {invocation.out}, cheapest first:")
    for backlog in backlogs:
        dataset, fetch = backlog.dataset, ""
        todo = f"{len(backlog)} to run, about {spell_duration(remaining_seconds(backlog))}"
        if dataset.source and data_access.needs_fetching(dataset, profile, invocation.data_dir):
            size = dataset.source.download_mb
            fetch = f"fetch {size:,g} MB, " if size else "fetch, "
        lines.append(f"  {dataset.label}: {fetch}{todo if len(backlog) else 'nothing to train'}")
    lines += [f"  Skipping {name}: {why}." for name, why in skipped.items()]
    if total := sum(map(remaining_seconds, backlogs)):
        lines.append(f"Roughly {spell_duration(total)} on one core; --jobs divides that.")
    encoders = (spec.settings.get("frozen") for each in backlogs for spec in each.ready())
    if any(encoders) and not invocation.options.is_check:
        lines.append("Frozen encoders add about half an hour per data set, the first time only.")
    return lines


def progress(record: Record, done: int, left: int) -> str:
    if failed(record):
        outcome = f"FAILED: {record['error']}"
    elif record["spec"]["task"] == TRAIN:
        metric, error = monitored(record).upper(), validation_error(record)
        outcome = f"validation {metric} {error:.5g}, {record['epochs']} epochs"
    else:
        outcome = "done"
    return f"[{done}/{done + left}] {name_run(RunSpec(**record['spec']))}: {outcome}"
