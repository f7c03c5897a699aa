"""From the sensitive columns to group ids."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.schema.naming import emptied
from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.values import MAYBE_MISSING, Values, spelling, value_key
from lightning_fair.tables.cells import find_column

#: The group id of a row that has no sensitive value.
NO_GROUP = -1
#: What joins the parts of the name of an intersection.
JOINER = " & "


def sensitive_values(
    frame: pd.DataFrame, column: str, cuts: Mapping[str, Sequence[float]], missing: Collection[str] = ()
) -> Values:
    """A column's values, or its bands if it has cut points."""
    series = emptied(find_column(frame, column), missing)
    return banded(series, column, cuts[column]) if column in cuts else Values.of(series)


def banded(series: pd.Series, column: str, cuts: Sequence[float]) -> Values:
    """A cut belongs to the band above it."""
    numbers = as_numbers(series)
    edges = [spelling(float(cut)) for cut in cuts]
    between = [f"{low} <= {column} < {high}" for low, high in pairwise(edges)]
    bands = [f"{column} < {edges[0]}", *between, f"{column} >= {edges[-1]}"]
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers, side="right"))
    return Values(codes, [value_key(band) for band in bands], bands)


def renamed(values: Values, names: Mapping[str, str]) -> Values:
    """Values that get the same name become one, in the place of the first."""
    by_key = {value_key(old): new for old, new in names.items()}
    spellings = [by_key.get(key, text) for key, text in zip(values.keys, values.spellings, strict=True)]
    spelled = dict(zip(map(value_key, spellings), spellings, strict=True))
    positions = {key: position for position, key in enumerate(spelled)}
    codes = np.array([*(positions[value_key(text)] for text in spellings), -1])
    return Values(codes[values.codes], [*spelled], [*spelled.values()])


def combinations(parts: Sequence[Values]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Number the combinations of values that occur. Gives each row's number, and each number's first row."""
    combined = np.zeros(len(parts[0].codes), dtype=np.intp)
    for part in parts:
        combined, _ = pd.factorize(combined * (len(part.keys) + 1) + part.codes + 1)
    # factorize numbers in order of appearance, so the running maximum steps up at each first row.
    return combined, np.flatnonzero(np.diff(np.maximum.accumulate(combined), prepend=-1))


@dataclass(frozen=True)
class Grouping:
    """Group names in the user's spelling, by group id.

    >>> grouping = Grouping(("race",), ("Other", "White"), merged={"race": {"Inuit": "Other"}})
    >>> grouping.encode(pd.DataFrame({"race": ["white", "Inuit", None]})).tolist()
    [1, 0, -1]
    """

    columns: tuple[str, ...]
    names: tuple[str, ...]
    cuts: dict[str, tuple[float, ...]] = field(default_factory=dict)
    #: For each group, its value or band in each column. By default these are read from the names.
    members: tuple[tuple[str, ...], ...] = ()
    #: By column, the new name of each value that the user has merged.
    merged: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The user's own words for "no value".
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.members:
            parts = (tuple(name.split(JOINER, len(self.columns) - 1)) for name in self.names)
            object.__setattr__(self, "members", tuple(parts))

    def values(self, frame: pd.DataFrame, column: str) -> Values:
        """One sensitive column's values or bands, once merged."""
        return renamed(sensitive_values(frame, column, self.cuts, self.missing), self.merged.get(column, {}))

    def encode(self, frame: pd.DataFrame) -> NDArray[np.int64]:
        """Group ids, with NO_GROUP where any sensitive value is missing. An unknown group is an error."""
        ids = {tuple(map(value_key, member)): index for index, member in enumerate(self.members)}
        missing = [MAYBE_MISSING - {keys[index] for keys in ids} for index in range(len(self.columns))]
        parts = [self.values(frame, column) for column in self.columns]

        def group_of(row: int) -> int:
            keys = tuple(part.keys[part.codes[row]] if part.codes[row] >= 0 else "" for part in parts)
            if any(not key or key in words for key, words in zip(keys, missing, strict=True)):
                return NO_GROUP
            if keys not in ids:
                name = JOINER.join(part.spellings[part.codes[row]] for part in parts)
                raise InputError(f"{name!r} in {listed(self.columns)} is not one of the groups {listed(self.names)}.")
            return ids[keys]

        combined, first_rows = combinations(parts)
        return np.array([group_of(row) for row in first_rows.tolist()], dtype=np.int64)[combined]
