"""Other regression losses, for comparison with AdaPRL. β-NLL is ``adaprl.gaussian_nll(beta=)``."""

from adaprl.rivals.features import ordinal_entropy_loss, ranksim_loss
from adaprl.rivals.forecasting import TimeO1, db_loss, fredf_loss, ps_loss
from adaprl.rivals.regression import BarronLoss, HLGauss, gar_loss

__all__ = [
    "BarronLoss",
    "HLGauss",
    "TimeO1",
    "db_loss",
    "fredf_loss",
    "gar_loss",
    "ordinal_entropy_loss",
    "ps_loss",
    "ranksim_loss",
]
