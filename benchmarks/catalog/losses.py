"""The loss terms: those that lead a method, and those that are added to one."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adaprl import gaussian_nll, pairwise_loss, rivals
from adaprl.loss import stacked_pairwise_loss
from adaprl.objective import Step
from adaprl.pointwise import pointwise_loss, weighted_mean
from adaprl.samples import Samples
from adaprl.sparsity import draw_groups
from benchmarks.core.method import Loss, Stacking, Term
from benchmarks.core.protocol import Grid, TrainingProtocol, Values


def _is_stacked(step: Step) -> bool:
    """Return whether the step's predictions have a leading axis of networks."""
    return step.prediction.dim() > step.target.dim()


def _pointwise(base: str, step: Step, settings: Values) -> Tensor:
    return pointwise_loss(
        step.prediction,
        step.target,
        base=base,
        weight=step.weight,
        huber_delta=settings.get("huber_delta", 1.0),
        stacked=_is_stacked(step),
    )


def _pairwise(step: Step, settings: Values, variance: Tensor | None) -> Tensor:
    alpha, sparsity, target = settings["alpha"], settings["sparsity"], step.target
    if not isinstance(alpha, Tensor) and alpha == 0:
        return step.prediction.new_zeros(step.prediction.shape[: -target.dim()])
    given = step.prediction, target, variance
    form = {key: settings[key] for key in ("kind", "threshold")}
    if not _is_stacked(step):
        return alpha * pairwise_loss(*given, **form, sparsity=sparsity, generator=step.generator)
    groups = None
    if sparsity:
        rows = _rows(target)
        groups = draw_groups(rows.numel(), sparsity, step.generator, target.device).view(rows)
    return alpha * stacked_pairwise_loss(*given, **form, groups=groups)


def _rows(target: Tensor) -> torch.Size:
    """Return the axes along which values are paired: all but the last, which lists the targets."""
    return target.shape[:-1] or target.shape


def _adaprl(step: Step, settings: Values) -> Tensor:
    return _pairwise(step, settings, step.variance)


