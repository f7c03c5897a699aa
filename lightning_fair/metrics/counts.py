"""Every rate and gap, defined once on a count table.

A table is `[..., groups + 1, label, prediction]`. Its last group slot holds the rows with no sensitive value,
which count towards accuracy and stay out of gaps. Leading axes hold many tables at once. NaN means undefined.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Rate(NamedTuple):
    """`P(event | given)`, as masks over the `[label, prediction]` cells of one class against the rest."""

    name: str
    hits: tuple[tuple[int, int], tuple[int, int]]
    given: tuple[tuple[int, int], tuple[int, int]]


#: The rate that each elementary gap compares.
RATES = {
    "independence": Rate("selection_rate", hits=((0, 1), (0, 1)), given=((1, 1), (1, 1))),
    "separation_y0": Rate("false_positive_rate", hits=((0, 1), (0, 0)), given=((1, 1), (0, 0))),
    "separation_y1": Rate("true_positive_rate", hits=((0, 0), (0, 1)), given=((0, 0), (1, 1))),
    "sufficiency_yhat0": Rate("false_omission_rate", hits=((0, 0), (1, 0)), given=((1, 0), (1, 0))),
    "sufficiency_yhat1": Rate("precision", hits=((0, 0), (0, 1)), given=((0, 1), (0, 1))),
}

#: Every reported gap, with the elementary gaps that it is the largest of.
GAPS = {
    "independence": ("independence",),
    "separation_y0": ("separation_y0",),
    "separation_y1": ("separation_y1",),
    "separation": ("separation_y0", "separation_y1"),
    "sufficiency_yhat0": ("sufficiency_yhat0",),
    "sufficiency_yhat1": ("sufficiency_yhat1",),
    "sufficiency": ("sufficiency_yhat0", "sufficiency_yhat1"),
}

#: The criteria that a limit can name, with the gap that each bounds.
CRITERIA = {
    "independence": "independence",
    "separation": "separation",
    "equal_opportunity": "separation_y1",
    "sufficiency": "sufficiency",
}

#: A class is starved when its labels outnumber its predictions by more than this factor.
COLLAPSE_FACTOR = 10
#: A model is of some use if its balanced accuracy is this many times that of chance.
USEFUL = 1.1


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> NDArray:
    """Divide, with NaN where the denominator is 0."""
    bottom = np.asarray(denominator, dtype=np.float64)
    return np.asarray(numerator) / np.where(bottom == 0, np.nan, bottom)


def against_rest(table: NDArray) -> NDArray:
    """`[..., K, slots, 2, 2]`: each class against the rest. With two classes K is 1, the positive class."""
    if table.shape[-1] == 2:
        return table[..., None, :, :, :]
    both = np.diagonal(table, axis1=-2, axis2=-1)
    label_only, prediction_only = table.sum(-1) - both, table.sum(-2) - both
    neither = table.sum((-2, -1))[..., None] - both - label_only - prediction_only
    cells = np.stack([neither, prediction_only, label_only, both], axis=-1).swapaxes(-2, -3)
    return cells.reshape(*cells.shape[:-1], 2, 2)


def rate_counts(table: NDArray, rate: Rate) -> tuple[NDArray, NDArray]:
    """The numerators and denominators of a rate, each `[..., K, slots]`."""
    cells = against_rest(table)
    return (cells * rate.hits).sum((-2, -1)), (cells * rate.given).sum((-2, -1))


def group_rates(table: NDArray, rate: Rate) -> NDArray:
    """`[..., K, groups]`, without the slot of rows that have no group."""
    return ratio(*rate_counts(table, rate))[..., :-1]


def extremes(rates: NDArray) -> tuple[NDArray, NDArray]:
    """The smallest and largest defined rate along the last axis, or NaN if fewer than two are defined."""
    comparable = np.isfinite(rates).sum(-1) >= 2
    lowest, highest = (extreme.reduce(rates, axis=-1, initial=np.nan) for extreme in (np.fmin, np.fmax))
    return np.where(comparable, lowest, np.nan), np.where(comparable, highest, np.nan)


def gap(table: NDArray, name: str) -> NDArray:
    """The largest minus the smallest group rate, for the worst class on which that is defined."""
    parts = []
    for part in GAPS[name]:
        lowest, highest = extremes(group_rates(table, RATES[part]))
        parts.append(highest - lowest)
    return np.fmax.reduce(np.max(parts, axis=0), axis=-1)


def exceeds(value: ArrayLike, limit: float) -> NDArray:
    """Whether a gap fails a limit. An undefined gap fails; rounding alone, as in 0.52 - 0.5, does not."""
    return ~(np.asarray(value) <= limit + 1e-12)


def accuracy(table: NDArray) -> NDArray:
    return ratio(np.trace(table, axis1=-2, axis2=-1).sum(-1), table.sum((-3, -2, -1)))


def balanced_accuracy(table: NDArray) -> NDArray:
    """The mean recall over the classes that occur."""
    confusion = table.sum(-3)
    recalls = ratio(np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(-1))
    return ratio(np.nansum(recalls, axis=-1), np.isfinite(recalls).sum(-1))


def starved_classes(table: NDArray) -> NDArray:
    """`[..., classes]`: whether each class is predicted at under a tenth of its share of the labels."""
    confusion = table.sum(-3)
    return confusion.sum(-2) * COLLAPSE_FACTOR < confusion.sum(-1)


def collapsed(table: NDArray) -> NDArray:
    """Whether one of the two commonest classes is starved."""
    commonest = np.argsort(-table.sum((-3, -1)), axis=-1, kind="stable")[..., :2]
    return np.asarray(np.take_along_axis(starved_classes(table), commonest, axis=-1).any(-1))


def figures(table: NDArray) -> dict[str, float]:
    """Accuracy and every gap of one table."""
    return {"accuracy": float(accuracy(table))} | {name: float(gap(table, name)) for name in GAPS}
