"""`adaprl run`: one run, in this process."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.errors import UserError
from benchmarks.harness.datasets import Dataset, lookup, unknown
from benchmarks.harness.devices import resolve_device
from benchmarks.harness.domain import Settings
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.planning import build_spec
from benchmarks.harness.plugins import Plugin
from benchmarks.harness.records import Record, failed
from benchmarks.harness.request import Request
from benchmarks.harness.settings import name_run
from benchmarks.harness.spec import RunSpec
from benchmarks.harness.store import open_store
from benchmarks.reproduction import sourcing
from benchmarks.reproduction.announcements import say
from benchmarks.reproduction.order import build_request, refuse_unused
from benchmarks.timeseries.backbone import BACKBONES


def run_once(
    dataset_name: str,
    method: str,
    seed: int,
    variant: Settings,
    *,
    profile: str,
    overrides: Sequence[str],
    plugin_files: Sequence[Path],
    data_dir: Path,
    offline: bool,
    out: Path | None,
    device: str,
) -> Record:
    dataset, plugins = lookup(dataset_name), [Plugin.read(path) for path in plugin_files]
    request = build_request(profile, None, overrides, plugins, [method])
    spec, device = _spec(dataset, request, seed, variant), resolve_device(device)
    if why := sourcing.obstacle(dataset, profile, data_dir, offline):
        raise UserError(f"Cannot run {dataset.name}: {why}.")
    with ExitStack() as stack:
        store = stack.enter_context(open_store(out, profile)) if out else None
        description = sourcing.obtain(dataset, profile, data_dir, offline)
        say(f"{name_run(spec)}, on {dataset.label}")
        job = Job(spec, profile, description.fingerprint, plugins)
        record = execute(job, data_dir, device, out and out / "checkpoints", _log_epoch)
        if store:
            sourcing.register(store, dataset, profile, description, data_dir)
            stored = store.records.find(spec)
            if stored is None or failed(stored):
                store.append(record)
    if failed(record):
        raise UserError(f"The run failed: {record['error']}")
    return record


def summarise(record: Record) -> str:
    lines = [f"Best epoch {record['best_epoch']} of {record['epochs']}, {record['seconds']:.0f} s"]
    for part in ("validation", "test"):
        scores = [f"{name} {x:.5g}" for name, x in record[part].items() if x is not None]
        lines.append(f"{part}: {', '.join(scores)}")
    return "\n".join(lines)


def _spec(dataset: Dataset, request: Request, seed: int, variant: Settings) -> RunSpec:
    if variant and not dataset.forecasts:
        raise UserError(f"--backbone and --horizon are for forecasting, not for {dataset.name}.")
    if "backbone" in variant and variant["backbone"] not in BACKBONES:
        raise unknown("backbone", variant["backbone"], list(BACKBONES))
    method = request.method(request.methods[0])
    if not method.applies_to(dataset):
        raise UserError(f"The method {method.name} does not apply to {dataset.name}.")
    protocol = dataset.protocol(request.profile, variant)
    loss: dict[str, Any] = {}
    for term in method.terms:
        for position, (key, values) in enumerate(term.grid(protocol).items()):
            if len(request.overrides.get(key, ())) > 1:
                raise UserError(f"One run takes one value of {key}.")
            usual = values[len(values) // 2] if position == 0 else values[0]
            loss[key] = request.overrides.get(key, [usual])[0]
    spec = build_spec(dataset.name, method.name, seed, variant, loss, request)
    refuse_unused(request, [spec])
    return spec


def _log_epoch(epoch: int, summary: dict[str, float]) -> None:
    shown = [f"{name} {x:.4g}" for name, x in summary.items() if name != "processor_seconds"]
    say(f"  epoch {epoch}: {', '.join(shown)}")
