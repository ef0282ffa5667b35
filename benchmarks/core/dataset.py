"""The base classes of data sets and backbones, and what a run is given to work with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple

from torch import Tensor, nn

from adaprl.network import NetworkBuilder
from adaprl.samples import Samples
from benchmarks.core.method import Method
from benchmarks.core.profiles import PROFILES, ProfileOverrides
from benchmarks.core.protocol import LEADERBOARD, ONE_SPLIT, S, Splitting, TrainingProtocol, Values
from data_prep.source import Source

SUITES = {False: "tables", True: "series"}  # by whether the data set is a forecasting one


@dataclass(frozen=True)
class Files:
    """Where a data set's files and caches are."""

    data_dir: Path
    cache_dir: Path
    stamp: str = ""  # changes whenever the data's files do, so that it can key caches
    fragment: bool = False  # only the data set's fragment is here


@dataclass(frozen=True)
class Description:
    """A data set's fingerprint and size, as read from its files."""

    fingerprint: str
    samples: int
    fields: int | None
    features: int
    notes: tuple[str, ...] = ()
    former_fingerprint: str | None = None  # an earlier release's, so that its runs still count
    parts: Mapping[str, str] = field(default_factory=dict)  # in a collection, each table's own

    def matches(self, fingerprint: str) -> bool:
        return fingerprint in (self.fingerprint, self.former_fingerprint, *self.parts.values())


class Example(NamedTuple):
    sample: int
    target: int
    history: Tensor


@dataclass(frozen=True)
class Problem:
    """What one run trains on: three sets of samples, and a function that builds the network."""

    training: Samples
    validation: Samples
    test: Samples
    build: NetworkBuilder
    # Damaged copies of the test set, by level.
    corrupted: Mapping[str, Callable[[], Samples]] = field(default_factory=dict)
    # One test sample and target, whose forecast is stored for plotting.
    example: Example | None = None
    # Simple models to compare the networks with: each predicts the validation and the test set.
    baselines: Mapping[str, Callable[[], Sequence[Tensor]]] = field(default_factory=dict)
    describes_residuals: bool = False


@dataclass(frozen=True)
class Backbone:
    name: str
    title: str
    # From the number of outputs and the settings: maps windows (B, N, lookback) and the calendar
    # (B, 4, lookback) to (B, N, outputs).
    for_series: Callable[[int, Any], nn.Module] | None = None
    # From the numbers of inputs and of features: maps (B, inputs) to (B, features).
    for_tables: Callable[[int, int], nn.Module] | None = None
    settings: Values = field(default_factory=dict)  # unless a data set has its own for it
    file: str | None = None  # a plugin's
    in_figures: bool = True  # Figures 3 and 8
    normalises: bool = True  # it is given each window standardised, and its forecast is rescaled
    # If no published learning rate suits it, these are tried on L2.
    learning_rates: tuple[float, ...] = ()
    # From the settings: a run's seconds on one core for each training window of one series.
    # Without it, the cost is estimated as for iTransformer.
    seconds_per_window: Callable[[Any], float] | None = None


@dataclass(frozen=True)
class Context:
    """A run's files and device, and the backbone and method that its spec names."""

    files: Files
    device: str = "cpu"
    backbone: Backbone | None = None
    method: Method | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    name: str
    title: str
    version: int = 1  # rises with every change that alters its results
    source: Source | None = None
    appears_in: Collection[str] = ()  # names of studies
    stands_in_for: str | None = None  # the paper's data set that it replaces
    paper_name: str | None = None  # of the data set whose printed numbers it is compared with
    extra: str | None = None  # the optional dependencies that it needs
    memory_gb: float = 2.0  # of one run
    fragment: Path | None = None  # enough for a smoke run where the data itself is missing
    needs_connection: bool = False  # its runs download what they need
    plugin: str | None = None  # the hash of the file that defines it
    describe_files: Callable[[Files], Description] | None = None

    @property
    def label(self) -> str:
        if self.stands_in_for:
            return f"{self.title} (stand-in for {self.stands_in_for})"
        return self.title

    def describe(self, profile: str, files: Files) -> Description:
        if self.describe_files is None:
            return Description("none", 0, None, 0)
        return self.describe_files(files)

    def __eq__(self, other: object) -> bool:
        """Compare by name: a plugin's data set is rebuilt for each run, and must find its cache."""
        return isinstance(other, Dataset) and (self.name, self.plugin) == (other.name, other.plugin)

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainedDataset(Dataset, ABC, Generic[S]):
    """A data set that networks are trained on. Each domain's subclass loads and splits it."""

    full: TrainingProtocol[S]  # as under the paper profile
    profiles: Mapping[str, ProfileOverrides] = field(default_factory=dict)
    split_at_random: bool = True
    splitting: Splitting = ONE_SPLIT
    group: str | None = None  # tables average over the data sets of one group, such as "ETT"

    domain: ClassVar[str] = "tables"
    forecasts: ClassVar[bool] = False
    # Whether RankSim and Ordinal Entropy apply; the paper leaves them out of time series.
    has_features: ClassVar[bool] = True

    def protocol(
        self, profile: str, variant: Values | None = None, backbone: Backbone | None = None
    ) -> TrainingProtocol[S]:
        """Return the protocol of a variant, such as a backbone and a horizon, under a profile.

        `variant["protocol"]` is `LEADERBOARD` for the leaderboard's protocol. That one is made for
        a CPU, so only the smoke profile reduces it.
        """
        variant, chosen = variant or {}, PROFILES[profile]
        overrides = self.profiles.get(profile)
        if variant.get("protocol") == LEADERBOARD:
            full = self.leaderboard(variant, backbone)
            return chosen.apply(full, overrides if chosen.is_check else None)
        full = self.vary(variant, backbone)
        if backbone and (rates := backbone.learning_rates):
            note = "the backbone's learning rate is tuned, over " + ", ".join(map(str, rates))
            full = replace(
                full,
                settings=replace(full.settings, learning_rate=rates[len(rates) // 2]),
                schedules=full.schedules | {"learning_rate": rates},
                choices=(*full.choices, note),
            )
        return chosen.apply(full, overrides)

    def vary(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol[S]:
        """Return the full protocol for a variant."""
        return self.full

    def leaderboard(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol[S]:
        """Return the leaderboard's protocol, where that differs from the data set's own."""
        return self.vary(variant, backbone)

    @classmethod
    def takes_backbone(cls, backbone: Backbone) -> bool:
        return False

    @classmethod
    def takes_method(cls, method: Method) -> bool:
        return all(
            (cls.has_features or not term.features) and term.only in (None, SUITES[cls.forecasts])
            for term in method.terms
        )

    def describe(self, profile: str, files: Files) -> Description:
        return self.count(self.protocol(profile).settings, files)

    @abstractmethod
    def count(self, settings: S, files: Files) -> Description:
        """Load the data, and return its fingerprint and size."""

    @abstractmethod
    def problem(self, settings: S, seed: int, context: Context) -> Problem:
        """Load and split the data for one run."""
