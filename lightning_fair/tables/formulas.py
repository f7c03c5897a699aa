"""Keeping text as text in a file that a spreadsheet may open."""

import pandas as pd

#: What a spreadsheet takes for the start of a formula.
_FORMULA_START = r"\s*[=+\-@]"
#: A signed number or amount in any local style, or dashes for "no value". None can name a function or a cell.
_HARMLESS = r"\s*(?:[+-][0-9.,' $€£¥%]*(?:[0-9][eE][+-]?[0-9]+)?|-+)\s*"


def plain_text(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    if cells.dtype.kind in "biufM":
        return cells
    text = cells.astype("string")
    formulas = text.str.match(_FORMULA_START, na=False)
    if not formulas.any():
        return text
    return text.mask(formulas & ~text.str.fullmatch(_HARMLESS, na=False), "'" + text)
