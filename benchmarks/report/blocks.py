"""The section of a page for one block of rows: its gains, its scores, and notes on both."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

from adaprl.gains import UNDECIDED
from benchmarks.analysis.verdicts import units_to_decide
from benchmarks.core.dataset import Dataset
from benchmarks.core.protocol import ONE_SPLIT, SCHEDULE_SETTINGS
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import name_run, spell
from benchmarks.harness.planning import Cell
from benchmarks.harness.records import Record
from benchmarks.report import document
from benchmarks.report.document import METRICS, Markdown, Page, Table, bullets, heading, with_code
from benchmarks.report.study import BASELINE_TOLERANCE, MOST_TESTABLE_OFFSET, StudyResults
from benchmarks.studies.study import L2, Block, Row
from data_prep.source import OPEN_DOWNLOAD

_EDGE = "†"
_CLOSE_TO_PAPER = 0.01
_COLLAPSED = 0.1
_MAX_NOTES = 6
_SYMBOLS = {"alpha": "α", "gar_alpha": "α", "threshold": "θ", "huber_delta": "δ", "beta": "β"}
_SYMBOLS |= dict.fromkeys(("l1_weight", "ranksim_weight", "entropy_weight", "ps_weight"), "weight")
_SYMBOLS |= {"fredf_share": "share", "learning_rate": "learning rate"}
_SYMBOLS |= {"weight_decay": "weight decay", "dbloss_beta": "β", "time_o1_share": "share"}
GENERATED = "The files were generated in the real layout; they are not the real data."
HOW_TO_READ = Markdown(
    "A positive gain is an improvement, and Low and High bound its 95% interval. A score's ± is "
    f"its standard deviation over seeds, and {_EDGE} marks a setting chosen at the edge of its "
    "grid. [How to read a verdict](claims.md#how-to-read-a-verdict)."
)
BlockTable = Callable[[StudyResults, Block], Table]


def add_blocks(page: Page, study: StudyResults, *tables: BlockTable, notes: bool = True) -> None:
    """Add a section with these tables for each block that has runs, and say which have none."""
    page.parts.append(HOW_TO_READ)
    for block in (block for block in study.blocks if study.has_runs(*block.rows)):
        found = [table(study, block) for table in tables]
        page.parts += [heading(block.title), *(table for table in found if table.rows)]
        lines = _notes(study, block) if notes else [f"Scope: {study.scope(block)}."]
        page.parts += bullets([*dict.fromkeys(lines + _missing_runs(study, block))])
    add_data(page, study, [block for block in study.blocks if not study.has_runs(*block.rows)])


def add_data(page: Page, study: StudyResults, unreported: Sequence[Block]) -> None:
    """Fill the page's CSV, and list what is missing from the blocks that have no section."""
    page.data += [line for block in study.blocks for line in _csv_lines(study, block)]
    if missing := [line for block in unreported for line in _missing_runs(study, block)]:
        page.parts += [heading("Missing"), *bullets(list(dict.fromkeys(missing)))]


def caption(study: StudyResults, block: Block) -> str:
    """Return a table's title with its scope, which must stay with it when it is copied."""
    generated = ", generated files" if study.is_generated(*block.datasets) else ""
    return f"{block.title}; scope: {study.scope(block)}{generated}"


def failure_notes(records: Iterable[Record]) -> list[str]:
    return [f"Failed: {name_run(RunSpec(**each['spec']))}: {each['error']}" for each in records]


def not_run(study: StudyResults, datasets: Sequence[Dataset]) -> str:
    reason, records = "", study.records
    for each in datasets:
        if records.has_earlier_protocol(each):
            reason = "; its stored runs are from an earlier protocol"
        elif each.source and each.source.access != OPEN_DOWNLOAD and not records.data(each):
            reason = f" ({each.source.access})"
    names = document.listing(each.label for each in datasets)
    return with_code(f"{names}: not run{reason}. To run it:", study.command(datasets))


def data_notes(study: StudyResults, dataset: Dataset) -> list[str]:
    data = study.records.data(dataset)
    notes = data["counts"]["notes"] if data else []
    more = f"; and {len(notes) - _MAX_NOTES} more in the record" if len(notes) > _MAX_NOTES else ""
    return [f"{dataset.title}: {'; '.join(notes[:_MAX_NOTES])}{more}."] if notes else []


def scores(study: StudyResults, block: Block) -> Table:
    rows = []
    for row in filter(study.runs, block.rows):
        line = level_cell(block, row) | {"Method": study.title(row)}
        line |= {
            METRICS[x]: document.mean_and_std(study.scores(row, x)) for x in study.metrics(block)
        }
        seeds, wanted = len(study.runs(row)), study.wanted_seeds(row)
        rows.append(line | {"Seeds": str(seeds) if seeds >= wanted else f"{seeds} of {wanted}"})
    return Table.of(caption(study, block), rows)


