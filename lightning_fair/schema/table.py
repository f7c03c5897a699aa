"""The whole table's schema: the layout of the input vector, and its form as plain data."""

import math
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.schema.features import CategoricalColumn, FeatureColumn, NumericColumn
from lightning_fair.schema.grouping import Grouping
from lightning_fair.schema.label import Label
from lightning_fair.schema.naming import index_of
from lightning_fair.schema.values import column_finder, one_stop, value_key
from lightning_fair.specs import describe
from lightning_fair.tables.cells import normalise

_KINDS = {"numeric": NumericColumn, "categorical": CategoricalColumn}


def _store(value: Any) -> Any:
    """As `describe(asdict(value))`, which would copy and inspect each of a wide table's many bin edges."""
    if is_dataclass(value):
        return {field.name: _store(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return [item if type(item) is float else _store(item) for item in value]
    return describe(value)


def _restore(kind: Any, stored: Any) -> Any:
    """Build a value of an annotated type from plain data, and refuse data of any other shape."""
    if get_origin(kind) is tuple and isinstance(stored, list | tuple):
        return tuple(_restore(get_args(kind)[0], item) for item in stored)
    if get_origin(kind) is dict and isinstance(stored, dict):
        return {_restore(str, key): _restore(get_args(kind)[1], item) for key, item in stored.items()}
    if kind is float and type(stored) in (int, float) and math.isfinite(stored):
        return float(stored)
    if type(None) in get_args(kind):
        return None if stored is None else _restore(get_args(kind)[0], stored)
    if kind in (str, bool) and isinstance(stored, kind):
        return stored
    if kind == FeatureColumn:
        return _restore(_KINDS[stored["kind"]], {key: stored[key] for key in stored if key != "kind"})
    if hasattr(kind, "__dataclass_fields__") and isinstance(stored, dict):
        hints = get_type_hints(kind)
        return kind(**{name: _restore(hints[name], item) for name, item in stored.items()})
    raise TypeError(f"{stored!r:.60} is out of place")


def _is_possible(column: FeatureColumn) -> bool:
    if isinstance(column, CategoricalColumn):
        return set(column.merged.values()) <= set(column.categories)
    ranges = (column.linear, column.seen)
    return min(column.scale, column.bend) > 0 and all(len(ends) == 2 and ends[0] <= ends[1] for ends in ranges if ends)


@dataclass(frozen=True)
class Schema:
    """What a model knows of its table: the input columns, the label and the groups.

    >>> columns = (NumericColumn("age", center=40, scale=10), CategoricalColumn("home", ("own", "rent")))
    >>> schema = Schema(columns, Label("hired", ("no", "yes")), Grouping(("sex",), ("F", "M")))
    >>> schema.encode(pd.DataFrame({"Home": ["RENT"], "age": [55]})).tolist()
    [[1.5, 0.0, 1.0]]
    >>> schema.decode([[1.5, 0, 1]]).to_dict("records")
    [{'age': 55.0, 'home': 'rent'}]
    """

    features: tuple[FeatureColumn, ...]
    label: Label
    grouping: Grouping
    #: Whether the run that fitted it kept each person's rows in one split.
    by_person: bool = False
    #: The numeric feature that holds another model's score. Its input is that score as it stands.
    base_score: str | None = None

    @property
    def width(self) -> int:
        """The length of the input vector."""
        return sum(column.width for column in self.features)

    @property
    def decimal(self) -> str:
        """The decimal mark of the training table, or "" if it showed none or both."""
        marks = {column.decimal for column in self.features} - {""}
        return marks.pop() if len(marks) == 1 else ""

    @cached_property
    def _starts(self) -> dict[str, tuple[FeatureColumn, int]]:
        starts = accumulate((column.width for column in self.features), initial=0)
        return {normalise(column.name): (column, start) for column, start in zip(self.features, starts, strict=False)}

    def _locate(self, name: str) -> tuple[FeatureColumn, int]:
        if (found := self._starts.get(normalise(name))) is None:
            names = listed((column.name for column in self.features), 40)
            raise InputError(f"There is no input column {name!r}. The inputs are {names}.")
        return found

    def column(self, name: str) -> FeatureColumn:
        """The input column of this name, whatever its letter case and spaces."""
        return self._locate(name)[0]

    def span(self, name: str) -> slice:
        """The part of the input vector that a column fills."""
        column, start = self._locate(name)
        return slice(start, start + column.width)

    def position(self, column: str, value: object) -> int:
        """The index of the input that is 1 for one category."""
        found, start = self._locate(column)
        if not isinstance(found, CategoricalColumn):
            raise InputError(f"Column {found.name!r} is numeric, so it has no category {value!r}.")
        offsets = found.offsets()
        # No value at all stands for the gap, unless it is how YAML reads a category called None.
        spelled = index_of(value, [*offsets])
        offset = offsets.get(value_key(value)) if spelled is None else [*offsets.values()][spelled]
        if offset is None:
            choices = listed(found.categories, 40)
            raise InputError(f"Column {found.name!r} has no category {value!r}. Choose from {choices}.")
        return start + offset

    def encode(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        """The inputs `[rows, width]`. Columns are found by name, and other columns are ignored."""
        return self.expand(self.compact(frame))

    def compact(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        """The first half of `encode`: `[rows, columns]`, one number per cell, which is cheap to store."""
        codes = np.empty((len(self.features), len(frame)), dtype=np.float32)
        present, find, problems = set(map(normalise, frame.columns)), column_finder(frame), []
        if absent := [column.name for column in self.features if normalise(column.name) not in present]:
            problems.append(f"There is no column {listed(absent, 40)}. The columns are {listed(frame.columns, 40)}.")
        for index, column in enumerate(self.features):
            try:
                if normalise(column.name) in present:
                    codes[index] = column.codes(find(column.name))
            except InputError as error:
                problems.append(str(error))
        if problems:
            raise one_stop(problems)
        return codes.T

    def expand(self, compact: NDArray[np.float32]) -> NDArray[np.float32]:
        """The second half of `encode`."""
        inputs = np.zeros((len(compact), self.width), dtype=np.float32)
        start = 0
        for column, codes in zip(self.features, compact.T, strict=True):
            column.write_inputs(codes, inputs[:, start : start + column.width])
            start += column.width
        return inputs

    def decode(self, inputs: ArrayLike) -> pd.DataFrame:
        """From inputs `[rows, width]` to the nearest cells, in the table's own names and units.

        A column of whole numbers is rounded. A category that is missing, or was rare in training, is null.
        """
        inputs = np.asarray(inputs)
        return pd.DataFrame({column.name: column.decode(inputs[:, self.span(column.name)]) for column in self.features})

    def to_dict(self) -> dict[str, Any]:
        stored = _store(self)
        for column, entry in zip(self.features, stored["features"], strict=True):
            entry["kind"] = next(name for name, kind in _KINDS.items() if isinstance(column, kind))
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Schema":
        try:
            schema = _restore(cls, stored)
        except (KeyError, TypeError, IndexError, OverflowError) as error:
            raise InputError(f"The stored column schema is corrupt: {error}.") from error
        grouping = schema.grouping
        if not (
            all(map(_is_possible, schema.features))
            and (schema.base_score is None or normalise(schema.base_score) in schema._starts)
            and grouping.columns
            and all(grouping.cuts.values())
            and [len(member) for member in grouping.members] == [len(grouping.columns)] * len(grouping.names)
        ):
            raise InputError("The stored column schema is corrupt: its scales or groups are impossible.")
        return schema
