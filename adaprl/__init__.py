"""An exact O(n log n) AdaPRL loss, and what is needed to train with it."""

from importlib import import_module
from typing import Any

from adaprl.loss import AdaPRLLoss, pairwise_loss
from adaprl.uncertainty import GaussianHead, VarianceHead, gaussian_nll

__all__ = [
    "AdaPRLLoss",
    "AdaPRLRegressor",
    "GaussianHead",
    "VarianceHead",
    "gaussian_nll",
    "load",
    "pairwise_loss",
]
# These pull in scikit-learn, which a user of the loss alone should not wait for.
_ON_FIRST_USE = {"AdaPRLRegressor": "adaprl.estimator", "load": "adaprl.saved"}


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(import_module(_ON_FIRST_USE[name]), name)
    if name in ("pdl", "rivals"):
        return import_module(f"adaprl.{name}")
    raise AttributeError(f"module 'adaprl' has no attribute {name!r}")
