"""Which rows are one person's."""

from collections import Counter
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
        cells = Cells(name, frame.iloc[:, at])
        if len(cells.distinct) <= FEW_VALUES:
            continue
        named, small = cells.name_people(), cells.filled <= _MOST_ROWS * len(cells.distinct)
        if (named and cells.named_as_key()) or (small and (named or cells.may_name_people())):
            found[Identity((name,))] = named
    return found


class People(KeyCounts):
    """Each person's rows, marked by their group."""

    def __init__(self, most: int | None) -> None:
        super().__init__(most)
        self._groups = Counter[int]()

    def add(self, keys: Keys, marks: NDArray[np.int64]) -> None:
        super().add(keys, marks)
        groups, rows = np.unique(marks, return_counts=True)
        self._groups.update(dict(zip(groups.tolist(), rows.tolist(), strict=True)))

    def are_same(self, in_one_group: NDArray[np.bool_]) -> bool:
        """Whether rows with one identifier are one person's, going by which of them share a group.

        Namesakes need not, nor one doctor's patients, nor the first people of two files that each count from 1.
        """
        chance = sum(rows**2 for rows in self._groups.values()) / max(self._groups.total(), 1) ** 2
        return beyond_chance(in_one_group.sum(), len(in_one_group), chance) and in_one_group.mean() >= _SAME_GROUP


def count_people(parts: Parts, identities: Collection[Identity], most: int | None = None) -> dict[Identity, People]:
    counted = {identity: People(most) for identity in identities}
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
        agree = (people.low == people.high)[people.rows > 1]
        confirmed = people.are_same(agree)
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
