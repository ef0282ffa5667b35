"""`python -m tools.quality.tables DATA_DIR OUT`: how good is the saved model?

On each of the leaderboard's first thirty tables, `compare --save` runs with its defaults on up to
10,000 rows. Its model and default CatBoost are then scored on other rows. OUT gains a line for each
table, and tables that it has are not run again.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from benchmarks.common.splits import number_copies, split_by_group
from data_prep import real_tables
from tools.quality.measuring import run_command, stored_lines

MOST_ROWS, LEVEL = 10_000, 0.9
TABLES = [name for name, table in real_tables.TABLES.items() if table.since == 1]


def measure(name: str, data_dir: Path) -> dict[str, Any]:
    X, y = real_tables.load(data_dir, name)
    table = X.assign(target=y).sample(frac=1, random_state=0)
    *given, kept_back = split_by_group(number_copies(table), 0.2, 0)
    known = table.iloc[np.sort(np.concatenate(given))[:MOST_ROWS]]
    unseen = table.iloc[np.sort(kept_back)[:MOST_ROWS]]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        known.to_csv(folder / "known.csv", index=False)
        unseen.to_csv(folder / "unseen.csv", index=False)
        words = ["--target", "target", "--save", folder / "model", "--out", folder, "--json"]
        printed, seconds = run_command("compare", folder / "known.csv", *words)
        words = ["--interval", LEVEL, "--output", folder / "scores.csv"]
        run_command("predict", folder / "model", folder / "unseen.csv", *words)
        scores = pd.read_csv(folder / "scores.csv")
    actual = unseen["target"].to_numpy()
    return {
        "rows": len(known),
        "unseen": len(unseen),
        "saved": {part["name"]: part["share"] for part in json.loads(printed)["saved"]["parts"]},
        "rmse": _rmse(scores["prediction"].to_numpy(), actual),
        "catboost_rmse": _rmse(_catboost(known, unseen), actual),
        "coverage": float(((scores["lower"] <= actual) & (actual <= scores["upper"])).mean()),
        "seconds": seconds,
    }


def _catboost(known: pd.DataFrame, unseen: pd.DataFrame) -> np.ndarray:
    from catboost import CatBoostRegressor

    texts = list(known.select_dtypes(exclude=["number", "bool"]))
    X, new = (
        rows.drop(columns="target").assign(**{x: rows[x].astype(object).map(str) for x in texts})
        for rows in (known, unseen)
    )
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return CatBoostRegressor(cat_features=texts, **quiet).fit(X, known["target"]).predict(new)


def _rmse(prediction: np.ndarray, actual: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(prediction - actual))))


def describe(lines: list[dict[str, Any]]) -> str:
    ratios = {each["name"]: each["rmse"] / each["catboost_rmse"] for each in lines}
    behind = [f"`{name}` ({ratio:.2f})" for name, ratio in ratios.items() if ratio > 1.03]
    lowest = min(lines, key=lambda each: each["coverage"])
    slowest = max(lines, key=lambda each: each["seconds"])
    rows = {
        "Median RMSE, over default CatBoost's": f"{median(ratios.values()):.3f}",
        "Better, or within 3% of it": f"{len(lines) - len(behind)} tables",
        "The others": ", ".join(behind) or "none",
        "Median coverage of 90% intervals": f"{median(each['coverage'] for each in lines):.1%}",
        "Lowest coverage": f"{lowest['coverage']:.1%} of {lowest['unseen']:,} rows, on "
        f"`{lowest['name']}`",
        "Longest `compare --save`": f"{slowest['seconds']:.0f} s for {slowest['rows']:,} rows, on "
        f"`{slowest['name']}`",
    }
    return tabulate(rows.items(), [f"Over {len(lines)} tables", "Measured"], "github")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=TABLES, metavar="TABLE")
    asked = parser.parse_args()
    names = asked.only or TABLES
    lines = stored_lines(asked.out, names, lambda name: measure(name, asked.data_dir))
    print(describe(lines))


if __name__ == "__main__":
    main()
