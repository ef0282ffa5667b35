"""The look that all figures share. matplotlib is imported only once a figure is drawn."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from adaprl.gains import MARGIN, Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which survives the common kinds of colour blindness.
_COLOURS = {
    "l2": "#0072B2",
    "l2+adaprl": "#D55E00",
    "l2+prl": "#009E73",
    "l2+ranksim": "#CC79A7",
    "l2+ordinal-entropy": "#E69F00",
}
_OTHER_METHOD = "#56B4E9"
INK, GREY, HIGHLIGHT = "#222222", "#BBBBBB", "#D55E00"


def new_figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def save(draw: Callable[[], Figure], path: Path, warning: str = "", also_pdf: bool = False) -> None:
    import matplotlib.style

    # Not the user's own settings. A "$" in a title is text, and journals refuse Type 3 fonts.
    with matplotlib.style.context(["default", {"text.parse_math": False, "pdf.fonttype": 42}]):
        figure = draw()
        if warning:
            figure.suptitle(warning, fontweight="bold")
        figure.savefig(path, dpi=110, metadata={"Software": None})
        if also_pdf:
            figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})


def colour(method: str) -> str:
    return _COLOURS.get(method, _OTHER_METHOD)


def line_width(method: str) -> float:
    # L2 is drawn first and broad, so that it shows where another method lies on top of it.
    return 3.5 if method == "l2" else 1.5


def panels(
    titles: Sequence[str], size: tuple[float, float] = (5.0, 3.3)
) -> tuple[Figure, list[Axes]]:
    columns = min(2, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = new_figure(size[0] * columns, size[1] * rows)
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
    """Add one legend below the panels, with each label once."""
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
    """Draw a gain with its interval along the x axis, or a hollow point if it has none."""
    shade = colour(method)
    if not gain.is_bounded:
        few = f"{label}, under three seeds"
        axis.plot(100 * gain.mean, position, "o", color=shade, markerfacecolor="white", label=few)
    else:
        axis.plot([100 * gain.low, 100 * gain.high], [position] * 2, color=shade, linewidth=1.6)
        axis.plot(100 * gain.mean, position, "o", color=shade, markersize=5, label=label)


def draw_margin(line: Callable, span: Callable) -> None:
    """Mark a gain of zero and the margin around it, with an axis's `axvline` and `axvspan`, say."""
    line(0, color=INK, linewidth=0.8)
    span(-100 * MARGIN, 100 * MARGIN, color="#F0F0F0", linewidth=0, zorder=0)
