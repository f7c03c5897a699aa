"""From the sensitive columns to group ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.values import MAYBE_MISSING, Values, spelling, value_key
from lightning_fair.tables.cells import find_column

#: The group id of a row that has no sensitive value.
NO_GROUP = -1
#: What joins the parts of the name of an intersection.
JOINER = " & "


def sensitive_values(frame: pd.DataFrame, column: str, cuts: Mapping[str, Sequence[float]]) -> Values:
    """A sensitive column's values, or its bands if it has cut points. A cut belongs to the band above it."""
    series = find_column(frame, column)
    if column not in cuts:
        return Values.of(series)
    numbers = as_numbers(series)
    edges = [spelling(float(cut)) for cut in cuts[column]]
    between = [f"{low} <= {column} < {high}" for low, high in pairwise(edges)]
    bands = [f"{column} < {edges[0]}", *between, f"{column} >= {edges[-1]}"]
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(cuts[column], numbers, side="right"))
    return Values(codes, [value_key(band) for band in bands], bands)


def combinations(parts: Sequence[Values]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Number the combinations of values that occur. Gives each row's number, and each number's first row."""
    combined = np.zeros(len(parts[0].codes), dtype=np.intp)
    for part in parts:
        combined, _ = pd.factorize(combined * (len(part.keys) + 1) + part.codes + 1)
    # factorize numbers in order of appearance, so the running maximum steps up at each first row.
    return combined, np.flatnonzero(np.diff(np.maximum.accumulate(combined), prepend=-1))


@dataclass(frozen=True)
class Grouping:
    """Group names in the user's spelling, by group id."""

    columns: tuple[str, ...]
    names: tuple[str, ...]
    cuts: dict[str, tuple[float, ...]] = field(default_factory=dict)
    #: For each group, its value or band in each column. By default these are read from the names.
    members: tuple[tuple[str, ...], ...] = ()

    def __post_init__(self) -> None:
        if not self.members:
            parts = (tuple(name.split(JOINER, len(self.columns) - 1)) for name in self.names)
            object.__setattr__(self, "members", tuple(parts))

    def encode(self, frame: pd.DataFrame, allow_unknown: bool = False) -> NDArray[np.int64]:
        """Group ids, with NO_GROUP where any sensitive value is missing, or if allowed, where it is unknown."""
        ids = {tuple(map(value_key, member)): index for index, member in enumerate(self.members)}
        missing = [MAYBE_MISSING - {keys[index] for keys in ids} for index in range(len(self.columns))]
        parts = [sensitive_values(frame, column, self.cuts) for column in self.columns]

        def group_of(row: int) -> int:
            keys = tuple(part.keys[part.codes[row]] if part.codes[row] >= 0 else "" for part in parts)
            if any(not key or key in words for key, words in zip(keys, missing, strict=True)):
                return NO_GROUP
            if keys not in ids and not allow_unknown:
                name = JOINER.join(part.spellings[part.codes[row]] for part in parts)
                raise InputError(f"{name!r} in {listed(self.columns)} is not one of the groups {listed(self.names)}.")
            return ids.get(keys, NO_GROUP)

        combined, first_rows = combinations(parts)
        return np.array([group_of(row) for row in first_rows.tolist()], dtype=np.int64)[combined]
