"""`adaprl run`: one run, in this process."""

from contextlib import ExitStack
from pathlib import Path

from benchmarks.core.dataset import TrainedDataset
from benchmarks.core.escaping import say
from benchmarks.core.spec import RunSpec
from benchmarks.errors import UserError
from benchmarks.harness import data_access
from benchmarks.harness.devices import resolve_device
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.options import StudyOptions, name_run
from benchmarks.harness.planning import build_spec
from benchmarks.harness.records import Record, failed
from benchmarks.harness.store import open_store
from benchmarks.studies.index import refuse_unused


def run_once(
    dataset_name: str,
    options: StudyOptions,
    seed: int,
    horizon: int | None,
    *,
    data_dir: Path,
    offline: bool,
    out: Path | None,
    device: str,
    deterministic: bool = False,
) -> Record:
    """Train one run and return its record, which is stored if `out` is given."""
    dataset, profile = options.catalog.trained(dataset_name), options.profile
    spec, device = _spec(dataset, options, seed, horizon), resolve_device(device)
    if why := data_access.obstacle(dataset, profile, data_dir, offline):
        raise UserError(f"Cannot run {dataset.name}: {why}.")
    with ExitStack() as stack:
        store = stack.enter_context(open_store(out, profile)) if out else None
        description = data_access.obtain(dataset, profile, data_dir, offline)
        say(f"{name_run(spec)}, on {dataset.label}")
        job = Job(
            [spec], profile, description.fingerprint, options.plugins, deterministic=deterministic
        )
        (record,) = execute(job, data_dir, device, out and out / "checkpoints", _log_epoch).records
        if store:
            data_access.register(store, dataset, profile, description, data_dir)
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


def _spec(
    dataset: TrainedDataset, options: StudyOptions, seed: int, horizon: int | None
) -> RunSpec:
    catalog = options.catalog
    method, backbone = catalog.method(options.methods[0]), catalog.backbone(options.backbone)
    if horizon and not dataset.forecasts:
        raise UserError(f"--horizon is for forecasting, not for {dataset.name}.")
    if backbone and not dataset.takes_backbone(backbone):
        raise UserError(f"The backbone {backbone.name} does not apply to {dataset.name}.")
    if not dataset.takes_method(method):
        raise UserError(f"The method {method.name} does not apply to {dataset.name}.")
    variant = {k: x for k, x in (("backbone", options.backbone), ("horizon", horizon)) if x}
    protocol = catalog.protocol(dataset, options.profile, variant)
    loss = method.usual_values(protocol)
    for key in loss.keys() & options.overrides.keys():
        if len(options.overrides[key]) > 1:
            raise UserError(f"One run takes one value of {key}.")
        loss[key] = options.overrides[key][0]
    spec = build_spec(dataset, method.name, seed, variant, loss, options)
    refuse_unused(options, [spec])
    return spec


def _log_epoch(epoch: int, summary: dict[str, float]) -> None:
    shown = [f"{name} {x:.4g}" for name, x in summary.items() if name != "processor_seconds"]
    say(f"  epoch {epoch}: {', '.join(shown)}")
