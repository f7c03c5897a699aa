"""When two cells are the same, and when a cell is missing."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError
from lightning_fair.tables.cells import DECIMAL_MARK, ORIGIN, factorize, find_column, normalise

#: Cells that mean "no value" in any column.
MISSING = frozenset({"", "?", "n/a", "#n/a", "nan", "null", "<na>", "\\n"})
#: Cells that mean "no value" among numbers or yes/no answers. Among other words they can be real categories:
#: "None" is a religion in a survey, and "NA" is North America.
MAYBE_MISSING = frozenset({"na", "none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "."})
#: Values whose meaning as no or yes is obvious.
TRUTH = dict.fromkeys(["0", "-1", "false", "f", "no", "n"], False) | dict.fromkeys(["1", "true", "t", "yes", "y"], True)

_WHOLE = re.compile(r"([+-]?[0-9]{1,40})(?:\.0*)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]{1,2})?")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+")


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


class Values(NamedTuple):
    """The distinct values of a column in natural order, and each row's index into them (-1 if missing)."""

    codes: NDArray[np.intp]
    keys: list[str]
    #: The commonest spelling of each value.
    spellings: list[str]

    @classmethod
    def of(cls, series: pd.Series, decimal: str = "") -> "Values":
        codes, cells = factorize(series)
        texts = [spelling(cell) for cell in cells.tolist()]
        if (series.attrs.get(DECIMAL_MARK) or decimal) == ",":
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


def column_finder(frame: pd.DataFrame) -> Callable[[str], pd.Series]:
    """`find_column` for many names, at a cost that does not grow with the width of the table."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(frame.columns.tolist()):
        positions.setdefault(normalise(name), []).append(position)
    # pandas copies all of `attrs` for each column, and they can hold the whole header.
    bare = pd.DataFrame(frame)
    bare.attrs = {key: frame.attrs[key] for key in (DECIMAL_MARK, ORIGIN) if key in frame.attrs}

    def find(name: str) -> pd.Series:
        found = positions.get(normalise(name), [])
        return bare.iloc[:, found[0]] if len(found) == 1 else find_column(bare, name)

    return find


def one_stop(problems: Sequence[str]) -> InputError:
    """All of a table's problems as one error, a line each."""
    return InputError("\n".join(problems))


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
