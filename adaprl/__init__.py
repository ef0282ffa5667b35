"""An exact O(n log n) AdaPRL loss, and what is needed to train with it."""

from importlib import import_module
from typing import Any

from adaprl.loss import AdaPRLLoss, pairwise_loss
from adaprl.uncertainty import GaussianHead, gaussian_nll

__all__ = ["AdaPRLLoss", "AdaPRLRegressor", "GaussianHead", "gaussian_nll", "pairwise_loss"]


def __getattr__(name: str) -> Any:
    # The estimators pull in scikit-learn, which a user of the loss alone should not wait for.
    if name == "AdaPRLRegressor":
        return import_module("adaprl.estimator").AdaPRLRegressor
    if name in ("pdl", "rivals"):
        return import_module(f"adaprl.{name}")
    raise AttributeError(f"module 'adaprl' has no attribute {name!r}")
