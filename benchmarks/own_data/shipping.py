"""The model that `compare --save` writes: chosen on validation, then refitted on every row."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adaprl import conformal
from adaprl.blend import Blend
from adaprl.rows import Rows
from adaprl.saved import SavedModel, constructor
from benchmarks.own_data import models
from benchmarks.own_data.contest import TunedCandidate, ranked
from benchmarks.own_data.problem import TableProblem

MOST_SEEDS = 3
TILTS = (0.0, 0.5, 1.0)  # from even shares to the winner alone


class Part(NamedTuple):
    finalist: TunedCandidate
    share: float
    seeds: int


def choose(finalists: list[TunedCandidate], problem: TableProblem, metric: str) -> list[Part]:
    """The winner, the best network and boosting, in the most even shares that validation allows.

    An even mix is hard to beat, and a small validation part often picks the wrong winner. So a mix
    gives way only if it trails the best one by over a standard error.
    """
    order = ranked(finalists)
    names = {order[0].name, next(each.name for each in order if each.is_network), "boosting"}
    mixed = [each for each in order if each.name in names]
    seeds = 1 if problem.is_sampled else MOST_SEEDS

    def mix(tilt: float) -> list[Part]:
        shares = [(each, (1 - tilt) / len(mixed) + tilt * (each is order[0])) for each in mixed]
        return [Part(each, share, min(seeds, len(each.fits))) for each, share in shares if share]

    X, y, weight = problem.validation
    mixes = list(map(mix, TILTS))
    predictions = np.stack([as_tested(parts, problem).predict(X) for parts in mixes])
    losses = models.losses(predictions, y, metric) * (1 if weight is None else weight)
    behind = losses - losses[losses.mean(axis=1).argmin()]
    return mixes[np.argmax(behind.mean(axis=1) <= behind.std(axis=1) / np.sqrt(len(y)))]


def as_tested(parts: list[Part], problem: TableProblem) -> Blend:
    """From the contest's own fits, which have seen the training rows alone."""
    members = [fit.model for part in parts for fit in part.finalist.fits[: part.seeds]]
    shares = [part.share / part.seeds for part in parts for _ in range(part.seeds)]
    return Blend.of_fitted(members, shares, bool(problem.everything.y.min() >= 0))


def refitted(tested: Blend, problem: TableProblem) -> SavedModel:
    rows = problem.everything
    members = [models.refit(member, rows) for member in tested.members_]
    # A refitted σ is another function, which the held-out errors would not calibrate.
    sigmas = list(map(models.storable, tested.sigma_members_))
    blend = Blend.of_fitted(members, tested.shares, tested.non_negative, sigmas)
    sizes = np.concatenate([_error_sizes(tested, x) for x in (problem.validation, problem.test)])
    target, errors = problem.account["target"], conformal.summarise(sizes)
    return SavedModel(blend, target, problem.kinds, problem.units, errors)


def _error_sizes(blend: Blend, rows: Rows) -> pd.Series:
    scores = SavedModel(blend, "", {}).score(rows.X)
    return (scores["prediction"] - rows.y).abs() / scores.get("sigma", 1.0)


def describe(parts: list[Part]) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "title": each.title, "share": share, "seeds": seeds}
        | {"constructor": constructor(each.fits[0].model)}
        for each, share, seeds in parts
    ]
