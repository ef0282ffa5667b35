"""A study's command-line options, and the parsers for `--set KEY=VALUE`."""

import math
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from adaprl.loss import KINDS
from adaprl.schedule import DECAYS, OPTIMIZERS
from benchmarks.catalog.index import Catalog
from benchmarks.catalog.plugin_files import PluginPart
from benchmarks.catalog.plugins import catalog_with
from benchmarks.core.profiles import PROFILES
from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.errors import UserError, unknown
from benchmarks.timeseries.networks import HEADS

Parser = Callable[[str], Any]


@dataclass(frozen=True)
class StudyOptions:
    profile: str
    seeds: int | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)  # added to each table's own
    plugins: list[PluginPart] = field(default_factory=list)
    backbone: str | None = None  # where a study leaves it open
    baselines: list[str] = field(default_factory=list)  # for the pages about `methods`
    # Which of `--reuse` and `--out` were given. Their values are paths, which no record holds.
    folders: list[str] = field(default_factory=list)

    @cached_property
    def catalog(self) -> Catalog:
        return catalog_with(self.plugins)

    @cached_property
    def spec_builders(self) -> dict[tuple, Any]:
        """The planner's cache, by data set and variant."""
        return {}

    @property
    def is_check(self) -> bool:
        return PROFILES[self.profile].is_check

    @property
    def is_usual(self) -> bool:
        """Whether these are the published study's runs."""
        return replace(self, folders=[]) == StudyOptions(self.profile)

    def keeping(self, earlier: "StudyOptions") -> "StudyOptions":
        """Return these options with an earlier command's methods, if both add to the same runs."""

        def shared(options: StudyOptions) -> tuple:
            settings = {key: x for key, x in options.overrides.items() if "." not in key}
            return options.seeds, options.backbone, settings

        if not self.methods or shared(self) != shared(earlier):
            return self
        # A file that is given again may have lost an entry.
        files, names = ({getattr(x, key) for x in self.plugins} for key in ("file", "name"))
        parts = [x for x in earlier.plugins if x.name not in names and x.file not in files]
        kept = {part.name for part in parts}
        gone = {part.name for part in earlier.plugins} - kept - names
        methods = [name for name in earlier.methods if gone.isdisjoint(name.split("+"))]
        settings = {key: x for key, x in earlier.overrides.items() if key.partition(".")[0] in kept}
        return replace(
            self,
            overrides=settings | self.overrides,
            methods=list(dict.fromkeys(methods + self.methods)),
            plugins=sorted(parts + self.plugins, key=lambda part: part.file),
        )

    def as_dict(self) -> dict[str, Any]:
        stored = asdict(self)
        for part in stored["plugins"]:
            del part["source"], part["imported"]
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "StudyOptions":
        return replace(cls(**stored), plugins=[PluginPart(**each) for each in stored["plugins"]])

    def command_line(self) -> str:
        words = ["--profile", self.profile]
        if self.seeds:
            words += ["--seeds", str(self.seeds)]
        for key, value in sorted(self.overrides.items()):
            words += ["--set", f"{key}={spell(value)}"]
        for file in dict.fromkeys(part.file for part in self.plugins):
            words += ["--plugin", file]
        for method in self.methods:
            words += ["--method", method]
        for baseline in self.baselines:
            words += ["--baseline", baseline]
        words += ["--backbone", self.backbone] if self.backbone else []
        return shlex.join(words)


