"""The PDL study's two collections of tables, and the task that cross-validates one table.

OpenML's ids come from github.com/Karim-53/pdll at commit 04f926f (Apache-2.0), the code of Belaid,
Rabus and Hüllermeier, "Pairwise Difference Learning for Classification" (2024). That repository
lists the 99 classification ids. The regression list is derived: it is what the repository's
selection rule picks from its table of candidates, and its length matches the talk's 231.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common.provenance import fingerprint
from benchmarks.core.dataset import Context, Dataset, Description, Files
from benchmarks.core.spec import RunSpec
from benchmarks.pdl import GRIDS, INNER_FOLDS
from data_prep import DataError, small_tabular

_SECONDS_PER_PAIR = 1.2e-4
_USUAL_PAIRS = 20_000  # all those of about 140 training rows
# fmt: off
CLASSIFICATION_IDS = (
    43, 48, 59, 61, 164, 333, 377, 444, 464, 475, 714, 717, 721, 733, 736, 744, 750, 756, 766, 767,
    768, 773, 779, 782, 784, 788, 792, 793, 811, 812, 814, 824, 850, 853, 860, 863, 870, 873, 877,
    879, 880, 889, 895, 896, 902, 906, 909, 911, 915, 918, 925, 932, 933, 935, 936, 937, 969, 973,
    974, 1005, 1011, 1012, 1054, 1063, 1065, 1073, 1100, 1115, 1413, 1467, 1480, 1488, 1490, 1499,
    1510, 1511, 1523, 1554, 1556, 1600, 4329, 40663, 40681, 41568, 41977, 41978, 42011, 42021,
    42026, 42051, 42066, 42071, 42186, 42700, 43859, 44149, 44151, 44344, 45711,
)
REGRESSION_IDS = (
    8, 190, 191, 192, 193, 195, 199, 203, 206, 207, 210, 212, 214, 217, 223, 226, 228, 229, 230,
    299, 421, 434, 482, 485, 487, 492, 494, 497, 500, 508, 509, 511, 513, 515, 518, 519, 520, 521,
    522, 523, 526, 527, 530, 531, 533, 534, 535, 536, 540, 542, 543, 544, 546, 547, 549, 551, 553,
    555, 556, 557, 560, 561, 579, 581, 582, 583, 584, 585, 586, 587, 589, 590, 591, 592, 593, 594,
    595, 596, 597, 598, 599, 600, 601, 602, 603, 604, 605, 606, 607, 608, 609, 611, 612, 613, 614,
    615, 616, 617, 618, 619, 620, 621, 622, 623, 624, 625, 626, 627, 628, 629, 630, 631, 632, 633,
    634, 635, 636, 637, 638, 639, 640, 641, 642, 643, 644, 645, 646, 647, 648, 649, 650, 651, 653,
    654, 655, 656, 657, 658, 659, 660, 661, 663, 664, 665, 666, 668, 670, 671, 672, 673, 674, 675,
    676, 678, 681, 684, 686, 687, 689, 690, 691, 693, 695, 696, 697, 698, 699, 702, 704, 706, 707,
    708, 709, 711, 712, 1029, 1030, 1035, 1051, 1058, 1070, 1076, 1089, 1090, 1091, 1094, 1096,
    1098, 1099, 1245, 40505, 40601, 40916, 41265, 41514, 42224, 42351, 42352, 42360, 42361, 42362,
    42363, 42364, 42367, 42368, 42369, 42370, 42372, 43308, 43465, 43660, 43828, 43878, 43881,
    43882, 43918, 43919, 44028, 44029, 44194, 44212, 44958, 44959, 44962, 44966, 44967, 44968,
    44972, 44987, 44994, 45592,
)
# fmt: on


@dataclass(frozen=True, kw_only=True, eq=False)
class Collection(Dataset):
    tables: Mapping[Any, str]  # each one's task
    load: Callable[[Files, Any], tuple[pd.DataFrame, pd.Series]]


def run_cross_validation(dataset: Collection, spec: RunSpec, context: Context) -> dict[str, Any]:
    from benchmarks.pdl import runner  # scikit-learn is slow to import

    settings = dict(spec.settings)
    table, task, most_pairs = (settings.pop(key) for key in ("table", "task", "max_pairs"))
    features, target = dataset.load(context.files, table)
    scores = runner.cross_validate(
        features, target, task, max_pairs=most_pairs or None, seed=spec.seed, **settings
    )
    return {"folds": {name: [float(f"{x:.7g}") for x in each] for name, each in scores.items()}}


def seconds(spec: RunSpec) -> float:
    """Estimate the processor time of one run."""
    settings = spec.settings
    fits = settings["repeats"] * settings["folds"]
    if settings["tuned"] and settings["task"] == "classification":
        fits *= INNER_FOLDS * math.prod(map(len, GRIDS[settings["learner"]].values()))
    return max(1.0, fits * _SECONDS_PER_PAIR * (settings["max_pairs"] or _USUAL_PAIRS))


def load_openml(openml_id: int, cache_dir: Path | str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features and default target of a data set, downloaded once into `cache_dir`."""
    from sklearn.datasets import fetch_openml

    try:
        X, y = fetch_openml(
            data_id=openml_id, data_home=str(cache_dir), as_frame=True, return_X_y=True
        )
    except (OSError, EOFError, HTTPException, ValueError) as error:
        raise DataError(
            f"Could not load OpenML data set {openml_id}: {error}. "
            f"Check the connection, or copy a filled cache to {cache_dir}."
        ) from error
    if not isinstance(y, pd.Series):
        raise DataError(f"OpenML data set {openml_id} does not have exactly one default target.")
    return X, y


def _describe_small_tables(files: Files) -> Description:
    names = small_tabular.available(files.data_dir)
    tables = [x.assign(target=y) for x, y in (small_tabular.load(files.data_dir, n) for n in names)]
    counts = sum(map(len, tables)), None, sum(table.shape[1] - 1 for table in tables)
    parts = dict(zip(names, map(fingerprint, tables), strict=True))
    return Description(fingerprint(*tables), *counts, tuple(names), parts=parts)


SMALL_TABLES = Collection(
    name="small-tabular",
    title="Small tables",
    stands_in_for="OpenML",
    source=small_tabular.SOURCE,
    tables=small_tabular.TABLES,
    load=lambda files, table: small_tabular.load(files.data_dir, table),
    describe_files=_describe_small_tables,
)
# It needs no fingerprint, since OpenML's versions never change.
OPENML = Collection(
    name="openml",
    title="OpenML",
    needs_connection=True,
    tables=dict.fromkeys(CLASSIFICATION_IDS, "classification")
    | dict.fromkeys(REGRESSION_IDS, "regression"),
    load=lambda files, table: load_openml(table, files.cache_dir),
)
