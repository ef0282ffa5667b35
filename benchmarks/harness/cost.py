"""Rough costs, for `--dry-run` and for running the cheapest data sets first."""

from benchmarks.catalog.index import TASKS
from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.harness.options import StudyOptions

_SECOND_NETWORK = 2.1
_FEATURE_LOSS = 2.0
_VARIANTS = ("backbone", "horizon", "train_fraction", "repeat", "samples")


def seconds(spec: RunSpec, options: StudyOptions) -> float:
    """On one core."""
    if spec.task != TRAIN:
        return TASKS[spec.task].seconds(spec)
    catalog, method = options.catalog, options.catalog.method(spec.method)
    variant = {key: spec.settings[key] for key in _VARIANTS if key in spec.settings}
    plain = catalog.protocol(catalog.trained(spec.dataset), options.profile, variant).seconds
    factor = _SECOND_NETWORK if method.second_network else 1.0
    return plain * factor * (_FEATURE_LOSS if any(term.features for term in method.terms) else 1)


def spell_duration(duration: float) -> str:
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60)):
        if duration >= 2 * length:
            return f"{duration / length:,.0f} {unit}"
    return f"{max(1, round(duration))} s"
