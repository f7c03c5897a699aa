"""How the columns of a table become a network's inputs, labels and groups, as plain data."""

from dataclasses import dataclass, field

#: The group id of a row that has no sensitive value.
NO_GROUP = -1


@dataclass(frozen=True)
class NumericColumn:
    """One input `(value - center) / scale`, then a 0/1 input for "missing" if `marks_missing`."""

    name: str
    center: float = 0.0
    scale: float = 1.0
    marks_missing: bool = False
    #: Increasing bin edges from the training rows, in input units, for piecewise-linear embeddings.
    knots: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        return 1 + self.marks_missing


@dataclass(frozen=True)
class CategoricalColumn:
    """One 0/1 input per category, in order."""

    name: str
    categories: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.categories)


@dataclass(frozen=True)
class Label:
    """Class names in the user's spelling, by class id. Of two classes, id 1 is the positive one."""

    name: str
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Grouping:
    """Group names in the user's spelling, by group id."""

    columns: tuple[str, ...]
    names: tuple[str, ...]
    cuts: dict[str, tuple[float, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Schema:
    features: tuple[NumericColumn | CategoricalColumn, ...]
    label: Label
    grouping: Grouping
