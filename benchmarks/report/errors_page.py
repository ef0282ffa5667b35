"""The page of the paper's errors. Each correction is computed from the printed cells."""

from itertools import product
from statistics import fmean

from benchmarks.paper import ETT, HORIZONS, STATISTICS, implied_table9_baseline, number, printed
from benchmarks.report.document import METRICS, Page, Part, Table, bullets, heading
from benchmarks.studies.study import ADAPRL, L2, RIVALS
from data_prep import kuairec

_GAIN = "gain over l2"
_NAMES = {
    L2: "L2",
    ADAPRL: "AdaPRL",
    RIVALS[0]: "RankSim",
    RIVALS[1]: "Ordinal Entropy",
    "agedb": "AgeDB",
    "clap2016": "CLAP2016",
    "jigsaw": "Jigsaw",
    "industrial": "Industrial",
    "ml-1m": "MovieLens-1M",
}


def errors(page: Page) -> None:
    page.conclude(
        "The paper's ETT averages leave out a cell, several numbers are misprinted, and its text",
        "claims more than its Table 1 shows. All of this follows by arithmetic from the printed",
        "tables of arXiv 2501.05809. Our own tables show the corrected values.",
    )
    page.parts += [
        heading("The ETT averages leave out a cell"),
        "The AVG rows of Tables 6 and 7, and so Table 1's ETT column, match the mean without "
        "ETTh2 at horizon 720, not the mean of all 16 cells.",
        _averages(),
        heading("Misprints"),
        *bullets(_misprints()),
        heading("The text overstates Table 1"),
        "Section 3.2 has AdaPRL ahead of both rivals on every data set but KuaiRec. These other "
        "cells of Table 1 have a rival ahead.",
        _rivals_ahead(),
        heading("Other doubts"),
        *_doubts(),
    ]


def _averages() -> Table:
    rows = []
    for table, method, metric in product((6, 7), (L2, ADAPRL), ("mse", "mae")):
        cells = {(d, h): number(table, d, method, metric, str(h)) for d in ETT for h in HORIZONS}
        fifteen = [value for key, value in cells.items() if key != ("etth2", 720)]
        rows.append(
            [
                f"Table {table}, {_NAMES[method]}, {METRICS[metric]}",
                printed(table, "ett", method, metric, "mean"),
                f"{fmean(fifteen):.4f}",
                f"{fmean(cells.values()):.4f}",
            ]
        )
    return Table("ETT averages", ["Row", "Printed", "Mean of 15", "Mean of all 16"], rows)


def _misprints() -> list[str]:
    r2, ours = (printed(12, "janestreet", method, "weighted_r2") for method in (L2, ADAPRL))
    before, after = (printed(13, "industrial", method, "mae") for method in (L2, ADAPRL))
    rows = kuairec.SOURCE.official_counts["interactions"]
    return [
        f"Jane Street's baseline R² is {printed(1, 'janestreet', L2, 'weighted_r2')} in Table 1 "
        f"and {r2} in Table 12; we follow Table 12, which is of the size that the competition "
        f"saw. The gain is printed as {printed(1, 'janestreet', _GAIN, 'weighted_r2')} and as "
        f"{printed(12, 'janestreet', _GAIN, 'weighted_r2')}; the cells give "
        f"{ours} / {r2} − 1 = {float(ours) / float(r2) - 1:.2%}.",
        f"Table 9's baseline MAE at horizon 720 is printed as {printed(9, 'ecl', L2, 'mae', '720')}"
        f". Its row implies {printed(9, 'ecl', ADAPRL, 'mae', '720')} / "
        f"(1 − {printed(9, 'ecl', _GAIN, 'mae', '720')}) = {implied_table9_baseline()}.",
        f"Table 13's gain in MAE is printed as {printed(13, 'industrial', _GAIN, 'mae')}; the "
        f"cells give 1 − {after} / {before} = {1 - float(after) / float(before):.2%}.",
        f"Table 2 gives KuaiRec {STATISTICS['kuairec'][0]:,} rows. The small matrix, which "
        f"appendix A names, has {rows:,}: {STATISTICS['kuairec'][0] - rows:,} fewer.",
        "The loss over all pairs is sparsity 1.0 in appendix B.2, and sparsity 0.0 in Table 14. "
        "We follow the table.",
    ]


def _rivals_ahead() -> Table:
    rows = []
    for dataset in ("ml-1m", "agedb", "clap2016", "jigsaw", "industrial"):
        for metric in ("mse", "mae", "kendall_tau")[: 2 if dataset == "industrial" else 3]:
            sign = 1 if metric == "kendall_tau" else -1
            for rival in RIVALS:
                theirs, ours = (printed(1, dataset, method, metric) for method in (rival, ADAPRL))
                if sign * (float(theirs) - float(ours)) > 0:
                    rows.append([_NAMES[dataset], METRICS[metric], _NAMES[rival], theirs, ours])
    return Table("Rivals ahead", ["Data set", "Metric", "Rival", "Its score", "AdaPRL's"], rows)


def _doubts() -> list[Part]:
    gains = [
        1 - number(1, dataset, ADAPRL, "mse") / number(1, dataset, L2, "mse")
        for dataset in ("ml-1m", "kuairec", "ett", "agedb", "clap2016", "jigsaw", "industrial")
    ]
    return bullets(
        [
            f"Table 10's L1 and L2 baselines on AgeDB are the same in both metrics: MAE "
            f"{printed(10, 'agedb', 'l1', 'mae')} and "
            f"τ {printed(10, 'agedb', 'l1', 'kendall_tau')}.",
            "Table 6's 16 baseline cells equal those of the iTransformer paper (arXiv 2310.06625, "
            "its Table 10) in every digit, so they seem quoted, not rerun beside AdaPRL.",
            f"No table has error bars, and {sum(gain < 0.01 for gain in gains)} of Table 1's "
            f"{len(gains)} gains in MSE are below 1%.",
        ]
    )
