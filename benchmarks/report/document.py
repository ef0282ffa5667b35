"""A report page as paragraphs, tables and images, and how it is written as text."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

import pandas as pd
from tabulate import tabulate

from adaprl.gains import Interval
from benchmarks.core import escaping

METRICS = {"mse": "MSE", "mae": "MAE", "kendall_tau": "τ", "weighted_r2": "Weighted R²"}
LATEX_CELL_LENGTH = 28  # characters; a longer cell wraps


class Markdown(str):
    """Text that is already markdown. Any other string is escaped when it is written."""


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        lines = [list(map(_markdown, row)) for row in (self.headers, *self.rows)]
        lines.insert(1, ["---"] * len(self.headers))
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def plain(self) -> str:
        rows = [list(map(escaping.terminal, row)) for row in self.rows]
        return f"{self.title}\n{tabulate(rows, self.headers, disable_numparse=True)}"

    def latex(self) -> str:
        # The empty group keeps a row that starts with [ or * from extending the \\ before it.
        head, *body = (
            "{}" + " & ".join(map(_latex_cell, row)) + r" \\" for row in (self.headers, *self.rows)
        )
        return "\n".join(
            [
                r"\begin{table}",
                rf"\centering\small\caption{{{escaping.latex(self.title)}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * len(self.headers)}}}",
                *[r"\toprule", head, r"\midrule", *body, r"\bottomrule"],
                r"\end{tabular}}",
                r"\end{table}",
            ]
        )


@dataclass(frozen=True)
class Image:
    """A figure, which is drawn only when its page is written to a file."""

    name: str
    caption: str
    draw: Callable[[], Any]  # returns a matplotlib Figure

    def markdown(self) -> str:
        return f"![{self.name}]({self.name}.png)\n\n*{escaping.markdown(self.caption)}*"


Part = str | Table | Image


@dataclass
class Page:
    title: str
    parts: list[Part] = field(default_factory=list)
    data: list[dict[str, Any]] = field(default_factory=list)  # unrounded, for the CSV

    @property
    def tables(self) -> list[Table]:
        return [part for part in self.parts if isinstance(part, Table)]

    def markdown(self) -> str:
        body = [_markdown(p) if isinstance(p, str) else p.markdown() for p in self.parts]
        return "\n\n".join([f"# {self.title}", *body]) + "\n"

    def latex(self) -> str:
        preamble = rf"% {self.title}. Needs \usepackage{{booktabs,graphicx}}."
        return "\n\n".join([preamble, *(table.latex() for table in self.tables)]) + "\n"

    def csv(self) -> str:
        rows = self.data or [
            {"block": table.title, **dict(zip(table.headers, row, strict=True))}
            for table in self.tables
            for row in table.rows
        ]
        cells = pd.DataFrame(rows, dtype=object).map(_csv_cell).rename(columns=_csv_cell)
        return cells.to_csv(index=False, lineterminator="\n")


def heading(text: str) -> Markdown:
    return Markdown(f"## {escaping.markdown(text)}")


def bullets(lines: Sequence[str]) -> list[Part]:
    return [Markdown("\n".join(f"- {_markdown(line)}" for line in lines))] if lines else []


def with_code(text: str, code: str) -> Markdown:
    code = " ".join(code.split())
    fence = "`" * (1 + code.count("`"))
    pad = " " if "`" in code else ""
    return Markdown(f"{escaping.markdown(text)} {fence}{pad}{code}{pad}{fence}")


def listing(items: Iterable[str]) -> str:
    *most, last = list(items) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def number(value: float) -> str:
    return f"{value:.{_decimals(value)}f}"


def mean_and_std(values: Collection[float]) -> str:
    if len(values) < 2:
        return number(fmean(values)) if len(values) else "undefined"
    return f"{number(fmean(values))} ± {stdev(values):.{_decimals(fmean(values))}f}"


def percent(share: float) -> str:
    return f"{100 * share:+.2f}%"


def gain_text(gain: Interval | None) -> str:
    if gain is None:
        return ""
    bounds = f" ({100 * gain.low:+.2f} to {100 * gain.high:+.2f})" if gain.is_bounded else ""
    return percent(gain.mean) + bounds


def _decimals(value: float) -> int:
    return 3 if abs(value) >= 5 else 4 if abs(value) >= 0.05 else 5


def _markdown(text: str) -> str:
    return text if isinstance(text, Markdown) else escaping.markdown(text)


def _latex_cell(text: str) -> str:
    # A table is scaled to the page's width, so one long line would make all of it tiny.
    if len(text) <= LATEX_CELL_LENGTH:
        return escaping.latex(text)
    return rf"\parbox[t]{{12em}}{{\raggedright {escaping.latex(text)}\strut}}"


def _csv_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else escaping.csv_cell(str(value))
