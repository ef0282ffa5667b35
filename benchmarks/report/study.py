"""A study's results, looked up by the rows of its tables."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from adaprl.gains import HELPS, HURTS, MARGIN, NO_EFFECT, UNDECIDED, Interval
from benchmarks import paper
from benchmarks.analysis import verdicts
from benchmarks.analysis.pairing import by_seed, gain_interval, in_percent
from benchmarks.analysis.runs import StudyRuns, relative_gain
from benchmarks.core.dataset import Dataset, TrainedDataset
from benchmarks.core.protocol import TrainingProtocol
from benchmarks.harness.planning import protocol_of, seed_count
from benchmarks.harness.records import Record, Records, failed
from benchmarks.report.document import listing, signed
from benchmarks.studies.index import STUDIES
from benchmarks.studies.study import L2, Block, Row

BASELINE_TOLERANCE = 0.03
PAPER_PROTOCOL, REDUCED, STAND_IN, SMOKE = "paper's protocol", "reduced", "stand-in", "smoke run"
PROVISIONAL = "provisional"
POINTS = " points"  # the unit of a difference between two percentages
MOST_TESTABLE_OFFSET = 0.1  # of our baseline from the paper's
_TOO_FEW = "too few"
_VERBS = {
    HELPS: "helps {}",
    HURTS: "hurts {}",
    NO_EFFECT: "has no effect {}",
    verdicts.HOLDS: "holds {}",
    verdicts.FAILS: "fails {}",
    UNDECIDED: "is undecided {}",
    _TOO_FEW: "has too few seeds for a verdict {}",
    verdicts.VOID: "cannot be judged {}, where the baseline is no better than a constant",
    verdicts.REPRODUCED: "is reproduced {}",
    verdicts.NOT_REPRODUCED: "is not reproduced {}",
    verdicts.OPEN: "is neither shown nor ruled out {}",
    verdicts.NOT_TESTED: "is not tested {}, where our baseline is over 10% from the paper's",
}


@dataclass(frozen=True)
class Finding:
    """An interval with its verdict: a cell of a table, or a line of `verdicts.csv`."""

    gain: Interval
    rule: verdicts.Rule = verdicts.does_it_help
    margin: float = MARGIN
    unit_name: str = "seeds"
    void: bool = False  # the baseline is no better than a constant
    provisional: bool = False  # some of the planned runs are missing
    smallest_alpha: bool = False
    paper_gain: float | None = None
    unlike_paper: bool = False  # our baseline is too far from the paper's to test its gain
    on_validation: Interval | None = None  # the same gain on a series' validation months
    claim: str = ""
    method: str = ""
    title: str = ""  # the method's
    baseline: str = ""  # its title
    dataset: Any = None
    name: str = ""  # of the data set, or of several
    backbone: str = ""  # its title
    data: str = ""  # the names of the data set and its backbone
    place: str = ""  # the same, for a reader
    scope: str = ""
    metric: str = "mse"
    unit: str = "%"  # or `POINTS`
    is_main: bool = True  # the metric is the data set's main one
    horizons: str = ""  # such as "1 of 4 horizons", while the others have no runs

    @property
    def verdict(self) -> str:
        return verdicts.VOID if self.void else self.rule(self.gain, self.margin)

    @property
    def could_decide(self) -> bool:
        return not self.void and self.gain.is_bounded

    @property
    def against_paper(self) -> str:
        word = "" if self.void else verdicts.against_paper(self.gain, self.paper_gain)
        return verdicts.NOT_TESTED if self.unlike_paper else word

    @property
    def is_slight(self) -> bool:
        decided = self.verdict in (HELPS, HURTS, verdicts.BETTER, verdicts.WORSE)
        return decided and verdicts.is_it_small(self.gain, self.margin) == verdicts.HOLDS

    def words(self) -> str:
        """Return the verdict with its qualifiers."""
        remarks = ["slight"] * self.is_slight + [PROVISIONAL] * self.provisional
        return self.verdict + (f" ({'; '.join(remarks)})" if remarks else "")

    def cells(self, name: str = "Gain") -> dict[str, str]:
        """Return the gain, its interval and the verdicts, by their columns' headers."""
        gain, low, high = map(signed, in_percent(self.gain))
        unit = self.unit.strip()
        found = {f"{name} ({unit})": gain, "Low": low, "High": high, "Verdict": self.words()}
        found["Validation (%)"] = signed(
            100 * self.on_validation.mean if self.on_validation else None
        )
        found[f"Paper ({unit})"] = signed(self.paper_gain and 100 * self.paper_gain)
        return found | {"Paper's gain": self.against_paper}

    def where(self, with_backbone: bool = True) -> str:
        """Name the data for use in a sentence."""
        remarks = ["stand-in"] if self.dataset and self.dataset.stands_in_for else []
        remarks += [self.horizons] if self.horizons else []
        name = self.name + (f" with {self.backbone}" if with_backbone and self.backbone else "")
        return name + (f" ({', '.join(remarks)})" if remarks else "")


