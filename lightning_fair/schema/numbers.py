"""Numbers in a column, however its decimals and thousands are marked and whatever its unit."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.schema.values import MAYBE_MISSING, MISSING, cell_error, is_number, value_key
from lightning_fair.tables.cells import DECIMAL_MARK, NUMBER_PATTERNS, factorize

#: Only money is written before its number. Other words there make codes, such as "Tier 2" or "A11".
CURRENCY = (
    "[a-z]{0,2}[$]|[£¥฿₠-₿]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|brl|mxn|zar|rs|kr|rp|rmb|huf|ron"
    "|rub|uah|ils|aed|sar|egp|ngn|kes|ghs|sgd|hkd|twd|krw|thb|myr|idr|php|vnd|pkr|bdt|ars|clp|cop"
)
_DIGITS = "[+-]?[0-9.,][0-9., ']*"
_WORD = r"(?:sq |per |/ )?[a-zà-ž/°]{0,11}[a-zà-ž°円元원][.²³]?"
_WITH_UNIT = rf"[+-]?(?:{CURRENCY})\.? ?{_DIGITS}(?:{_WORD})?|{_DIGITS}(?:{CURRENCY}|%|{_WORD})?"
_UNIT = r" ?(?:[^-+0-9., ']*[a-zà-ž]\.|[^-+0-9., ']+) ?"
#: The usual spellings of a gap, which are worth sparing the general rule.
_PLAIN_GAPS = ["", "NA", "N/A", "NaN", "NULL", "null", "?"]


class Numbers(NamedTuple):
    """Per row: the number or NaN, and why a cell that is not missing gave none. Then how the column is written."""

    values: NDArray[np.float64]
    not_numbers: NDArray[np.bool_]
    ambiguous: NDArray[np.bool_]
    #: In lower case and in the singular, such as "$" or "month".
    unit: str = ""
    #: The decimal mark, if the column or its file shows one.
    decimal: str = ""
    #: Whether some cell holds more than a number: a unit, brackets, or one of the user's words for a gap.
    is_text: bool = False


def is_currency(unit: str) -> bool:
    return re.fullmatch(CURRENCY, unit) is not None


def unit_parts(unit: str) -> tuple[str, str]:
    """The money that may come before the number, and what then follows it, as in $12/hr."""
    cuts = (at for at in range(len(unit), 0, -1) if is_currency(unit[:at]))
    at = next(cuts, 0)
    return unit[:at], unit[at:]


def missing_numbers(words: Collection[str]) -> list[float]:
    """Those of the user's words for a gap that are numbers, such as -999."""
    return [float(key) for key in map(value_key, words) if is_number(key)]


def _matches(texts: pd.Series, pattern: str) -> NDArray[np.bool_]:
    return texts.str.fullmatch(pattern).to_numpy(dtype=bool)


def folded(cells: pd.Series) -> pd.Series:
    """Cells as the patterns here expect them."""
    texts = cells.astype("string")
    if texts.str.contains("[^ -~]").any():
        # NFKC would make a digit of the power in m², so it waits as a character of private use.
        texts = texts.str.replace("²", "\ue002").str.replace("³", "\ue003").str.normalize("NFKC")
        texts = texts.str.replace("\ue002", "²").str.replace("\ue003", "³").str.replace("\N{MINUS SIGN}", "-")
    return texts.str.strip().str.lower()


def split_units(texts: pd.Series) -> tuple[pd.Series, NDArray]:
    """Each folded cell without its unit, and that unit. An accountant's (12.50) is -12.50, and $- is 0."""
    signed = texts.str.replace(rf"^({CURRENCY}) *-$", r"\1 0", regex=True)
    signed = signed.str.replace(rf"^({CURRENCY}) *\(", r"(\1", regex=True)
    signed = signed.str.replace(r"^\( ?([^-+()]*[^-+() ]) ?\)$", r"-\1", regex=True)
    fits = _matches(signed, _WITH_UNIT)
    units = signed.str.replace("[-+0-9., ']", "", regex=True).str.replace("(..)s$", r"\1", regex=True)
    return signed.str.replace(_UNIT, "", regex=True).where(fits, texts), units.where(fits, "").to_numpy(dtype=object)


