"""The figures of a numeric column that a model may store: none is a value that only a few people hold."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_KNOTS = 48
#: A number that fewer people hold is never stored, and this many people at each end shape no edge.
CROWD = 10
#: Finer bins would each fit a few people.
_ROWS_PER_BIN = 32


class Ladder:
    """A column's distinct numbers in increasing order.

    Args:
        numbers: The training rows' numbers, without gaps.
        people: Whose row each is, if a person can have several.
    """

    def __init__(self, numbers: NDArray[np.float64], people: NDArray | None = None) -> None:
        self.values, self.counts = np.unique(numbers, return_counts=True)
        self._holders = self.counts if people is None else count_holders(self.values.searchsorted(numbers), people)
        self._rows_up_to = self.counts.cumsum()
        self._middle = self._rows_up_to.searchsorted(len(numbers) / 2)
        #: Counts in which no value outweighs the runner-up, so that a spike, such as a capital gain of 0 or a
        #: code of 999, does not hide how the other values are spread.
        self.levelled = np.minimum(self.counts, np.sort(self.counts)[-2:][0])
        margin = min(CROWD, (int(self._holders.sum()) + 5) // 8)
        from_below, from_above = (
            int(holders.cumsum().searchsorted(margin, side="right")) for holders in (self._holders, self._holders[::-1])
        )
        self._ends = (from_below, len(self.values) - 1 - from_above)

    def steps(self, shares: ArrayLike, weights: NDArray) -> NDArray[np.intp]:
        """The positions of some quantiles."""
        reach = weights.cumsum()
        return reach.searchsorted(np.asarray(shares) * reach[-1])

    def stand_ins(self, steps: ArrayLike) -> NDArray[np.float64]:
        """For each position, a value near it that a crowd holds, or else a point near it that nobody holds."""
        inner = np.clip(np.atleast_1d(steps), *self._ends)[:, None]
        inwards = np.where(inner > self._middle, -1, 1) * np.arange(4)
        near = np.clip(inner + inwards, *self._ends)
        values, crowded, rows = self.values[near], self._holders[near] >= CROWD, np.arange(len(near))
        widest = np.abs(np.diff(values)).argmax(axis=1)
        between = values[rows, widest] / 2 + values[rows, widest + 1] / 2
        return np.where(crowded.any(axis=1), values[rows, crowded.argmax(axis=1)], between)

    def median(self) -> float:
        return float(self.stand_ins(self._middle)[0])

    def span(self) -> tuple[float, ...]:
        """The least and the greatest value, but for the outermost few people."""
        return tuple(np.sort(self.stand_ins(self._ends)).tolist())

    def quartiles(self) -> NDArray[np.float64]:
        """Those of the levelled counts, within the span. They may be one person's, so store nothing exact of them."""
        return self.values[self.steps([0.25, 0.75], self.levelled).clip(*self._ends)]

    def edges(self) -> NDArray[np.float64]:
        """Increasing bin edges for a piecewise-linear embedding. There are none for under three values."""
        if len(self.values) < 3:
            return np.empty(0)
        bins = min(max(self._rows_up_to[-1] // _ROWS_PER_BIN, 2), MAX_KNOTS - 1)
        # A value counts by the root of its rows, which leaves bins for the sparse ends of a column of whole numbers.
        spread = self.steps(np.linspace(0, 1, bins + 1), np.sqrt(self.levelled))
        return np.unique(self.stand_ins(spread if len(self.values) > bins + 1 else np.arange(len(self.values))))

    def ranks(self, edges: NDArray[np.float64]) -> NDArray[np.float64]:
        """The share of rows at or below each edge."""
        return self._rows_up_to[self.values.searchsorted(edges, side="right") - 1] / self._rows_up_to[-1]


def count_holders(codes: NDArray[np.intp], people: NDArray) -> NDArray[np.intp]:
    """How many people have each code, from 0 to the greatest."""
    width = int(codes.max(initial=0)) + 1
    return np.bincount(np.unique(people.astype(np.int64) * width + codes) % width, minlength=width)
