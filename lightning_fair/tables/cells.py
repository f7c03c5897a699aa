"""The text of cells and column names: when two names are the same, and what a number looks like."""

import unicodedata
import weakref
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed

#: The key in `DataFrame.attrs` of a file's decimal mark: ".", ",", or "" where the file gives no sign of it.
DECIMAL_MARK = "decimal"
#: The key in `DataFrame.attrs` of the file's name and the index of its first row, for messages.
ORIGIN = "origin"
#: The key in `DataFrame.attrs` of the columns that were a stored index. They name rows, and are no inputs.
INDEX = "index"
#: The key of those among them that the file holds only as the bounds of a range.
RANGES = "ranges"

_INVISIBLE = dict.fromkeys(map(ord, "\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{SOFT HYPHEN}"))


def _pattern(decimal: str, thousands: str) -> str:
    # Groups of two digits are the Indian style, 12,34,567.
    groups = "|".join(f"(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}" for mark in (thousands, "[ ']"))
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}))"
    return f"[+-]?(?:{whole}(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:e[+-]?[0-9]+)?"


#: What a number looks like under each decimal mark. "1,234" matches both, with different values.
NUMBER_PATTERNS = {".": _pattern("[.]", ","), ",": _pattern(",", "[.]")}


class Names(tuple[str, ...]):
    """Column names for `DataFrame.attrs`, which pandas would otherwise copy one by one at each look at a column."""

    def __deepcopy__(self, memo: object) -> "Names":
        return self


def normalise(text: object) -> str:
    """The form in which names and values are compared: no letter case, and no stray or doubled spaces."""
    spelled = str(text)
    if not spelled.isascii() or "\0" in spelled:
        spelled = unicodedata.normalize("NFKC", spelled).translate(_INVISIBLE)
    return " ".join(spelled.casefold().split())


def factorize(series: pd.Series) -> tuple[NDArray[np.intp], Any]:
    """Codes and distinct cells, with code -1 for a null."""
    try:
        codes, cells = pd.factorize(series)
    except (TypeError, NotImplementedError):
        # Lists and records, which Parquet can hold, have no hash.
        codes, cells = pd.factorize(series.astype(object).map(str, na_action="ignore"))
    if cells.dtype == object and bytes in set(map(type, cells)):
        # Some Parquet writers store text as bytes.
        decoded = [cell.decode(errors="backslashreplace") if type(cell) is bytes else cell for cell in cells]
        cells = pd.Index(decoded, dtype=object)
    return codes, cells


#: By the identity of a frame's column names, which cannot change, for as long as they live.
_POSITIONS: dict[int, dict[str, list[int]]] = {}


def _positions_by_name(names: pd.Index) -> dict[str, list[int]]:
    """Remembered, since looking up each of a wide table's columns would otherwise take quadratic time."""
    if id(names) not in _POSITIONS:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(names.tolist()):
            positions.setdefault(normalise(name), []).append(position)
        _POSITIONS[id(names)] = positions
        weakref.finalize(names, _POSITIONS.pop, id(names), None)
    return _POSITIONS[id(names)]


def column_positions(frame: pd.DataFrame, name: object) -> list[int]:
    """Where the columns of this name are. There are several only if they are copies of each other."""
    positions = list(_positions_by_name(frame.columns).get(normalise(name), ()))
    if not positions:
        raise InputError(f"There is no column {name!r}. The columns are {listed(frame.columns, 40)}.")
    if not all(frame.iloc[:, positions[0]].equals(frame.iloc[:, other]) for other in positions[1:]):
        spellings = listed(dict.fromkeys(frame.columns[positions]))
        raise InputError(
            f"{len(positions)} columns are named {spellings}, and they differ. Letter case and spaces do not count "
            "in a name. Rename or remove one."
        )
    return positions


def find_column(frame: pd.DataFrame, name: object) -> pd.Series:
    """The column of this name, whatever its letter case and spaces."""
    return frame.iloc[:, column_positions(frame, name)[0]]
