"""How one column becomes inputs: first one number per row, its code, and from that the inputs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.values import Values, cell_error, value_key

#: Squares of inputs, which norms and Hessians take, must stay finite in float32.
LARGEST_INPUT = 1e15


@dataclass(frozen=True)
class NumericColumn:
    """One input `(value - center) / scale`, then a 0/1 input for "missing" if `marks_missing`."""

    name: str
    center: float = 0.0
    scale: float = 1.0
    marks_missing: bool = False
    #: Increasing bin edges from the training rows, in input units, for piecewise-linear embeddings.
    knots: tuple[float, ...] = ()
    #: What a missing cell is read as, in the column's own units.
    fill: float = 0.0
    #: The share of training rows at or below each knot.
    knot_ranks: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        return 1 + self.marks_missing

    def codes(self, series: pd.Series) -> NDArray[np.float32]:
        """The scaled numbers, or NaN. Scaling is in float64, as float32 cannot tell 1e9 from 1e9 + 1."""
        with np.errstate(over="ignore"):
            scaled = (as_numbers(series) - self.center) / self.scale
        if (huge := np.abs(scaled) > LARGEST_INPUT).any():
            raise cell_error(series, huge, "is too large to compute with. Correct the cell or empty it.")
        return scaled.astype(np.float32)

    def write_inputs(self, codes: NDArray[np.float32], inputs: NDArray[np.float32]) -> None:
        missing = np.isnan(codes)
        inputs[:, 0] = np.where(missing, (self.fill - self.center) / self.scale, codes)
        if self.marks_missing:
            inputs[:, 1] = missing


@dataclass(frozen=True)
class CategoricalColumn:
    """One 0/1 input per category, in order, then one for "missing" if `marks_missing`.

    Any other value, whether rare in training or never seen, has all its inputs at 0.
    """

    name: str
    categories: tuple[str, ...]
    marks_missing: bool = False

    @property
    def width(self) -> int:
        return len(self.categories) + self.marks_missing

    def offsets(self) -> dict[str, int]:
        """Each input's offset within the column, by the key of its value. The key of "missing" is ""."""
        keys = [*map(value_key, self.categories), ""]
        return {key: offset for offset, key in enumerate(keys[: self.width])}

    def codes(self, series: pd.Series) -> NDArray[np.float32]:
        """The offset of the input that is 1, or -1 if none is."""
        offsets = self.offsets()
        found = Values.of(series).per_row(lambda key: offsets.get(key, -1), missing=offsets.get("", -1))
        return found.astype(np.float32)

    def write_inputs(self, codes: NDArray[np.float32], inputs: NDArray[np.float32]) -> None:
        rows = np.flatnonzero(codes >= 0)
        inputs[rows, codes[rows].astype(np.intp)] = 1


FeatureColumn = NumericColumn | CategoricalColumn
