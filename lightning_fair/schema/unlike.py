"""Which new cells, and which whole columns, are unlike the training rows. It needs only the schema's figures."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from lightning_fair.schema.features import CategoricalColumn, FeatureColumn, NumericColumn
from lightning_fair.schema.table import Schema

#: Training had "almost none" of a kind of cell if under this share of its rows were of it.
_RARE = 0.005
#: Fewer rows than this say nothing about their column.
_LEAST_ROWS = 10
#: Keeps a value of 0 on the right side of the floor, once it is rounded to float32.
_ROUNDING = 1e-4
#: Amounts that are mostly this many times too large or too small are in another unit, even if a long tail covers them.
_OTHER_UNIT = 20


def _usual(column: NumericColumn) -> NDArray[np.float64]:
    """The inputs between which nearly every new row lies. Each end is well past the range that training saw."""
    seen = np.array(column.seen)
    ends = column.to_inputs([*(seen + 2 * (seen - column.fill)), *column.linear])
    # A short side still gets a margin, and a long tail thins out more slowly than its length suggests.
    low, high = column.to_inputs(seen)
    margin = (high - low) / 4
    floor = -np.inf if column.signed else column.to_inputs(0.0) - _ROUNDING
    return np.array([max(min(*ends, low - margin), floor), max(*ends, high + margin)])


def _same_unit(column: NumericColumn) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The inputs of 0 and of the ends of the usual amounts, and the shares of training's amounts beyond each end."""
    zero = float(column.to_inputs(0.0)) + _ROUNDING
    ranks = partial(np.interp, xp=column.knots, fp=column.knot_ranks, left=0, right=1)
    amounts = max(1 - ranks(zero), _RARE)
    usual = max(float(column.to_values(np.interp(1 - amounts / 2, column.knot_ranks, column.knots))), 0)
    low, high = column.to_inputs([usual / _OTHER_UNIT, usual * _OTHER_UNIT if usual else np.inf])
    return np.array([zero, low, high]), np.array([ranks(low) - ranks(zero), 1 - ranks(high)]).clip(0) / amounts


def _blank(column: FeatureColumn, codes: NDArray[np.float32]) -> NDArray[np.bool_]:
    return codes == len(column.categories) if isinstance(column, CategoricalColumn) else np.isnan(codes)


def _outside(codes: NDArray[np.float32], ends: NDArray[np.float64]) -> NDArray[np.bool_]:
    low, high = ends.astype(np.float32)
    return (codes < low) | (codes > high)


def _blank_share(column: FeatureColumn) -> float:
    """A schema that does not say how many gaps training had may have had any number."""
    return float(column.marks_missing) if column.missing_share is None else column.missing_share


def unlike_cells(schema: Schema, compact: NDArray[np.float32]) -> NDArray[np.bool_]:
    """For `schema.compact(rows)`, which cells are of a kind that training had almost none of.

    Those are gaps, unknown categories, numbers far outside the range, and negative numbers.

    >>> from lightning_fair.schema import Grouping, Label
    >>> age = NumericColumn("age", fill=40, seen=(18, 70), signed=False)
    >>> schema = Schema((age,), Label("hired", ("no", "yes")), Grouping(("sex",), ("F", "M")))
    >>> unlike_cells(schema, np.array([[85], [-1], [999], [np.nan]]))[:, 0].tolist()
    [False, True, True, True]
    """
    unlike = np.zeros(compact.shape[::-1], dtype=bool)
    for column, codes, marks in zip(schema.features, compact.T, unlike, strict=True):
        if _blank_share(column) < _RARE:
            marks |= _blank(column, codes)
        if isinstance(column, CategoricalColumn):
            marks |= (codes < 0) & ((column.other_share or 0) < _RARE)
        elif column.seen:
            marks |= _outside(codes, _usual(column))
    return unlike.T


def count_strays(schema: Schema, compact: NDArray[np.float32]) -> NDArray[np.int64]:
    """Counts `[columns, 5]`, which add up over a table's parts.

    They are of gaps, of values that training did not see, and of positive amounts: tiny ones, huge ones, and all.
    """
    counts = np.zeros((len(schema.features), 5), dtype=np.int64)
    for column, codes, count in zip(schema.features, compact.T, counts, strict=True):
        count[0] = np.count_nonzero(_blank(column, codes))
        if isinstance(column, CategoricalColumn):
            count[1] = np.count_nonzero(codes < 0)
        elif column.seen:
            # In a small table, the only value that enough people hold can be both ends of the range.
            ends = column.to_inputs(column.seen) if np.ptp(column.seen) else _usual(column)
            count[1] = np.count_nonzero(_outside(codes, ends))
            if column.knot_ranks:
                zero, low, high = _same_unit(column)[0]
                amounts = codes[codes > zero]
                count[2:] = np.count_nonzero(amounts < low), np.count_nonzero(amounts > high), len(amounts)
    return counts


def _is_most(found: int, usual: float, rows: int) -> bool:
    """Whether over half of the rows that should be ordinary are not, by more than chance explains."""
    return rows >= _LEAST_ROWS and found - usual * rows > max((1 - usual) * rows / 2, rows**0.5 * 2)


def unlike_columns(schema: Schema, strays: NDArray[np.int64], rows: int) -> dict[str, str]:
    """What is wrong with each column of which most is unlike training, by name, from `count_strays` of `rows` rows.

    Each kind of cell counts as far as it exceeds training's share of it.
    """
    found = {}
    for column, (blank, unseen, *odd, amounts) in zip(schema.features, strays.tolist(), strict=True):
        if isinstance(column, CategoricalColumn):
            usual, what = column.other_share or 0.0, "hold a value that training did not have"
        else:
            # As many training rows lay below the range as above its end, which is the last knot.
            usual = 2 * (1 - column.knot_ranks[-1]) if column.knot_ranks else 0.0
            what = "lie outside training's range of {:.6g} to {:.6g}".format(*column.seen or (0, 0))
        usual += _blank_share(column)
        if _is_most(blank + unseen, usual, rows):
            kinds = [f"{blank:,} are empty"] * bool(blank) + [f"{unseen:,} {what}"] * bool(unseen)
            found[column.name] = f"of {rows:,} cells, {' and '.join(kinds)}"
        elif amounts and isinstance(column, NumericColumn):
            for count, share, size in zip(odd, _same_unit(column)[1], ("smaller", "larger"), strict=True):
                if _is_most(count, share, amounts):
                    how = f"over {_OTHER_UNIT} times {size} than is usual"
                    found[column.name] = f"of {amounts:,} amounts above 0, {count:,} are {how}"
    return found
