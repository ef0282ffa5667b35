"""Davidson et al.'s tweets, a stand-in for Jigsaw. The texts are abusive: never print them."""

import html
from pathlib import Path

import pandas as pd

from data_prep.generators import write_davidson
from data_prep.source import Download, Source, github_url
from data_prep.tables import numbers, read_table

_FILE = "labeled_data.csv"
_SHA256 = "fcb8bc7c68120ae4af04a5b9acd58585513ede11e1548ebf36a5c2040b6f6281"
_URL = github_url(
    "t-davidson/hate-speech-and-offensive-language",
    "cb50f7e9eb855a99abc51423bf40df0e26d6fe30",
    f"data/{_FILE}",
)
_VOTES = ["count", "hate_speech", "offensive_language"]


def load(data_dir: Path) -> pd.DataFrame:
    """Load the columns `text` and `y`, sorted. `y` is (2 · hate + offensive) / votes, 0 to 2."""
    path = SOURCE.path(data_dir, _FILE)
    table = read_table(SOURCE, path, [*_VOTES, "tweet"], dtype=str, keep_default_na=False)
    votes = numbers(SOURCE, path, table[_VOTES], "int32")
    hate, offensive, total = votes["hate_speech"], votes["offensive_language"], votes["count"]
    if ((total < 1) | (hate < 0) | (offensive < 0) | (hate + offensive > total)).any():
        raise SOURCE.damaged(path, "a row's votes do not fit its count")
    text = table["tweet"].fillna("").map(html.unescape)
    texts = pd.DataFrame({"text": text, "y": (2 * hate + offensive) / total})
    return texts.sort_values(["text", "y"], ignore_index=True)


SOURCE = Source(
    name="davidson",
    title="Davidson offensive language",
    licence="MIT",
    credit="Davidson, Warmsley, Macy and Weber, ICWSM 2017; labelled by CrowdFlower workers",
    folder="davidson_offensive",
    generate=write_davidson,
    count=lambda data_dir: {"texts": len(load(data_dir))},
    official_counts={"texts": 24_783},
    downloads=(Download(_URL, _FILE, _SHA256),),
    download_mb=2.5,
)
