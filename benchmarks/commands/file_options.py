"""The options of every command that reads a user's file. Each defaults to None."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from data_prep.user_files import ReadOptions


def _option(name: str, metavar: str, description: str) -> typer.models.OptionInfo:
    panel = "If the file is ambiguous"
    return typer.Option(name, metavar=metavar, help=description, rich_help_panel=panel)


File = Annotated[Path, typer.Argument(help="A CSV or TSV (gzipped or not), Parquet or Excel file.")]
Sheet = Annotated[str | None, _option("--sheet", "NAME", "The worksheet to read.")]
Encoding = Annotated[
    str | None, _option("--encoding", "NAME", "The encoding if it is not UTF-8, such as cp1252.")
]
Separator = Annotated[
    str | None, _option("--separator", "CHAR", "The character between fields, or 'tab'.")
]
HeaderLine = Annotated[
    int | None, _option("--header-line", "N", "The line with the column names, counted from 1.")
]
Decimal = Annotated[str | None, _option("--decimal", "MARK", "The decimal mark: '.' or ','.")]
DateOrder = Annotated[
    str | None, _option("--date-order", "ORDER", "How to read 01/02/24: dmy, mdy or ymd.")
]
Missing = Annotated[
    list[str] | None, _option("--missing", "VALUE", "Another text that means missing; repeatable.")
]
Text = Annotated[
    list[str] | None, _option("--text", "COLUMN", "Read this column as text; repeatable.")
]
Repeats = Annotated[
    str | None,
    _option("--repeats", "HOW", "Merge rows that share a time: mean, sum, first or last."),
]


def read_options(
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_line: int | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: list[str] | None = None,
    text: list[str] | None = None,
) -> "ReadOptions":
    """Gather the options as typed into what the reader takes."""
    from data_prep.user_files import ReadOptions

    return ReadOptions(
        sheet=sheet,
        encoding=encoding,
        separator="\t" if separator in ("tab", r"\t") else separator,
        header_line=header_line,
        decimal=decimal,
        date_order=date_order and date_order.lower(),
        missing=tuple(value.strip() for value in missing or ()),
        text=tuple(text or ()),
    )