def gains(study: StudyResults, block: Block) -> Table:
    rows = []
    for (ours, baseline), metric in product(block.gains, study.metrics(block)):
        if found := study.compare(block, ours, baseline, metric):
            over = found.baseline
            if ours.method == baseline.method:
                over = f"{block.level_name.lower()} {baseline.level:g}"
            names = {"Method": found.title, "Over": over, "Metric": METRICS[metric]}
            rows.append(level_cell(block, ours) | names | found.cells())
    return Table.of(f"Gains: {caption(study, block)}", rows)


def _csv_lines(study: StudyResults, block: Block) -> list[dict[str, Any]]:
    """Return a line per score, then a line per gain, which has a baseline and is a fraction."""
    scope, lines = study.scope(block), []

    def add(row: Row, baseline: str, metric: str, **values: Any) -> None:
        place = {"block": block.title, "scope": scope, "level": row.level}
        names = {"method": study.title(row), "baseline": baseline, "metric": metric}
        lines.append(place | names | values)

    for metric in study.metrics(block):
        for row in block.rows:
            if len(scores := study.scores(row, metric)):
                theirs, chosen = study.paper_value(block, row, metric), _chosen(study, row.cells)
                values = {"mean": scores.mean(), "std": scores.std(), "seeds": len(scores)}
                values |= {"paper": theirs and theirs.value, "chosen": chosen, "verdict": ""}
                add(row, "", metric, **values)
        for ours, baseline in block.gains:
            if found := study.compare(block, ours, baseline, metric):
                gain = found.gain
                values = {"mean": gain.mean, "seeds": gain.units, "paper": found.paper_gain}
                values |= {"verdict": found.verdict}
                values |= {"low": gain.low, "high": gain.high} if gain.is_bounded else {}
                values |= {"against_paper": found.against_paper, "provisional": found.provisional}
                values["smallest_alpha"] = found.smallest_alpha
                if found.could_decide and found.verdict == UNDECIDED:
                    values["seeds_to_decide"] = units_to_decide(gain)
                if (other := found.on_validation) and other.is_bounded:
                    values |= {
                        f"validation_{x}": getattr(other, x) for x in ("mean", "low", "high")
                    }
                add(ours, study.title(baseline), metric, **values)
    return lines


def level_cell(block: Block, row: Row) -> dict[str, str]:
    return {block.level_name: "" if row.level is None else f"{row.level:g}"}


def _chosen(study: StudyResults, cells: Sequence[Cell], of_schedule: bool = False) -> str:
    """Return the chosen settings as text: the loss's, α included, or else the schedule's."""
    texts = []
    for choice in (runs.choice for runs in map(study.runs_of, cells) if runs.planned):
        words = [
            f"{value.upper()} type"
            if key == "kind"
            else f"{_SYMBOLS.get(key, key)} = {spell(value)}" + _EDGE * (key in choice.at_edge)
            for key, value in choice.values.items()
            if key in (*choice.tuned, "alpha") and (key in SCHEDULE_SETTINGS) == of_schedule
        ]
        texts.append(", ".join(words))
    return "; ".join(dict.fromkeys(texts))


def _notes(study: StudyResults, block: Block) -> list[str]:
    lines = [_scope(study, block), *_splits(study, block), *_baseline(study, block)]
    lines += _reference_points(study, block)
    chosen = [(study.title(x), _chosen(study, x.cells)) for x in block.rows if not x.cells[0].fixed]
    if said := [f"{title}: {text}." for title, text in dict.fromkeys(chosen) if text]:
        lines.append(f"Chosen on validation. {' '.join(said)}")
    for dataset in block.datasets:
        lines += [GENERATED] if study.is_generated(dataset) else []
        lines += data_notes(study, dataset)
    for rows in (pair for pair in block.gains if all(map(study.runs, pair))):
        a, b = (study.scores(row, "mse", "test").index for row in rows)
        if len(set(a) & set(b)) < len(set(a.unique("seed")) & set(b.unique("seed"))):
            lines.append("Seeds run on different devices or precisions are not paired.")
    return lines


