"""Choosing a numeric column's scale, so that a few extreme rows do not decide what a step means for the rest."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lightning_fair.schema.features import NumericColumn
from lightning_fair.schema.figures import Ladder

Standardise = bool | Literal["plain"]

#: Values this many interquartile ranges past a quartile are outliers: 3.4 deviations from a normal column's mean.
#: Tukey (1977), Exploratory Data Analysis, draws his inner and outer fences at 1.5 and 3.
_FENCE = 2.0
#: A column is skewed if one side, from its median to its outer twentieth, is this many times as long as the other.
#: That is a log-normal column with a sigma over 0.9. An exponential one has 3.6.
_SKEWED = 4.4


def _rounded(number: float) -> float:
    """Too coarse to lead back to the rows at the quantiles."""
    return float(f"{number:.2g}")


def _fences(lower: float, upper: float) -> NDArray[np.float64]:
    return np.array([lower, upper]) + np.array([-_FENCE, _FENCE]) * (upper - lower)


def _bent(column: NumericColumn, ladder: Ladder) -> NumericColumn:
    low, middle, high = ladder.stand_ins(ladder.steps([0.05, 0.5, 0.95], ladder.levelled)).tolist()
    short, long = sorted([middle - low, high - middle])
    if long > _SKEWED * short > 0:
        # The shifted logarithm under which both sides are equally long. For a log-normal column the shift is 0.
        start = low if high - middle == long else high
        length = max(_rounded(short * (short / (long - short))), float(column.whole))
        logarithmic = replace(column, linear=(start, start), bend=length)
        # With long tails on both sides, it would squeeze the middle half of the rows into a point.
        if np.ptp(logarithmic.to_inputs(ladder.quartiles())) > length / 2:
            return logarithmic
    lower, upper = ladder.quartiles().tolist()
    if lower == upper:
        # Only a few people differ from the rest, so no more than the order of magnitude is taken from them.
        distances = np.abs(ladder.values[ladder.values != lower] - lower)
        size = float(10 ** np.ceil(np.log10(np.median(distances)))) if distances.size else 1.0
        lower, upper = middle - size, middle + size
    ends = tuple(middle + _rounded(fence - middle) for fence in _fences(lower, upper).tolist())
    return replace(column, linear=ends, bend=_rounded((upper - lower) / 2))


def _robustly_scaled(column: NumericColumn, ladder: Ladder) -> NumericColumn:
    column = _bent(column, ladder)
    inliers = column.to_inputs(ladder.values).clip(*_fences(*column.to_inputs(ladder.quartiles())))
    variance = np.average((inliers - np.average(inliers, weights=ladder.counts)) ** 2, weights=ladder.counts)
    # The deviation of equal numbers is rounding noise rather than 0.
    scale = float(np.ptp(inliers) and np.sqrt(variance)) or column.bend
    return replace(column, center=float(column.to_inputs(column.fill)), scale=scale)


def fit_scale(
    name: str, numbers: NDArray[np.float64], standardise: Standardise = True, people: NDArray | None = None
) -> NumericColumn:
    """A numeric column's scale, range and knots, from its training rows. A gap is NaN."""
    filled = ~np.isnan(numbers)
    present = numbers[filled]
    ladder = Ladder(present, None if people is None else people[filled])
    column = NumericColumn(
        name,
        marks_missing=not filled.all(),
        fill=ladder.median(),
        seen=ladder.span(),
        whole=bool((ladder.values == np.rint(ladder.values)).all()),
        signed=bool(ladder.values[0] < 0),
        missing_share=round(1 - len(present) / len(numbers), 3),
    )
    if standardise == "plain":
        column = replace(column, center=float(present.mean()), scale=float(np.ptp(present) and present.std()) or 1.0)
    elif standardise:
        column = _robustly_scaled(column, ladder)
    edges = ladder.edges()
    with np.errstate(over="ignore"):
        knots, kept = np.unique(column.to_inputs(edges).astype(np.float32), return_index=True)
    if len(knots) < 2:
        return column
    return replace(column, knots=tuple(knots.tolist()), knot_ranks=tuple(ladder.ranks(edges[kept]).tolist()))