def _number(kind: type, wanted: str, allowed: Callable[[float], bool]) -> Parser:
    def parse(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            raise ValueError(wanted) from None
        if not (math.isfinite(value) and allowed(value)):
            raise ValueError(wanted)
        return value

    return parse


def _choice(choices: Collection[str]) -> Parser:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return text.lower()

    return parse


def _flag(text: str) -> bool:
    return _choice(("true", "false"))(text) == "true"


def _like(grid: Sequence[Any]) -> Parser:
    """Return a parser for a plugin's setting. 1 and 1.0 give other ids, so the grid's wins."""

    def parse(text: str) -> Any:
        if all(isinstance(value, bool) for value in grid):
            return _flag(text)
        if not all(isinstance(value, int | float) for value in grid):
            return next((value for value in grid if spell(value) == text), text)
        number = _number(float, "a number", lambda _: True)(text)
        is_whole = number.is_integer() and all(isinstance(value, int) for value in grid)
        return next((x for x in grid if x == number), int(number) if is_whole else number)

    return parse


def _several(parse: Parser) -> Parser:
    return lambda text: [parse(part.strip()) for part in text.split(",")]


_COUNT = _number(int, "a whole number from 1", lambda x: x >= 1)
_POSITIVE = _number(float, "a number above 0", lambda x: x > 0)
_NOT_NEGATIVE = _number(float, "a number from 0", lambda x: x >= 0)
_BELOW_ONE = _number(float, "a number in [0, 1)", lambda x: 0 <= x < 1)
_UP_TO_ONE = _number(float, "a number in [0, 1]", lambda x: 0 <= x <= 1)
_COUNTS = "epochs patience batch_size embedding layers heads feed_forward lookback stride"

PROTOCOL_SETTINGS: dict[str, Parser] = {
    **dict.fromkeys([*_COUNTS.split(), "image_size"], _COUNT),
    **dict.fromkeys(["evaluation_stride", "evaluation_batch_size", "steps_per_epoch"], _COUNT),
    **dict.fromkeys(["frozen", "attention", "drop_last", "mixed_precision", "apparent_age"], _flag),
    "width": _number(int, f"a multiple of {HEADS}", lambda x: x > 0 and x % HEADS == 0),
    "tokens": _number(int, "a whole number from 3 to 510", lambda x: 3 <= x <= 510),
    "rows": _number(int, "a whole number, or 0 for all", lambda x: x >= 0),
    "hidden": _several(_COUNT),
    "encoder": str,
    "dropout": _BELOW_ONE,
    "learning_rate": _POSITIVE,
    "weight_decay": _NOT_NEGATIVE,
    "optimizer": _choice(OPTIMIZERS),
    "decay": _choice(DECAYS),
    "warmup": _BELOW_ONE,
    "monitor": _choice(("mse", "mae")),
    "label_noise": _NOT_NEGATIVE,
    "train_fraction": _number(float, "a number in (0, 1]", lambda x: 0 < x <= 1),
}
# One value fixes a loss's setting, and several replace its grid.
LOSS_SETTINGS: dict[str, Parser] = {
    "alpha": _NOT_NEGATIVE,
    "kind": _choice(KINDS),
    "threshold": _NOT_NEGATIVE,
    "sparsity": _BELOW_ONE,
    "huber_delta": _POSITIVE,
    "l1_weight": _NOT_NEGATIVE,
    "ranksim_weight": _NOT_NEGATIVE,
    "ranksim_lambda": _POSITIVE,
    "entropy_weight": _NOT_NEGATIVE,
    "gar_alpha": _POSITIVE,
    "beta": _NOT_NEGATIVE,
    **dict.fromkeys(["fredf_share", "time_o1_share", "time_o1_kept", "dbloss_beta"], _UP_TO_ONE),
    "ps_weight": _NOT_NEGATIVE,
    "stream": str,
    "smoothing": _POSITIVE,
    "bins": _number(int, "a whole number from 7 to 4096", lambda x: 7 <= x <= 4096),
}
# A run's name shows these and its loss's settings, unless they have their usual value.
_SHOWN = ("backbone", "horizon", "table", "learner", "noise", "strength", "samples", "repeat")
_USUAL = {"threshold": 0, "sparsity": 0, "ranksim_lambda": 2, "label_noise": 0, "train_fraction": 1}
# Trials of one loss may differ in nothing else. A value of 0 or None is left out.
_SCHEDULE = ("epochs", "steps_per_epoch", "learning_rate", "decay", "weight_decay")


def parse_overrides(
    assignments: Sequence[str], plugins: Sequence[PluginPart] = ()
) -> dict[str, Any]:
    own = {f"{x.name}.{key}": _like(grid) for x in plugins for key, grid in x.grid.items()}
    parsers = PROTOCOL_SETTINGS | {key: _several(x) for key, x in (LOSS_SETTINGS | own).items()}
    keys, overrides = {key.lower().replace("-", "_"): key for key in parsers}, {}
    for assignment in assignments:
        typed, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UserError(f"--set takes KEY=VALUE; got {assignment!r}.")
        key = typed if typed in parsers else keys.get(typed.lower().replace("-", "_"))
        if key is None:
            raise unknown("setting", typed, sorted(parsers))
        try:
            value = parsers[key](text)
        except ValueError as wanted:
            raise UserError(f"{key} must be {wanted}; got {text!r}.") from None
        overrides[key] = value if key in PROTOCOL_SETTINGS else sorted(set(value))
    return overrides


def spell(value: Any) -> str:
    """Format a value as `--set` would take it."""
    if isinstance(value, list | tuple):
        return ",".join(map(spell, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def name_run(spec: RunSpec) -> str:
    """Describe a run in one line, for logs and reports."""
    shown = [
        f"{key}={spell(value)}"
        for key, value in spec.settings.items()
        if (key in (*_SHOWN, *LOSS_SETTINGS, *_USUAL) or "." in key)
        and value != _USUAL.get(key)
        and not key.endswith(".sha256")
    ]
    if spec.task == TRAIN:
        shown += [f"{key}={spell(x)}" for key in _SCHEDULE if (x := spec.settings.get(key))]
        shown.append(f"seed={spec.seed}")
    return " ".join([spec.dataset, spec.method or spec.task, *shown])
