"""Everything that can be named on the command line. Tables list data sets in this order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from benchmarks import age, finance, industrial, nlu, recsys
from benchmarks.catalog.losses import ADDED_TERMS, LEADING_TERMS
from benchmarks.common.baselines import run_baselines, run_references
from benchmarks.common.meter import run_relative_time
from benchmarks.core.dataset import Backbone, Context, Dataset, TrainedDataset
from benchmarks.core.method import Method, Term
from benchmarks.core.protocol import TrainingProtocol, Values
from benchmarks.core.spec import RunSpec
from benchmarks.errors import UserError, unknown
from benchmarks.pdl import datasets as pdl
from benchmarks.tabular.datasets import REAL_TABLES, SYNTHETIC
from benchmarks.timeseries import datasets as series
from benchmarks.timeseries import networks, sparsity

DATASETS: tuple[Dataset, ...] = (
    recsys.MOVIELENS,
    recsys.KUAIREC,
    recsys.KUAIREC_SAMPLE,
    series.ETTH1,
    series.ETTH2,
    series.ETTM1,
    series.ETTM2,
    series.ECL,
    series.ECL_SIX,
    age.AGEDB,
    age.CLAP2016,
    age.CLAP2016_COPY,
    age.UTKFACE,
    nlu.JIGSAW,
    nlu.DAVIDSON,
    finance.JANE_STREET,
    finance.STOCKNET,
    industrial.COMPLETE_JOURNEY,
    *REAL_TABLES,
    *series.LISTED,
    series.WEATHER,
    SYNTHETIC,
    industrial.HILLSTROM,
    pdl.SMALL_TABLES,
    pdl.OPENML,
    sparsity.TIMINGS,
)
BACKBONES = (
    networks.ITRANSFORMER,
    networks.MINUSFORMER,
    networks.WINDOW_MLP,
    networks.DLINEAR,
    networks.PATCHTST,
)


class Task(NamedTuple):
    """A kind of run other than training, which is in `harness/training.py`."""

    # A pure function from a data set, a spec and a context to the contents of a record.
    run: Callable[[Any, RunSpec, Context], dict[str, Any]]
    seconds: Callable[[RunSpec], float] = lambda _: 5.0  # a rough cost on one core
    trains: bool = False  # its spec names a method


TASKS = {
    "reference": Task(run_references),
    "yardstick": Task(run_baselines, lambda _: 2),
    "relative-time": Task(run_relative_time, lambda _: 1, trains=True),
    "pdl": Task(pdl.run_cross_validation, pdl.seconds),
    "abtest": Task(industrial.run_abtest),
    "timing": Task(sparsity.run_timing),
    "sampler-noise": Task(sparsity.run_sampler_noise, lambda _: 120, trains=True),
}
T = TypeVar("T")


@dataclass(frozen=True)
class Catalog:
    """Finds data sets, backbones and losses by name. An unknown name raises `UserError`."""

    datasets: Mapping[str, Dataset]
    backbones: Mapping[str, Backbone]
    leading: Mapping[str, Term]
    added: Mapping[str, Term]
    _protocols: dict[tuple, TrainingProtocol] = field(default_factory=dict, init=False)

    def dataset(self, name: str) -> Dataset:
        return _find("data set", name, self.datasets)

    def trained(self, name: str) -> TrainedDataset:
        dataset = self.dataset(name)
        if not isinstance(dataset, TrainedDataset):
            raise UserError(f"No network is trained on {dataset.name}.")
        return dataset

    def appearing_in(self, study: str | None = None) -> list[Any]:
        """Return the trained data sets of a study, or all of them."""
        trained = [each for each in self.datasets.values() if isinstance(each, TrainedDataset)]
        return [each for each in trained if study is None or study in each.appears_in]

    def backbone(self, name: str | None) -> Backbone | None:
        return _find("backbone", name, self.backbones) if name else None

    def protocol(self, dataset: TrainedDataset, profile: str, variant: Values) -> TrainingProtocol:
        key = (dataset.name, profile, *variant.items())
        if key not in self._protocols:
            backbone = self.backbone(variant.get("backbone"))
            self._protocols[key] = dataset.protocol(profile, variant, backbone)
        return self._protocols[key]

    def method(self, text: str) -> Method:
        first, *rest = names = tuple(name.strip() for name in text.lower().split("+"))
        if len(set(names)) < len(names):
            raise UserError(f"The method {text!r} names a term twice.")
        if first not in self.leading and first in self.added:
            raise UserError(f"{first} is added to a pointwise loss: try l2+{first}.")
        terms = [_find("loss", first, self.leading)]
        terms += [_find("added term", name, self.added) for name in rest]
        if sum(term.head or term.gaussian for term in terms) > 1:
            raise UserError(f"Two terms of {text!r} each need the network's last layer.")
        return Method(names, tuple(terms))


def _find(what: str, name: str, known: Mapping[str, T]) -> T:
    if name.lower() not in known:
        raise unknown(what, name, known)
    return known[name.lower()]


BUILT_IN = Catalog(
    {each.name: each for each in DATASETS},
    {each.name: each for each in BACKBONES},
    LEADING_TERMS,
    ADDED_TERMS,
)
