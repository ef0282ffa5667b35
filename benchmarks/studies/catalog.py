"""The table of studies."""

from collections.abc import Sequence
from functools import partial

from benchmarks.harness.datasets import DATASETS, unknown
from benchmarks.studies import controls, forecasting, online_test, pdl, references, sweeps, tables
from benchmarks.studies.forecasting import horizon_table
from benchmarks.studies.study import Study
from benchmarks.studies.tables import on_bases
from benchmarks.timeseries.runner import ETT

_BASES = ("l1", "huber", "l2")
_TRAINED_ON = [name for name, dataset in DATASETS.items() if dataset.domain]

STUDIES = {
    study.name: study
    for study in (
        Study("table1", "All methods on all data sets", tables.overall, references.tasks),
        Study("table2", "The data sets", counted=_TRAINED_ON),
        Study("table3", "The online A/B test", tasks=online_test.tasks),
        Study("table4", "MovieLens-1M", partial(on_bases, tables.MOVIELENS, _BASES, 4)),
        Study("table5", "KuaiRec", partial(on_bases, tables.KUAIREC, _BASES, 5)),
        Study("table6", "ETT with iTransformer", partial(horizon_table, ETT, "itransformer", 6)),
        Study("table7", "ETT with Minusformer", partial(horizon_table, ETT, "minusformer", 7)),
        Study(
            "table8", "ECL with iTransformer", partial(horizon_table, ["ecl"], "itransformer", 8)
        ),
        Study("table9", "ECL with Minusformer", partial(horizon_table, ["ecl"], "minusformer", 9)),
        Study("table10", "Age", partial(on_bases, tables.AGE, _BASES, 10)),
        Study("table11", "Toxicity", partial(on_bases, tables.TEXT, ["l2"], 11)),
        Study("table12", "Finance", partial(on_bases, tables.FINANCE, ["l2"], 12)),
        Study("table13", "Industrial data", partial(on_bases, tables.INDUSTRIAL, ["l2"], 13)),
        Study("table14", "Sparsity", forecasting.sparsity_blocks, forecasting.sparsity_timings),
        Study("table15", "AdaPRL added to its rivals", tables.with_rivals),
        Study("figure1", "Gains over L2", tables.overall),
        Study("figure2", "α in recommendation", sweeps.recsys_alpha),
        Study("figure3", "α in forecasting", sweeps.forecasting_alpha),
        Study("figure4", "Error against sparsity", forecasting.sparsity_blocks),
        Study("figure5", "Label noise", sweeps.noise),
        Study("figure6", "Corrupted test data", sweeps.corruption),
        Study("figure7", "Less training data", sweeps.data_fraction),
        Study("figure8", "Example forecasts", forecasting.example_blocks),
        Study("figure9", "A forecast with its ±σ band", forecasting.band_blocks),
        Study("figure10", "σ and error, MovieLens", partial(sweeps.uncertainty, tables.MOVIELENS)),
        Study("figure11", "σ and error, KuaiRec", partial(sweeps.uncertainty, tables.KUAIREC)),
        Study("controls", "What the paper did not check", controls.blocks),
        Study("pdl", "Pairwise Difference Learning", tasks=pdl.tasks),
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
