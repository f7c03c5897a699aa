"""Which of a table's values the user means by a value in a setting."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from lightning_fair.schema.values import is_number, spelling, value_key
from lightning_fair.tables.cells import factorize

#: What the user may have typed where YAML gives True, False or None, which a parser may then turn into text.
_TYPED_AS = {
    "true": ("yes", "on", "y", "t", "1"),
    "false": ("no", "off", "n", "f", "0"),
    "none": ("~",),
}


def _keys(value: object) -> tuple[str, ...]:
    key = "none" if value is None else value_key(value)
    return key, *_TYPED_AS.get(key, ())


def index_of(value: object, names: Sequence[str]) -> int | None:
    """Where `value` is among a table's values or groups, or None if it is not.

    >>> index_of(True, ["No", "Yes"]), index_of(None, ["Hindu", "None"]), index_of(2.0, ["1", "2"])
    (1, 1, 1)
    """
    keys = [*map(value_key, names)]
    return next((keys.index(key) for key in _keys(value) if key in keys), None)


def as_words(values: Collection[object]) -> tuple[str, ...]:
    """The words of a `missing` setting as text. A bare word is a list of one."""
    words = [values] if isinstance(values, str) else values
    return tuple(text for word in words for text in (_keys(word)[:3] if isinstance(word, bool) else [spelling(word)]))


def emptied(series: pd.Series, words: Collection[str]) -> pd.Series:
    """With no value in the cells that hold one of these words."""
    if not words:
        return series
    keys = set(map(value_key, words))
    if series.dtype.kind in "iuf":
        return series.mask(series.isin([float(key) for key in keys if is_number(key)]))
    codes, cells = factorize(series)
    return series.mask(np.array([*(value_key(cell) in keys for cell in cells.tolist()), False])[codes])
