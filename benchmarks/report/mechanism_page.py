"""Under which noise do the pairs help, when does σ add to them, and what does the same?"""

from collections import defaultdict
from functools import partial
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

from adaprl.gains import CONFIDENCE
from benchmarks.report import beyond_figures, block_notes, ratios, wording
from benchmarks.report.document import Image, Page, Part, Table, bullets, heading, with_code
from benchmarks.report.evidence import Evidence
from benchmarks.report.judging import Judged
from benchmarks.report.noise_effects import Effects, by_noise, is_scored
from benchmarks.report.ranking import Suite
from benchmarks.stats import verdicts
from benchmarks.studies.beyond import ROBUST, WEIGHTED
from benchmarks.studies.study import ADAPRL, L2, PRL, Block, Row

_LEAST_TABLES = 5
_METHOD = (
    "Networks learn Friedman's first function from noisy labels, and are scored against its true "
    "value. The noise has a mean of zero, and its strength is its standard deviation over the "
    "signal's. It is Gaussian, Student's t with three degrees of freedom, log-normal, or Gaussian "
    "of a size that varies twentyfold with a feature. Losses are tuned as in the leaderboard, on "
    "noisy validation labels. Each interval is over fresh samples. For a kind of noise, a "
    "sample's errors are first averaged, geometrically, over the strengths and sizes."
)
_CAPTION = "The error against the true mean, as a multiple of L2's. Lower is better."


def mechanism(page: Page, evidence: Evidence) -> None:
    every = evidence.blocks()
    shown = [block for block in every if is_scored(evidence, block)]
    if rule := finding(evidence):
        page.parts.append(f"Here {rule}")
    page.parts += [_METHOD, block_notes.FROZEN_DECAY]
    if kinds := by_noise(evidence):
        page.parts.append(_answers("By kind of noise", kinds))
    if shown:
        draw = partial(beyond_figures.mechanism, evidence, shown)
        conditions = [Effects(evidence, block.title, [block]) for block in shown]
        page.parts += [Image(evidence.study, _CAPTION, draw), heading("Each condition")]
        page.parts.append(_answers("By condition", conditions))
        page.parts += [heading("The error as a multiple of L2's"), _ratios(evidence, shown)]
    page.parts += [heading("On the leaderboard's tables"), *_on_real_tables(evidence)]
    notes = block_notes.failures(evidence, [row for block in every for row in block.rows])
    if len(shown) < len(every):
        text = f"{len(every) - len(shown)} of {len(every)} conditions lack runs. To run them:"
        notes.append(with_code(text, evidence.command()))
    page.parts += bullets(notes)


def finding(evidence: Evidence) -> str:
    """Empty until every kind of noise has its runs, since it says what is absent too."""
    kinds = by_noise(evidence)
    if sum(len(each.blocks) for each in kinds) < len(evidence.blocks()):
        return ""

    def helped(effects: list[Judged | None]) -> str:
        judged = zip(kinds, effects, strict=True)
        names = [kind.title for kind, x in judged if x and x.verdict == verdicts.HELPS]
        return f"under {wording.listing(names) or 'no tested'} noise"

    pairs, sigma = helped([x.of_pairs for x in kinds]), helped([x.of_sigma for x in kinds])
    return f"the pairs help {pairs}; σ, {sigma}."


def _answers(title: str, groups: list[Effects]) -> Table:
    rows = []
    for group in groups:
        simple: dict[str, list[str]] = defaultdict(list)
        for method in (*ROBUST, *WEIGHTED):
            judged = group.compare(method, ADAPRL, verdicts.is_it_better)
            name = group.evidence.title(group.blocks[0].row(method))
            simple[judged.verdict if judged else verdicts.UNDECIDED].append(name)
        effects = [
            f"{wording.gain(x.gain)}: {x.verdict}" if x else "not paired"
            for x in (group.of_pairs, group.of_sigma)
        ]
        named = [
            simple[verdicts.BETTER] + simple[verdicts.SAME],
            simple[verdicts.WORSE],
            simple[verdicts.UNDECIDED],
        ]
        rows.append([group.title, *effects, *map("; ".join, named)])
    headers = ["Noise", "The pairs: PRL over L2", "σ: AdaPRL over PRL"]
    without_pairs = ["Without pairs, as good as AdaPRL or better", "Worse", "Undecided"]
    return Table(title, [*headers, *without_pairs], rows)


def _ratios(evidence: Evidence, shown: list[Block]) -> Table:
    def ratio(block: Block, row: Row) -> str:
        logs = ratios.against(evidence, row, block.row(L2))
        return f"{np.exp(fmean(logs)):.2f}" if logs else ""

    rows = [[block.title, *(ratio(block, row) for row in block.rows[1:])] for block in shown]
    return Table("Error over L2's", ["Noise", *map(evidence.title, shown[0].rows[1:])], rows)


def _on_real_tables(evidence: Evidence) -> list[Part]:
    real = Evidence.of(evidence.records, evidence.options.profile, "leaderboard")
    suite, rows = Suite(real, forecasts=False), []
    for method in (PRL, ADAPRL, "l1"):
        gains = {name: -fmean(logs) for name, logs in suite.logs(method).items()}
        blocks = [block for block in suite.blocks if block.title in gains]
        if len(blocks) < _LEAST_TABLES:
            return [f"This needs the leaderboard's runs on {_LEAST_TABLES} tables or more."]
        cells = []
        for shape, size in (("skewness", abs), ("kurtosis", float)):
            residuals = [Row(block.row(L2).cells, source=("residuals",)) for block in blocks]
            sizes = [size(fmean(ratios.scores(real, row, shape) or [0])) for row in residuals]
            found = spearmanr(sizes, list(gains.values()))
            word = "shown" if found.statistic > 0 and found.pvalue < 1 - CONFIDENCE else "not shown"
            cells.append(f"{found.statistic:+.2f} (p = {found.pvalue:.2g}): {word}")
        rows.append([real.title(blocks[0].row(method)), str(len(blocks)), *cells])
    return [
        "Does the shape of L2's validation residuals foretell a loss's gain on the test rows? "
        "These are rank correlations over the tables.",
        Table("Residuals and gains", ["Loss", "Tables", "Size of the skew", "Kurtosis"], rows),
    ]
