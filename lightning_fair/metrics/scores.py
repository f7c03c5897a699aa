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

#: The false positive rates at which a ROC curve is given, so that it does not grow with the rows.
ROC_GRID = np.linspace(0, 1, 101)


def one_against_rest(scores: NDArray, labels: NDArray) -> list[tuple[NDArray, NDArray]]:
    """Each class's scores, with whether the row has that label. Of two classes, only the positive one."""
    if scores.ndim == 1:
        return [(scores, labels == 1)]
    return [(column, labels == index) for index, column in enumerate(scores.T)]


def roc_curves(
    scores: NDArray, positive: NDArray, slots: NDArray, num_slots: int, weights: NDArray | float = 1.0
) -> tuple[NDArray, NDArray]:
    """One class's AUC `[slots]` and ROC curve `[slots, grid]`, from rows in order of falling score.

    Both are NaN in a slot that lacks one of the two labels.
    """
    if not len(scores):
        return np.full(num_slots, np.nan), np.full((num_slots, len(ROC_GRID)), np.nan)
    # A stable sort of small integers takes linear time.
    order = np.argsort(slots.astype(np.min_scalar_type(num_slots)), kind="stable")
    sides = [(weights * side)[order] for side in (~positive, positive)]
    scores, slots = scores[order], slots[order]
    totals = np.array([np.bincount(slots, side, num_slots) for side in sides])
    corners = np.flatnonzero(np.append((scores[1:] != scores[:-1]) | (slots[1:] != slots[:-1]), True))
    slot, before = slots[corners].astype(np.intp), totals.cumsum(1) - totals
    origins = np.flatnonzero(np.diff(slot, prepend=-1))
    false, true = (
        np.insert(((side.cumsum()[corners] - start[slot]) / total[slot]).clip(0, 1), origins, 0)
        for side, start, total in zip(sides, before, np.where(totals > 0, totals, 1), strict=True)
    )
    slot = np.insert(slot, origins, slot[origins])
    areas = np.bincount(slot[1:], np.diff(false).clip(0) * (true[1:] + true[:-1]) / 2, num_slots)
    # Laid end to end, all slots' curves are read in one call.
    heights = np.interp(2 * np.arange(num_slots)[:, None] + ROC_GRID, 2 * slot + false, true)
    defined = (totals > 0).all(0)
    return np.where(defined, areas, np.nan), np.where(defined, heights.T, np.nan).T


def auc(scores: NDArray, labels: NDArray, groups: NDArray, num_groups: int) -> NDArray:
    """`[slots]`: the area under the ROC curve. With more than two classes, the one-against-rest mean."""
    areas = []
    for score, positive in one_against_rest(scores, labels):
        order = np.argsort(-score)
        areas.append(roc_curves(score[order], positive[order], groups[order] % (num_groups + 1), num_groups + 1)[0])
    return mean_of_defined(np.array(areas))


def are_probabilities(scores: NDArray) -> bool:
    in_range = ((scores >= 0) & (scores <= 1)).all()
    return bool(in_range and (scores.ndim == 1 or (np.abs(scores.sum(1) - 1) <= SUM_TOLERANCE).all()))


def calibration_table(
    scores: NDArray, labels: NDArray, groups: NDArray, num_groups: int, weights: NDArray | float = 1.0
) -> NDArray:
    """`[5, slots, bins]`: rows, weight, and weighted sums of probability, outcome and squared error. Tables add up.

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
    weighted = (weights * each for each in (np.ones(len(cells)), stated, outcome, squared))
    sums = [np.bincount(cells, values, minlength=size) for values in (None, *weighted)]
    return np.array(sums, dtype=np.float64).reshape(5, num_groups + 1, CALIBRATION_BINS)


def calibration_figures(table: NDArray) -> dict[str, NDArray]:
    """The expected calibration error and the Brier score, each `[slots]`."""
    _, rows, stated, outcome, squared = table
    return {
        "calibration_error": ratio(np.abs(stated - outcome).sum(-1), rows.sum(-1)),
        "brier_score": ratio(squared.sum(-1), rows.sum(-1)),
    }
