"""Which rows are one person's."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.schema.identifiers import FEW_VALUES, Cells
from lightning_fair.schema.repeats import KeyCounts, Keys, beyond_chance, by_column, cell_keys, holds_copies, mixed
from lightning_fair.schema.values import MAYBE_MISSING, MISSING
from lightning_fair.tables.cells import factorize, normalise

#: A table in one or more parts, each with its rows' group ids. The index counts rows across the parts.
Parts = Iterable[tuple[pd.DataFrame, NDArray[np.int64]]]
#: A value with more rows than this on average is a place or a first name, unless the column's name says otherwise.
_MOST_ROWS = 50
#: The share of repeated identifiers that keep to one group, if they are people's. A few move to the next age band.
_SAME_GROUP = 0.9


@dataclass(frozen=True)
class Identity:
    """The columns in which one person's rows agree: an identifier, or all the columns of rows that were copied.

    >>> frame = pd.DataFrame({"patient": ["A7", "B2", "a7", None, None]})
    >>> identity = Identity(("patient",))
    >>> count_people([(frame, np.zeros(5, int))], [identity])[identity].rows_of(identity.keys(frame)).tolist()
    [2.0, 1.0, 2.0, 1.0, 1.0]
    """

    columns: tuple[str, ...]

    @property
    def whole_row(self) -> bool:
        return len(self.columns) > 1

    def cells(self, frame: pd.DataFrame) -> Keys:
        # A held-out table, or a file of a stream, may lack a column that is no input.
        positions = {normalise(name): position for position, name in enumerate(frame.columns.tolist())}
        found = (positions.get(normalise(name)) for name in self.columns)
        empty = pd.Series(np.nan, index=frame.index)
        return by_column([cell_keys(empty if at is None else frame.iloc[:, at]) for at in found])

    def keys(self, frame: pd.DataFrame) -> Keys:
        """A key for each row's person. A row with no identifier is a person of its own."""
        keys = self.cells(frame).sum(0)
        nameless = np.isin(keys, mixed(cell_keys(pd.Series([None, *MISSING, *MAYBE_MISSING], dtype=object))))
        return np.where(nameless, mixed(frame.index.to_numpy(), 1) + mixed(cell_keys(frame.iloc[:, -1])), keys)

    def __str__(self) -> str:
        return "identical rows" if self.whole_row else f"their {self.columns[0]!r}"


def identifiers(frame: pd.DataFrame) -> dict[Identity, bool]:
    """The columns that may identify people, repeating or not, and whether each one's name or form says that it does."""
    found = {}
    for at, name in enumerate(map(str, frame.columns.tolist())):
        series = frame.iloc[:, at]
        cells = Cells(name, series)
        if len(cells.distinct) <= FEW_VALUES:
            continue
        named, keyed = cells.name_people(), cells.named_as_key()
        coded = series.dtype.kind == "O" and all(any(map(str.isdigit, cell)) for cell in cells.examples)
        if (named and keyed) or ((named or keyed or coded) and cells.filled <= _MOST_ROWS * len(cells.distinct)):
            found[Identity((name,))] = named
    return found


def count_people(parts: Parts, identities: Collection[Identity], most: int | None = None) -> dict[Identity, KeyCounts]:
    """Each person's rows, marked by their group."""
    counted = {identity: KeyCounts(most) for identity in identities}
    for frame, groups in parts if identities else ():
        for identity, people in counted.items():
            people.add(identity.keys(frame), groups)
    return counted


def find_identity(
    passes: Callable[[], Parts], ignored: Collection[str] = (), most: int | None = None
) -> Identity | None:
    """How people repeat in a table, if they do.

    Args:
        passes: Each call starts a pass over the table.
        ignored: Columns in which copies of a row may differ.
        most: The number of people to remember, if not all.
    """
    first = next(frame for frame, _ in passes() if len(frame))
    candidates, found = identifiers(first), {}
    for identity, people in count_people(passes(), candidates, most).items():
        # One person's rows share a group. Those of namesakes, or of one doctor's patients, need not.
        agree = (people.low == people.high)[people.rows > 1]
        confirmed = beyond_chance(agree.sum(), len(agree), people.same_mark) and agree.mean() >= _SAME_GROUP
        if confirmed or (candidates[identity] and len(agree)):
            found[identity] = (confirmed, candidates[identity], people.rows.mean())
    if found:
        return max(found, key=found.__getitem__)

    skipped, columns = set(map(normalise, ignored)), []
    for at, name in enumerate(first.columns.tolist()):
        series = first.iloc[:, at]
        # Copies may have been given row numbers of their own.
        numbers_rows = series.dtype.kind != "f" and len(factorize(series)[1]) == len(series) > 1
        if normalise(name) not in skipped and not numbers_rows:
            columns.append(str(name))
    rows = Identity(tuple(columns))
    return rows if rows.whole_row and holds_copies(lambda: (rows.cells(frame) for frame, _ in passes())) else None
