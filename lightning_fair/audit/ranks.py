"""The order of one class's scores, kept exactly or in bounded memory."""

import numpy as np
from numpy.typing import NDArray

from lightning_fair.metrics.scores import RocCurve, roc_curves

#: The most score bins. With this many, AUC is usually right to four decimals.
MOST_BINS = 4096
#: Batches wait until they hold this many rows, so that small ones do not each pay for a sort.
PENDING_ROWS = 50_000


def _ordinals(scores: NDArray) -> NDArray:
    """Integers in the order of the scores, whose leading bits make good bins at any scale.

    The bits of a positive float rise with its value and resolve most finely near 0. Scores above a half are
    measured from 1, so that a confident model's probabilities are told apart at both ends.
    """

    def signed_bits(values: NDArray) -> NDArray:
        return np.sign(values).astype(np.int64) * (np.abs(values).view(np.int64) >> 2)

    return np.where(scores <= 0.5, signed_bits(scores), 2 * signed_bits(np.array(0.5)) + signed_bits(scores - 1))


class ScoreRanks:
    """Rows by score, group and whether they have the class as their label.

    If `binned`, the bins are the finest that number at most `MOST_BINS` over all rows. They depend neither on
    the order of the rows nor on how they were shared out.
    """

    def __init__(self, num_groups: int, binned: bool) -> None:
        self.num_groups, self.binned = num_groups, binned
        #: Low bits dropped from the ordinals.
        self._shift = 0
        #: Blocks of (score or ordinal, 2 * slot + positive, rows).
        self._blocks: list[tuple[NDArray, NDArray, NDArray]] = []
        self._pending = 0

    def add(self, scores: NDArray, positive: NDArray, groups: NDArray) -> None:
        cells = groups % (self.num_groups + 1) * 2 + positive
        levels = _ordinals(scores) if self.binned else scores.copy()
        self._blocks.append((levels, cells, np.ones_like(cells)))
        self._pending += len(cells)
        if self._pending >= PENDING_ROWS:
            self._compact()

    def merge(self, other: "ScoreRanks") -> None:
        self._blocks = [*self._blocks, *other._blocks]
        self._shift = max(self._shift, other._shift)
        self._compact()

    def curves(self) -> list[RocCurve]:
        self._compact()
        levels, cells, rows = self._joined()
        return roc_curves(levels, cells % 2, cells // 2, self.num_groups, rows)

    def _joined(self) -> list[NDArray]:
        return [np.concatenate(arrays) for arrays in zip(*self._blocks, strict=True)]

    def _compact(self) -> None:
        self._pending = 0
        if not (self.binned and self._blocks):
            return
        ordinals, cells, rows = self._joined()
        distinct, level = np.unique(ordinals, return_inverse=True)
        while np.count_nonzero(np.diff(distinct >> self._shift)) >= MOST_BINS:
            self._shift += 1
        edges, bin_of_level = np.unique(distinct >> self._shift << self._shift, return_inverse=True)
        width = 2 * (self.num_groups + 1)
        filled, index = np.unique(bin_of_level[level] * width + cells, return_inverse=True)
        self._blocks = [(edges[filled // width], filled % width, np.bincount(index, rows))]
