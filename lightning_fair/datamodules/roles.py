"""The columns that have a job other than being an input, and what their cells must hold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.datamodules.chunks import Chunk
from lightning_fair.datamodules.splits import TRAIN
from lightning_fair.errors import InputError, listed
from lightning_fair.schema import Label, normalise
from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.targets import Merge, merges_by_column
from lightning_fair.schema.values import cell_error
from lightning_fair.schema.weights import as_weights
from lightning_fair.tables.cells import find_column

#: Probabilities that were rounded to two places still add up to 1 within this, for each class.
_ROUNDING = 0.006


@dataclass(frozen=True)
class Roles:
    """The datamodule's arguments of the same names, checked."""

    label: str
    positive: object
    favourable: object
    label_cuts: tuple[float, ...]
    keep_classes: bool
    sensitive: tuple[str, ...]
    cuts: dict[str, tuple[float, ...]]
    merge: Merge
    missing: tuple[str, ...]
    person: str | None
    weight: str | None
    teacher: tuple[str, ...]
    base_score: str | None

    def __post_init__(self) -> None:
        others = {"sensitive": self.sensitive, "`teacher`": self.teacher, "`base_score`": [self.base_score]}
        for job, names in (others | {"`person`": [self.person]}).items():
            if normalise(self.label) in (normalise(name) for name in names if name is not None):
                raise InputError(f"Column {self.label!r} cannot be both the label and {job}.")
        merges_by_column(self.sensitive, self.merge)

    @property
    def columns(self) -> list[str]:
        """Those that every table must have. Held-out tables need no teacher and no person."""
        return [self.label, *self.sensitive, *([] if self.weight is None else [self.weight])]

    def weights(self, frame: pd.DataFrame) -> NDArray[np.float64]:
        return as_weights(find_column(frame, self.weight))

    def probabilities(self, chunk: Chunk, label: Label) -> NDArray[np.float64]:
        """The teacher's: `[rows]` of the positive class, or `[rows, classes]` if there are more than two."""
        frame, classes = chunk.frame, len(label.classes)
        if chunk.source != TRAIN:
            # Nothing learns from a held-out table.
            return np.zeros((len(frame), classes) if classes > 2 else len(frame))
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
