"""What every format needs once it is parsed: the user's column names, and only rows that are people."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.tables.cells import column_positions, factorize, normalise

_TOTALS = frozenset({"total", "totals", "grand total", "sum"})


def name_columns(
    frame: pd.DataFrame, columns: Sequence[str], source: object, keep_copies: bool = False
) -> pd.DataFrame:
    """Give the named columns the spelling in `columns`, and the others their own without outer spaces."""
    names = [str(name).strip() for name in frame.columns]
    copies: set[int] = set()
    for name in columns:
        try:
            first, *others = column_positions(frame, name)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        names[first] = name
        copies.update(others)
    frame = frame.set_axis(names, axis=1)
    if copies and not keep_copies:
        frame = frame.iloc[:, [index for index in range(len(names)) if index not in copies]]
    return frame


def _blank(series: pd.Series) -> np.ndarray:
    if series.dtype.kind != "O":
        return series.isna().to_numpy()
    codes, cells = factorize(series)
    return np.append(cells.astype("string").str.strip().to_numpy() == "", True)[codes]


def drop_empty(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop rows that have no value, and columns that have neither a name nor a value."""
    rows = np.arange(len(frame))
    # Numeric columns are the cheapest to test, and the first one usually clears nearly every row.
    for index in np.argsort([dtype.kind == "O" for dtype in frame.dtypes], kind="stable").tolist():
        if rows.size:
            rows = rows[_blank(frame.iloc[:, index].iloc[rows])]
    if rows.size:
        frame = frame.drop(index=frame.index[rows])
    used = [bool(name) or not _blank(frame.iloc[:, index]).all() for index, name in enumerate(frame.columns)]
    return frame if all(used) else frame.loc[:, used]


def refuse_totals(frame: pd.DataFrame, source: object) -> None:
    """A spreadsheet's last row of sums would otherwise be read as one more person."""
    if drop_empty(frame.tail(1)).empty:
        frame = drop_empty(frame)
    for index, cell in enumerate(frame.iloc[-1].tolist() if len(frame) else []):
        says_total = isinstance(cell, str) and normalise(cell).rstrip(":") in _TOTALS
        if says_total and (frame.iloc[:, index] == cell).sum() == 1:
            raise InputError(f"The last row of {source} says {cell!r}, so it holds totals. Remove it.")
