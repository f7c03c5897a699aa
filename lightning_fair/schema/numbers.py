"""Numbers in a column, however its decimals and thousands are marked."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.schema.values import MAYBE_MISSING, MISSING, cell_error
from lightning_fair.tables.cells import DECIMAL_MARK, NUMBER_PATTERNS, factorize


class Numbers(NamedTuple):
    """Per row: the number or NaN, and why a cell that is not missing gave none."""

    values: NDArray[np.float64]
    not_numbers: NDArray[np.bool_]
    ambiguous: NDArray[np.bool_]


def _parse_texts(texts: pd.Series, file_mark: str | None) -> Numbers:
    nowhere = np.zeros(len(texts), dtype=bool)
    texts = texts.str.normalize("NFKC").str.strip().str.lower().str.replace("\N{MINUS SIGN}", "-")
    point, comma = (texts.str.fullmatch(NUMBER_PATTERNS[mark]).to_numpy(dtype=bool) for mark in ".,")
    has_point, has_comma = (texts.str.contains(mark, regex=False).to_numpy(dtype=bool) for mark in ".,")
    either = point & comma & (has_point | has_comma)
    only_point, only_comma = point & ~comma, comma & ~point

    if only_comma.sum() > only_point.sum():
        # Beside "2,5", a "1.234" is a thousand only in a file that may have been saved with decimal commas.
        mark, ambiguous = ",", only_point | (nowhere if file_mark in (",", "") else either & has_point)
    elif only_point.any():
        mark, ambiguous = ".", only_comma
    elif file_mark is None:
        mark, ambiguous = ".", either & has_comma
    else:
        mark, ambiguous = file_mark or ".", nowhere if file_mark else either

    readable = (point | comma) & ~ambiguous
    digits = texts[readable].str.replace("[ ',]" if mark == "." else "[ '.]", "", regex=True)
    values = np.full(len(texts), np.nan)
    values[readable] = digits.str.replace(",", ".").astype(np.float64)
    infinite = texts.str.fullmatch("[+-]?(?:inf|infinity|\N{INFINITY})").to_numpy(dtype=bool)
    values[infinite] = np.inf
    missing = texts.isin(MISSING | MAYBE_MISSING).to_numpy()
    return Numbers(values, ~(point | comma | infinite | missing), ambiguous)


def parse_numbers(series: pd.Series) -> Numbers:
    """Read what can be read, at the cost of one parse per distinct cell."""
    if series.dtype.kind in "biuf":
        nowhere = np.zeros(len(series), dtype=bool)
        return Numbers(series.to_numpy(dtype=np.float64, na_value=np.nan), nowhere, nowhere)
    codes, distinct = factorize(series)
    cells = pd.Series(np.asarray(distinct) if isinstance(distinct, pd.CategoricalIndex) else distinct)
    # A spreadsheet's column can mix true numbers with text. Only the text has a decimal mark to settle.
    if cells.dtype == object:
        typed = np.array([isinstance(cell, float | np.floating | bool) for cell in cells], dtype=bool)
    else:
        typed = np.full(len(cells), cells.dtype.kind in "biuf")
    texts = _parse_texts(cells[~typed].astype("string"), series.attrs.get(DECIMAL_MARK))
    # The slot at the end is the one that a null's code of -1 finds.
    slots = len(cells) + 1
    parsed = Numbers(np.full(slots, np.nan), np.zeros(slots, dtype=bool), np.zeros(slots, dtype=bool))
    for whole, part in zip(parsed, texts, strict=True):
        whole[np.flatnonzero(~typed)] = part
    parsed.values[np.flatnonzero(typed)] = cells[typed].tolist()
    return Numbers(parsed.values[codes], parsed.not_numbers[codes], parsed.ambiguous[codes])


def as_numbers(series: pd.Series, advice: str = "Correct the cell or empty it.") -> NDArray[np.float64]:
    """A column's numbers, with NaN for missing cells. Anything else is an error that names its row."""
    parsed = parse_numbers(series)
    if parsed.not_numbers.any():
        raise cell_error(series, parsed.not_numbers, f"is not a number. {advice}")
    if parsed.ambiguous.any():
        raise cell_error(
            series,
            parsed.ambiguous,
            "is ambiguous: the column does not settle whether the point or the comma marks decimals. "
            "Write its numbers in one way and without thousands separators, or set `decimal` to '.' or ','.",
        )
    if (infinite := np.isinf(parsed.values)).any():
        raise cell_error(series, infinite, "is not finite. Correct the cell or empty it.")
    return parsed.values
