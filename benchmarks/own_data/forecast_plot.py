"""Plot each series' recent history, its forecast and its band."""

import io
import warnings
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.dates import ConciseDateFormatter

from benchmarks.core.escaping import terminal
from benchmarks.own_data.report import forecasts
from benchmarks.own_data.series import SeriesProblem
from benchmarks.report import plotting

MOST_PANELS = 12


def forecast_png(result: dict[str, Any], problem: SeriesProblem) -> bytes:
    every = (
        (series, entry, at, name)
        for series, entry in zip(problem.series, forecasts(result), strict=True)
        for at, name in enumerate(problem.names(series))
    )
    shown = list(islice(every, MOST_PANELS))
    figure, axes = plotting.panels([""] * len(shown), size=(6.0, 2.6))
    level, shade = result["uncertainty"].get("level"), plotting.colour("l2+adaprl")
    for axis, (series, entry, at, name) in zip(axes, shown, strict=True):
        channel = problem.channels[at]
        values, sigma = (np.array(entry[key][channel], float) for key in ("values", "sigma"))
        band = [np.array(entry[key][channel], float) for key in ("lower", "upper")] if level else []
        recent = slice(-max(4 * problem.horizon, 3 * problem.season), None)
        times, past = series.times[recent], series.values[recent, at]
        future = series.next_times(problem.horizon).tz_localize(None)
        axis.plot(times, past, ".-", ms=2, color=plotting.INK, lw=1, label="History")
        axis.plot(future, values, ".-", ms=3, color=shade, label="Forecast")
        label = f"{100 * level:g}% interval" if level else "±1σ"
        lower, upper = band or [values - sigma, values + sigma]
        axis.fill_between(future, lower, upper, color=shade, alpha=0.2, linewidth=0, label=label)
        axis.xaxis.set_major_formatter(ConciseDateFormatter(axis.xaxis.get_major_locator()))
        axis.set_title(terminal(name)[:60], fontsize=10, parse_math=False)
    if (count := len(problem.series) * len(problem.channels)) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {count:,} series")
    plotting.legend(figure)
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(content, format="png", dpi=110)
    return content.getvalue()
