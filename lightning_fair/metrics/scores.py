"""Figures that need scores as well as decisions: ROC curves, AUC and calibration, per group.

Scores are `[N]`, of class 1, for two classes, and `[N, C]` for more. Results have one slot per group and a
last one for the rows with no group, like the count table.
"""

import numpy as np
from numpy.typing import NDArray

from lightning_fair.metrics.comparisons import mean_of_defined
from lightning_fair.metrics.counts import ratio

CALIBRATION_BINS = 10
#: How far from 1 a row of class probabilities may sum: files hold them rounded to as few as two decimals.
SUM_TOLERANCE = 0.03

#: False and true positive rates from (0, 0) to (1, 1), or None where one of the two labels has no rows.
RocCurve = tuple[NDArray, NDArray] | None


def one_against_rest(scores: NDArray, labels: NDArray) -> list[tuple[NDArray, NDArray]]:
    """Each class's scores, with whether the row has that label. Of two classes, only the positive one."""
    if scores.ndim == 1:
        return [(scores, labels == 1)]
    return [(column, labels == index) for index, column in enumerate(scores.T)]


def roc_curves(
    scores: NDArray, positive: NDArray, groups: NDArray, num_groups: int, weights: NDArray | None = None
) -> list[RocCurve]:
    """One class's ROC curve in each slot. Only the order of the scores matters."""
    slots = groups % (num_groups + 1)
    members = np.split(np.argsort(slots), np.bincount(slots, minlength=num_groups + 1).cumsum()[:-1])
    curves: list[RocCurve] = []
    for rows in members:
        levels, level = np.unique(scores[rows], return_inverse=True)
        cells = 2 * (len(levels) - level) + positive[rows]
        sizes = np.bincount(cells, None if weights is None else weights[rows], minlength=2 * len(levels) + 2)
        false, true = sizes.reshape(-1, 2).cumsum(0).T
        curves.append((false / false[-1], true / true[-1]) if false[-1] and true[-1] else None)
    return curves


def mean_area(curves_by_class: list[list[RocCurve]]) -> NDArray:
    """`[slots]`: the area under the curves, averaged over the classes for which a slot has one."""
    areas = [
        [np.nan if curve is None else np.trapezoid(curve[1], curve[0]) for curve in curves]
        for curves in curves_by_class
    ]
    return mean_of_defined(np.array(areas))


def auc(scores: NDArray, labels: NDArray, groups: NDArray, num_groups: int) -> NDArray:
    """`[slots]`: the area under the ROC curve. With more than two classes, the one-against-rest mean."""
    return mean_area([roc_curves(*pair, groups, num_groups) for pair in one_against_rest(scores, labels)])


def are_probabilities(scores: NDArray) -> bool:
    in_range = ((scores >= 0) & (scores <= 1)).all()
    return bool(in_range and (scores.ndim == 1 or (np.abs(scores.sum(1) - 1) <= SUM_TOLERANCE).all()))


def calibration_table(scores: NDArray, labels: NDArray, groups: NDArray, num_groups: int) -> NDArray:
    """`[4, slots, bins]`: rows, and sums of probability, outcome and squared error. Tables can be added.

    With more than two classes the probability is that of the likeliest class, and the outcome is whether it
    was right. Bins are equally wide and closed on the right, as in scikit-learn.
    """
    if scores.ndim == 1:
        stated, outcome, squared = scores, labels, (scores - labels) ** 2
    else:
        stated, outcome = scores.max(1), scores.argmax(1) == labels
        squared = ((scores - (labels[:, None] == np.arange(scores.shape[1]))) ** 2).sum(1)
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], stated)
    cells = groups % (num_groups + 1) * CALIBRATION_BINS + bins
    size = (num_groups + 1) * CALIBRATION_BINS
    sums = [np.bincount(cells, weights, minlength=size) for weights in (None, stated, outcome, squared)]
    return np.array(sums, dtype=np.float64).reshape(4, num_groups + 1, CALIBRATION_BINS)


def calibration_figures(table: NDArray) -> dict[str, NDArray]:
    """The expected calibration error and the Brier score, each `[slots]`."""
    rows, stated, outcome, squared = table
    return {
        "calibration_error": ratio(np.abs(stated - outcome).sum(-1), rows.sum(-1)),
        "brier_score": ratio(squared.sum(-1), rows.sum(-1)),
    }
