"""The pages of Figures 1 to 11: the picture, what to see in it, and its numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure

from benchmarks.report import blocks, gain_figures, sweep_figures, uncertainty_figures
from benchmarks.report.document import Image, Page, Table
from benchmarks.report.evidence import Evidence
from benchmarks.report.table_pages import HOW_TO_READ, NO_DROPOUT_VERDICT
from benchmarks.report.uncertainty_figures import bins_table, calibration_table
from benchmarks.studies.study import Block


@dataclass(frozen=True)
class FigurePage:
    draw: Callable[[Evidence, list[Block]], Figure]
    caption: str
    tables: tuple[Callable[[Evidence, Block], Table], ...] = ()

    def __call__(self, page: Page, evidence: Evidence) -> None:
        every = evidence.blocks()
        shown = [block for block in every if blocks.has_results(evidence, block)]
        if shown:
            draw = partial(self.draw, evidence, shown)
            page.parts += [Image(evidence.study, self.caption, draw), HOW_TO_READ]
        else:
            page.parts.append("Not run, so there is nothing to draw.")
        for block in every:
            extra = [table(evidence, block) for table in self.tables if block in shown]
            blocks.add_block(page, evidence, block, *extra)


_SEEDS = "Lines are means over the seeds that a whole panel shares; small dots are single seeds."
_GAINS = "On the right, bars are 95% intervals of the paired gain."
_ALPHA = FigurePage(
    sweep_figures.scores,
    f"Test MSE against α. {_SEEDS} The band spans L2's seeds. If α hardly matters, AdaPRL stays "
    "below L2 across the grid.",
)
_SIGMA = FigurePage(
    uncertainty_figures.error_by_sigma,
    "Absolute test error in ten groups of equal size, ordered by predicted σ. Boxes span the "
    "quartiles and whiskers 5% to 95%, averaged over seeds; dots are each seed's median. If σ "
    "tracks the error, the boxes rise to the right.",
    (calibration_table, bins_table),
)

FIGURES = {
    "figure1": FigurePage(
        gain_figures.all_methods,
        "Each method's gain over L2, with its 95% interval over seeds. An interval that crosses "
        "zero is inconclusive.",
    ),
    "figure2": _ALPHA,
    "figure3": _ALPHA,
    "figure4": FigurePage(
        sweep_figures.scores,
        f"Test MSE against the share of pairs dropped. {_SEEDS} A flat line means that sampling "
        f"costs no accuracy. {NO_DROPOUT_VERDICT}",
    ),
    "figure5": FigurePage(
        sweep_figures.scores_and_gains,
        f"Gaussian noise on the training labels alone. {_SEEDS} {_GAINS} The paper's claim is "
        "that the gain rises with the noise.",
    ),
    "figure6": FigurePage(
        sweep_figures.scores_and_gains,
        "Trained on clean data; in a fifth of the columns, drawn per seed, the values of a share "
        f"of the test rows are shuffled. {_SEEDS} {_GAINS} The paper's claim is that the gain "
        "stays above zero.",
    ),
    "figure7": FigurePage(
        sweep_figures.scores_and_gains,
        f"Training on nested shares of the data. {_SEEDS} {_GAINS} The paper's claim is that the "
        "gain rises to the left.",
    ),
    "figure8": FigurePage(
        uncertainty_figures.forecasts,
        "The last channel of the middle test window, a choice fixed in advance. Lines are means "
        "over seeds, and shading spans the seeds. One window is an anecdote: the tables score "
        "them all.",
    ),
    "figure9": FigurePage(
        uncertainty_figures.band,
        "The last channel of the middle test window, with the auxiliary network's σ. About two "
        "thirds of the actual values should lie in the band; the table counts all test windows.",
        (calibration_table,),
    ),
    "figure10": _SIGMA,
    "figure11": _SIGMA,
    "demo": FigurePage(
        sweep_figures.seeds_by_method,
        "One grey line per seed: runs with the same seed start alike, so compare along the lines. "
        "Lower is better.",
    ),
}
