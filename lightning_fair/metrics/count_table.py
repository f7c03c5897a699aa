"""The one class that fills a count table."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class CountTable:
    """Rows by `[level, group slot, label, prediction]`. The last group slot holds the rows with no group.

    Args:
        num_groups: Group ids run from 0, with -1 for no group.
        num_classes: Class ids run from 0.
        num_levels: The values of the column that limits hold within. With no such column there is one.

    Example:
        >>> CountTable(num_groups=2).add(predictions=[1, 0, 1], labels=[1, 1, 0], groups=[0, 0, 1]).rows[0].tolist()
        [[0, 0], [1, 1]]
    """

    def __init__(self, num_groups: int, num_classes: int = 2, num_levels: int = 1) -> None:
        self.shape = (num_levels, num_groups + 1, num_classes, num_classes)
        #: The rows, their total weight, and a bound on the variance of that total.
        self.sums = np.zeros((3, *self.shape))
        #: The same for the rows with no label, by `[level, group slot, prediction]`.
        self.unlabelled = np.zeros((3, *self.shape[:-1]))

    def cells(self, predictions: Any, labels: Any, groups: Any, levels: Any = 0) -> Any:
        """Each row's index in the flat table, from int64 arrays or tensors of valid ids."""
        _, slots, classes, _ = self.shape
        return ((levels * slots + groups % slots) * classes + labels) * classes + predictions

    def add(
        self,
        predictions: ArrayLike,
        labels: ArrayLike,
        groups: ArrayLike,
        weights: ArrayLike | None = None,
        levels: ArrayLike | None = None,
        repeats: ArrayLike | None = None,
    ) -> "CountTable":
        """Count a batch, and return this table.

        A label of -1 is no label. `repeats` is how many rows each row's person has.
        """
        ids = (predictions, labels, groups, 0 if levels is None else levels)
        prediction, label, group, level = (np.asarray(part, dtype=np.int64) for part in ids)
        cells = self.cells(prediction, np.maximum(label, 0), group, level)
        weight = np.ones(len(cells)) if weights is None else np.asarray(weights, dtype=np.float64)
        # At worst one person's rows all rise and fall together.
        values = [np.ones(len(cells)), weight, weight**2 * (1 if repeats is None else np.asarray(repeats))]
        if (unknown := label < 0).any():
            places = cells // self.shape[-1] ** 2 * self.shape[-1] + prediction
            _accumulate(self.unlabelled, places[unknown], [each[unknown] for each in values])
            cells, values = cells[~unknown], [each[~unknown] for each in values]
        _accumulate(self.sums, cells, values)
        return self

    def merge(self, other: "CountTable") -> "CountTable":
        self.sums += other.sums
        self.unlabelled += other.unlabelled
        return self

    @property
    def decisions(self) -> NDArray:
        """The three sums by `[level, slot, prediction]`, over all rows, with a label or without."""
        return self.sums.sum(-2) + self.unlabelled

    @property
    def rows(self) -> NDArray:
        """`[slots, label, prediction]`: plain numbers of the rows that have a label."""
        return self.sums[0].sum(0).astype(np.int64)

    @property
    def table(self) -> NDArray:
        """`[slots, label, prediction]`, weighted: what the functions of `counts` take."""
        return self.sums[1].sum(0)


def _accumulate(sums: NDArray, cells: NDArray, values: list[NDArray]) -> None:
    # Unlike `bincount`, this costs nothing for the cells that a batch does not touch.
    for total, each in zip(sums, values, strict=True):
        np.add.at(total.reshape(-1), cells, each)
