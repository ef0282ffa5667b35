"""The table of data sets."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.age import runner as age
from benchmarks.common.fingerprint import fingerprint
from benchmarks.errors import UserError
from benchmarks.finance import runner as finance
from benchmarks.harness.domain import Description, Domain, Files, Protocol, Settings
from benchmarks.industrial import runner as industrial
from benchmarks.nlu import runner as nlu
from benchmarks.recsys import runner as recsys
from benchmarks.timeseries import runner as timeseries
from data_prep import electricity, hillstrom, small_tabular
from data_prep.catalog import SOURCES
from data_prep.source import Source


@dataclass(frozen=True)
class Dataset:
    name: str
    title: str
    domain: Domain | None = None  # None where no network is trained
    stands_in_for: str | None = None
    extra: str | None = None  # the optional dependencies that it needs
    memory_gb: float = 2.0  # of one run
    smoke_file: Path | None = None  # enough for a smoke run where the data itself is missing
    describe: Callable[[Files], Description] | None = None  # where there is no domain

    @property
    def version(self) -> int:
        return self.domain.VERSION if self.domain else 1

    @property
    def source(self) -> Source | None:
        return SOURCES.get(self.name)

    @property
    def forecasts(self) -> bool:
        return self.domain is timeseries

    @property
    def has_features(self) -> bool:
        """Whether RankSim and Ordinal Entropy apply; the paper leaves them out of time series."""
        return self.domain not in (timeseries, finance)

    @property
    def label(self) -> str:
        if self.stands_in_for:
            return f"{self.title} (stand-in for {self.stands_in_for})"
        return self.title

    def protocol(self, profile: str, variant: Settings | None = None) -> Protocol:
        if self.domain is None:
            raise UserError(f"No network is trained on {self.name}.")
        return self.domain.protocol(self.name, profile, variant or {})


def _describe_hillstrom(files: Files) -> Description:
    table = hillstrom.load(files.data_dir)
    return Description(fingerprint(table[["segment", "spend"]]), len(table), 1, 1)


def _describe_small_tables(files: Files) -> Description:
    names = small_tabular.available(files.data_dir)
    tables = [x.assign(target=y) for x, y in (small_tabular.load(files.data_dir, n) for n in names)]
    widths = sum(table.shape[1] - 1 for table in tables)
    return Description(fingerprint(*tables), sum(map(len, tables)), None, widths, tuple(names))


DATASETS = {
    dataset.name: dataset
    for dataset in (
        Dataset("ml-1m", "MovieLens-1M", recsys),
        Dataset("kuairec", "KuaiRec", recsys, memory_gb=4),
        Dataset("kuairec-sample", "KuaiRec sample", recsys, "KuaiRec"),
        Dataset("etth1", "ETTh1", timeseries),
        Dataset("etth2", "ETTh2", timeseries),
        Dataset("ettm1", "ETTm1", timeseries),
        Dataset("ettm2", "ETTm2", timeseries),
        Dataset("ecl", "ECL", timeseries, memory_gb=4, smoke_file=electricity.FRAGMENT),
        Dataset("agedb", "AgeDB", age, extra="vision", memory_gb=10),
        Dataset("clap2016", "CLAP2016", age, extra="vision", memory_gb=6),
        Dataset("utkface", "UTKFace", age, "AgeDB and CLAP2016", "vision", memory_gb=6),
        Dataset("jigsaw", "Jigsaw", nlu, extra="text", memory_gb=6),
        Dataset("davidson", "Davidson", nlu, "Jigsaw", "text", memory_gb=6),
        Dataset("janestreet", "Jane Street", finance, memory_gb=18),
        Dataset("stocknet", "StockNet", finance, "Jane Street"),
        Dataset("complete-journey", "Complete Journey", industrial, "the industrial data"),
        Dataset("hillstrom", "Hillstrom", None, "the online test", describe=_describe_hillstrom),
        Dataset("small-tabular", "Small tables", None, "OpenML", describe=_describe_small_tables),
        # These two have no files: OpenML's versions never change, and timings make their own input.
        Dataset("openml", "OpenML"),
        Dataset("timings", "Timings"),
    )
}


def lookup(name: str) -> Dataset:
    if name.lower() not in DATASETS:
        raise unknown("data set", name, list(DATASETS))
    return DATASETS[name.lower()]


def unknown(what: str, name: str, known: list[str]) -> UserError:
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return UserError(f"There is no {what} {name!r}.{hint} Choose from: {', '.join(known)}.")
