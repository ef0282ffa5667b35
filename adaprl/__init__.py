"""An exact O(n log n) AdaPRL loss, and what is needed to train with it."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adaprl.estimator import AdaPRLRegressor
    from adaprl.gains import paired_gain
    from adaprl.loss import AdaPRLLoss, pairwise_loss
    from adaprl.saved import load
    from adaprl.uncertainty import GaussianHead, VarianceHead, gaussian_nll

__all__ = [
    "AdaPRLLoss",
    "AdaPRLRegressor",
    "GaussianHead",
    "VarianceHead",
    "gaussian_nll",
    "load",
    "paired_gain",
    "pairwise_loss",
]
# The loss should not wait for scikit-learn, nor saved trees for torch.
_ON_FIRST_USE = {
    "estimator": ["AdaPRLRegressor"],
    "gains": ["paired_gain"],
    "loss": ["AdaPRLLoss", "pairwise_loss"],
    "saved": ["load"],
    "uncertainty": ["GaussianHead", "VarianceHead", "gaussian_nll"],
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"adaprl.{module}"), name))
    if name.isidentifier() and find_spec(f"adaprl.{name}"):
        return import_module(f"adaprl.{name}")
    raise AttributeError(f"module 'adaprl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
