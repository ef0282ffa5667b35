"""Treat `Pro`, `pro` and `pro.` in a text column as one label."""

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd


def unify(column: pd.Series, known: Sequence[str] = ()) -> tuple[pd.Series, list[str]]:
    """Give each label its known spelling, or else its commonest; with a note if any changed."""
    found = column.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
    preferred: dict[str, str] = {}
    for text in [*known, *found]:
        preferred.setdefault(_key(text), text)
    exact = set(known)
    spelling = {text: text if text in exact else preferred[_key(text)] for text in found}
    changed = [text for text in found if spelling[text] != text]
    if not changed:
        return column, []
    others = f", and likewise {len(changed) - 1:,} more" if len(changed) > 1 else ""
    note = f"Column {column.name!r}: read {changed[0]!r} as {spelling[changed[0]]!r}{others}."
    return column.map(spelling).astype(object), [note]


def _key(text: str) -> str:
    """A spreadsheet or pandas may have saved the code 1 as 1.0."""
    key = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", key)
