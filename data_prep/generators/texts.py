"""Generated text sets: harmless words, scored by the share of grumpy ones."""

from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.generators.files import write_csv

_COUNT = 300
_CALM = ["thanks", "lovely", "helpful", "article", "weather", "agree", "today", "source"]
_GRUMPY = ["awful", "nonsense", "rubbish", "dreadful"]


def write_jigsaw(folder: Path) -> None:
    texts, share = _texts(np.random.default_rng(8))
    table = pd.DataFrame({"text": texts, "y": (3 * share).round(3)})
    write_csv(table, folder / "train_data_version2.csv")


def write_davidson(folder: Path) -> None:
    rng = np.random.default_rng(9)
    texts, share = _texts(rng)
    flagged = rng.binomial(6, share)
    hate = rng.binomial(flagged, share)
    votes = np.column_stack([hate, flagged - hate, 6 - flagged])
    table = pd.DataFrame(votes, columns=["hate_speech", "offensive_language", "neither"])
    table.insert(0, "count", 6)
    table["class"], table["tweet"] = votes.argmax(axis=1), texts
    write_csv(table, folder / "labeled_data.csv", index=True)


def _texts(rng: np.random.Generator) -> tuple[list[str], np.ndarray]:
    texts, shares = [], []
    for index in range(_COUNT):
        is_grumpy = rng.random(rng.integers(4, 20)) < rng.random()
        words = [str(rng.choice(_GRUMPY if grumpy else _CALM)) for grumpy in is_grumpy]
        texts.append((",\n" if index % 25 == 0 else " ").join(words))
        shares.append(is_grumpy.mean())
    return texts, np.array(shares)
