"""The opening of a table's page: a sentence, and the scores in the paper's own shape."""

from collections.abc import Sequence
from statistics import fmean

from benchmarks.report import blocks, wording
from benchmarks.report.document import Part, Table
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import PROVISIONAL, judge
from benchmarks.report.wording import METRICS
from benchmarks.stats.verdicts import HELPS, HURTS, NO_EFFECT, NOT_RUN, UNDECIDED, VOID
from benchmarks.studies.study import ADAPRL, L2, Block, Row

_MOST_COLUMNS = 8
_PHRASES = {
    HELPS: "helps",
    HURTS: "hurts",
    NO_EFFECT: "has no effect",
    UNDECIDED: "is undecided",
    VOID: "is void",
}
_MEANS = "Below are test scores, as means over the seeds that a data set's rows share."


def opening(evidence: Evidence, sentence: str | None = None) -> list[Part]:
    shown = [block for block in evidence.blocks() if blocks.has_results(evidence, block)]
    if not shown:
        return [sentence] if sentence else []
    by_horizon = any(block.level_name == "Horizon" for block in shown)
    grid = (_horizons_by_methods if by_horizon else _rows_by_data_sets)(evidence, shown)
    return [f"{sentence or _finding(evidence, shown)} {_MEANS}".strip(), grid]


def _finding(evidence: Evidence, shown: Sequence[Block]) -> str:
    judged = [
        found
        for block in shown
        for ours, baseline in block.gains
        if ours.method == f"{baseline.method}+adaprl"
        # A mean over horizons would count them twice.
        and (len(ours.cells) == 1 or not any(each.level_name for each in shown))
        and (found := judge(evidence, block, ours, baseline, blocks.metrics(evidence, block)[0]))
    ]
    words = [each.verdict for each in judged]
    counts = [f"{text} in {words.count(word)}" for word, text in _PHRASES.items() if word in words]
    if not counts:
        return ""
    early = sum(each.provisional for each in judged)
    if len(words) == 1:
        return (
            f"On the main metric, adding AdaPRL {_PHRASES[words[0]]}{f' ({PROVISIONAL})' * early}."
        )
    return (
        f"Of {len(words)} comparisons on the main metric, adding AdaPRL "
        f"{wording.listing(counts)}{f' ({early} {PROVISIONAL})' if early else ''}."
    )


def _scores(evidence: Evidence, block: Block, row: Row, among: Sequence[Row]) -> list[str]:
    seeds = [evidence.runs(each).keys() for each in among if evidence.runs(each)]
    shared = set().union(*seeds).intersection(*seeds)
    texts = []
    for metric in blocks.metrics(evidence, block):
        values = [x for s, x in evidence.values(row, metric).items() if s in shared or not shared]
        texts.append(wording.number(fmean(values)) if values else "")
    return texts if any(texts) else [NOT_RUN, *texts[1:]]


def _rows_by_data_sets(evidence: Evidence, shown: Sequence[Block]) -> Table:
    def name(row: Row) -> str:
        return evidence.title(row) if row.level is None else f"{row.level:g}"

    names = [[METRICS[metric] for metric in blocks.metrics(evidence, block)] for block in shown]
    joined = sum(map(len, names)) > _MOST_COLUMNS
    longest = sorted(shown, key=lambda block: -len(block.rows))
    lines = {name(row): [name(row)] for block in longest for row in block.rows}
    headers = [shown[0].level_name or "Method"]
    for block, metrics in zip(shown, names, strict=True):
        place = f"{block.title}: " if len(evidence.blocks()) > 1 else ""
        headers += [place + each for each in ([" / ".join(metrics)] if joined else metrics)]
        scores = {name(row): _scores(evidence, block, row, block.rows) for row in block.rows}
        for key, line in lines.items():
            cells = scores.get(key, [""] * len(metrics))
            line += [" / ".join(filter(None, cells))] if joined else cells
    return Table(_title(evidence, shown), headers, list(lines.values()))


def _horizons_by_methods(evidence: Evidence, shown: Sequence[Block]) -> Table:
    metrics, lines = blocks.metrics(evidence, shown[0]), []
    for block in shown:
        for level in dict.fromkeys(row.level for row in block.rows if evidence.runs(row)):
            rows = [row for row in block.rows if row.level == level]
            pair = block.row(ADAPRL, level), block.row(L2, level)
            gains = [evidence.gain(*pair, metric) for metric in metrics]
            lines.append(
                [
                    *(
                        [block.title, ""]
                        if level is None
                        else [rows[0].dataset.label, f"{level:g}"]
                    ),
                    *(text for row in rows for text in _scores(evidence, block, row, rows)),
                    *(wording.percent(gain.mean) if gain else "" for gain in gains),
                ]
            )
    columns = [*dict.fromkeys(map(evidence.title, shown[0].rows)), "Gain"]
    headers = ["Data", "Horizon", *(f"{x}: {METRICS[m]}" for x in columns for m in metrics)]
    return Table(_title(evidence, shown), headers, lines)


def _title(evidence: Evidence, shown: Sequence[Block]) -> str:
    return f"Test scores; scope: {wording.listing(dict.fromkeys(map(evidence.scope, shown)))}"
