"""Ordinal Entropy (Zhang et al., arXiv 2301.08915), in its age-estimation form."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from adaprl.checks import check_features
from adaprl.pointwise import widen

_SQUARED_DISTANCE_FLOOR = 1e-12


def ordinal_entropy_loss(features: Tensor, target: Tensor) -> Tensor:
    """Tightness less diversity, for features (B, d) and labels (B,); add it with a weight.

    Samples with the same label are drawn to their centre, and centres are pushed apart by the
    distance of their labels. A term with nothing to average is 0, where the authors' code gives
    NaN (all labels distinct) or an error (all labels equal).
    """
    check_features(features, target)
    features = widen(features)
    labels, group, sizes = torch.unique(target, return_inverse=True, return_counts=True)
    sums = features.new_zeros(len(labels), features.shape[1]).index_add(0, group, features)
    centres = normalize(sums / sizes[:, None], dim=1)

    squared = (normalize(features, dim=1) - centres.index_select(0, group)).square().sum(dim=1)
    apart = squared[squared > _SQUARED_DISTANCE_FLOOR].sqrt()
    tightness = apart.sum() / max(1, len(apart))
    return tightness - _diversity(centres, labels.to(features.dtype))


def _diversity(centres: Tensor, labels: Tensor) -> Tensor:
    count = len(labels)
    if count < 2:
        return centres.sum() * 0
    # Labels are sorted, so the clamp leaves each pair once.
    gaps = labels[None, :] - labels[:, None]
    weight = (gaps - labels.diff().min()).clamp_(min=0).div_(labels[-1] - labels[0])
    lengths = centres.square().sum(dim=1)
    with torch.autocast(centres.device.type, enabled=False):
        squared = torch.addmm(lengths[:, None] + lengths[None, :], centres, centres.T, alpha=-2)
    distance = squared.clamp(min=_SQUARED_DISTANCE_FLOOR).sqrt()
    return (weight * distance).sum() / (count * (count - 1) / 2)
