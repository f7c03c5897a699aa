"""Keeping text as text in a file that a spreadsheet may open."""

import pandas as pd

#: What a spreadsheet takes for the start of a formula.
FORMULA_STARTS = ("=", "+", "-", "@")
#: A signed number or amount in any local style, or dashes for "no value". None can name a function or a cell.
_HARMLESS = r"(?:[+-][0-9.,' $€£¥%]*(?:[0-9][eE][+-]?[0-9]+)?|-+)"


def plain_text(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    if cells.dtype.kind in "biufM":
        return cells
    text = cells.astype("string")
    # Stripped first, since pandas matches a pattern that has `\s` cell by cell in Python.
    stripped = text.str.strip()
    formulas = stripped.str.startswith(FORMULA_STARTS, na=False)
    if not formulas.any():
        return text
    return text.mask(formulas & ~stripped.str.fullmatch(_HARMLESS, na=False), "'" + text)