def sentence(subject: str, places: Mapping[str, str], remark: str = "") -> str:
    """Write a clause for each verdict, from the words for where it applies."""
    clauses = [verb.format(places[word]) for word, verb in _VERBS.items() if word in places]
    return f"{subject} {'; it '.join(clauses)}{remark}." if clauses else ""


def verdict_sentence(subject: str, findings: Sequence[Finding], on: str = "on") -> str:
    """Say where the subject helps, by how much, and where it does not or nothing can be said."""
    cases = []
    for each, place in _places(findings, on):
        verdict = each.verdict if each.void or each.could_decide else _TOO_FEW
        size = f"by {100 * abs(each.gain.mean):.2f}{each.unit} " * (verdict in (HELPS, HURTS))
        cases.append((verdict, size + place))
    early = f" ({PROVISIONAL}, since runs are missing)" * any(x.provisional for x in findings)
    return sentence(subject, _by_verdict(cases, on), early)


def paper_sentence(findings: Sequence[Finding]) -> str:
    """Say where the paper's gain is reproduced, and where it is not."""
    if findings and all(each.dataset.stands_in_for for each in findings):
        return "The paper's gain is not tested, since only a stand-in for its data has run."
    cases = [(x.against_paper, place) for x, place in _places(findings, "on") if x.could_decide]
    return sentence("The paper's gain", _by_verdict(cases, "on"))


def _by_verdict(cases: Iterable[tuple[str, str]], on: str) -> dict[str, str]:
    places = defaultdict(list)
    for verdict, place in cases:
        places[verdict].append(place)
    return {verdict: _joined(own, on) for verdict, own in places.items()}


def _places(findings: Sequence[Finding], on: str) -> list[tuple[Finding, str]]:
    """Pair each finding with the words that tell it from the others, such as "on ETTh1"."""
    backbones, baselines = ({getattr(x, key) for x in findings} for key in ("backbone", "baseline"))
    names = [f"{on} {x.where(len(backbones) > 1)}" for x in findings]
    if len(baselines) > 1:
        needed = len(set(names)) > 1 or findings[0].dataset.stands_in_for
        pairs = zip(findings, names, strict=True)
        names = [f"over {x.baseline}" + (f" {name}" if needed else "") for x, name in pairs]
    return list(zip(findings, names, strict=True))


def _joined(places: list[str], on: str) -> str:
    """List places such as "by 1% over L1 on ETTh1", and name each data set once."""
    by_data = defaultdict(list)
    for place in places:
        start, _, data = f" {place}".partition(f" {on} ")
        by_data[data].append(start.strip())
    if not any(map(any, by_data.values())):
        return f"{on} {listing(by_data)}"
    parts = [listing(own) + (f" {on} {data}" if data else "") for data, own in by_data.items()]
    return listing(parts, " and " if len(parts) == len(places) else ", and ")