def _missing_runs(study: StudyResults, block: Block) -> list[str]:
    lines, command = failure_notes(study.failures(*block.rows)), study.command(block.datasets)
    absent = [row for row in block.rows if not study.runs(row)]
    if not study.has_runs(*(Row((cell,)) for row in block.rows for cell in row.cells)):
        return [*lines, not_run(study, block.datasets)]
    if len(absent) == len(block.rows):
        what = f"{block.title}: some of its cells have no runs."
    elif absent:
        begun = {row.level for row in block.rows if row not in absent}
        names = [
            study.title(row) if row.level in begun | {None} else f"{block.level_name} {row.level:g}"
            for row in absent
        ]
        what = f"{block.title}: runs are missing for {'; '.join(dict.fromkeys(names))}."
    elif not study.is_finished(*block.rows):
        what = f"{block.title}: runs are missing."
    else:
        return lines
    return [*lines, with_code(f"{what} To run the rest:", command)]


def _splits(study: StudyResults, block: Block) -> list[str]:
    splitting, lines = block.datasets[0].splitting, []
    if schedule := _chosen(study, block.rows[0].cells[:1], of_schedule=True):
        lines.append(f"Chosen on L2 for every method: {schedule}.")
    if splitting != ONE_SPLIT:
        which = "Each seed has a new random split"
        if splitting.splits:
            which = f"The seeds take turns on {splitting.splits} origins, which are the units"
        lines.append(
            f"{which}; another one tunes, and is in no interval. The intervals hold for this data "
            "set, not for fresh data. Rows with different seeds compare by their gains alone."
        )
    return lines


def _scope(study: StudyResults, block: Block) -> str:
    protocols = [study.protocol(row) for row in block.rows]
    reductions = [
        *dict.fromkeys(cut for protocol in protocols for cut in protocol.reductions),
        *block.reductions,
    ]
    choices = dict.fromkeys(choice for protocol in protocols for choice in protocol.choices)
    seeds = min(map(study.wanted_seeds, block.rows))
    in_paper = block.datasets[0].protocol("paper").seeds
    if seeds < in_paper and not study.options.is_check:
        reductions.append(f"{seeds} of the paper's {in_paper} seeds")
    sentences = [f"Scope: {study.scope(block)}."]
    if reductions:
        sentences.append(f"Cut from the paper's protocol: {'; '.join(reductions)}.")
    if choices:
        sentences.append(f"Our choices: {'; '.join(choices)}.")
    return " ".join(sentences)


def _baseline(study: StudyResults, block: Block) -> list[str]:
    offsets = study.baseline_offsets(block)
    if not offsets or study.options.is_check:
        return []
    listed = document.listing(
        document.percent(offset) + ("" if level is None else f" at {level:g}")
        for level, offset in offsets.items()
    )
    text = f"Our L2's {METRICS[study.metrics(block)[0]]} against the paper's: {listed}."
    if any(abs(offset) > MOST_TESTABLE_OFFSET for offset in offsets.values()):
        text += " More than 10% apart, these runs do not test the paper's gain."
    elif any(abs(offset) > BASELINE_TOLERANCE for offset in offsets.values()):
        text += " More than 3% apart, the two setups may not be alike."
    # Where rows are split at random, the validation rows are a second test of the baseline.
    if abs(offsets.get(None, 0.0)) > _CLOSE_TO_PAPER and block.datasets[0].split_at_random:
        test, other = (study.scores(block.row(L2), "mse", x).mean() for x in ("test", "validation"))
        text += (
            f" That is over {_CLOSE_TO_PAPER:.0%}. The same networks score {document.number(other)}"
            f" on the validation rows and {document.number(test)} on the test rows, so the choice "
            f"of rows alone moves the score by {abs(test / other - 1):.1%}. The paper gives "
            "neither its split nor all its settings, and ours are not tuned towards its numbers."
        )
    return [text]


def _reference_points(study: StudyResults, block: Block) -> list[str]:
    cell = next((row.cells[0] for row in block.rows if row.method == L2), None)
    if not (cell and block.paper_table) or (lead := study.lead_over_constant(cell)) is None:
        return []
    record, metric = study.reference(cell.dataset) or {}, study.metrics(block)[0]
    ours = document.number(study.score_on_first_split(cell, metric) or 0.0)
    constant, ridge = (document.number(record[name][metric]) for name in ("constant", "ridge"))
    where = "" if cell.dataset.splitting == ONE_SPLIT else " where it was tuned"
    text = (
        f"Reference points for L2's {METRICS[metric]} of {ours}{where}: the "
        f"training mean scores {constant}, and ridge regression on the same features {ridge}."
    )
    if lead <= 0:
        return [f"{text} L2 is no better than the constant, so the verdicts are void."]
    # Beating a method that learned next to nothing looks like a finding, and is none.
    return [text] + [
        f"{study.title(row)} keeps under {_COLLAPSED:.0%} of L2's lead over the constant. It "
        "failed to train with these settings, so a gain over it says little."
        for row in block.rows
        if (own := study.lead_over_constant(row.cells[0])) is not None and own / lead < _COLLAPSED
    ]
