"""Some rows, with everything that training and judging may need to know of each."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lightning_fair.errors import InputError, listed

#: The fold of a row that no member of an ensemble trains on.
NO_FOLD = -1
CHUNK_ROWS = 1024


@dataclass
class Batch:
    """It unpacks as `(x, y, group)`, with `weight` as a fourth part if there is one. All but `x` are `[B]`."""

    x: Tensor
    y: Tensor
    group: Tensor
    #: The table's own row weights, with a mean of 1. Class balancing is not in them.
    weight: Tensor | None = None
    #: The member of a cross-fitted ensemble that does not train on the row, or NO_FOLD.
    fold: Tensor | None = None
    #: The id of the row's value in the column that limits hold within.
    level: Tensor | None = None
    #: How many rows the row's person has.
    repeats: Tensor | None = None
    #: Probabilities to learn in place of the labels: of class 1, or `[B, C]`.
    teacher: Tensor | None = None

    @classmethod
    def of(cls, given: Any) -> "Batch":
        """From a tuple or a dict of a user's own loader. Refuses what would otherwise be broadcast in silence."""
        if isinstance(given, Batch):
            return given
        if isinstance(given, Mapping):
            if lacking := [name for name in ("x", "y", "group") if name not in given]:
                raise InputError(f"A dict batch needs the keys 'x', 'y' and 'group'. It lacks {listed(lacking)}.")
            given = [given[name] for name in ("x", "y", "group", "weight") if name in given]
        if isinstance(given, Tensor) or len(given) not in (3, 4):
            raise InputError("A batch must be (x, y, group), or (x, y, group, weight), or a dict with those keys.")
        x, y, group, *weight = given
        for name, part in zip(("labels", "groups", "weights"), (y, group, *weight), strict=False):
            if not isinstance(part, Tensor) or part.shape != (len(x),):
                found = f"shape {list(part.shape)}" if isinstance(part, Tensor) else f"type {type(part).__name__}"
                raise InputError(f"The {name} have {found}; {len(x)} rows need a tensor of shape [{len(x)}].")
        return cls(x, as_ids(y), as_ids(group, "groups"), *weight)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        parts: Any = (None if part is None else change(part) for part in vars(self).values())
        return Batch(*parts)

    def take(self, rows: Tensor | slice) -> "Batch":
        return self.map(lambda part: part[rows])

    def spread(self, most_rows: int) -> "Batch":
        """Rows from all along the batch."""
        return self.take(slice(None, None, max(1, -(-len(self.y) // most_rows))))

    def chunks(self) -> Iterator["Batch"]:
        """In parts small enough for a wide embedding of one to stay in the cache."""
        return (self.take(slice(start, start + CHUNK_ROWS)) for start in range(0, len(self.y), CHUNK_ROWS))

    @classmethod
    def joined(cls, batches: Iterable["Batch"]) -> "Batch":
        """A part that only some of the batches have is dropped."""
        columns = zip(*(vars(batch).values() for batch in batches), strict=True)
        parts: Any = (None if any(part is None for part in column) else torch.cat(column) for column in columns)
        return cls(*parts)

    def to(self, *args: Any, **kwargs: Any) -> "Batch":
        """Lightning moves a batch to its device with this."""
        return self.map(lambda part: part.to(*args, **kwargs))

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.x, self.y, self.group, *([] if self.weight is None else [self.weight])))

    def __len__(self) -> int:
        return 3 + (self.weight is not None)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]


def as_ids(values: Tensor, name: str = "labels") -> Tensor:
    """As int64. A soft label such as 0.9 would be cut down to 0, so it is refused where values are free to read."""
    if values.is_floating_point() and values.is_cpu and values.frac().any():
        raise InputError(f"The {name} must be whole numbers: ids from 0.")
    return values.long()