def _shared_unit(units: NDArray, bare: NDArray[np.bool_]) -> str:
    """The commonest unit, unless cells without it leave a doubt, as 9500 does beside 10k, or 0.4 beside 41%."""
    found = pd.Series(units[units != ""]).value_counts()
    unit = str(found.index[0]) if len(found) else ""
    return unit if not bare.any() or (is_currency(unit) and found.iloc[0] > bare.sum()) else ""


def _settle_mark(texts: pd.Series, file_mark: str | None, is_money: bool) -> tuple[str, NDArray, NDArray]:
    """The decimal mark if it is known, the cells that are numbers, and those of them that are ambiguous."""
    point, comma = (_matches(texts, NUMBER_PATTERNS[mark]) for mark in ".,")
    has_point, has_comma = (texts.str.contains(mark, regex=False).to_numpy(dtype=bool) for mark in ".,")
    either = point & comma & (has_point | has_comma)
    only_point, only_comma = point & ~comma, comma & ~point
    if only_comma.sum() > only_point.sum():
        # Beside "2,5", a "1.234" is a thousand only in a file that may have been saved with decimal commas.
        mark, ambiguous = ",", only_point | (either & has_point & (file_mark not in (",", "") and not is_money))
    elif only_point.any():
        mark, ambiguous = ".", only_comma
    elif file_mark:
        mark, ambiguous = file_mark, np.zeros(len(texts), dtype=bool)
    elif is_money:
        # No price has three decimals after a comma, though one of fuel may after a point.
        mark, ambiguous = "." * bool((either & has_comma).any()), either & has_point
    else:
        mark, ambiguous = "", either & (has_comma | (file_mark == ""))
    return mark, point | comma, ambiguous


def _parse_texts(cells: pd.Series, file_mark: str | None, unit: str | None, missing: Collection[str]) -> Numbers:
    texts = folded(cells)
    named = texts.str.rstrip(". ").isin([key for key in map(value_key, missing) if key and not is_number(key)])
    gaps = (named | texts.isin(MISSING | MAYBE_MISSING)).to_numpy()
    infinite = _matches(texts, "[+-]?(?:inf|infinity|\N{INFINITY})")
    plain = _matches(texts, "|".join(NUMBER_PATTERNS.values()))
    dressed = ~(plain | gaps | infinite)
    if dressed.any():
        digits, units = split_units(texts[dressed])
        unit = _shared_unit(units, plain & ~_matches(texts, "[0.,]+")) if unit is None else unit
        texts[dressed] = digits.where((units == unit) | (units == ""), texts[dressed])
    mark, numbers, ambiguous = _settle_mark(texts, file_mark, is_currency(unit or ""))

    readable = numbers & ~ambiguous
    digits = texts[readable].str.replace("[ '.]" if mark == "," else "[ ',]", "", regex=True)
    values = np.where(infinite, np.inf, np.nan)
    values[readable] = _cast(digits.str.replace(",", "."))
    is_text = bool(named.any() or dressed.any())
    return Numbers(values, ~(numbers | infinite | gaps), ambiguous, unit or "", mark, is_text)


def _in_arrow(series: pd.Series) -> bool:
    return isinstance(series.dtype, pd.StringDtype) and series.dtype.storage == "pyarrow"


def _cast(texts: pd.Series) -> NDArray[np.float64]:
    # Text that Arrow holds is cast in place, several times faster than through Python's strings.
    numbers = texts.astype("float64[pyarrow]") if _in_arrow(texts) else texts.astype("Float64")
    return np.asarray(numbers.to_numpy(dtype=np.float64, na_value=np.nan), dtype=np.float64)


