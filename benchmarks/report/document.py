"""A report page as paragraphs, tables and images, and how it is written as text."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

import pandas as pd
from tabulate import tabulate

from adaprl.metrics import HIGHER_IS_BETTER
from benchmarks.core import escaping

METRICS = {"mse": "MSE", "mae": "MAE", "kendall_tau": "τ", "weighted_r2": "Weighted R²"}
LATEX_CELL_LENGTH = 28  # characters; a longer cell wraps
_NUMBER = re.compile(r"[-+<]?[\d.,]+(e[-+]\d+)?( ± [\d.]+|[%×])?")


class Markdown(str):
    """Text that is already markdown. Any other string is escaped when it is written."""


class Bold(str):
    """A cell that stands out, such as a column's best score."""


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, title: str, rows: Sequence[Mapping[str, str]]) -> "Table":
        """Build a table from each row's cells by header, without the columns that are empty."""
        names = dict.fromkeys(name for row in rows for name in row)
        headers = [name for name in names if any(row.get(name) for row in rows)]
        return cls(title, headers, [[row.get(name, "") for name in headers] for row in rows])

    def markdown(self) -> str:
        lines = [list(map(_markdown, row)) for row in (self.headers, *self.rows)]
        lines.insert(1, ["---:" if side == "r" else "---" for side in self._alignment()])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def plain(self) -> str:
        rows = [list(map(escaping.terminal, row)) for row in self.rows]
        return f"{self.title}\n{tabulate(rows, self.headers, disable_numparse=True)}"

    def latex(self, label: str) -> str:
        # The empty group keeps a row that starts with [ or * from extending the \\ before it.
        head, *body = (
            "{}" + " & ".join(map(_latex_cell, row)) + r" \\" for row in (self.headers, *self.rows)
        )
        return "\n".join(
            [
                r"\begin{table}",
                rf"\centering\small\caption{{{escaping.latex(self.title)}}}\label{{tab:{label}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{self._alignment()}}}",
                *[r"\toprule", head, r"\midrule", *body, r"\bottomrule"],
                r"\end{tabular}}",
                r"\end{table}",
            ]
        )

    def _alignment(self) -> str:
        columns = ([row[k] for row in self.rows if row[k]] for k in range(len(self.headers)))
        return "".join("r" if x and all(map(_NUMBER.fullmatch, x)) else "l" for x in columns)


@dataclass(frozen=True)
class Image:
    """A figure, which is drawn only when its page is written to a file."""

    name: str
    caption: str
    draw: Callable[[], Any]  # returns a matplotlib Figure
    also_pdf: bool = False

    def markdown(self) -> str:
        pdf = f" [PDF]({self.name}.pdf)" if self.also_pdf else ""
        return f"![{self.name}]({self.name}.png)\n\n*{escaping.markdown(self.caption)}*{pdf}"


Part = str | Table | Image


@dataclass
class Page:
    title: str
    parts: list[Part] = field(default_factory=list)
    data: list[dict[str, Any]] = field(default_factory=list)  # unrounded, for the CSV
    conclusion: str = ""

    def conclude(self, *sentences: str) -> None:
        """Add the sentences that open the page. Empty ones are left out."""
        self.conclusion = " ".join(filter(None, sentences))
        self.parts += [self.conclusion] if self.conclusion else []

    @property
    def tables(self) -> list[Table]:
        return [part for part in self.parts if isinstance(part, Table)]

    def markdown(self) -> str:
        body = [_markdown(p) if isinstance(p, str) else p.markdown() for p in self.parts]
        return "\n\n".join([f"# {escaping.markdown(self.title)}", *body]) + "\n"

    def latex(self, name: str) -> str:
        preamble = rf"% {escaping.latex(self.title)}. Needs \usepackage{{booktabs,graphicx}}."
        tables = [x.latex(f"{name}-{number}") for number, x in enumerate(self.tables, start=1)]
        return "\n\n".join([preamble, *tables]) + "\n"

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


def listing(items: Iterable[str], conjunction: str = " and ") -> str:
    *most, last = list(items) or [""]
    return f"{', '.join(most)}{conjunction}{last}" if most else last


def counted(count: int, things: str) -> str:
    return f"{count:,} {things.removesuffix('s') if count == 1 else things}"


def number(value: float) -> str:
    return f"{value:.{_decimals(value)}f}"


def mean_and_std(values: Collection[float]) -> str:
    if len(values) < 2:
        return number(fmean(values)) if len(values) else "undefined"
    return f"{number(fmean(values))} ± {stdev(values):.{_decimals(fmean(values))}f}"


def percent(share: float) -> str:
    return f"{100 * share:+.2f}%"


def signed(value: float | None, decimals: int = 2) -> str:
    """Return a number with its sign, or nothing if it is missing or unbounded."""
    return f"{value:+z.{decimals}f}" if value is not None and math.isfinite(value) else ""


def best_in_bold(
    scores: Sequence[float | None], metric: str, texts: Sequence[str] | None = None
) -> list[str]:
    """Return the scores as text, with the best in bold, as is any that rounds to it."""
    rounded = [None if x is None or math.isnan(x) else float(number(x)) for x in scores]
    known = [x for x in rounded if x is not None]
    best = (max if metric in HIGHER_IS_BETTER else min)(known) if known[1:] else math.nan
    texts = texts or ["" if x is None else number(x) for x in rounded]
    return [Bold(text) if x == best else text for x, text in zip(rounded, texts, strict=True)]


def _decimals(value: float) -> int:
    return 3 if abs(value) >= 5 else 4 if abs(value) >= 0.05 else 5


def _markdown(text: str) -> str:
    if isinstance(text, Bold):
        return f"**{escaping.markdown(text)}**"
    return text if isinstance(text, Markdown) else escaping.markdown(text)


def _latex_cell(text: str) -> str:
    cell = escaping.latex(re.sub("^-", "−", text) if _NUMBER.fullmatch(text) else text)
    cell = rf"\textbf{{{cell}}}" if isinstance(text, Bold) else cell
    # A table is scaled to the page's width, so one long line would make all of it tiny.
    wrapped = rf"\parbox[t]{{12em}}{{\raggedright {cell}\strut}}"
    return cell if len(text) <= LATEX_CELL_LENGTH else wrapped


def _csv_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else escaping.csv_cell(str(value))
