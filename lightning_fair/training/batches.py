"""Checks on the loaders and batches that users bring."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from lightning_fair.errors import InputError

Batch = Sequence[Tensor]


def only_loader(loaders: Any) -> Any:
    """Lightning takes a loader, or a list or a dict of them."""
    if isinstance(loaders, list | tuple | Mapping) and len(loaders) == 1:
        (first,) = loaders.values() if isinstance(loaders, Mapping) else loaders
        # A plain list of one batch is a loader too.
        return loaders if isinstance(first, list | tuple) else first
    return loaders


def require_batch(batch: Batch) -> None:
    """Refuse what would otherwise be broadcast in silence."""
    if isinstance(batch, Tensor | Mapping) or len(batch) not in (3, 4):
        raise InputError("A batch must be (x, y, group), or (x, y, group, weight).")
    rows = len(batch[0])
    for name, part in zip(("labels", "groups", "weights"), batch[1:], strict=False):
        if not isinstance(part, Tensor) or part.shape != (rows,):
            found = f"shape {list(part.shape)}" if isinstance(part, Tensor) else f"type {type(part).__name__}"
            raise InputError(f"The {name} have {found}; {rows} rows need a tensor of shape [{rows}].")
