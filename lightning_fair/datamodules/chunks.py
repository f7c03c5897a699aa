"""The unit in which a table passes from reading to encoding."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray


class Chunk(NamedTuple):
    """Rows of one table that have a label."""

    frame: pd.DataFrame
    #: The split that the table was given for: TRAIN for the main one.
    source: int
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    splits: NDArray[np.int8]
    #: Numbers from which the folds of training rows follow.
    tickets: NDArray[np.int64]
    #: Where people repeat: a key for each row's person, and how many rows that person has.
    persons: NDArray[np.uint64] | None = None
    repeats: NDArray[np.float64] | None = None

    def take(self, rows: NDArray) -> "Chunk":
        parts: Any = (None if part is None else part[rows] for part in self[2:])
        return Chunk(self.frame.iloc[rows], self.source, *parts)


def first_rows(chunks: Iterable[Chunk]) -> pd.DataFrame:
    return next(chunk.frame for chunk in chunks if len(chunk.frame))
