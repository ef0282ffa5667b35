"""Options that several commands share."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from data_prep import DataError


class ProfileName(StrEnum):
    smoke = "smoke"
    cpu = "cpu"
    paper = "paper"


DEFAULT_DATA_DIR = Path("data")

Profile = Annotated[
    ProfileName,
    typer.Option(case_sensitive=False, help="smoke: a check. cpu: a laptop. paper: all of it."),
]
DataDir = Annotated[
    Path,
    typer.Option(envvar="ADAPRL_DATA_DIR", file_okay=False, help="One folder per source."),
]
Offline = Annotated[
    bool, typer.Option("--offline", envvar="ADAPRL_OFFLINE", help="Open no connection for data.")
]
Out = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="For records and reports. Default: out, or out/PROFILE."),
]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, max=256, help="Workers. Default: one per core, and up to four a GPU."),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Deterministic = Annotated[
    bool, typer.Option("--deterministic", help="Make a GPU repeat its results, more slowly.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a protocol setting."),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin", metavar="FILE", help="A Python file with your own losses, data or backbones."
    ),
]
Backbone = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as minusformer, dlinear or a plugin's.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]

File = Annotated[Path, typer.Argument(help="A CSV or TSV (gzipped or not), Parquet or Excel file.")]
# By the fields of ReadOptions: the type, what the help calls the value, and the help.
_READING = {
    "sheet": (str, "NAME", "The worksheet to read."),
    "encoding": (str, "NAME", "The encoding if it is not UTF-8, such as cp1252."),
    "separator": (str, "CHAR", "The character between fields, or 'tab'."),
    "header_line": (int, "N", "The line with the column names, from 1; 0 numbers the columns."),
    "decimal": (str, "MARK", "The decimal mark: '.' or ','."),
    "date_order": (str, "ORDER", "How to read 01/02/24: dmy, mdy or ymd."),
    "date_format": (str, "FORMAT", "Any other spelling of dates, such as %Y.%j."),
    "quotes": (str, "HOW", "ignore: they are plain text. multiline: cells do span lines."),
    "missing": (list[str], "VALUE", "Another value that means missing; repeatable."),
    "not_missing": (list[str], "VALUE", "A real value that looks like a missing one; repeatable."),
    "text": (list[str], "COLUMN", "Read this column as text; repeatable."),
}


def column_option(description: str, *flags: str) -> Any:
    """Declare an option whose value is a column's name."""
    return typer.Option(*flags, metavar="COLUMN", help=description)


def reads_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the reader's options, and hand them to the command as `reading`."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        _check_inputs_exist(arguments)
        from data_prep.user_files import ReadOptions

        typed = {name: arguments.pop(name, None) for name in _READING}
        typed["separator"] = "\t" if typed["separator"] in ("tab", r"\t") else typed["separator"]
        typed |= {word: typed[word] and typed[word].lower() for word in ("date_order", "quotes")}
        for name in ("missing", "not_missing", "text"):
            typed[name] = tuple(value.strip() for value in typed[name] or ())
        command(**arguments, reading=ReadOptions(**typed))

    own = [
        each for each in inspect.signature(command).parameters.values() if each.name != "reading"
    ]
    parameters = own + [_parameter(name, *about) for name, about in _READING.items()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def _check_inputs_exist(arguments: dict[str, Any]) -> None:
    """Report a mistyped path at once, since the commands' imports take seconds."""
    # With a plugin, the argument may name one of its data sets.
    for name in () if arguments.get("plugins") else ("model", "file"):
        if name in arguments and not arguments[name].exists():
            raise DataError(f"{arguments[name]}: No such file.")


def _parameter(name: str, kind: Any, metavar: str, description: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=description)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
