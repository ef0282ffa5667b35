"""The analysis of an A/B test: each arm's mean against the control's."""

import math
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.errors import UserError
from benchmarks.stats.bootstrap import CONFIDENCE

MAX_ARMS = 20
MIN_ROWS_PER_ARM = 2
# Below this many rows, or non-zero values, a skewed mean is far from normal.
FEW_ROWS = 30


@dataclass(frozen=True)
class _Arm:
    label: str
    rows: int
    nonzero_rows: int
    mean: float
    std: float

    @property
    def standard_error(self) -> float:
        return self.std / math.sqrt(self.rows)

    def summary(self) -> dict[str, Any]:
        return {"label": self.label, "rows": self.rows, "mean": self.mean, "std": self.std}


def analyse(groups: pd.Series, values: pd.Series, control: str) -> dict[str, Any]:
    """Compare the mean of `values` in each arm with the control's; one row is one user.

    Labels match whatever their case and spacing. Rows without a label or a value are left out.
    The result is ready for JSON, with None for what is undefined:

    - `confidence`: 0.95, the level of every interval.
    - `rows`: the number of rows used. `left_out`: {reason: count}, without zero counts.
    - `control`: {`label`, `rows`, `mean`, `std`}.
    - `arms`: the other arms, sorted by label. Each has the control's four keys, and
      - `difference`, `difference_interval`: mean − control mean, and Welch's [low, high];
      - `relative_change`: difference / |control mean|, as a fraction (0.05 is +5%), so that a
        rise is positive for a negative mean too; None if the control mean is zero;
      - `relative_interval`: Fieller's [low, high]; None if the control mean cannot be told from
        zero, since the interval is then unbounded;
      - `p_value`: Welch's, two-sided; `p_value_holm`: the same, adjusted for the number of arms.
      Intervals and p-values are None if neither the arm's values nor the control's vary.
    - `notes`: sentences that qualify the result.
    """
    if len(groups) != len(values):
        raise ValueError(f"groups has {len(groups)} rows, but values has {len(values)}.")
    numbers = _as_numbers(values)
    labels = groups.astype("string").reset_index(drop=True)
    keys = labels.map({label: label_key(label) or None for label in labels.dropna().unique()})
    has_group, has_value = keys.notna().to_numpy(), ~np.isnan(numbers)

    arms = _summarise_arms(labels, keys, numbers, label_key(control), str(groups.name or "group"))
    baseline = arms.pop(label_key(control))
    comparisons = [_compare(arm, baseline) for arm in arms.values()]
    _add_holm_p_values(comparisons)
    left_out = {"no group": (~has_group).sum(), "no value": (has_group & ~has_value).sum()}
    return {
        "confidence": CONFIDENCE,
        "rows": int((has_group & has_value).sum()),
        "left_out": {reason: int(count) for reason, count in left_out.items() if count},
        "control": baseline.summary(),
        "arms": comparisons,
        "notes": _notes(baseline, list(arms.values()), comparisons),
    }


def label_key(label: str) -> str:
    return "".join(unicodedata.normalize("NFKC", label).split()).casefold()


def _as_numbers(values: pd.Series) -> np.ndarray:
    name = values.name or "value"
    if not pd.api.types.is_numeric_dtype(values):
        raise UserError(f"Column {name!r} does not hold numbers. Name one that does with --value.")
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    if (np.abs(numbers) > 1e100).any():
        raise UserError(f"Column {name!r} holds infinite values, or ones over 1e100. Remove them.")
    return numbers


def _summarise_arms(
    labels: pd.Series, keys: pd.Series, numbers: np.ndarray, control_key: str, column: str
) -> dict[str, _Arm]:
    arm_keys = sorted(keys.dropna().unique())
    if len(arm_keys) > MAX_ARMS:
        raise UserError(
            f"Column {column!r} has {len(arm_keys):,} different labels, and the limit is "
            f"{MAX_ARMS} arms. --group should name the column that says which arm a user was in."
        )
    members = {key: (keys == key).to_numpy(dtype=bool, na_value=False) for key in arm_keys}
    spellings = {key: " ".join(labels[rows].mode()[0].split()) for key, rows in members.items()}
    found = ", ".join(map(repr, spellings.values())) or "none"
    if len(members) < 2:
        raise UserError(f"A test needs at least two arms. Labels in column {column!r}: {found}.")
    if control_key not in members:
        raise UserError(f"--control matches no label in column {column!r}. Its labels: {found}.")
    return {key: _summarise(spellings[key], numbers[rows]) for key, rows in members.items()}


