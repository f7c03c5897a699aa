"""The columns that have a job other than being an input, and what their cells must hold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.schema import Label
from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.values import cell_error
from lightning_fair.tables.cells import find_column

#: Probabilities that were rounded to two places still add up to 1 within this, for each class.
_ROUNDING = 0.006


@dataclass(frozen=True)
class Roles:
    label: str
    positive: object
    favourable: object
    sensitive: tuple[str, ...]
    cuts: dict[str, tuple[float, ...]]
    weight: str | None
    teacher: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        """Those that every table must have. Held-out tables need no teacher."""
        return [self.label, *self.sensitive, *([] if self.weight is None else [self.weight])]

    def weights(self, frame: pd.DataFrame) -> NDArray[np.float64]:
        series = find_column(frame, self.weight)
        weights = as_numbers(series)
        if (wrong := ~((weights >= 0) & (weights < 1e100))).any():
            raise cell_error(series, wrong, "is no row weight. Each row needs a number of at least 0.")
        return weights

    def probabilities(self, frame: pd.DataFrame, label: Label) -> NDArray[np.float64]:
        """The teacher's: `[rows]` of the positive class, or `[rows, classes]` if there are more than two."""
        classes = len(label.classes)
        if len(self.teacher) != classes and (len(self.teacher), classes) != (1, 2):
            raise InputError(f"`teacher` needs a column for each class, in the order {listed(label.classes)}.")
        columns = []
        for series in (find_column(frame, name) for name in self.teacher):
            columns.append(as_numbers(series))
            if (wrong := ~((columns[-1] >= 0) & (columns[-1] <= 1))).any():
                raise cell_error(series, wrong, "is no probability. `teacher` needs a number from 0 to 1 in each row.")
        if len(columns) == 1:
            return columns[0]
        totals = np.sum(columns, axis=0)
        if (wrong := np.abs(totals - 1) > _ROUNDING * classes).any():
            raise cell_error(series, wrong, f"does not bring the sum of {listed(self.teacher)} to 1.")
        return columns[1] / totals if classes == 2 else np.stack(columns, axis=1) / totals[:, None]
