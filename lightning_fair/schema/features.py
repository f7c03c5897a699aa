"""How one column becomes inputs: first one number per row, its code, and from that the inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lightning_fair.schema.numbers import parse_numbers, require_numbers
from lightning_fair.schema.values import Values, cell_error, value_key

#: Squares of inputs, which norms and Hessians take, must stay finite in float32.
LARGEST_INPUT = 1e15
TOO_LARGE = "is too large to compute with. Correct the cell or empty it."


@dataclass(frozen=True)
class NumericColumn:
    """One input `(value - center) / scale`, then a 0/1 input for "missing" if `marks_missing`.

    Before that, a value that lies `d` outside the range `linear` is drawn in to `bend * log(1 + d / bend)` outside it.

    >>> income = NumericColumn("income", center=50, scale=10, linear=(20, 80), bend=10)
    >>> income.to_inputs([50, 70, 9_999_999]).round(1).tolist()
    [0.0, 2.0, 16.8]
    >>> income.to_values([0, 2]).tolist()
    [50.0, 70.0]
    """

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
    #: The two values between which the input is proportional to the value. With none, it is so everywhere.
    linear: tuple[float, ...] = ()
    bend: float = 1.0
    #: The least and the greatest training value, but for the outermost few people. Empty if unknown.
    seen: tuple[float, ...] = ()
    #: Whether every training value was a whole number.
    whole: bool = False
    #: Whether some training value was negative.
    signed: bool = True
    #: The share of training rows with no value, if known.
    missing_share: float | None = None
    #: The one unit that a cell may have, such as "$" or "month".
    unit: str = ""
    #: The decimal mark in training, if it was known.
    decimal: str = ""
    #: The user's own words for a gap.
    missing: tuple[str, ...] = ()
    #: Whether training cells held more than a number: a unit, brackets, or one of those words.
    is_text: bool = False

    @property
    def width(self) -> int:
        return 1 + self.marks_missing

    def _with_tails(self, numbers: NDArray[np.float64], curve: Callable[[NDArray], NDArray]) -> NDArray[np.float64]:
        if not self.linear:
            return numbers
        inside = np.clip(numbers, self.linear[0], self.linear[1])
        beyond = numbers - inside
        return inside + np.copysign(self.bend * curve(np.abs(beyond) / self.bend), beyond)

    @np.errstate(over="ignore")
    def to_inputs(self, values: ArrayLike) -> NDArray[np.float64]:
        """From the column's own units to the network's. It is continuous and increasing."""
        return (self._with_tails(np.asarray(values, dtype=np.float64), np.log1p) - self.center) / self.scale

    @np.errstate(over="ignore")
    def to_values(self, inputs: ArrayLike) -> NDArray[np.float64]:
        """The inverse of `to_inputs`."""
        return self._with_tails(np.asarray(inputs, dtype=np.float64) * self.scale + self.center, np.expm1)

    def codes(self, series: pd.Series) -> NDArray[np.float32]:
        """The scaled numbers, or NaN. Scaling is in float64, as float32 cannot tell 1e9 from 1e9 + 1."""
        parsed = parse_numbers(series, unit=self.unit, decimal=self.decimal, missing=self.missing)
        numbers = require_numbers(series, parsed)
        if (huge := np.abs(numbers - self.center) > LARGEST_INPUT * self.scale).any():
            raise cell_error(series, huge, TOO_LARGE)
        return self.to_inputs(numbers).astype(np.float32)

    def write_inputs(self, codes: NDArray[np.float32], inputs: NDArray[np.float32]) -> None:
        missing = np.isnan(codes)
        inputs[:, 0] = np.where(missing, self.to_inputs(self.fill), codes) if missing.any() else codes
        if self.marks_missing:
            inputs[:, 1] = missing

    def decode(self, inputs: NDArray) -> NDArray:
        values = self.to_values(inputs[:, 0])
        values = np.rint(values) + 0.0 if self.whole else values
        return np.where(inputs[:, 1] > 0.5, np.nan, values) if self.marks_missing else values


@dataclass(frozen=True)
class CategoricalColumn:
    """One 0/1 input per category, in order, then one for "missing" if `marks_missing`.

    Any other value, whether rare in training or never seen, has all its inputs at 0.

    >>> role = CategoricalColumn("role", ("Child", "Spouse"), merged={"Husband": "Spouse", "Wife": "Spouse"})
    >>> role.codes(pd.Series(["child", "Wife", "Lodger"])).tolist()
    [0.0, 1.0, -1.0]
    """

    name: str
    categories: tuple[str, ...]
    marks_missing: bool = False
    #: Values that restate a group, each with the category that it is read as.
    merged: dict[str, str] = field(default_factory=dict, hash=False)
    #: Words for a gap, besides those that always are.
    missing: tuple[str, ...] = ()
    #: The decimal mark in training, if it was known.
    decimal: str = ""
    #: The shares of training rows with no value, and with a value that is no category, if known.
    missing_share: float | None = field(default=None, compare=False)
    other_share: float | None = field(default=None, compare=False)

    @property
    def width(self) -> int:
        return len(self.categories) + self.marks_missing

    @cached_property
    def _offsets(self) -> dict[str, int]:
        keys = [*map(value_key, self.categories), ""]
        offsets = {key: offset for offset, key in enumerate(keys[: self.width])}
        offsets |= {value_key(value): self.categories.index(name) for value, name in self.merged.items()}
        return offsets | dict.fromkeys(map(value_key, self.missing if self.marks_missing else ()), self.width - 1)

    def offsets(self) -> dict[str, int]:
        """Each input's offset within the column, by the key of its value. The key of "missing" is ""."""
        return dict(self._offsets)

    def codes(self, series: pd.Series) -> NDArray[np.float32]:
        """The offset of the input that is 1, or -1 if none is."""
        offsets = self._offsets
        found = Values.of(series, self.decimal).per_row(lambda key: offsets.get(key, -1), offsets.get("", -1))
        return found.astype(np.float32)

    def write_inputs(self, codes: NDArray[np.float32], inputs: NDArray[np.float32]) -> None:
        rows = np.flatnonzero(codes >= 0)
        inputs[rows, codes[rows].astype(np.intp)] = 1

    def decode(self, inputs: NDArray) -> NDArray:
        # The first slot is for no category, which has whatever share the others leave.
        shares = np.column_stack([1 - inputs.sum(axis=1), inputs])
        return np.array([None, *self.categories, None], dtype=object)[shares.argmax(axis=1)]


FeatureColumn = NumericColumn | CategoricalColumn
