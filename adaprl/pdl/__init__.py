"""Pairwise Difference Learning: scikit-learn meta-estimators that learn from pairs of rows."""

from adaprl.pdl.classifier import ClassUncertainty, PairwiseDifferenceClassifier
from adaprl.pdl.regressor import PairwiseDifferenceRegressor
from adaprl.pdl.transformer import PDCDataTransformer
from adaprl.pdl.weights import WEIGHTING_METHODS

__all__ = [
    "WEIGHTING_METHODS",
    "ClassUncertainty",
    "PDCDataTransformer",
    "PairwiseDifferenceClassifier",
    "PairwiseDifferenceRegressor",
]