class StudyResults(StudyRuns):
    def __init__(
        self,
        name: str,
        records: Records,
        profile: str,
        others: "Studies",
        paths: Mapping[str, Path],
    ) -> None:
        super().__init__(name, records, profile)
        self.others, self._paths = others, paths
        # Several pages ask for each of these.
        self.runs = cache(self._runs)
        self.scores = cache(self._scores)
        self.gain = cache(self._gain)
        self._by_seed = cache(lambda cells: by_seed(self._numbers.take(self._find(Row(cells)))))

    def title(self, row: Row) -> str:
        return row.title or self.options.catalog.method(row.method).title

    def protocol(self, row: Row) -> TrainingProtocol:
        return protocol_of(row.cells[0], self.options)

    def metrics(self, block: Block) -> tuple[str, ...]:
        """Return the metrics that a block shows, the main one first."""
        usual = self.protocol(block.rows[0]).metrics
        measured = tuple(sorted(usual, key=lambda name: name != block.main_metric))
        return measured[:2] if any(row.source[0] == "corrupted" for row in block.rows) else measured

    def _runs(self, row: Row) -> dict[int, list[Record]]:
        """Return a record per cell for each seed that every cell of the row has."""
        found: dict[int, list[Record]] = {}
        for record in (x for cell in row.cells for x in self.runs_of(cell).results):
            if not failed(record):
                found.setdefault(record["spec"]["seed"], []).append(record)
        return {seed: runs for seed, runs in found.items() if len(runs) == len(row.cells)}

    def results(self, row: Row) -> pd.DataFrame:
        """Return the records of `runs(row)` as a slice of the table of runs."""
        return self.table.take(self._find(row))

    def _find(self, row: Row) -> list[int]:
        return [self._positions[x["id"]] for runs in self.runs(row).values() for x in runs]

    @cached_property
    def _numbers(self) -> pd.DataFrame:
        # Without the other text columns, averaging a row's runs is several times faster.
        return self.table.select_dtypes("number").join(self.table["hardware"].astype(object))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.table["id"].tolist())}

    def _scores(self, row: Row, metric: str, part: str = "") -> pd.Series:
        """Return the row's score by seed, where it is defined. `part` replaces the row's source."""
        column = f"{part or '_'.join(row.source)}_{metric}"
        if not self.runs(row) or column not in self.table:
            return pd.Series(dtype=float)
        return self._by_seed(row.cells)[column].dropna()

    def has_runs(self, *rows: Row) -> bool:
        return any(map(self.runs, rows))

    def is_finished(self, *rows: Row) -> bool:
        return all(self.runs_of(cell).finished for row in rows for cell in row.cells)

    def wanted_seeds(self, row: Row) -> int:
        return min(seed_count(cell, self.options) for cell in row.cells)

    def failures(self, *rows: Row) -> list[Record]:
        cells = [self.runs_of(cell) for row in rows for cell in row.cells]
        found = {x["id"]: x for cell in cells for x in (*cell.trials, *cell.results) if failed(x)}
        return list(found.values())

    def _gain(self, ours: Row, baseline: Row, metric: str, part: str = "") -> Interval | None:
        a, b = (self.scores(row, metric, part) for row in (ours, baseline))
        return gain_interval(a, b, metric) if len(a) and len(b) else None

    def compare(self, block: Block, ours: Row, baseline: Row, metric: str = "") -> Finding | None:
        """Return the gain of one row over another, by default in the block's main metric."""
        metric = metric or self.metrics(block)[0]
        if (gain := self.gain(ours, baseline, metric)) is None:
            return None
        found = self.finding(block, gain, metric, ours, baseline)
        if ours.dataset.forecasts and ours.source == baseline.source == ("test",):
            found = replace(found, on_validation=self.gain(ours, baseline, metric, "validation"))
        a, b = (self.paper_value(block, row, metric) for row in (ours, baseline))
        if a and b:
            found = replace(found, paper_gain=relative_gain(a.value, b.value, metric))
            offsets = (self.offset(block, baseline, x) for x in (self.metrics(block)[0], metric))
            found = replace(
                found, unlike_paper=any(abs(x or 0) > MOST_TESTABLE_OFFSET for x in offsets)
            )
        smallest = self.options.overrides.get("alpha", self.protocol(ours).alphas)[0]
        choices = [self.runs_of(cell).choice for cell in ours.cells]
        chose_it = all("alpha" in x.tuned and x.values["alpha"] <= smallest for x in choices)
        return replace(found, smallest_alpha=chose_it, is_main=metric == self.metrics(block)[0])

    def finding(
        self, block: Block, value: Interval, metric: str, ours: Row, *baselines: Row
    ) -> Finding:
        """Wrap an interval in a `Finding` on these rows, marking it void or provisional."""
        datasets = list(dict.fromkeys(cell.dataset for cell in ours.cells))
        backbone = self.options.catalog.backbone(ours.cells[0].variant.get("backbone"))
        return Finding(
            value,
            unit_name=ours.dataset.splitting.unit_name,
            void=any(self.is_void(row.cells[0]) for row in baselines or [ours]),
            provisional=not self.is_finished(ours, *baselines),
            method=ours.method,
            title=self.title(ours),
            baseline=self.title(baselines[0]) if baselines else "",
            dataset=ours.dataset,
            name=self.name_of(datasets),
            backbone=backbone.title if backbone else "",
            data=f"{ours.dataset.name} {ours.cells[0].variant.get('backbone', '')}".strip(),
            place=block.title,
            scope=self.scope(block),
            metric=metric,
        )

    def name_of(self, datasets: list[TrainedDataset]) -> str:
        """List data sets, or name their group, such as ETT, if they are all of it."""
        name = datasets[0].group
        group = [each for each in self.options.catalog.appearing_in() if each.group == name]
        return name if name and datasets == group else listing(each.title for each in datasets)

    def paper_value(self, block: Block, row: Row, metric: str) -> paper.PaperValue | None:
        if self.is_generated(*block.datasets):
            return None
        return paper.lookup(block.paper_table, row.cells, metric)

    def offset(self, block: Block, row: Row, metric: str) -> float | None:
        """Return by what share a row's score differs from the paper's."""
        theirs = self.paper_value(block, row, metric)
        return self.scores(row, metric).mean() / theirs.value - 1 if theirs else None

    def baseline_offsets(self, block: Block) -> dict[float | None, float]:
        """Return the offset of L2's main metric at each level."""
        rows = [row for row in block.rows if row.method == L2 and self.runs(row)]
        offsets = {row.level: self.offset(block, row, self.metrics(block)[0]) for row in rows}
        return {level: offset for level, offset in offsets.items() if offset is not None}

    def is_generated(self, *datasets: Dataset) -> bool:
        return any(data and data["generated"] for data in map(self.records.data, datasets))

    def scope(self, block: Block) -> str:
        """Return a label for how close a block's data and protocol are to the paper's."""
        if self.options.is_check:
            return SMOKE
        if any(each.plugin for each in block.datasets):
            return "the user's data"
        if any(each.stands_in_for or self.is_generated(each) for each in block.datasets):
            return STAND_IN
        seeds = block.datasets[0].protocol("paper").seeds
        reduced = (
            self.options.overrides
            or any(
                self.protocol(row).reductions or len(self.runs(row)) < seeds for row in block.rows
            )
            or not self.is_finished(*block.rows)
            or any(abs(x) > BASELINE_TOLERANCE for x in self.baseline_offsets(block).values())
        )
        return REDUCED if reduced else PAPER_PROTOCOL

    def command(self, datasets: Sequence[Dataset] = ()) -> str:
        """Return the command that trains what is missing, and nothing that is stored."""
        only = "".join(f" --only {dataset.name}" for dataset in datasets)
        folders = "".join(f" {x} {shlex.quote(str(self._paths[x]))}" for x in self.options.folders)
        return f"adaprl reproduce {self.name}{only} {self.options.command_line()}{folders}"

    def has_page(self) -> bool:
        """Return whether the study has anything to show, if only a failure."""
        if STUDIES[self.name].on_request:  # the runs that it shares with others do not count
            own = set(self._positions)
            others = (self.others(name)._positions for name in STUDIES if name != self.name)
            return bool(own and own.difference(*others))
        return bool(
            self.has_runs(*self.rows)
            or self.failures(*self.rows)
            or any(self.records.find(spec) for spec in self.tasks if spec.task != "reference")
            or any(map(self.records.data, self.counted))
        )

    def progress(self) -> list[tuple[str, set[str], bool]]:
        """List each row, task and count: its name, its data sets, and whether it is done."""
        items = []
        for block in self.blocks:
            names = {dataset.name for dataset in block.datasets}
            for number, row in enumerate(block.rows, start=1):
                done = self.is_finished(row) and len(self.runs(row)) >= self.wanted_seeds(row)
                items.append((f"{block.title}, row {number}", names, done))
        for number, spec in enumerate(self.tasks, start=1):
            done = self.stored(spec) is not None
            items.append((f"{spec.task} {number}", {spec.dataset}, done))
        for dataset in self.counted:
            done = self.records.data(dataset) is not None
            items.append((dataset.name, {dataset.name}, done))
        return items


Studies = Callable[[str], StudyResults]  # by name


def open_studies(
    records: Records, profile: str, out: Path = Path("out"), reuse: Path | None = None
) -> Studies:
    """Return a function that gives each study's results, and plans it on first use.

    The two folders appear in the commands that the pages print.
    """
    paths = {"--out": out, "--reuse": reuse or Path("results")}
    studies: Studies = cache(lambda name: StudyResults(name, records, profile, studies, paths))
    return studies