def _summarise(label: str, numbers: np.ndarray) -> _Arm:
    # Sorted, so that the order of the rows cannot change the last digits.
    numbers = np.sort(numbers[~np.isnan(numbers)])
    if len(numbers) < MIN_ROWS_PER_ARM:
        raise UserError(
            f"Arm {label!r} has too few rows with a value: {len(numbers)}, and each arm needs "
            f"at least {MIN_ROWS_PER_ARM}. The table should have one row per user."
        )
    is_constant = numbers[0] == numbers[-1]
    std = 0.0 if is_constant else float(numbers.std(ddof=1))
    mean = math.fsum(numbers) / len(numbers)
    if abs(mean) <= np.finfo(float).eps * np.abs(numbers).mean():
        mean = 0.0  # 0.1 + 0.2 − 0.3 is rounding, not a mean to divide by.
    return _Arm(label, len(numbers), int(np.count_nonzero(numbers)), mean, std)


def _compare(arm: _Arm, control: _Arm) -> dict[str, Any]:
    difference = arm.mean - control.mean
    comparison = arm.summary() | {
        "difference": difference,
        "difference_interval": None,
        "relative_change": difference / abs(control.mean) if control.mean else None,
        "relative_interval": None,
        "p_value": None,
        "p_value_holm": None,
    }
    error = math.hypot(arm.standard_error, control.standard_error)
    if error == 0:
        return comparison
    freedom = 1 / sum((a.standard_error / error) ** 4 / (a.rows - 1) for a in (arm, control))
    quantile = float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom))
    return comparison | {
        "difference_interval": [difference - quantile * error, difference + quantile * error],
        "relative_interval": _fieller_interval(arm, control, quantile),
        "p_value": float(2 * stats.t.sf(abs(difference) / error, freedom)),
    }


def _fieller_interval(arm: _Arm, control: _Arm, quantile: float) -> list[float] | None:
    """Bound the ratios r for which a t-test accepts arm mean = r × control mean.

    With Welch's quantile, the interval excludes no change exactly when his test rejects.
    """
    if abs(control.mean) <= quantile * control.standard_error:
        return None
    ratio = arm.mean / control.mean
    arm_margin = quantile * arm.standard_error / control.mean
    control_margin = quantile * control.standard_error / control.mean
    shrink = 1 - control_margin**2
    half_width = math.hypot(ratio * control_margin, math.sqrt(shrink) * arm_margin)
    ratios = ((ratio - half_width) / shrink, (ratio + half_width) / shrink)
    return sorted((bound - 1) * math.copysign(1, control.mean) for bound in ratios)


def _add_holm_p_values(comparisons: list[dict[str, Any]]) -> None:
    tested = [comparison for comparison in comparisons if comparison["p_value"] is not None]
    adjusted = 0.0
    for rank, comparison in enumerate(sorted(tested, key=lambda c: c["p_value"])):
        adjusted = max(adjusted, min(1.0, (len(tested) - rank) * comparison["p_value"]))
        comparison["p_value_holm"] = adjusted


def _notes(control: _Arm, arms: list[_Arm], comparisons: list[dict[str, Any]]) -> list[str]:
    notes = []
    tested = [comparison for comparison in comparisons if comparison["p_value"] is not None]
    if len(arms) > 1:
        notes.append(
            f"{len(arms)} arms are compared with one control, which raises the chance of a false "
            "finding. Each interval and p-value stands alone; Holm's p-value allows for them all."
        )
    if control.mean == 0:
        notes.append(
            "The control mean is zero, so there is no relative change: use the difference."
        )
    elif any(comparison["relative_interval"] is None for comparison in tested):
        notes.append(
            "The control mean cannot be told from zero, so the relative change has no bounded "
            "interval: use the difference."
        )
    if control.mean < 0:
        notes.append(
            "The control mean is negative. Changes are relative to its size, so a rise is positive."
        )
    notes += [
        f"Values vary in neither {comparison['label']!r} nor the control, so there is no test."
        for comparison in comparisons
        if comparison["p_value"] is None
    ]
    if small := [repr(arm.label) for arm in (control, *arms) if arm.nonzero_rows < FEW_ROWS]:
        notes.append(
            f"Fewer than {FEW_ROWS} non-zero values in {', '.join(small)}: intervals and p-values "
            "are rough unless the values are close to normal."
        )
    return notes
