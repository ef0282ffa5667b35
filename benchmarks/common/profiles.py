"""The cuts that the smaller profiles make to any domain's full protocol."""

from dataclasses import replace

from benchmarks.harness.domain import SMOKE_SETTINGS, Protocol, Settings

CPU_RIVAL_WEIGHTS = (0.05, 0.2, 0.8)


def for_cpu(full: Protocol, alphas: tuple[float, ...], seeds: int | None = None) -> Protocol:
    """Three values per weight, and perhaps fewer seeds."""
    cut = f"each weight is tuned over three values (α: {len(full.alphas)} in the paper)"
    return replace(
        full,
        alphas=alphas,
        rival_weights=CPU_RIVAL_WEIGHTS,
        seeds=seeds or full.seeds,
        cuts=(*full.cuts, cut),
    )


def for_smoke(full: Protocol, settings: Settings) -> Protocol:
    return replace(
        full,
        settings={**full.settings, **SMOKE_SETTINGS, **settings},
        seeds=2,
        alphas=(full.alphas[0], full.alphas[-1]),
        kinds=full.kinds[:1],
        thresholds=full.thresholds[1:2] or full.thresholds,
        rival_weights=(full.rival_weights[0], full.rival_weights[-1]),
        seconds=0.2,
        cuts=("a tiny subset, a narrow model and a few steps",),
    )
