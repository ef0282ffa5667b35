"""ETS, Theta and the naive forecasts, for one series at a time.

Each is fitted to the start of a series and run on through the rest. Its states at each step then
give the forecast from any origin, without another fit.
"""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.seasonal import seasonal_decompose
from statsmodels.tsa.stattools import acf

from benchmarks.own_data.series import MANY_ZEROS

# The error, the damped trend and the season.
FORMS = (
    ("add", None, None),
    ("add", "add", None),
    ("add", None, "add"),
    ("add", "add", "add"),
    ("mul", None, "mul"),
    ("mul", "add", "mul"),
)
FEWEST_STEPS, _MOST_STEPS = 10, 1000
_LONGEST_ESTIMATED_SEASON = 12
_SEASONAL_Z = 1.645


class States(NamedTuple):
    """A model's states after each step from `start` on, in multiples of `unit`."""

    level: np.ndarray
    trend: np.ndarray
    seasonal: np.ndarray
    season: int = 1
    damping: float = 1.0
    multiplies: bool = False
    start: int = 0
    unit: float = 1.0

    def forecast(self, origins: np.ndarray, horizon: int) -> np.ndarray:
        """Return forecasts of (origins, horizon), each from the steps before its origin."""
        last, ahead = origins[:, None] - self.start - 1, np.arange(horizon)
        path = self.level[last] + self.trend[last] * np.cumsum(self.damping ** (ahead + 1))
        seasonal = self.seasonal[(last + 1 - self.season + ahead % self.season).clip(0)]
        return self.unit * (path * seasonal if self.multiplies else path + seasonal)


def fit(method: str, values: np.ndarray, known: int, season: int) -> States:
    """Fit "ets", "theta", "last-value", "last-season" or "constant" to the first `known` values."""
    zeros = np.zeros(len(values))
    if method == "constant":
        return States(zeros + values[:known].mean(), zeros, zeros)
    repeated = States(zeros, zeros, values, season if method == "last-season" else 1)
    start = max(0, known - max(_MOST_STEPS, 3 * season))
    values, known = values[start:], known - start
    if method.startswith("last") or not np.ptp(values[:known]):
        return repeated
    unit = float(np.abs(values[:known]).mean())
    season = season if known >= max(2 * season, FEWEST_STEPS + season) else 1
    # The optimiser warns of every short or exactly fitted series, and still gives its best.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        states = {"ets": _ets, "theta": _theta}[method](values / unit, known, season)
    # Where the states are not finite, and only there, the last value stands in.
    failed = ~np.isfinite(states.level + states.trend + states.seasonal)
    if failed[:known].any():
        return repeated
    return states._replace(
        level=np.where(failed, values / unit, states.level),
        trend=np.where(failed, 0, states.trend),
        seasonal=np.where(failed, states.multiplies, states.seasonal),
        start=start,
        unit=unit,
    )


def _ets(values: np.ndarray, known: int, season: int) -> States:
    """Fit ETS. AICc picks the form, with heuristic initial states, which fit ten times quicker."""
    if known < FEWEST_STEPS:
        return _smoothed(values, known, FORMS[0], 1)[0]
    allowed = {None: True, "add": season != 1, "mul": season != 1 and values[:known].min() > 0}

    def aicc(form: tuple) -> float:
        model = _model(values[:known], form, season, initialization_method="heuristic")
        size = 3 + 3 * bool(form[1]) + season * bool(form[2])
        if known <= size + 1:
            return math.inf
        fitted = model.loglike(model.fit(disp=False, return_params=True))
        return np.nan_to_num(2 * size * known / (known - size - 1) - 2 * fitted, nan=math.inf)

    # Among many zeros, a few large values close together would pass for a trend.
    trends = (None,) if np.mean(values[:known] == 0) > MANY_ZEROS else (None, "add")
    best = min((form for form in FORMS if form[1] in trends and allowed[form[2]]), key=aicc)
    return _smoothed(values, known, best, season)[0]


def _smoothed(values: np.ndarray, known: int, form: tuple, season: int) -> tuple[States, float]:
    """Fit one form, and return its states and the level's smoothing weight."""
    _, trend, seasonal = form
    heuristic = seasonal and season > _LONGEST_ESTIMATED_SEASON
    how = "heuristic" if heuristic else "estimated"
    learner = _model(values[:known], form, season, initialization_method=how)
    parameters = learner.fit(disp=False, return_params=True)
    named = dict(zip(learner.param_names, parameters, strict=False))
    # Estimated first states are among the parameters; heuristic ones must not see later values.
    first = {f"initial_{x}": getattr(learner, f"initial_{x}") for x in learner.state_names}
    first = first | {"initialization_method": "known"} if heuristic else {}
    if seasonal == "mul":  # it cannot take the zeros that may come later
        values = values.clip(values[:known].min() / 100)
    runner = _model(values, form, season, **first)
    states, none = runner.smooth(parameters, return_raw=True)[1], np.zeros(len(values))
    return States(
        states[:, 0],
        states[:, 1] if trend else none,
        states[:, -1] if seasonal else none,
        season if seasonal else 1,
        named.get("damping_trend", 1.0),
        seasonal == "mul",
    ), named["smoothing_level"]


def _model(values: np.ndarray, form: tuple, season: int, **first: Any) -> ETSModel:
    error, trend, seasonal = form
    return ETSModel(values, error, trend, bool(trend), seasonal, season, **first)


def _theta(values: np.ndarray, known: int, season: int) -> States:
    """Fit simple smoothing with half the linear trend as drift (Hyndman and Billah, 2003)."""
    multiplies, seasonal = bool(values[:known].min() > 0), np.zeros(len(values))
    if season > 1 and _is_seasonal(values[:known], season):
        parts = seasonal_decompose(values[:known], "mul" if multiplies else "add", period=season)
        seasonal = np.resize(parts.seasonal[:season], len(values))
    else:
        multiplies, season = False, 1
    adjusted = values / seasonal if multiplies else values - seasonal
    smoothed, alpha = _smoothed(adjusted, known, FORMS[0], 1)
    drift = np.polyfit(np.arange(known), adjusted[:known], 1)[0] / 2
    lag = (1 - (1 - alpha) ** np.arange(1, len(values) + 1)) / alpha - 1
    level, trend = smoothed.level + drift * lag, np.full(len(values), drift)
    return States(level, trend, seasonal, season, multiplies=multiplies)


def _is_seasonal(values: np.ndarray, season: int) -> bool:
    """Test the autocorrelation at one season against Bartlett's standard error."""
    correlations = acf(values, nlags=season)[1:]
    variance = (1 + 2 * np.square(correlations[:-1]).sum()) / len(values)
    return bool(abs(correlations[-1]) > _SEASONAL_Z * np.sqrt(variance))
