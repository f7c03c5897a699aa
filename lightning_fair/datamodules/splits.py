"""Stratified splits. Counts alone fix how many rows of each cell go where; the seed picks which rows."""

import numpy as np
from numpy.typing import NDArray

SPLITS = ("train", "val", "test")
#: Split ids index `SPLITS`. Rows that balancing cuts away get the last one.
TRAIN, VAL, TEST, UNUSED = range(4)
NO_TICKET = -1


def apportion(counts: NDArray[np.int64], share: float) -> NDArray[np.int64]:
    """Round a share of each count so that the total is right too, class by class and overall."""
    running = np.floor(np.cumsum(counts.T) * share + 0.5).astype(np.int64)
    return np.diff(running, prepend=0).reshape(counts.T.shape).T


def split_sizes(counts: NDArray[np.int64], val_share: float, test_share: float) -> NDArray[np.int64]:
    """From rows by `[group slot, class]` to rows by `[split, group slot, class]`."""
    held_share = val_share + test_share
    # Every cell keeps a training row, so the model has seen each class and group that it is judged on.
    held = np.minimum(apportion(counts, held_share), np.maximum(counts - 1, 0))
    test = apportion(held, held_share and test_share / held_share)
    return np.stack([counts - held, held - test, test, np.zeros_like(counts)])


def cut_to_balance(sizes: NDArray[np.int64], balance: str) -> NDArray[np.int64]:
    """Cut the training classes, or the label-by-group cells that have rows, to the size of the smallest."""
    kept = sizes[TRAIN].copy()
    if balance == "classes":
        totals = kept.sum(0)
        for label in np.flatnonzero(totals):
            kept[:, label] = apportion(kept[:, label], totals[totals > 0].min() / totals[label])
    elif (grouped := kept[:-1]).any():
        kept[:-1] = np.minimum(grouped, grouped[grouped > 0].min())
    return np.stack([kept, sizes[VAL], sizes[TEST], sizes[TRAIN] - kept])


def balancing_weights(mass: NDArray, balance: str) -> NDArray[np.float32]:
    """Weights by `[group slot, class]` that give each class or cell the same total, with a mean of 1."""

    def equalise(totals: NDArray) -> NDArray:
        even = totals.sum() / max(np.count_nonzero(totals), 1)
        return np.divide(even, totals, out=np.ones(totals.shape), where=totals > 0)

    weights = np.ones(mass.shape, dtype=np.float32)
    if balance == "classes":
        weights[:] = equalise(mass.sum(0))
    else:
        weights[:-1] = equalise(mass[:-1])
    return weights


class SplitDealer:
    """Deals rows to splits batch by batch, like cards from a shuffled deck per cell, so sizes are exact."""

    def __init__(self, sizes: NDArray[np.int64], rng: np.random.Generator) -> None:
        self._left = sizes.copy()
        self._rng = rng

    def deal(self, labels: NDArray[np.int64], groups: NDArray[np.int64]) -> NDArray[np.int8]:
        """The split id of each of the next rows."""
        _, slots, classes = self._left.shape
        cells = groups % slots * classes + labels
        order = np.argsort(cells, kind="stable")
        splits = np.empty(len(cells), dtype=np.int8)
        for rows in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1) if len(cells) else ():
            left = self._left[:, groups[rows[0]], labels[rows[0]]]
            drawn = self._rng.multivariate_hypergeometric(left, len(rows))
            left -= drawn
            splits[rows] = self._rng.permutation(np.repeat(np.arange(len(left)), drawn))
        return splits


class TicketDealer:
    """Numbers the training rows in a seeded order, cell after cell. Any modulus of those gives stratified folds."""

    def __init__(self, counts: NDArray[np.int64], rng: np.random.Generator) -> None:
        self._slots, self._rng = len(counts), rng
        self._next = np.cumsum(counts.T) - counts.T.ravel()

    def deal(self, labels: NDArray[np.int64], groups: NDArray[np.int64], splits: NDArray[np.int8]) -> NDArray[np.int64]:
        """The ticket of each of the next rows, or NO_TICKET if it is not a training row."""
        cells = labels * self._slots + groups % self._slots
        shuffled = self._rng.permutation(np.flatnonzero(splits == TRAIN))
        order = shuffled[np.argsort(cells[shuffled], kind="stable")]
        dealt = np.bincount(cells[order], minlength=len(self._next))
        tickets = np.full(len(cells), NO_TICKET)
        tickets[order] = np.arange(len(order)) + np.repeat(self._next - (np.cumsum(dealt) - dealt), dealt)
        self._next += dealt
        return tickets
