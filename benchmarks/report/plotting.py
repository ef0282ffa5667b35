"""The look that all figures share."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaprl.gains import Interval

# Okabe and Ito's palette, which survives the common kinds of colour blindness.
_COLOURS = {
    "l2": "#0072B2",
    "l2+adaprl": "#D55E00",
    "l2+prl": "#009E73",
    "l2+ranksim": "#CC79A7",
    "l2+ordinal-entropy": "#E69F00",
}
_OTHER_METHOD = "#56B4E9"
INK, MARGIN_SHADE = "#222222", "#F0F0F0"
SMOKE_MARK = "Smoke run: these numbers mean nothing"


def colour(method: str) -> str:
    return _COLOURS.get(method, _OTHER_METHOD)


def line_width(method: str) -> float:
    """The baseline is drawn first and broad, so that it shows where a method lies on top of it."""
    return 3.5 if method == "l2" else 1.5


def panels(
    titles: Sequence[str], columns: int = 2, size: tuple[float, float] = (5.0, 3.3)
) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for axis, title in zip(axes, titles, strict=True):
        axis.set_title(textwrap.fill(title, round(11 * size[0])), fontsize=10)
        tidy(axis)
    return figure, axes


def tidy(axis: Axes) -> None:
    axis.spines[["top", "right"]].set_visible(False)
    axis.grid(color="#E6E6E6")
    axis.set_axisbelow(True)


def legend(figure: Figure, columns: int = 5) -> None:
    """One entry per label, below the panels."""
    entries = {
        label: handle
        for axis in figure.axes
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
        )


def draw_gain(axis: Axes, position: float, gain: Interval, method: str, label: str) -> None:
    """A point with its interval along the x axis; hollow where there are too few seeds for one."""
    shade = colour(method)
    if math.isinf(gain.low):
        few = f"{label}, under three seeds"
        axis.plot(100 * gain.mean, position, "o", color=shade, markerfacecolor="white", label=few)
    else:
        axis.plot([100 * gain.low, 100 * gain.high], [position] * 2, color=shade, linewidth=1.6)
        axis.plot(100 * gain.mean, position, "o", color=shade, markersize=5, label=label)
