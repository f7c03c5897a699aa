"""Finding a user's columns among a network's inputs."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from lightning_fair.errors import InputError
from lightning_fair.schema import CategoricalColumn, NumericColumn, Schema

Name = str | int


class Inputs:
    """With no schema, every input is a numeric column, named by its position."""

    def __init__(self, width: int, schema: Schema | None) -> None:
        self.width, self.schema = width, schema
        features = schema.features if schema else [NumericColumn("")] * width
        starts = accumulate((column.width for column in features), initial=0)
        self._columns = dict(zip(starts, features, strict=False))
        self.numeric = {start: column for start, column in self._columns.items() if isinstance(column, NumericColumn)}

    def span(self, name: Name) -> slice:
        if self.schema is not None:
            return self.schema.span(str(name))
        if not str(name).isdecimal() or int(name) >= self.width:
            raise InputError(
                f"There is an unknown column {name!r}. This data has no column names: use 0 to {self.width - 1}."
            )
        return slice(int(name), int(name) + 1)

    def numbers(self, names: Iterable[Name]) -> list[int]:
        places = []
        for name in names:
            places.append(self.span(name).start)
            if places[-1] not in self.numeric:
                raise InputError(f"Column {name!r} is categorical, so it has no amounts or bounds. Use swaps for it.")
        return places

    def categories(self, name: Name | Sequence[int]) -> dict[int, bool]:
        """A categorical column's inputs, with whether each stands for a value and not for "missing"."""
        if not isinstance(name, Name):
            return {self.span(place).start: True for place in name}
        start = self.span(name).start
        if not isinstance(column := self._columns[start], CategoricalColumn):
            raise InputError(f"Column {name!r} is numeric, so it has no categories to swap.")
        return {start + offset: offset < len(column.categories) for offset in range(column.width)}
