"""Small, seeded, learnable files in each source's real layout, for smoke runs and tests.

They are invented: no result on them says anything about the real data.
"""

from pathlib import Path

from data_prep.errors import DataError
from data_prep.generated import images, markets, recsys, series, tabular, texts

MARKER = "GENERATED.txt"


def is_generated(data_dir: Path) -> bool:
    return (data_dir / MARKER).is_file()


def write_all(data_dir: Path) -> None:
    """Files for every source but The Complete Journey, which comes installed."""
    _mark(data_dir)
    recsys.write_movielens(data_dir / "ml-1m")
    recsys.write_kuairec(data_dir / "kuairec", rows=3_000)
    series.write_ett(data_dir / "ett")
    series.write_electricity(data_dir)
    images.write_agedb(data_dir / "agedb")
    images.write_clap2016(data_dir / "clap2016")
    images.write_utkface(data_dir / "utkface")
    texts.write_jigsaw(data_dir / "jigsaw")
    texts.write_davidson(data_dir / "davidson_offensive")
    markets.write_janestreet(data_dir / "janestreet", len(markets.DAYS) * 3 * 20)
    markets.write_stocknet(data_dir / "stocknet")
    tabular.write_hillstrom(data_dir / "hillstrom")
    tabular.write_small_tables(data_dir / "small_tabular")


def write_kuairec(data_dir: Path, rows: int) -> None:
    """A small matrix of `rows` interactions, with its side tables and a sample."""
    _mark(data_dir)
    recsys.write_kuairec(data_dir / "kuairec", rows)


def write_janestreet(data_dir: Path, rows: int) -> None:
    """`rows` rows spread over days 490 to 620, in ten partitions."""
    _mark(data_dir)
    markets.write_janestreet(data_dir / "janestreet", rows)


def _mark(data_dir: Path) -> None:
    """Claim the folder. One that may hold real data is refused, since names would collide."""
    data_dir.mkdir(parents=True, exist_ok=True)
    if not is_generated(data_dir) and any(data_dir.glob("[!.]*")):
        raise DataError(f"{data_dir} is not empty. Generated files need a folder of their own.")
    note = "The files here are generated. They are not the data sets whose names they bear.\n"
    (data_dir / MARKER).write_text(note, encoding="utf-8")
