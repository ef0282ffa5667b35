"""Spot a column that gives the target away."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

_MOST_ROWS = 20_000
_TELLING_R2 = 0.95
_FEW_VALUES = 10
# So many exceptions were due that chance cannot explain finding none.
_EXCEPTIONS_DUE = 30


def leak_warnings(features: pd.DataFrame, target: pd.Series) -> list[str]:
    rows = np.random.default_rng(0).permutation(len(target))[:_MOST_ROWS]
    features, target = features.iloc[rows], target.iloc[rows]
    # On ranks, a flag for "spent anything" shows as clearly as a copy of the amount.
    ranks = rankdata(target)
    warnings = []
    for name, column in features.items():
        share = _share_explained(column, ranks)
        if share >= _TELLING_R2:
            finding = f"alone it explains {share:.0%} of the variance in the target's ranks"
        elif not (finding := _settles_target(column, target)):
            continue
        warnings.append(
            f"Column {name!r} may give the target away: {finding}. If it is not known at the "
            "time of a prediction, leave it out with --drop."
        )
    return warnings


def _share_explained(column: pd.Series, ranks: np.ndarray) -> float:
    """The R² of a small tree on this column, fitted on half the rows and scored on the rest."""
    half = len(ranks) // 2
    if np.ptp(ranks[half:]) == 0:
        return 0.0
    codes = pd.Series(pd.factorize(column, sort=True)[0])
    if column.dtype == object:
        means = pd.Series(ranks[:half]).groupby(codes[:half]).mean()
        codes = codes.map(means).fillna(ranks[:half].mean())
    values = codes.to_numpy()[:, None]
    tree = DecisionTreeRegressor(max_leaf_nodes=32, random_state=0).fit(values[:half], ranks[:half])
    return r2_score(ranks[half:], tree.predict(values[half:]))


def _settles_target(column: pd.Series, target: pd.Series) -> str:
    """Describe a value of the column that always comes with the target's commonest value."""
    if column.nunique() > _FEW_VALUES:
        return ""
    usual = target.mode().iloc[0]
    unusual = target != usual
    for value, rows in unusual.groupby(column, dropna=False):
        if not rows.any() and len(rows) * unusual.mean() >= _EXCEPTIONS_DUE:
            shown = "missing" if pd.isna(value) else f"{value:g}" if type(value) is float else value
            return f"wherever it is {shown}, the target is {usual:g}"
    return ""
