"""A column as its distinct spellings, so that each is parsed once however many rows have it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_prep.user_files.names import quoted


@dataclass(frozen=True)
class Spellings:
    """`texts` in order of first appearance, with each one's row count and first line."""

    column: str
    texts: pa.Array
    counts: np.ndarray
    lines: np.ndarray
    place: str = "line"

    def __len__(self) -> int:
        return len(self.texts)

    def select(self, keep: np.ndarray) -> "Spellings":
        texts = self.texts.filter(pa.array(keep))
        return Spellings(self.column, texts, self.counts[keep], self.lines[keep], self.place)

    def share(self, among: np.ndarray) -> float:
        return float(self.counts[among].sum() / max(self.counts.sum(), 1))

    def first(self, among: np.ndarray) -> str:
        """Describe the first of the marked spellings: `'abc' on line 7`."""
        index = int(among.argmax())
        return f"{quoted(self.texts[index].as_py())} on {self.place} {self.lines[index]}"


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Mark the texts that match `pattern` in full."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)
