"""The conditions on one column that a subgroup can be made of."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.schema.numbers import parse_numbers
from lightning_fair.schema.values import Values, spelling
from lightning_fair.tables.cells import factorize

#: A numeric column is cut at these quantiles.
_SHARES = np.r_[0.025, np.arange(1, 20) / 20, 0.975]
#: Up to this many numbers may be codes, so each is also tried by itself.
_MOST_CODES = 12
#: Up to this many whole numbers, such as ages, are cut at every step.
_MOST_STEPS = 100
#: The commonest values of a column of categories are tried.
_MOST_VALUES = 60
#: This many cells show whether a column of text holds numbers.
_PEEK = 50


class Condition(NamedTuple):
    column: str
    #: "=", "!=", "<", ">=" or "is missing".
    relation: str
    value: str | float | None

    def __str__(self) -> str:
        return f"{self.column} {self.relation}" + ("" if self.value is None else f" {spelling(self.value)}")


def round_figures(values: NDArray, spreads: Any) -> NDArray:
    """To under a tenth of `spreads`. Round figures can be typed in again, and give back no person's value."""
    pairs = np.broadcast(values, spreads)
    return np.unique([round(float(value), 1 - math.floor(math.log10(spread or 1))) for value, spread in pairs])


class Column(NamedTuple):
    """Each row's code, with -1 for a missing cell, and the codes for which each condition holds."""

    codes: NDArray
    conditions: list[Condition]
    #: `[conditions, codes + 1]`.
    holds: NDArray

    def rows(self, index: int, among: NDArray) -> NDArray:
        return self.holds[index][self.codes[among]]


def _column(name: str, codes: NDArray, cuts: list[float], values: dict[int, Any]) -> Column:
    """Cut `k` lies between the codes `k` and `k + 1`. `values` names the codes that are tried by themselves."""
    ids = np.append(np.arange(max(len(cuts), codes.max(initial=0)) + 1), -1)
    holds = {Condition(name, "=", value): ids == code for code, value in values.items()}
    if len(ids) > 3:
        holds |= {Condition(name, "!=", value): (ids != code) & (ids >= 0) for code, value in values.items()}
    if len(ids) > 3 or not values:
        holds |= {Condition(name, "<", cut): (ids <= code) & (ids >= 0) for code, cut in enumerate(cuts)}
        holds |= {Condition(name, ">=", cut): ids > code for code, cut in enumerate(cuts)}
    holds[Condition(name, "is missing", None)] = ids < 0
    return Column(codes, list(holds), np.array(list(holds.values())))


def _of_numbers(name: str, numbers: NDArray) -> Column:
    ordered = np.sort(numbers[np.isfinite(numbers)])
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if len(distinct) <= _MOST_CODES:
        cuts, values = distinct[1:], dict(enumerate(distinct.tolist()))
    elif len(distinct) <= _MOST_STEPS and (distinct == distinct.round()).all():
        cuts, values = distinct[1:], {}
    else:
        heights = np.unique(ordered[(_SHARES * len(ordered)).astype(int)])
        # A column that is mostly 0 is also cut just above it.
        heights = np.union1d(heights, distinct[1:2]) if heights[0] == distinct[0] else heights
        cuts, values = round_figures(heights, np.gradient(heights) if len(heights) > 1 else 1), {}
    codes = (numbers >= cuts[:, None]).sum(0, dtype=np.int8) - np.isnan(numbers)
    return _column(name, codes, cuts.tolist(), values)


def read_column(name: str, series: pd.Series, fewest_rows: int) -> Column:
    """Numbers are cut at quantiles. Any other value is tried by itself, if `fewest_rows` rows have it."""
    if series.dtype.kind in "iuf":
        return _of_numbers(name, parse_numbers(series).values)
    codes, cells = factorize(series)
    distinct = pd.Series(cells)
    distinct.attrs = series.attrs
    if len(cells) > _MOST_CODES and parse_numbers(distinct[:_PEEK]).not_numbers.mean() < 0.2:
        return _of_numbers(name, np.append(parse_numbers(distinct).values, np.nan)[codes])
    sizes = np.bincount(codes + 1, minlength=len(cells) + 1)[1:]
    # Rare cells are not worth reading one by one, unless they may be other spellings of a few values.
    read = np.argsort(-sizes, kind="stable")[: 4 * _MOST_VALUES]
    values = Values.of(distinct.iloc[read])
    merged = np.append(np.full(len(cells), len(values.keys)), -1)
    merged[read] = values.codes
    sizes = np.bincount(values.codes + 1, sizes[read], len(values.keys) + 1)[1:]
    common = [code for code in np.argsort(-sizes, kind="stable")[:_MOST_VALUES] if sizes[code] >= fewest_rows]
    return _column(name, merged[codes], [], {code: values.spellings[code] for code in common})
