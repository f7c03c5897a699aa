"""One number that ranks models, for keeping one, tuning thresholds, sweeps and studies alike."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from lightning_fair.metrics import counts

COLLAPSED = -3.0


def merit(table: NDArray, limits: Mapping[str, float], weighted: NDArray | None = None) -> NDArray:
    """Rank count tables, `[..., groups + 1, label, prediction]`. Higher is better.

    A model that meets every limit scores its accuracy, from 0 to 1. One that does not scores minus its largest
    miss, from -1 to 0. A collapsed one scores under -2. `weighted` is the same table with each row counted at its
    training weight, for the accuracy.
    """
    accuracy = np.nan_to_num(counts.accuracy(table if weighted is None else weighted))
    miss = np.zeros_like(accuracy)
    for criterion, limit in limits.items():
        gap = counts.gap(table, counts.CRITERIA[criterion])
        miss = np.maximum(miss, np.where(counts.exceeds(gap, limit), np.nan_to_num(gap - limit, nan=1.0), 0))
    # Of two that miss equally, the more accurate one wins.
    score = np.where(miss > 0, -miss * (1 - 1e-6 * accuracy), accuracy)
    return np.where(counts.collapsed(table), COLLAPSED + accuracy / 2, score)


def objective(table: NDArray, limits: Mapping[str, float], weighted: NDArray | None = None) -> float:
    """What a search maximises: `merit`, or with no limits, balanced accuracy less the independence gap."""
    if limits or counts.collapsed(table):
        return float(merit(table, limits, weighted))
    return float(counts.balanced_accuracy(table) - np.nan_to_num(counts.gap(table, "independence")))
