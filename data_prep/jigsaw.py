"""Jigsaw comments with a toxicity score. The texts are abusive: never print them."""

from pathlib import Path

import pandas as pd

from data_prep.generators import write_jigsaw
from data_prep.source import Source
from data_prep.tables import numbers, read_table
from data_prep.transfer import KaggleResource

_FILE = "train_data_version2.csv"
_UPLOAD = KaggleResource("nkitgupta/jigsaw-regression-based-data", members=(_FILE,), paths=(_FILE,))


def load(data_dir: Path) -> pd.DataFrame:
    """Load the columns `text` and `y`, sorted by both. Rows with no score are left out."""
    return _read(data_dir)[0]


def _read(data_dir: Path) -> tuple[pd.DataFrame, int]:
    path = SOURCE.path(data_dir, _FILE)
    # A comment that reads "NA" or "null" is a text like any other.
    table = read_table(SOURCE, path, ["text", "y"], dtype=str, keep_default_na=False).fillna("")
    has_score = table["y"].str.strip() != ""
    if not has_score.iloc[-1]:
        raise SOURCE.damaged(path, "its last row has no score, so it looks cut short")
    scored = table[has_score]
    texts = scored[["text"]].join(numbers(SOURCE, path, scored[["y"]]))
    return texts.sort_values(["text", "y"], ignore_index=True), len(table) - len(texts)


def _count(data_dir: Path) -> dict[str, int]:
    texts, unscored = _read(data_dir)
    return {"texts": len(texts), "rows with no score": unscored}


SOURCE = Source(
    name="jigsaw",
    title="Jigsaw toxicity",
    licence="not confirmed; see the upload's page on Kaggle",
    credit="Jigsaw and its raters; regression scores from the Kaggle upload by nkitgupta",
    access="needs the Kaggle client",
    folder="jigsaw",
    generate=write_jigsaw,
    manual=f"Download {_FILE} from {_UPLOAD.url} and put it, unzipped, in {{folder}}.",
    count=_count,
    required=(_FILE,),
    official_counts={"texts": 47_792},
    exact_counts=False,  # the paper's count, which was not checked against the file
    on_kaggle=_UPLOAD,
)
