"""Other regression losses, for comparison with AdaPRL. β-NLL is ``adaprl.gaussian_nll(beta=)``."""

from adaprl.rivals.features import ordinal_entropy_loss, ranksim_loss
from adaprl.rivals.forecasting import fredf_loss
from adaprl.rivals.regression import HLGauss, gar_loss

__all__ = ["HLGauss", "fredf_loss", "gar_loss", "ordinal_entropy_loss", "ranksim_loss"]
