"""What the chosen studies need of each data set."""

from collections.abc import Sequence

from benchmarks.core.dataset import Dataset
from benchmarks.core.spec import RunSpec
from benchmarks.errors import UserError
from benchmarks.harness.backlog import Needs
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import plan
from benchmarks.studies.index import STUDIES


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

    wanted = [options.catalog.dataset(name).name for entry in only for name in entry.split(",")]
    for name in wanted:
        if name not in needs:
            raise UserError(f"{name} is not in {', '.join(studies)}. Choose {', '.join(needs)}.")
    chosen = [each for name, each in needs.items() if name in wanted or not wanted]
    cells = {cell for each in chosen for cell in each.cells}
    plans = [plan(cell, options, lambda _: None) for cell in cells]
    refuse_unused(options, [spec for each in plans for spec in each.needed + each.later])
    return chosen


def refuse_unused(options: StudyOptions, specs: Sequence[RunSpec]) -> None:
    """An option that changes nothing would make the report claim a setting that never ran."""
    for key in options.overrides:
        if all(key not in spec.settings for spec in specs):
            raise UserError(f"None of these runs has the setting {key}.")
    for method in options.methods:
        if all(spec.method != method for spec in specs):
            raise UserError(f"The method {method} applies to none of these runs.")
    if options.backbone and all(s.settings.get("backbone") != options.backbone for s in specs):
        raise UserError(
            f"The backbone {options.backbone} applies to none of these runs. The controls take "
            "one, on series and on a plugin's tables."
        )
