"""The leaderboard's thirty tables."""

from dataclasses import replace

from adaprl.rows import Rows
from benchmarks.tabular.runner import MOST_ROWS, Table, leaderboard_protocol, own_table
from data_prep import real_tables
from data_prep.source import Source


def _table(source: Source) -> Table:
    rows = min(MOST_ROWS, source.official_counts["rows"])
    table = own_table(
        source.name,
        lambda files: Rows.checked(*real_tables.load(files.data_dir, source.name), None),
        rows,
    )
    full = leaderboard_protocol(table.full.settings, seconds=1 + rows / 3000)
    return replace(table, source=source, full=full, appears_in=("leaderboard",))


REAL_TABLES = tuple(map(_table, real_tables.SOURCES.values()))
