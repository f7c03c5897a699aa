"""Counting each row once across the processes of a distributed run."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, distributed
from torch.utils.data import DistributedSampler

from lightning_fair.namespace import fabric
from lightning_fair.training.batches import only_loader

T = TypeVar("T")


def _in_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def from_all_ranks(value: T) -> list[T]:
    """Every rank's value, in rank order. All ranks must call it together."""
    if not _in_group():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def sum_ranks(values: NDArray) -> NDArray:
    return np.sum(from_all_ranks(values), axis=0)


def copy_from_first_rank(tensors: Iterable[Tensor]) -> None:
    for values in tensors if _in_group() else ():
        distributed.broadcast(values, 0)


class Padding:
    """Cuts off the repeated rows with which torch's DistributedSampler evens out the ranks' shares."""

    def __init__(self, loader: object) -> None:
        sampler = getattr(only_loader(loader), "sampler", None)
        self._rows_left: int | None = None
        # Lightning's wrapper around a custom sampler pads in the same way.
        if (
            type(sampler) in (DistributedSampler, fabric.utilities.distributed.DistributedSamplerWrapper)
            and sampler is not None
        ):
            self._rows_left = len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))

    def trim(self, batch: Sequence[Tensor]) -> Sequence[Tensor] | None:
        """The batch without padding, or None if that is all it holds."""
        if self._rows_left is None:
            return batch
        own = min(len(batch[0]), self._rows_left)
        self._rows_left -= own
        return [part[:own] for part in batch] if own else None
