"""The table of studies."""

from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.errors import unknown
from benchmarks.harness.options import StudyOptions
from benchmarks.studies import beyond, controls, forecasting, sweeps, tables, tasks
from benchmarks.studies.forecasting import horizon_table
from benchmarks.studies.study import Block, Study
from benchmarks.studies.tables import on_bases
from benchmarks.timeseries.itransformer import ITRANSFORMER
from benchmarks.timeseries.minusformer import MINUSFORMER

_BASES = ("l1", "huber", "l2")


def _referenced(name: str, title: str, blocks: Callable[[StudyOptions], list[Block]]) -> Study:
    """With a constant's scores, without which no comparison could be found void."""
    return Study(name, title, blocks, partial(tasks.references, name))


STUDIES = {
    study.name: study
    for study in (
        _referenced("table1", "All methods on all data sets", tables.overall),
        Study("table2", "The data sets", counts_data=True),
        Study("table3", "The online A/B test", tasks=tasks.online_test),
        Study("table4", "MovieLens-1M", partial(on_bases, _BASES, 4)),
        _referenced("table5", "KuaiRec", partial(on_bases, _BASES, 5)),
        Study("table6", "ETT with iTransformer", partial(horizon_table, ITRANSFORMER, 6)),
        Study("table7", "ETT with Minusformer", partial(horizon_table, MINUSFORMER, 7)),
        Study("table8", "ECL with iTransformer", partial(horizon_table, ITRANSFORMER, 8)),
        Study("table9", "ECL with Minusformer", partial(horizon_table, MINUSFORMER, 9)),
        _referenced("table10", "Age", partial(on_bases, _BASES, 10)),
        _referenced("table11", "Toxicity", partial(on_bases, ["l2"], 11)),
        _referenced("table12", "Finance", partial(on_bases, ["l2"], 12)),
        _referenced("table13", "Industrial data", partial(on_bases, ["l2"], 13)),
        Study("table14", "Sparsity", forecasting.sparsity_blocks, forecasting.sparsity_tasks),
        _referenced("table15", "AdaPRL added to its rivals", tables.with_rivals),
        Study("figure1", "Gains over L2", tables.overall),
        Study("figure2", "α in recommendation", sweeps.recsys_alpha),
        Study("figure3", "α in forecasting", sweeps.forecasting_alpha),
        Study("figure4", "Error against sparsity", forecasting.sparsity_blocks),
        Study("figure5", "Label noise", sweeps.noise),
        Study("figure6", "Corrupted test data", sweeps.corruption),
        Study("figure7", "Less training data", sweeps.data_fraction),
        Study("figure8", "Example forecasts", forecasting.example_blocks),
        Study("figure9", "A forecast with its ±σ band", forecasting.band_blocks),
        Study("figure10", "σ and error, MovieLens", partial(sweeps.uncertainty, "figure10")),
        Study("figure11", "σ and error, KuaiRec", partial(sweeps.uncertainty, "figure11")),
        _referenced("controls", "What the paper did not check", controls.blocks),
        Study(
            "leaderboard", "Which regression loss?", beyond.leaderboard, beyond.leaderboard_tasks
        ),
        Study("mechanism", "Why the pairs help", beyond.mechanism),
        Study("pdl", "Pairwise Difference Learning", tasks=tasks.pdl),
        Study("demo", "L2, PRL and AdaPRL at a fixed α", tables.demo),
    )
}

ALIASES = {
    "alpha": ["figure2", "figure3"],
    "sparsity": ["table14", "figure4"],
    "noise": ["figure5"],
    "corruption": ["figure6"],
    "data-fraction": ["figure7"],
    "all": list(STUDIES),
}


def resolve_names(names: Sequence[str]) -> list[str]:
    resolved = []
    for name in names:
        name = name.lower()
        if name not in STUDIES and name not in ALIASES:
            raise unknown("study", name, [*STUDIES, *ALIASES])
        resolved += ALIASES.get(name, [name])
    return list(dict.fromkeys(resolved))
