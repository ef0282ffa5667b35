"""Score a new file with a saved model."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import pandas as pd
from threadpoolctl import threadpool_limits

from adaprl.saved import SavedModel
from benchmarks.errors import UserError
from benchmarks.own_data.outputs import csv_text
from data_prep.user_files import Kind, ReadOptions, names, read_cells, read_table

_CHUNK_ROWS = 50_000


def predict_file(
    model: SavedModel, file: Path, keep: Sequence[str], options: ReadOptions, level: float | None
) -> tuple[str, list[str]]:
    """Return CSV text with a line for each row of the file, in its order, and notes."""
    if level is not None:
        try:
            model.half_width(level)
        except ValueError as error:
            raise UserError(f"--interval: {error}") from error
    kinds = cast(dict[str, Kind], model.kinds)
    table = read_table(file, kinds, options=options, formats=model.formats)
    for name, unit in model.units.items():
        if (found := table.columns[name].unit) and found.casefold() != unit.casefold():
            raise UserError(
                f"Column {name!r} is in {found!r} here, and the model learnt it in {unit!r}. "
                "Convert it first."
            )
    features, surprises = model.features(table.frame)
    with threadpool_limits(1):
        starts = range(0, len(features), _CHUNK_ROWS)
        chunks = [model.score(features.iloc[at : at + _CHUNK_ROWS], level) for at in starts]
    result = scores = pd.concat(chunks).reindex(table.all_lines)
    if keep:
        kept = read_cells(file, keep, options).reindex(scores.index)
        # The scores keep their names, and a kept column of the same name is marked.
        kept.columns = pd.Index(names.distinct([*scores, *kept])[scores.shape[1] :])
        result = pd.concat([kept, scores], axis=1)
    notes = [
        f"No prediction ({reason}): {count:,} rows." for reason, count in table.left_out.items()
    ]
    text = csv_text(list(result.columns), result.to_numpy(object, na_value=None).tolist())
    return text, table.notes + notes + surprises
