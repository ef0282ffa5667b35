"""A generated e-mail experiment, and generated tables under the names of real ones."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.generators.files import write_csv

_BUYING_RATE = {"No E-Mail": 0.05, "Womens E-Mail": 0.09, "Mens E-Mail": 0.13}
_SMALL_tasks = ("iris", "glass", "baskball", "228_elusage")


def write_hillstrom(folder: Path, rows: int = 3_000) -> None:
    rng = np.random.default_rng(12)
    segment = rng.choice(list(_BUYING_RATE), rows)
    bought = rng.random(rows) < [_BUYING_RATE[arm] for arm in segment]
    history = rng.uniform(30, 1_500, rows).round(2)
    table = pd.DataFrame(
        {
            "recency": rng.integers(1, 13, rows),
            "history_segment": np.where(history < 1_000, "6) $750 - $1,000", "7) $1,000 +"),
            "history": history,
            "mens": rng.integers(0, 2, rows),
            "womens": rng.integers(0, 2, rows),
            "zip_code": rng.choice(["Urban", "Rural", "Surburban"], rows),
            "newbie": rng.integers(0, 2, rows),
            "channel": rng.choice(["Phone", "Web", "Multichannel"], rows),
            "segment": segment,
            "visit": (bought | (rng.random(rows) < 0.1)).astype(int),
            "conversion": bought.astype(int),
            "spend": bought * rng.uniform(30, 200, rows).round(2),
        }
    )
    write_csv(table, folder / "hillstrom.csv")


def write_small_tables(tasks: Mapping[str, str], folder: Path, rows: int = 60) -> None:
    rng = np.random.default_rng(13)
    for name in _SMALL_tasks:
        table = pd.DataFrame(rng.normal(size=(rows, 4)).round(3)).add_prefix("x")
        score = 2 * table["x0"] - table["x1"] + rng.normal(0, 0.3, rows)
        is_classes = tasks[name] == "classification"
        table["target"] = pd.qcut(score, 3, labels=False) + 1 if is_classes else score.round(3)
        write_csv(table, folder / tasks[name] / f"{name}.tsv.gz", sep="\t")


def write_real_table(
    file: str, separator: str, target: str, categories: list[str], header: list[str], folder: Path
) -> None:
    rng, rows = np.random.default_rng(12), 2_000
    names = header[:-1] or ["a", "b", "c"]
    table = pd.DataFrame(rng.normal(size=(rows, len(names))).round(3), columns=names)
    table[target] = (table.iloc[:, 0] - table.iloc[:, 1] + rng.normal(0, 0.3, rows)).round(3)
    for name in categories:
        table[name] = rng.choice(["x", "y"], rows)
    write_csv(table, folder / file, sep=separator, header=not header)
