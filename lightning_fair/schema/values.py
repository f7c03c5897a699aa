"""When two names, or two cells, are the same, and when a cell is missing."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed

#: Cells that mean "no value" in any column.
MISSING = frozenset({"", "?", "n/a", "#n/a", "nan", "null", "<na>", "\\n"})
#: Cells that mean "no value" among numbers or yes/no answers. Among other words they can be real categories:
#: "None" is a religion in a survey, and "NA" is North America.
MAYBE_MISSING = frozenset({"na", "none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "."})
#: Values whose meaning as no or yes is obvious.
TRUTH = dict.fromkeys(["0", "-1", "false", "f", "no", "n"], False) | dict.fromkeys(["1", "true", "t", "yes", "y"], True)
#: The key in `DataFrame.attrs` of a file's decimal mark: ".", ",", or "" where the file gives no sign of it.
DECIMAL_MARK = "decimal"
#: The key in `DataFrame.attrs` of the file's name and the index of its first row, for messages.
ORIGIN = "origin"

_INVISIBLE = dict.fromkeys(map(ord, "\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{SOFT HYPHEN}"))
_WHOLE = re.compile(r"([+-]?[0-9]{1,40})(?:\.0*)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]{1,2})?")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+")


def normalise(text: object) -> str:
    """The form in which names and values are compared: no letter case, and no stray or doubled spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).translate(_INVISIBLE).casefold().split())


def value_key(value: object) -> str:
    """The identity of a cell, or "" if it is missing. 1, 1.0 and "01" share one, as do True and "TRUE."."""
    text = "" if value is None else normalise(value)
    if text in MISSING:
        return ""
    text = text.rstrip(". ") or text
    if whole := _WHOLE.fullmatch(text):
        return str(int(whole[1]))
    if _NUMBER.fullmatch(text):
        number = float(text)
        return str(int(number)) if number.is_integer() else repr(number)
    return text


def is_number(key: str) -> bool:
    return _NUMBER.fullmatch(key) is not None


def natural_order(key: str) -> tuple[bool, float, str]:
    """Sort key that puts numbers first, by size."""
    return (False, float(key), key) if is_number(key) else (True, 0.0, key)


def spelling(value: object) -> str:
    """A cell as the user wrote it. pandas reads whole numbers as floats where a cell is empty."""
    return str(value).removesuffix(".0") if isinstance(value, float) else " ".join(str(value).split())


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


class Values(NamedTuple):
    """The distinct values of a column in natural order, and each row's index into them (-1 if missing)."""

    codes: NDArray[np.intp]
    keys: list[str]
    #: The commonest spelling of each value.
    spellings: list[str]

    @classmethod
    def of(cls, series: pd.Series) -> "Values":
        codes, cells = factorize(series)
        texts = [spelling(cell) for cell in cells.tolist()]
        if series.attrs.get(DECIMAL_MARK) == ",":
            texts = [text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text for text in texts]
        cell_keys = [value_key(text) for text in texts]
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
        commonest: dict[str, str] = {}
        for _, text, key in sorted(zip((-counts).tolist(), texts, cell_keys, strict=True)):
            commonest.setdefault(key, text)
        keys = sorted(commonest.keys() - {""}, key=natural_order)
        positions = {key: position for position, key in enumerate(keys)}
        merged = np.array([*(positions.get(key, -1) for key in cell_keys), -1])
        return cls(merged[codes], keys, [commonest[key] for key in keys])

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.keys) + 1)[1:]

    def per_row(self, convert: Callable[[str], int], missing: int) -> NDArray[np.int64]:
        """Apply a function of the key to every row, at the cost of one call per distinct value."""
        return np.array([*map(convert, self.keys), missing], dtype=np.int64)[self.codes]

    def real(self) -> dict[str, str]:
        """Spellings by key, without "NA" and its like where all else is a number or a yes/no answer."""
        spelled = dict(zip(self.keys, self.spellings, strict=True))
        sure = {key: text for key, text in spelled.items() if key not in MAYBE_MISSING}
        typed = all(map(is_number, sure)) or (len(sure) > 1 and sure.keys() <= TRUTH.keys())
        return sure if sure and typed else spelled


def column_positions(frame: pd.DataFrame, name: object) -> list[int]:
    """Where the columns of this name are. There are several only if they are copies of each other."""
    wanted = normalise(name)
    positions = [index for index, found in enumerate(frame.columns.tolist()) if normalise(found) == wanted]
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


def cell_error(series: pd.Series, wrong: NDArray[np.bool_], problem: str) -> InputError:
    """An error that names the column, the row and the value of the first wrong cell."""
    first, others = int(wrong.argmax()), int(wrong.sum()) - 1
    # The index survives the split, so a row keeps the number that it has in the whole table.
    row = int(series.index[first]) if pd.api.types.is_integer_dtype(series.index) else first
    cell = series.iloc[first : first + 1]
    shown = "an empty cell" if cell.isna().all() else repr(spelling(cell.tolist()[0])[:60])
    more = f" (and {others:,} more)" if others else ""
    file, first_row = series.attrs.get(ORIGIN, ("", 0))
    place = f"Column {series.name!r}{file and f' of {file}'}, data row {row - first_row + 1}"
    return InputError(f"{place}{more}: {shown} {problem}")
