"""The order of one class's scores, kept exactly or in bounded memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lightning_fair.metrics.scores import roc_curves

#: The most score bins. With this many, AUC is usually right to four decimals.
MOST_BINS = 4096
#: Batches wait until they hold this many rows, so that small ones do not each pay for a sort.
PENDING_ROWS = 50_000
#: What a row's label is to the class: another class, the class, or missing.
NEGATIVE, POSITIVE, UNLABELLED = KINDS = range(3)


def _signed_bits(values: NDArray) -> NDArray:
    return np.sign(values).astype(np.int64) * (np.abs(values).view(np.int64) >> 2)


_HALF = _signed_bits(np.array(0.5))


def _ordinals(scores: NDArray) -> NDArray:
    """Integers in the order of the scores, whose leading bits make good bins at any scale.

    The bits of a positive float rise with its value and resolve most finely near 0. Scores above a half are
    measured from 1, so that a confident model's probabilities are told apart at both ends.
    """
    return np.where(scores <= 0.5, _signed_bits(scores), 2 * _HALF + _signed_bits(scores - 1))


def _scores(ordinals: NDArray) -> NDArray:
    from_one = ordinals > _HALF
    bits = ordinals - from_one * 2 * _HALF
    return np.sign(bits) * (np.abs(bits) << 2).view(np.float64) + from_one


class SortedRows(NamedTuple):
    """Rows, or bins of rows, in order of falling score."""

    scores: NDArray
    slots: NDArray
    kinds: NDArray
    weights: NDArray
    num_slots: int

    def curves(self, by_slot: bool = True) -> tuple[NDArray, NDArray]:
        """The AUC and ROC curve of each slot's labelled rows, or of all of them as one slot."""
        slots, count = (self.slots, self.num_slots) if by_slot else (np.zeros_like(self.slots), 1)
        return roc_curves(self.scores, self.kinds == POSITIVE, slots, count, self.weights * (self.kinds != UNLABELLED))

    def reaching(self, shares: NDArray) -> NDArray:
        """For each share, the highest score that at least that share of the rows reach."""
        total = self.weights.cumsum()
        return self.scores[np.searchsorted(total, shares * total[-1]).clip(max=len(total) - 1)]

    def median(self) -> float:
        return float(self.reaching(np.array([0.5 - 1e-12, 0.5 + 1e-12])).mean())

    def weight_of(self, rows: NDArray) -> NDArray:
        """`[slots, kinds]`: the weight of the rows that a mask picks."""
        cells = self.slots[rows].astype(np.intp) * len(KINDS) + self.kinds[rows]
        return np.bincount(cells, self.weights[rows], self.num_slots * len(KINDS)).reshape(self.num_slots, -1)


class ScoreOrder:
    """Weights of rows by score, group and whether they have the class as their label.

    If `binned`, the bins are the finest that number at most `MOST_BINS` over all rows. They depend neither on
    the order of the rows nor on how they were shared out.
    """

    def __init__(self, num_groups: int, binned: bool) -> None:
        self.num_slots, self.binned = num_groups + 1, binned
        #: Low bits dropped from the ordinals.
        self._shift = 0
        #: Blocks of (score or ordinal, slot and kind, weight).
        self._blocks: list[tuple[NDArray, NDArray, NDArray]] = []
        self._pending = 0

    def add(self, scores: NDArray, kinds: NDArray, groups: NDArray, weights: NDArray) -> None:
        cells = (groups % self.num_slots * len(KINDS) + kinds).astype(np.min_scalar_type(len(KINDS) * self.num_slots))
        self._blocks.append((_ordinals(scores) if self.binned else scores.copy(), cells, weights))
        self._pending += len(cells)
        if self._pending >= PENDING_ROWS:
            self._compact()

    def merge(self, other: "ScoreOrder") -> None:
        self._blocks = [*self._blocks, *other._blocks]
        self._shift = max(self._shift, other._shift)
        self._compact()

    def sorted_rows(self) -> SortedRows:
        self._compact()
        values, cells, weights = self._joined()
        order = np.argsort(values)[::-1]
        scores = _scores(values[order]) if self.binned else values[order]
        slots, kinds = np.divmod(cells[order], len(KINDS))
        return SortedRows(scores, slots, kinds, weights[order], self.num_slots)

    def _joined(self) -> list[NDArray]:
        return [np.concatenate(arrays) for arrays in zip(*self._blocks, strict=True)]

    def _compact(self) -> None:
        self._pending = 0
        if not (self.binned and self._blocks):
            return
        ordinals, cells, weights = self._joined()
        distinct, place = np.unique(ordinals, return_inverse=True)
        while np.count_nonzero(np.diff(distinct >> self._shift)) >= MOST_BINS:
            self._shift += 1
        edges, bin_of_place = np.unique(distinct >> self._shift << self._shift, return_inverse=True)
        width = len(KINDS) * self.num_slots
        filled, index = np.unique(bin_of_place[place] * width + cells, return_inverse=True)
        self._blocks = [(edges[filled // width], filled % width, np.bincount(index, weights))]
