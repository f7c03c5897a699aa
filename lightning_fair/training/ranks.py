"""Counting each row once across the processes of a distributed run."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, distributed
from torch.utils.data import DistributedSampler

from lightning_fair.batch import Batch
from lightning_fair.namespace import fabric, pl

T = TypeVar("T")


def _is_shared(trainer: pl.Trainer) -> bool:
    # A process group outlives its Trainer, and a Trainer that has spawned processes is in no group itself.
    return trainer.world_size > 1 and distributed.is_available() and distributed.is_initialized()


def from_all_ranks(trainer: pl.Trainer, value: T) -> list[T]:
    """Every rank's value, in rank order. All ranks must call it together."""
    if not _is_shared(trainer):
        return [value]
    values: list[Any] = [None] * trainer.world_size
    distributed.all_gather_object(values, value)
    return values


def sum_ranks(trainer: pl.Trainer, values: NDArray) -> NDArray:
    return np.sum(from_all_ranks(trainer, values), axis=0)


def copy_from_first_rank(trainer: pl.Trainer, tensors: Iterable[Tensor]) -> None:
    for values in tensors if _is_shared(trainer) else ():
        distributed.broadcast(values, 0)


class Padding:
    """Cuts off the repeated rows with which torch's DistributedSampler evens out the ranks' shares."""

    def __init__(self, loader: object) -> None:
        sampler: Any = getattr(loader, "sampler", None)
        self._rows_left: int | None = None
        # Lightning's wrapper around a custom sampler pads in the same way.
        if type(sampler) in (DistributedSampler, fabric.utilities.distributed.DistributedSamplerWrapper):
            self._rows_left = len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))

    def trim(self, batch: Batch) -> Batch | None:
        """The batch without padding, or None if that is all it holds."""
        if self._rows_left is None:
            return batch
        own = min(len(batch.y), self._rows_left)
        self._rows_left -= own
        return batch.take(slice(own)) if own else None
