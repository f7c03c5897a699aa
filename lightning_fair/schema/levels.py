"""The values of a control column, such as department, within which a limit holds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.schema.values import Values, natural_order
from lightning_fair.tables.cells import find_column
from lightning_fair.tables.sizes import MAX_GROUPS, require_within

MISSING_LEVEL = "(missing)"


@dataclass(frozen=True)
class Levels:
    column: str
    #: Each level's name by the key of its value, in the order of their ids. The key of "missing" is "".
    names: dict[str, str]

    @classmethod
    def fit(cls, column: str, frames: Iterable[pd.DataFrame]) -> "Levels":
        found: dict[str, str] = {}
        for frame in frames:
            values = Values.of(find_column(frame, column))
            found = dict(zip(values.keys, values.spellings, strict=True)) | found
            if (values.codes < 0).any():
                found[""] = MISSING_LEVEL
            require_within(len(found), MAX_GROUPS, f"values in {column!r}", "Give `within` a column of categories.")
        return cls(column, {key: found[key] for key in sorted(found, key=lambda key: (not key, natural_order(key)))})

    def encode(self, frame: pd.DataFrame) -> NDArray[np.int64]:
        ids = {key: index for index, key in enumerate(self.names)}
        return Values.of(find_column(frame, self.column)).per_row(ids.__getitem__, missing=len(ids) - 1)
