"""All studies by name, and what the chosen ones need of each data set."""

from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.core.dataset import SUITES, Dataset
from benchmarks.core.spec import RunSpec
from benchmarks.errors import UserError, unknown
from benchmarks.harness.backlog import Needs
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import plan
from benchmarks.studies import forecasting, leaderboard, sweeps, tables, tasks
from benchmarks.studies.forecasting import horizon_table
from benchmarks.studies.study import Block, Study
from benchmarks.studies.tables import on_bases
from benchmarks.timeseries.datasets import WEATHER
from benchmarks.timeseries.networks import ITRANSFORMER, MINUSFORMER

_BASES = ("l1", "huber", "l2")


def _with_constant(name: str, title: str, blocks: Callable[[StudyOptions], list[Block]]) -> Study:
    """Build a study that also scores a constant predictor."""
    return Study(name, title, blocks, partial(tasks.references, name))


STUDIES = {
    study.name: study
    for study in (
        _with_constant("table1", "All methods on all data sets", tables.overall),
        Study("table2", "The data sets", counts_data=True),
        Study("table3", "The online A/B test", tasks=tasks.online_test),
        Study("table4", "MovieLens-1M", partial(on_bases, _BASES, 4)),
        _with_constant("table5", "KuaiRec", partial(on_bases, _BASES, 5)),
        Study("table6", "ETT with iTransformer", partial(horizon_table, ITRANSFORMER, 6)),
        Study("table7", "ETT with Minusformer", partial(horizon_table, MINUSFORMER, 7)),
        Study("table8", "ECL with iTransformer", partial(horizon_table, ITRANSFORMER, 8)),
        Study("table9", "ECL with Minusformer", partial(horizon_table, MINUSFORMER, 9)),
        _with_constant("table10", "Age", partial(tables.age, _BASES)),
        _with_constant("table11", "Toxicity", partial(on_bases, ["l2"], 11)),
        _with_constant("table12", "Finance", partial(on_bases, ["l2"], 12)),
        _with_constant("table13", "Industrial data", partial(on_bases, ["l2"], 13)),
        Study("table14", "Sparsity", forecasting.sparsity_blocks, forecasting.sparsity_tasks),
        _with_constant("table15", "AdaPRL added to its rivals", tables.with_rivals),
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
        _with_constant("controls", "What the paper did not check", tables.controls),
        Study("leaderboard", "Which regression loss?", leaderboard.blocks, leaderboard.tasks),
        Study("mechanism", "Why the pairs help", leaderboard.mechanism),
        Study(
            "forecast-losses",
            "Does any forecasting loss beat plain L1?",
            forecasting.loss_blocks,
            on_request=True,
            optional_data=(WEATHER.name,),
        ),
        Study("pdl", "Pairwise Difference Learning", tasks=tasks.pdl),
        Study("demo", "L2, PRL and AdaPRL at a fixed α", tables.demo),
    )
}

# These rank many losses, and give each `--method` a page of its own.
RANKING_STUDIES = ("leaderboard", "forecast-losses")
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
    for name in map(str.lower, names):
        if name not in STUDIES and name not in ALIASES:
            raise unknown("study", name, [*STUDIES, *ALIASES])
        resolved += ALIASES.get(name, [name])
    return list(dict.fromkeys(resolved))


def gather_needs(studies: Sequence[str], options: StudyOptions, only: Sequence[str]) -> list[Needs]:
    needs: dict[str, Needs] = {}

    def needs_of(dataset: Dataset) -> Needs:
        return needs.setdefault(dataset.name, Needs(dataset, options))

    for study in (STUDIES[name] for name in studies):
        for cell in study.cells(options):
            needs_of(cell.dataset).cells.append(cell)
        for task in study.tasks(options):
            needs_of(options.catalog.dataset(task.dataset)).tasks.append(task)
        for dataset in study.counted(options):
            needs_of(dataset)

    optional = {name for study in studies for name in STUDIES[study].optional_data}
    wanted: list[str] = []
    for name in (name.strip().lower() for entry in only for name in entry.split(",")):
        if name in SUITES.values() and name not in options.catalog.datasets:
            ranked = (x for study in RANKING_STUDIES for x in options.catalog.appearing_in(study))
            kind = {x.name for x in ranked if SUITES[x.forecasts] == name} - optional
            found = [each for each in needs if each in kind]
        else:
            found = [name] if options.catalog.dataset(name).name in needs else []
        if not found:
            raise UserError(f"{name} is not in {', '.join(studies)}. Choose {', '.join(needs)}.")
        wanted += found
    chosen = [each for name, each in needs.items() if name in (wanted or needs.keys() - optional)]
    cells = {cell for each in chosen for cell in each.cells if not cell.variant.get("repeat")}
    plans = [plan(cell, options, lambda _: None) for cell in cells]
    refuse_unused(options, [spec for each in plans for spec in each.needed + each.later])
    _check_baselines(studies, options, {cell.method for cell in cells})
    return chosen


def _check_baselines(studies: Sequence[str], options: StudyOptions, methods: set[str]) -> None:
    if options.baselines and not (options.methods and set(studies) & set(RANKING_STUDIES)):
        raise UserError(f"--baseline needs a --method, in {' or '.join(RANKING_STUDIES)}.")
    known = methods.union(leaderboard.REFERENCES if "leaderboard" in studies else ())
    for name in (name for name in options.baselines if name not in known):
        raise UserError(
            f"The baseline {name} is not among these runs. Add it with --method, or choose from "
            f"{', '.join(sorted(known))}."
        )


def refuse_unused(options: StudyOptions, specs: Sequence[RunSpec]) -> None:
    """Refuse an option that changes no run: the report would claim a setting that never ran."""
    for key in options.overrides:
        if all(key not in spec.settings for spec in specs):
            raise UserError(f"None of these runs has the setting {key}.")
    for method in options.methods:
        if all(spec.method != method for spec in specs):
            raise UserError(f"The method {method} applies to none of these runs.")
    if options.backbone and all(s.settings.get("backbone") != options.backbone for s in specs):
        raise UserError(
            f"The backbone {options.backbone} applies to none of these runs. The studies that "
            "take one are leaderboard, forecast-losses and controls."
        )
