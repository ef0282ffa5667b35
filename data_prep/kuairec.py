"""KuaiRec's small matrix of watch ratios, and an open sample of it."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from data_prep.generators import write_kuairec
from data_prep.source import Download, Source, github_url
from data_prep.tables import indexed, numbers, read_table, require_ids

_USERS, _VIDEOS = "user_features.csv", "item_categories.csv"
_MATRIX, _SAMPLE = "small_matrix.csv", "sample_interactions.txt"
_IDS = ["user_id", "video_id"]
TAGS = ["tag_0", "tag_1", "tag_2", "tag_3"]


@dataclass(frozen=True)
class KuaiRec:
    """Interactions sorted by user and video, and the two side tables, indexed by id.

    An absent tag, and an empty `onehot_feat*` cell, is -1.
    """

    interactions: pd.DataFrame
    users: pd.DataFrame
    videos: pd.DataFrame


def load(data_dir: Path) -> KuaiRec:
    """Load the small matrix. `play_duration` is never read: it is the label's numerator."""
    path = SOURCE.path(data_dir, _MATRIX)
    columns = [*_IDS, "watch_ratio", "video_duration"]
    table = read_table(SOURCE, path, columns, usecols=lambda name: name in columns)
    return _assemble(SOURCE, data_dir, path, table[columns])


def load_sample(data_dir: Path) -> KuaiRec:
    """Load the sample, which has no `video_duration`."""
    path = SAMPLE.path(data_dir, _SAMPLE)
    table = read_table(SAMPLE, path, header=None)
    if table.shape[1] != 3:
        raise SAMPLE.damaged(path, "its lines do not read user_id,video_id,watch_ratio")
    return _assemble(SAMPLE, data_dir, path, table.set_axis([*_IDS, "watch_ratio"], axis="columns"))


def _assemble(source: Source, data_dir: Path, path: Path, table: pd.DataFrame) -> KuaiRec:
    ids = numbers(source, path, table[_IDS], "int32")
    interactions = ids.join(numbers(source, path, table.drop(columns=_IDS), "float32"))
    interactions = interactions.sort_values(_IDS, ignore_index=True)
    if (interactions[_IDS].diff() == 0).all(axis="columns").any():
        # A repeated pair needs the other columns to fix its order, which costs more to sort by.
        interactions = interactions.sort_values(list(interactions.columns), ignore_index=True)
    users_path, videos_path = source.path(data_dir, _USERS), source.path(data_dir, _VIDEOS)
    users, videos = _read_users(source, users_path), _read_videos(source, videos_path)
    require_ids(source, users_path, users, interactions["user_id"])
    require_ids(source, videos_path, videos, interactions["video_id"])
    return KuaiRec(interactions, users, videos)


def _read_users(source: Source, path: Path) -> pd.DataFrame:
    users = read_table(source, path, ["user_id", "user_active_degree"])
    labels = ["user_active_degree", *users.filter(like="_range")]
    codes = users.drop(columns=labels).fillna(dict.fromkeys(users.filter(like="onehot_feat"), -1))
    users[codes.columns] = numbers(source, path, codes, "int32")
    users[labels] = users[labels].fillna("UNKNOWN").astype(str)
    return indexed(source, path, users, "user_id")


def _read_videos(source: Source, path: Path) -> pd.DataFrame:
    table = read_table(source, path, ["video_id", "feat"], dtype={"feat": str})
    lists = table["feat"].fillna("")
    if not lists.str.fullmatch(r"\[\s*(\d{1,4}(,\s*\d{1,4}){0,3})?\s*\]").all():
        raise source.damaged(path, "a feat cell is not a list of up to four tags, like [27, 9]")
    padded = [[*map(int, tags), -1, -1, -1, -1][: len(TAGS)] for tags in lists.str.findall(r"\d+")]
    videos = pd.DataFrame(padded, columns=TAGS, dtype="int16").assign(video_id=table["video_id"])
    return indexed(source, path, videos, "video_id")


def _count(data: KuaiRec) -> dict[str, int]:
    return {
        "interactions": len(data.interactions),
        "users": data.interactions["user_id"].nunique(),
        "videos": data.interactions["video_id"].nunique(),
    }


_ARCHIVE = Download(
    "https://zenodo.org/records/18164998/files/KuaiRec.zip",
    "KuaiRec.zip",
    "261550d472c48eff4990fb13c0e5bcf7",
    algorithm="md5",
    members=(_MATRIX, _USERS, _VIDEOS),
)
SOURCE = Source(
    name="kuairec",
    title="KuaiRec (small matrix)",
    licence="CC BY-SA 4.0",
    credit="Gao et al., KuaiRec, CIKM 2022",
    folder="kuairec",
    generate=write_kuairec,
    manual=f"Download {_ARCHIVE.url} and put its {_MATRIX}, {_USERS} and {_VIDEOS} in {{folder}}.",
    count=lambda data_dir: _count(load(data_dir)),
    official_counts={"interactions": 4_676_570, "users": 1_411, "videos": 3_327},
    downloads=(_ARCHIVE,),
    download_mb=432,
)

_TABLES_COPY = ("iamztq666-commits/OneRec--GRPO", "54d0c2288c07756cfe44342ce92d464bfe13f7df")
_SAMPLE_COPY = ("haoxuanli-pku/ICLR24-Kernel-Balancing", "9a2f1e10497c9ae244e1f794ce8f99df0078b88a")
_SAMPLE_FILES = (
    Download(
        github_url(*_SAMPLE_COPY, "data/kuai/random.txt"),
        _SAMPLE,
        "1ee0ae5fb3b8c240cfb036dc761f5206b78b3d391b76d775bd8d59326614203a",
    ),
    Download(
        github_url(*_TABLES_COPY, _USERS),
        _USERS,
        "c03ce5c6e90c50407b45585bde983db3079492346f7fa676d860777abfd783f4",
    ),
    Download(
        github_url(*_TABLES_COPY, _VIDEOS),
        _VIDEOS,
        "b8b8330387cd69659ff6b35b9b69bb35303196a5264d5d7743e92ae8e19cd15e",
    ),
)
SAMPLE = replace(
    SOURCE,
    name="kuairec-sample",
    title="KuaiRec (2.5% sample)",
    manual="",
    count=lambda data_dir: _count(load_sample(data_dir)),
    required=(_SAMPLE, _USERS, _VIDEOS),
    official_counts={"interactions": 117_113, "users": 1_411, "videos": 2_519},
    # The side tables may be the official archive's, whose checksums are not known.
    checksums={_SAMPLE: _SAMPLE_FILES[0].checksum},
    downloads=_SAMPLE_FILES,
    download_mb=4.2,
)
