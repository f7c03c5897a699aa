"""One number that ranks models, which runs log for sweeps and studies to maximise."""

from collections.abc import Sequence

import numpy as np

from lightning_fair.metrics import counts
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.limits import Comparison

COLLAPSED = -3.0
_ROUNDING = 1e-12


def merit(table: CountTable, comparisons: Sequence[Comparison], accuracy: float) -> float:
    """Higher is better. `accuracy` is as training weighs it.

    A model that is within every limit scores its accuracy, from 0 to 1, and one that is not scores minus its largest
    miss. With no limits it scores its balanced accuracy less its independence gap. A collapsed one scores under -2.
    """
    if counts.collapsed(table.table):
        return COLLAPSED + accuracy / 2
    if not comparisons:
        return float(counts.balanced_accuracy(table.table) - np.nan_to_num(counts.gap(table.table, "independence")))
    miss = max(_miss(comparison, table) for comparison in comparisons)
    # Of two that miss equally, the more accurate one wins.
    return -miss * (1 - 1e-6 * accuracy) if miss > _ROUNDING else accuracy


def _miss(comparison: Comparison, table: CountTable) -> float:
    measured = comparison.measure(table)
    is_defined = (np.isfinite(measured.rates).sum(-1) >= 2).any()
    return float(np.nanmax(measured.excess(comparison.limit))) if is_defined else 1.0
