"""A count table's rates, worked out once for all parts of the record."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.counts import GAPS, RATES, against_rest, ratio
from lightning_fair.metrics.intervals import TAIL, effective_rows, rate_interval

#: The rows that each rate is a share of.
DENOMINATORS = {
    "selection_rate": "rows",
    "false_positive_rate": "rows with a negative label",
    "true_positive_rate": "rows with a positive label",
    "false_omission_rate": "rows with a negative prediction",
    "precision": "rows with a positive prediction",
}
NO_LABELS = "no row has a label"
ONE_SIDED = "whether a row has a label depends on its decision"


def why_errors_are_unknown(counts: CountTable) -> str | None:
    """Why the labelled rows cannot stand for all rows, if they cannot.

    Refused applicants never get an outcome. Accuracy and error rates on the others would describe no population.
    """
    labelled, rows = counts.sums[0].sum((0, 1, 2)), counts.decisions[0].sum((0, 1))
    if not counts.sums[1].any():
        return NO_LABELS
    shares = ratio(labelled, rows)[np.argsort(-rows, kind="stable")[:2]]
    return ONE_SIDED if shares.min() < shares.max() / 2 else None


class Rates(NamedTuple):
    """One rate in many places. `hits` out of `given` are plain rows; `values` are weighted."""

    hits: NDArray
    given: NDArray
    values: NDArray
    effective: NDArray

    @classmethod
    def of(cls, hits: NDArray, given: NDArray) -> "Rates":
        """From the count table's three sums of the numerator and of the denominator."""
        counted = (hits[0].round().astype(np.int64), given[0].round().astype(np.int64))
        return cls(*counted, ratio(hits[1], given[1]).clip(0, 1), effective_rows(hits[1:], given[1:]))

    def interval(self, tail: float = TAIL) -> tuple[NDArray, NDArray]:
        return rate_interval(np.nan_to_num(self.values) * self.effective, self.effective, tail)


class Overview:
    """A count table summed over its levels."""

    def __init__(self, counts: CountTable) -> None:
        sums = counts.sums[:, 0] if counts.shape[0] == 1 else counts.sums.sum(1)
        self.why_no_errors = why_errors_are_unknown(counts)
        #: `[slots, label, prediction]`: the labelled rows, and their weight if they can stand for all rows.
        self.rows, self.table = sums[0], np.zeros_like(sums[1]) if self.why_no_errors else sums[1]
        #: The three sums by `[slot, prediction]`, over all rows.
        self.decisions = counts.decisions.sum(1)
        # Differences of weighted sums leave rounding errors in cells that no row is in.
        cells = against_rest(sums)
        cells = cells * (cells[0] > 0)
        #: By elementary gap, `[classes, slots]`. Of two classes there is only the positive one.
        self.rates = {
            part: Rates.of((cells * rate.hits).sum((-2, -1)), (cells * rate.given).sum((-2, -1)))
            for part, rate in RATES.items()
        }
        selected = self.decisions.swapaxes(1, 2)[:, -cells.shape[1] :]
        everyone = np.broadcast_to(self.decisions.sum(-1)[:, None], selected.shape)
        if self.why_no_errors:
            self.rates |= dict.fromkeys(GAPS["separation"], Rates.of(0 * selected, 0 * selected))
        self.rates["independence"] = Rates.of(selected, everyone)
