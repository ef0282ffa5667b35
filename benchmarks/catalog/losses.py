"""The loss terms: those that lead a method, and those that are added to one."""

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
from benchmarks.core.method import Stacking, Term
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


def _confident_l1(step: Step, settings: Values) -> Tensor:
    """Compute L1, weighting each value by the confidence that AdaPRL derives from its variance."""
    assert step.variance is not None
    rows = step.variance.flatten(0, max(0, step.variance.dim() - 2))
    high, low = rows.amax(dim=0), rows.amin(dim=0)
    confidence = torch.where(high > low, 2 * (high - step.variance) / (high - low), 1.0)
    errors = confidence * (step.prediction - step.target).abs()
    return settings["l1_weight"] * weighted_mean(errors, None, step.weight)


def _inverse_variance(step: Step, _: Values) -> Tensor:
    assert step.variance is not None
    precision = step.variance.reciprocal()
    errors = precision / precision.mean() * (step.prediction - step.target).square()
    return weighted_mean(errors, None, step.weight)


def _l1_grid(protocol: TrainingProtocol) -> Grid:
    return _ranging("l1_weight", protocol.alphas[0], protocol.alphas[-1])(protocol)


def _ranksim(step: Step, settings: Values) -> Tensor:
    assert step.features is not None
    return settings["ranksim_weight"] * rivals.ranksim_loss(
        step.features,
        step.target,
        interpolation=settings["ranksim_lambda"],
        generator=step.generator,
    )


def _ordinal_entropy(step: Step, settings: Values) -> Tensor:
    assert step.features is not None
    return settings["entropy_weight"] * rivals.ordinal_entropy_loss(step.features, step.target)


def _beta_nll(step: Step, settings: Values) -> Tensor:
    assert step.own_variance is not None
    given = step.prediction, step.target, step.own_variance
    return gaussian_nll(
        *given, weight=step.weight, beta=settings["beta"], stacked=_is_stacked(step)
    )


def _gar(step: Step, settings: Values) -> Tensor:
    given, alpha = (step.prediction, step.target), settings["gar_alpha"]
    return rivals.gar_loss(*given, alpha=alpha, weight=step.weight, stacked=_is_stacked(step))


def _fredf(step: Step, settings: Values) -> Tensor:
    return rivals.fredf_loss(step.prediction, step.target, share=settings["fredf_share"])


def _dbloss(step: Step, settings: Values) -> Tensor:
    return rivals.db_loss(step.prediction, step.target, beta=settings["dbloss_beta"])


def _ps(step: Step, settings: Values) -> Tensor:
    assert step.last_weight is not None
    strength = settings["ps_weight"]
    return rivals.ps_loss(step.prediction, step.target, step.last_weight, strength=strength)


def _fit_time_o1(settings: Values, _: Tensor, training: Samples) -> rivals.TimeO1:
    targets = (training.batch(rows).target for rows in torch.arange(len(training)).split(256))
    return rivals.TimeO1(targets, settings["time_o1_share"], settings["time_o1_kept"])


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


def _pairwise_term(title: str, loss: Callable[[Step, Values], Tensor], **needs: Any) -> Term:
    stacking = Stacking("alpha", ("kind", "threshold", "sparsity"))
    return Term(title, loss, _pairwise_grid, widens=True, stacking=stacking, **needs)


_on_forecasts = partial(Term, forecasts_only=True)
LEADING_TERMS = {
    "l2": Term("L2", partial(_pointwise, "l2"), stacking=Stacking()),
    "l1": Term("L1", partial(_pointwise, "l1"), stacking=Stacking()),
    "huber": Term(
        "Huber",
        partial(_pointwise, "huber"),
        lambda _: {"huber_delta": (1.0,)},
        stacking=Stacking("huber_delta"),
    ),
    "huber-tuned": Term(
        "Huber, δ tuned",
        partial(_pointwise, "huber"),
        _ranging("huber_delta", 0.25, 4),
        widens=True,
        stacking=Stacking("huber_delta"),
    ),
    "barron": Term(
        "Barron",
        lambda step, _: step.modules["barron"](step.prediction, step.target, weight=step.weight),
        module=lambda *_: rivals.BarronLoss(),
    ),
    "gar": Term(
        "GAR", _gar, _ranging("gar_alpha", 0.1, 10), widens=True, stacking=Stacking("gar_alpha")
    ),
    "beta-nll": Term(
        "β-NLL",
        _beta_nll,
        _ranging("beta", 0, 1, np.linspace),
        gaussian=True,
        stacking=Stacking("beta"),
    ),
    "fredf": _on_forecasts("FreDF", _fredf, _ranging("fredf_share", 0.5, 0.9, np.linspace)),
    "time-o1": _on_forecasts(
        "Time-o1",
        lambda step, _: step.modules["time-o1"](step.prediction, step.target),
        _ranging("time_o1_share", 0.5, 1, np.linspace, time_o1_kept=1.0),
        module=_fit_time_o1,
    ),
    "ps": _on_forecasts("PS", _ps, _ranging("ps_weight", 1, 10), widens=True, last_weight=True),
    "dbloss": _on_forecasts("DBLoss", _dbloss, _ranging("dbloss_beta", 0.1, 0.9, np.linspace)),
    "hl-gauss": Term(
        "HL-Gauss",
        lambda step, _: step.modules["hl-gauss"](
            step.outputs, step.head_target, weight=step.weight
        ),
        lambda _: {"bins": (16, 32, 64, 128, 256)},
        module=lambda settings, labels, _: rivals.HLGauss(
            float(labels.min()), float(labels.max()), settings["bins"]
        ),
        head=True,
    ),
    "inverse-variance": Term("L2 weighted by 1/σ²", _inverse_variance, auxiliary=True),
    "placebo": Term(
        "Placebo",
        partial(_pointwise, "l2"),
        lambda protocol: {"stream": [f"s{number}" for number in range(1, _trials(protocol) + 1)]},
        stacking=Stacking(),
    ),
}

ADDED_TERMS = {
    "prl": _pairwise_term("PRL", partial(_pairwise, variance=None)),
    "adaprl": _pairwise_term("AdaPRL", _adaprl, auxiliary=True),
    "adaprl-head": _pairwise_term("AdaPRL, one network", _adaprl, auxiliary=True, on_features=True),
    "shuffled": _pairwise_term("AdaPRL, σ shuffled", _shuffled, auxiliary=True),
    "l1": Term(
        "L1",
        lambda step, settings: settings["l1_weight"] * _pointwise("l1", step, settings),
        _l1_grid,
        widens=True,
        stacking=Stacking("l1_weight"),
    ),
    "sigma-l1": Term("σ-weighted L1", _confident_l1, _l1_grid, widens=True, auxiliary=True),
    "ranksim": Term(
        "RankSim",
        _ranksim,
        lambda protocol: {"ranksim_weight": protocol.rival_weights, "ranksim_lambda": (2.0,)},
        widens=True,
        features=True,
    ),
    "ordinal-entropy": Term(
        "Ordinal Entropy",
        _ordinal_entropy,
        lambda protocol: {"entropy_weight": protocol.rival_weights},
        widens=True,
        features=True,
    ),
}
