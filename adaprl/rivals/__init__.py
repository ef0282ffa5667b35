"""Other regression losses, for comparison with AdaPRL. β-NLL is ``adaprl.gaussian_nll(beta=)``."""

from adaprl.rivals.fredf import fredf_loss
from adaprl.rivals.gar import gar_loss
from adaprl.rivals.hl_gauss import HLGauss
from adaprl.rivals.ordinal_entropy import ordinal_entropy_loss
from adaprl.rivals.ranksim import ranksim_loss

__all__ = ["HLGauss", "fredf_loss", "gar_loss", "ordinal_entropy_loss", "ranksim_loss"]
