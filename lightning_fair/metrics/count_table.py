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
    """

    def __init__(self, num_groups: int, num_classes: int = 2, num_levels: int = 1) -> None:
        self.shape = (num_levels, num_groups + 1, num_classes, num_classes)
        #: The rows, their total weight, and a bound on the variance of that total.
        self.sums = np.zeros((3, *self.shape))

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
        """Count a batch, and return this table. `repeats` is how many rows each row's person has."""
        ids = (predictions, labels, groups, 0 if levels is None else levels)
        cells = self.cells(*(np.asarray(part, dtype=np.int64) for part in ids))
        weight = np.ones(len(cells)) if weights is None else np.asarray(weights, dtype=np.float64)
        # At worst one person's rows all rise and fall together.
        variance = weight**2 * (1 if repeats is None else np.asarray(repeats))
        for total, values in zip(self.sums, (None, weight, variance), strict=True):
            total += np.bincount(cells, values, total.size).reshape(self.shape)
        return self

    def merge(self, other: "CountTable") -> "CountTable":
        self.sums += other.sums
        return self

    @property
    def rows(self) -> NDArray:
        """`[slots, label, prediction]`: plain numbers of rows."""
        return self.sums[0].sum(0).astype(np.int64)

    @property
    def table(self) -> NDArray:
        """`[slots, label, prediction]`, weighted: what the functions of `counts` take."""
        return self.sums[1].sum(0)
