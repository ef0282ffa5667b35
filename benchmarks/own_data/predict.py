"""Score a new file with a saved model."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.harness.jobs import one_thread
from benchmarks.own_data.labels import unify
from benchmarks.own_data.outputs import csv_text
from benchmarks.own_data.saved import SavedModel
from data_prep.user_files import ReadOptions, names, read_table

_CHUNK_ROWS = 50_000


def predict_file(
    model: SavedModel, file: Path, keep: Sequence[str], options: ReadOptions
) -> tuple[str, list[str]]:
    """CSV text with a row for each of the file's, in its order, and notes for the user."""
    table = read_table(file, model.kinds, options=options)
    features, surprises = _as_in_training(table.frame, model)
    kept = pd.DataFrame(index=features.index)
    if keep:
        # Read apart and as text, so that a code such as 007 comes out as it went in.
        texts = read_table(file, dict.fromkeys(keep, "text"), options=options).frame
        kept = texts.reindex(features.index).fillna("")

    with one_thread():
        starts = range(0, len(features), _CHUNK_ROWS)
        scores = pd.concat([_score(model, features.iloc[at : at + _CHUNK_ROWS]) for at in starts])
    result = pd.concat([kept, scores], axis=1)
    notes = [f"Left out ({reason}): {count:,} rows." for reason, count in table.left_out.items()]
    text = csv_text(list(result.columns), result.itertuples(index=False, name=None))
    return text, table.notes + notes + surprises


def _score(model: SavedModel, features: pd.DataFrame) -> pd.DataFrame:
    if getattr(model.estimator, "uncertainty", False):
        prediction, sigma = model.estimator.predict(features, return_std=True)
        return pd.DataFrame({"prediction": prediction, "sigma": sigma}, features.index)
    return pd.DataFrame({"prediction": model.estimator.predict(features)}, features.index)


def _as_in_training(frame: pd.DataFrame, model: SavedModel) -> tuple[pd.DataFrame, list[str]]:
    """The features in training's order and spelling, and notes on what training never met."""
    features = frame[list(model.kinds)].copy()
    notes: list[str] = []
    if model.encoder is None:
        return features, notes
    for name, known in zip(model.kinds, model.encoder.columns_, strict=True):
        if known["kind"] == "text":
            column, changes = unify(features[name], known["categories"])
            features[name] = column
            notes += changes
            unknown = column[column.notna() & ~column.isin(known["categories"])]
            if len(unknown):
                notes.append(
                    f"Column {name!r}: {len(unknown):,} rows hold values that training saw once or "
                    f"never ({names.listing(list(unknown.unique()), limit=3)}), read as unknown."
                )
        elif not known["flag"] and (missing := features[name].isna().sum()):
            notes.append(
                f"Column {name!r}: {missing:,} rows have no value, which training never met. They "
                "are read as its mean."
            )
    return features, notes