def _shuffled(step: Step, settings: Values) -> Tensor:
    """Compute AdaPRL with each target's variances shuffled within the batch."""
    assert step.variance is not None
    count = _rows(step.target).numel()
    rows = step.variance.reshape(-1, count, step.target.numel() // count)
    order = torch.randperm(count, generator=step.generator).to(rows.device, non_blocking=True)
    return _pairwise(step, settings, rows[:, order].view(step.variance.shape))


def _added_l1(step: Step, settings: Values) -> Tensor:
    return settings["l1_weight"] * _pointwise("l1", step, settings)


def _confident_l1(step: Step, settings: Values) -> Tensor:
    """Compute L1, weighting each value by the confidence that AdaPRL derives from its variance."""
    assert step.variance is not None
    rows = tuple(range(-step.target.dim(), 0))[: len(_rows(step.target))]
    high, low = step.variance.amax(rows, keepdim=True), step.variance.amin(rows, keepdim=True)
    confidence = torch.where(high > low, 2 * (high - step.variance) / (high - low), 1.0)
    errors = confidence * (step.prediction - step.target).abs()
    return settings["l1_weight"] * weighted_mean(errors, None, step.weight, _is_stacked(step))


def _inverse_variance(step: Step, _: Values) -> Tensor:
    assert step.variance is not None
    precision = step.variance.reciprocal()
    precision = precision / precision.mean(tuple(range(-step.target.dim(), 0)), keepdim=True)
    errors = precision * (step.prediction - step.target).square()
    return weighted_mean(errors, None, step.weight, _is_stacked(step))


def _l1_grid(protocol: TrainingProtocol) -> Grid:
    if protocol.equal_trials:
        return {"l1_weight": protocol.alphas}
    return _ranging("l1_weight", protocol.alphas[0], protocol.alphas[-1])(protocol)


def _ranksim(step: Step, settings: Values) -> Tensor:
    assert step.features is not None
    return settings["ranksim_weight"] * rivals.ranksim_loss(
        step.features,
        step.target,
        interpolation=settings["ranksim_lambda"],
        generator=step.generator,
        stacked=_is_stacked(step),
    )


def _ordinal_entropy(step: Step, settings: Values) -> Tensor:
    assert step.features is not None
    loss = rivals.ordinal_entropy_loss(step.features, step.target, stacked=_is_stacked(step))
    return settings["entropy_weight"] * loss


def _beta_nll(step: Step, settings: Values) -> Tensor:
    assert step.own_variance is not None
    given = step.prediction, step.target, step.own_variance
    return gaussian_nll(
        *given, weight=step.weight, beta=settings["beta"], stacked=_is_stacked(step)
    )


def _gar(step: Step, settings: Values) -> Tensor:
    given, alpha = (step.prediction, step.target), settings["gar_alpha"]
    return rivals.gar_loss(*given, alpha=alpha, weight=step.weight, stacked=_is_stacked(step))


def _barron(step: Step, _: Values) -> Tensor:
    given = step.prediction, step.target
    return step.modules["barron"](*given, weight=step.weight, stacked=_is_stacked(step))


def _hl_gauss(step: Step, _: Values) -> Tensor:
    given = step.outputs, step.head_target
    return step.modules["hl-gauss"](*given, weight=step.weight, stacked=_is_stacked(step))


def _fredf(step: Step, settings: Values) -> Tensor:
    given = step.prediction, step.target
    return rivals.fredf_loss(*given, share=settings["fredf_share"], stacked=_is_stacked(step))


def _dbloss(step: Step, settings: Values) -> Tensor:
    given = step.prediction, step.target
    return rivals.db_loss(*given, beta=settings["dbloss_beta"], stacked=_is_stacked(step))


def _ps(step: Step, settings: Values) -> Tensor:
    assert step.last_weight is not None
    given = step.prediction, step.target, step.last_weight
    return rivals.ps_loss(*given, strength=settings["ps_weight"], stacked=_is_stacked(step))


def _time_o1(step: Step, settings: Values) -> Tensor:
    given, share = (step.prediction, step.target), settings["time_o1_share"]
    return step.modules["time-o1"](*given, share=share, stacked=_is_stacked(step))


def _fit_time_o1(settings: Values, _: Tensor, training: Samples) -> rivals.TimeO1:
    targets = (training.batch(rows).target for rows in torch.arange(len(training)).split(1024))
    return rivals.TimeO1(targets, settings["time_o1_share"], settings["time_o1_kept"])


def _fit_hl_gauss(settings: Values, labels: Tensor, _: Samples) -> rivals.HLGauss:
    bins, smoothing = settings["bins"], settings.get("smoothing", 0.75)
    padding = min(math.ceil(3 * smoothing), (bins - 1) // 2)
    return rivals.HLGauss(float(labels.min()), float(labels.max()), bins, smoothing, padding)


def _hl_gauss_grid(protocol: TrainingProtocol) -> Grid:
    if protocol.equal_trials:
        return {"smoothing": (0.75, 2.0, 6.0), "bins": (64,)}
    return {"bins": (16, 32, 64, 128, 256)}


def _placebo_grid(protocol: TrainingProtocol) -> Grid:
    """Return random streams: one for each of AdaPRL's trials, or one for all equal trials."""
    count = 1 if protocol.equal_trials else _trials(protocol)
    return {"stream": [f"s{number}" for number in range(1, count + 1)]}


def _pairwise_grid(protocol: TrainingProtocol) -> Grid:
    return {
        "alpha": protocol.alphas,
        "kind": protocol.kinds,
        "threshold": protocol.thresholds,
        "sparsity": (0.0,),
    }


def _trials(protocol: TrainingProtocol) -> int:
    """Return AdaPRL's number of trials. Other losses get as many, to be tuned just as hard."""
    return len(protocol.alphas) * len(protocol.kinds) * len(protocol.thresholds)


def _ranging(
    key: str, low: float, high: float, spacing: Callable = np.geomspace, **fixed: Any
) -> Callable[[TrainingProtocol], Grid]:
    """Return the grid of a setting that takes as many values as AdaPRL has trials."""
    others = {name: (value,) for name, value in fixed.items()}
    return lambda protocol: {key: _spaced(spacing, low, high, _trials(protocol)), **others}


@cache
def _spaced(spacing: Callable, low: float, high: float, count: int) -> tuple[float, ...]:
    return tuple(float(f"{value:.3g}") for value in spacing(low, high, count))


def _pairwise_term(title: str, loss: Loss, **needs: Any) -> Term:
    stacking = Stacking("alpha", ("kind", "threshold", "sparsity"))
    return Term(title, loss, _pairwise_grid, widens=True, stacking=stacking, **needs)


def _weighted(title: str, loss: Loss, weight: str, grid: Callable, **more: Any) -> Term:
    """Return a term with one setting, whose grid may be widened."""
    return Term(title, loss, grid, widens=True, stacking=Stacking(weight), **more)


def _ranged(title: str, loss: Loss, weight: str, low: float, high: float, **more: Any) -> Term:
    """Return a term whose one setting is a share, on an even grid."""
    grid = _ranging(weight, low, high, np.linspace)
    return Term(title, loss, grid, stacking=Stacking(weight), **more)


_l2 = partial(_pointwise, "l2")
_huber = partial(_pointwise, "huber")
LEADING_TERMS = {
    "l2": Term("L2", _l2, stacking=Stacking()),
    "l1": Term("L1", partial(_pointwise, "l1"), stacking=Stacking()),
    "huber": Term(
        "Huber", _huber, lambda _: {"huber_delta": (1.0,)}, stacking=Stacking("huber_delta")
    ),
    "huber-tuned": _weighted(
        "Huber, δ tuned", _huber, "huber_delta", _ranging("huber_delta", 0.25, 4)
    ),
    "barron": Term("Barron", _barron, module=lambda *_: rivals.BarronLoss(), stacking=Stacking()),
    "gar": _weighted("GAR", _gar, "gar_alpha", _ranging("gar_alpha", 0.1, 10)),
    "beta-nll": _ranged("β-NLL", _beta_nll, "beta", 0, 1, gaussian=True),
    "fredf": _ranged("FreDF", _fredf, "fredf_share", 0.5, 0.9, only="series"),
    "time-o1": Term(
        "Time-o1",
        _time_o1,
        _ranging("time_o1_share", 0.5, 1, np.linspace, time_o1_kept=1.0),
        only="series",
        module=_fit_time_o1,
        stacking=Stacking("time_o1_share", ("time_o1_kept",)),
    ),
    "ps": _weighted(
        "PS", _ps, "ps_weight", _ranging("ps_weight", 1, 10), last_weight=True, only="series"
    ),
    "dbloss": _ranged("DBLoss", _dbloss, "dbloss_beta", 0.1, 0.9, only="series"),
    "hl-gauss": Term(
        "HL-Gauss",
        _hl_gauss,
        _hl_gauss_grid,
        module=_fit_hl_gauss,
        head=True,
        stacking=Stacking(shared=("bins", "smoothing")),
    ),
    "inverse-variance": Term(
        "L2 weighted by 1/σ²", _inverse_variance, auxiliary=True, stacking=Stacking()
    ),
    "placebo": Term("Placebo", _l2, _placebo_grid, stacking=Stacking()),
    "l2-pair": Term("Two L2 networks", _l2, networks=2, stacking=Stacking()),
}

ADDED_TERMS = {
    "prl": _pairwise_term("PRL", partial(_pairwise, variance=None)),
    "adaprl": _pairwise_term("AdaPRL", _adaprl, auxiliary=True),
    "adaprl-head": _pairwise_term("AdaPRL, one network", _adaprl, auxiliary=True, on_features=True),
    "shuffled": _pairwise_term("AdaPRL, σ shuffled", _shuffled, auxiliary=True),
    "l1": _weighted("L1", _added_l1, "l1_weight", _l1_grid),
    "sigma-l1": _weighted("σ-weighted L1", _confident_l1, "l1_weight", _l1_grid, auxiliary=True),
    "ranksim": Term(
        "RankSim",
        _ranksim,
        lambda protocol: {"ranksim_weight": protocol.rival_weights, "ranksim_lambda": (2.0,)},
        widens=True,
        features=True,
        stacking=Stacking("ranksim_weight", ("ranksim_lambda",)),
    ),
    "ordinal-entropy": _weighted(
        "Ordinal Entropy",
        _ordinal_entropy,
        "entropy_weight",
        lambda protocol: {"entropy_weight": protocol.rival_weights},
        features=True,
    ),
}
