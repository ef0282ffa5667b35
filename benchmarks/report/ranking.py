"""The leaderboard's standings. The unit is a data set, with its repeats averaged."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata, studentized_range

from adaprl.gains import CONFIDENCE, LEAST_UNITS, Interval
from benchmarks.harness.records import failed
from benchmarks.report import ratios
from benchmarks.report.evidence import Evidence
from benchmarks.studies import beyond
from benchmarks.studies.study import L2, Block

YARDSTICKS = {
    "boosting": "Gradient boosting",
    "constant": "A constant",
    "seasonal-naive": "Seasonal naive",
}


class Standing(NamedTuple):
    method: str
    title: str
    logs: dict[str, list[float]]  # by data set and repeat: the log of its MSE over L2's
    mean_rank: float | None = None  # a yardstick has none
    relative_time: float | None = None

    @property
    def by_data_set(self) -> dict[str, float]:
        return {name: fmean(logs) for name, logs in self.logs.items()}

    @property
    def gain(self) -> Interval:
        return ratios.geometric_gain(list(self.by_data_set.values()))

    @property
    def median_gain(self) -> float:
        return ratios.as_gain(median(self.by_data_set.values()))

    @property
    def wins(self) -> int:
        return sum(log < 0 for log in self.by_data_set.values())


@dataclass(frozen=True)
class Suite:
    evidence: Evidence
    forecasts: bool

    @property
    def name(self) -> str:
        return "series" if self.forecasts else "tables"

    @cached_property
    def planned(self) -> list[Block]:
        return [x for x in self.evidence.blocks() if x.rows[0].dataset.forecasts == self.forecasts]

    @cached_property
    def blocks(self) -> list[Block]:
        """Those on which every loss has ended, so that all are ranked on the same data."""
        ended = [block for block in self.planned if self.evidence.is_finished(*block.rows)]
        return [block for block in ended if ratios.scores(self.evidence, block.row(L2))]

    @property
    def is_complete(self) -> bool:
        return len(self.blocks) == len(self.planned) >= LEAST_UNITS

    def logs(self, method: str, metric: str = "mse") -> dict[str, list[float]]:
        found = {
            block.title: ratios.against(self.evidence, block.row(method), block.row(L2), metric)
            for block in self.blocks
        }
        return {name: logs for name, logs in found.items() if logs}

    @cached_property
    def standings(self) -> list[Standing]:
        """The best gain first. Where every trial of a loss failed, it ranks last."""
        if not self.blocks:
            return []
        found = [
            Standing(row.method, self.evidence.title(row), self.logs(row.method))
            for row in self.blocks[0].rows
        ]
        table = [[x.by_data_set.get(block.title, math.inf) for x in found] for block in self.blocks]
        found = [
            each._replace(mean_rank=float(rank), relative_time=self._time(each.method))
            for each, rank in zip(found, rankdata(table, axis=1).mean(axis=0), strict=True)
        ]
        return sorted(
            (x for x in [*found, *self._yardsticks()] if x.logs), key=lambda x: -x.gain.mean
        )

    @property
    def losses(self) -> list[Standing]:
        return [each for each in self.standings if each.mean_rank]

    def standing(self, method: str) -> Standing | None:
        return next((each for each in self.standings if each.method == method), None)

    def _time(self, method: str) -> float | None:
        if method == L2:
            return 1.0
        record = self.evidence.records.find(
            beyond.timing(method, self.forecasts, self.evidence.options)
        )
        return record["relative_time"] if record and not failed(record) else None

    def _yardsticks(self) -> list[Standing]:
        found = {name: Standing(name, title, {}) for name, title in YARDSTICKS.items()}
        for block in self.blocks:
            row, evidence = block.row(L2), self.evidence
            stored = [
                evidence.records.find(beyond.yardstick(x, evidence.options)) for x in row.cells
            ]
            scored = [record["yardsticks"] for record in stored if record and not failed(record)]
            for name in scored[0] if len(scored) == len(stored) else ():
                errors = [each[name]["mse"] for each in scored]
                found[name].logs[block.title] = ratios.log_ratios(
                    errors, ratios.scores(evidence, row) or []
                )
        return list(found.values())


def critical_difference(methods: int, data_sets: int) -> float:
    """Nemenyi's: mean ranks that are further apart differ, allowing for the number of pairs."""
    spread = studentized_range.ppf(CONFIDENCE, methods, np.inf) / math.sqrt(2)
    return float(spread * math.sqrt(methods * (methods + 1) / (6 * data_sets)))
