"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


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
