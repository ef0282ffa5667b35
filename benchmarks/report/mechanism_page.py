"""Under which noise do the pairs help, when does σ add to them, and what does the same?"""

from functools import partial
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

from adaprl.gains import CONFIDENCE
from benchmarks.report import beyond_figures, block_notes, ratios, wording
from benchmarks.report.document import Image, Page, Part, Table, bullets, heading, with_code
from benchmarks.report.evidence import Evidence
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
    "noisy validation labels. Each interval is over fresh samples."
)
_CAPTION = "The error against the true mean, as a multiple of L2's. Lower is better."


def mechanism(page: Page, evidence: Evidence) -> None:
    every = evidence.blocks()
    shown = [x for x in every if all(ratios.scores(evidence, row) for row in x.rows)]
    page.parts.append(_METHOD)
    if shown:
        draw = partial(beyond_figures.mechanism, evidence, shown)
        page.parts += [Image(evidence.study, _CAPTION, draw), _answers(evidence, shown)]
        page.parts += [heading("The error as a multiple of L2's"), _ratios(evidence, shown)]
    page.parts += [heading("On the leaderboard's tables"), *_on_real_tables(evidence)]
    notes = block_notes.failures(evidence, [row for block in every for row in block.rows])
    if len(shown) < len(every):
        text = f"{len(every) - len(shown)} of {len(every)} conditions lack runs. To run them:"
        notes.append(with_code(text, evidence.command()))
    page.parts += bullets(notes)


def _answers(evidence: Evidence, shown: list[Block]) -> Table:
    def judged(block: Block, ours: str, other: str, rule: verdicts.Rule) -> tuple[str, str]:
        logs = ratios.against(evidence, block.row(ours), block.row(other))
        if logs is None:
            return "not paired", ""
        gain = ratios.geometric_gain(logs)
        return rule(gain, verdicts.MARGIN), wording.gain(gain)

    rows = []
    for block in shown:
        pairs = (judged(block, a, b, verdicts.does_it_help) for a, b in ((PRL, L2), (ADAPRL, PRL)))
        simple = {
            evidence.title(block.row(method)): judged(block, method, ADAPRL, verdicts.is_it_better)[
                0
            ]
            for method in (*ROBUST, *WEIGHTED)
        }
        named = [
            "; ".join(name for name, verdict in simple.items() if verdict in words)
            for words in ((verdicts.BETTER, verdicts.SAME), (verdicts.WORSE,))
        ]
        rows.append([block.title, *(f"{gain}: {word}" for word, gain in pairs), *named])
    headers = ["Noise", "The pairs: PRL over L2", "σ: AdaPRL over PRL"]
    return Table("Answers", [*headers, "Without pairs, as good as AdaPRL or better", "Worse"], rows)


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
