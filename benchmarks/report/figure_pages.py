"""The pages of Figures 1 to 11: the picture, what to see in it, and its numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from matplotlib.figure import Figure

from benchmarks.report import (
    blocks,
    gain_figures,
    sparsity_page,
    sweep_figures,
    uncertainty_figures,
)
from benchmarks.report.claims import CLAIMS
from benchmarks.report.document import Image, Page, Table, bullets
from benchmarks.report.evidence import Evidence
from benchmarks.report.table_pages import HOW_TO_READ
from benchmarks.report.uncertainty_figures import bins_table, calibration_table
from benchmarks.studies.study import Block


@dataclass(frozen=True)
class FigurePage:
    draw: Callable[[Evidence, list[Block]], Figure]
    caption: str
    tables: tuple[Callable[[Evidence, Block], Table], ...] = ()
    remarks: tuple[Callable[[Evidence], str], ...] = ()

    def __call__(self, page: Page, evidence: Evidence) -> None:
        shown = [block for block in evidence.blocks() if _can_be_drawn(evidence, block)]
        if shown:
            page.parts.append(
                Image(evidence.study, self.caption, partial(self.draw, evidence, shown))
            )
        for claim in (claim for claim in CLAIMS if evidence.study in claim.pages):
            found = claim.find(replace(claim, pages=(evidence.study,)), lambda _: evidence)
            if lines := [f"{x.place}: {x.judged.in_full()}" for x in found if x.is_main]:
                page.parts += [f"The claim: {claim.text}. {claim.statistic}", *bullets(lines)]
        page.parts += [*(remark(evidence) for remark in self.remarks), HOW_TO_READ]
        blocks.add_blocks(page, evidence, lambda x: [table(evidence, x) for table in self.tables])


def _can_be_drawn(evidence: Evidence, block: Block) -> bool:
    """A sweep's clean level comes with other studies, and one point is no curve."""
    levels = {row.level for row in block.rows if evidence.runs(row)}
    return len(levels) > bool(block.level_name)


_SEEDS = (
    "On the left, lines are means over the seeds that a panel shares. On a fixed split, small "
    "dots are single seeds, and the band around a flat line spans its seeds."
)
_GAINS = (
    "On the right, bars are 95% intervals of the paired gain, and the grey band is the margin. "
    "Dotted lines and hollow points have too few seeds for an interval."
)
_ALPHA = FigurePage(sweep_figures.scores_and_gains, f"Test MSE against α. {_SEEDS} {_GAINS}")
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
        "Each method's gain over L2, with its 95% interval. The grey band is the margin, "
        "and void comparisons are left out.",
    ),
    "figure2": _ALPHA,
    "figure3": _ALPHA,
    "figure4": FigurePage(
        sweep_figures.scores_and_gains,
        f"Test MSE against the share of pairs dropped. {_SEEDS} {_GAINS}",
        remarks=(sparsity_page.sampler,),
    ),
    "figure5": FigurePage(
        sweep_figures.scores_and_gains,
        f"Gaussian noise on the training labels alone. {_SEEDS} {_GAINS}",
    ),
    "figure6": FigurePage(
        sweep_figures.scores_and_gains,
        "Trained on clean data; in a fifth of the columns, the values of a share of the test "
        "rows are shuffled. Each score is the mean over fifths that cover every column once. "
        f"{_SEEDS} {_GAINS}",
    ),
    "figure7": FigurePage(
        sweep_figures.scores_and_gains,
        f"Training on nested shares of the data. {_SEEDS} {_GAINS}",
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
        "One grey line per seed, whose runs start alike and share their data. Lower is better.",
    ),
}
