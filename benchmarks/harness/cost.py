"""Rough costs, for `--dry-run` and for running the cheapest data sets first."""

from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.request import Request
from benchmarks.harness.spec import TRAIN, RunSpec

_SECOND_NETWORK = 2.1
_FEATURE_LOSS = 2.0
_OTHER_TASKS = {"smoke": 1.0, "cpu": 6.0, "paper": 1800.0}


def seconds(spec: RunSpec, request: Request) -> float:
    """On one core."""
    if spec.task != TRAIN:
        return _OTHER_TASKS[request.profile] if spec.task == "pdl" else 5.0
    method = request.method(spec.method)
    plain = DATASETS[spec.dataset].protocol(request.profile, spec.settings).seconds
    factor = _SECOND_NETWORK if method.auxiliary else 1.0
    return plain * factor * (_FEATURE_LOSS if any(term.features for term in method.terms) else 1)


def spell_duration(duration: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if duration >= 2 * length:
            return f"{duration / length:,.0f} {unit}"
    return f"{max(1, round(duration))} s"
