"""Which rows are one person's."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.schema.identifiers import FEW_VALUES, Cells
from lightning_fair.schema.repeats import KeyCounts, Keys, beyond_chance, by_column, cell_keys, holds_copies, mixed
from lightning_fair.schema.values import MAYBE_MISSING, MISSING
from lightning_fair.tables.cells import INDEX, factorize, normalise

#: A table in one or more parts, each with its rows' group ids. The index counts rows across the parts.
Parts = Iterable[tuple[pd.DataFrame, NDArray[np.int64]]]
#: A value with more rows than this on average is a place or a first name, unless the column's name says otherwise.
_MOST_ROWS = 50
#: The share of repeated identifiers that keep to one group, if they are people's. A few move to the next age band.
_SAME_GROUP = 0.9
#: A column with fewer values than this, in all or for each group, could be the ages or years behind the groups.
_FEWEST_UNNAMED, _PEOPLE_PER_GROUP = 40, 10


@dataclass(frozen=True)
class Identity:
    """The columns in which one person's rows agree: an identifier, or all the columns of rows that were copied.

    >>> frame = pd.DataFrame({"patient": ["A7", "B2", "a7", None, None]})
    >>> identity = Identity(("patient",))
    >>> count_people([(frame, np.zeros(5, int))], [identity])[identity].rows_of(identity.keys(frame)).tolist()
    [2.0, 1.0, 2.0, 1.0, 1.0]
    """

    columns: tuple[str, ...]
    #: Whether the columns also say what a person is like, as an income that stays the same in all their rows does.
    describes: bool = field(default=False, compare=False)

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


def _stays(keys: NDArray, same: NDArray[np.bool_]) -> bool:
    """Whether keys change far less often between the neighbouring rows that are the `same` than between the others."""
    changes = keys[1:] != keys[:-1]
    return bool(changes[~same].sum() >= 10 and changes[same].mean() <= changes[~same].mean() / 10)


def _unnamed(frame: pd.DataFrame, groups: NDArray[np.int64]) -> Identity | None:
    """A column, whatever its name, whose rows of one value share their group and some further column."""
    found, fewest = {}, max(_FEWEST_UNNAMED, _PEOPLE_PER_GROUP * len(pd.unique(groups)))
    columns = [frame.iloc[:, at] for at in range(frame.shape[1])]
    for series in columns:
        codes, values = factorize(series)
        filled = np.flatnonzero(codes >= 0)
        if len(values) < fewest or not 2 <= len(filled) / len(values) <= _MOST_ROWS:
            continue
        # Numbers are taken in order, so that ages, whose neighbours share their band too, do not pass.
        is_numeric = series.dtype.kind in "iuf"
        places = np.argsort(np.argsort(values.to_numpy())) if is_numeric else np.arange(len(values))
        order = filled[np.argsort(places[codes[filled]])]
        same = np.diff(codes[order]) == 0
        # The column itself and the sensitive one always stay.
        if _stays(groups[order], same) and sum(_stays(cell_keys(other)[order], same) for other in columns) > 2:
            serial = is_numeric and _is_serial(np.sort(values.to_numpy()))
            found[Identity((str(series.name),), describes=is_numeric and not serial)] = (serial, len(values))
    return max(found, key=found.__getitem__, default=None)


def _is_serial(numbers: NDArray) -> bool:
    steps = np.diff(numbers)
    return bool(not (numbers % 1).any() and np.mean(steps == steps.min()) >= _SAME_GROUP)


def find_identity(
    passes: Callable[[], Parts], ignored: Collection[str] = (), most: int | None = None
) -> Identity | None:
    """How people repeat in a table, if they do.

    Args:
        passes: Each call starts a pass over the table.
        ignored: Columns in which copies of a row may differ.
        most: The number of people to remember, if not all.
    """
    first, groups = next(part for part in passes() if len(part[0]))
    candidates, found = identifiers(first), {}
    for identity, people in count_people(passes(), candidates, most).items():
        agree = (people.low == people.high)[people.rows > 1]
        # Codes of the groups themselves keep to one group too.
        confirmed = people.are_same(agree) and len(people.keys) > 2 * len(np.unique(people.low))
        if confirmed or (candidates[identity] and len(agree)):
            found[identity] = (confirmed, candidates[identity], people.rows.mean())
    if found:
        return max(found, key=found.__getitem__)

    unnamed = _unnamed(first, groups)
    if unnamed and not unnamed.describes:
        return unnamed

    skipped, columns = set(map(normalise, [*ignored, *first.attrs.get(INDEX, ())])), []
    for at, name in enumerate(first.columns.tolist()):
        series = first.iloc[:, at]
        # Copies may have been given row numbers of their own.
        numbers_rows = series.dtype.kind != "f" and len(factorize(series)[1]) == len(series) > 1
        if normalise(name) not in skipped and not numbers_rows:
            columns.append(str(name))
    rows = Identity(tuple(columns), describes=True)
    copied = rows.whole_row and holds_copies(lambda: (rows.cells(frame) for frame, _ in passes()))
    return rows if copied else unnamed