def _parse_plain(series: pd.Series, file_mark: str | None) -> Numbers | None:
    """The usual column of a text file, whose cells are all as a program writes numbers. None for any other."""
    if not _in_arrow(series):
        return None
    if file_mark in (",", "") and series.str.contains(".", regex=False).any():
        return None
    cells = series.mask(series.isin(_PLAIN_GAPS))
    try:
        values = _cast(cells)
    except ValueError:
        return None
    if np.isfinite(values).sum() < cells.count():
        return None
    nowhere = np.zeros(len(series), dtype=bool)
    return Numbers(values, nowhere, nowhere, decimal=file_mark or "")


def _parse_cells(series: pd.Series, file_mark: str | None, unit: str | None, missing: Collection[str]) -> Numbers:
    codes, distinct = factorize(series)
    cells = pd.Series(np.asarray(distinct) if isinstance(distinct, pd.CategoricalIndex) else distinct)
    # A spreadsheet's column can mix true numbers with text. Only the text has a decimal mark to settle.
    if cells.dtype == object:
        typed = np.array([isinstance(cell, float | np.floating | bool) for cell in cells], dtype=bool)
    else:
        typed = np.full(len(cells), cells.dtype.kind in "biuf")
    texts = _parse_texts(cells[~typed], file_mark, unit, missing)
    # The slot at the end is the one that a null's code of -1 finds.
    slots = len(cells) + 1
    values, not_numbers, ambiguous = np.full(slots, np.nan), np.zeros(slots, dtype=bool), np.zeros(slots, dtype=bool)
    rest = np.flatnonzero(~typed)
    values[rest], not_numbers[rest], ambiguous[rest] = texts.values, texts.not_numbers, texts.ambiguous
    values[np.flatnonzero(typed)] = cells[typed].tolist()
    return texts._replace(values=values[codes], not_numbers=not_numbers[codes], ambiguous=ambiguous[codes])


def parse_numbers(
    series: pd.Series, *, unit: str | None = None, decimal: str = "", missing: Collection[str] = ()
) -> Numbers:
    """Read what can be read, at the cost of at most one parse per distinct cell.

    Args:
        series: The column.
        unit: The one unit that a cell may have, or "" for none. By default, the one that the cells share.
        decimal: The decimal mark, unless the column or its file shows another.
        missing: The user's own words for a gap.

    >>> parse_numbers(pd.Series(["$52,300", "($12.50)", "Exempt"]), missing=["exempt"]).values.tolist()
    [52300.0, -12.5, nan]
    """
    file_mark = series.attrs.get(DECIMAL_MARK)
    file_mark = file_mark or decimal or file_mark
    if series.dtype.kind in "biuf":
        nowhere = np.zeros(len(series), dtype=bool)
        parsed = Numbers(series.to_numpy(dtype=np.float64, na_value=np.nan), nowhere, nowhere, decimal=file_mark or "")
    else:
        parsed = _parse_plain(series, file_mark) or _parse_cells(series, file_mark, unit, missing)
    if codes := missing_numbers(missing):
        return parsed._replace(values=np.where(np.isin(parsed.values, codes), np.nan, parsed.values))
    return parsed


def require_numbers(
    series: pd.Series, parsed: Numbers, advice: str = "Correct the cell or empty it."
) -> NDArray[np.float64]:
    """The parsed numbers, with NaN for missing cells. Anything else is an error that names its row."""
    if parsed.not_numbers.any():
        unit = f" in the column's unit, {parsed.unit!r}" if parsed.unit else ""
        raise cell_error(series, parsed.not_numbers, f"is not a number{unit}. {advice}".strip())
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


def as_numbers(series: pd.Series, advice: str = "Correct the cell or empty it.") -> NDArray[np.float64]:
    """`require_numbers` of a column about which nothing is known."""
    return require_numbers(series, parse_numbers(series), advice)
