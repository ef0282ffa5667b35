"""The runs that train no network: reference points, Table 3's analysis, and the PDL study."""

from dataclasses import replace

from benchmarks.core.dataset import TrainedDataset
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import build_spec
from benchmarks.industrial import HILLSTROM, QUESTION
from benchmarks.pdl import TALK_SEEDS
from benchmarks.studies.study import size_of


def reference(dataset: TrainedDataset, options: StudyOptions) -> RunSpec | None:
    """Return the run that scores a constant and ridge, for a stand-in or a frozen encoder."""
    if dataset.forecasts:
        return None
    spec = build_spec(dataset, "", 0, {}, {}, options)
    wanted = spec.settings.get("frozen", dataset.stands_in_for)
    return replace(spec, task="reference") if wanted else None


def references(study: str, options: StudyOptions) -> list[RunSpec]:
    return [
        spec for each in options.catalog.appearing_in(study) if (spec := reference(each, options))
    ]


def online_test(options: StudyOptions) -> list[RunSpec]:
    return [RunSpec(HILLSTROM.name, HILLSTROM.version, "abtest", settings=QUESTION)]


def pdl(options: StudyOptions) -> list[RunSpec]:
    """Return a run per table and base learner; a classifier has one per way of averaging."""
    size = size_of(options)
    collection = size.pdl_collection
    plan = size.pdl_plan | ({"repeats": options.seeds} if options.seeds else {})
    variants = {
        "regression": [{"learner": learner} for learner in size.pdl_learners],
        # The talk's posterior can miss a rare class, so the estimator's default runs beside it.
        "classification": [
            {"learner": learner, **averaging}
            for averaging in ({}, {"use_prior": "auto"})
            for learner in (*size.pdl_learners, *size.pdl_classifiers)
        ],
    }
    return [
        RunSpec(
            collection.name,
            collection.version,
            "pdl",
            seed=TALK_SEEDS[collection.tables[table]],
            settings={"table": table, "task": collection.tables[table], **variant, **plan},
        )
        for table in size.pdl_tables or collection.tables
        for variant in variants[collection.tables[table]]
    ]
