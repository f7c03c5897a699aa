"""DataLoaders over one process's share of a split."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler

from lightning_fair.datamodules.rows import BLOCK_ROWS, WINDOW_BLOCKS, Rows


class Shard(NamedTuple):
    """One process of several, which owns every `processes`-th row of each split, from row `rank`."""

    rank: int = 0
    processes: int = 1


class OrderedSampler(DistributedSampler[int]):
    """Each of this process's rows once. Lightning pads any sampler that is not a DistributedSampler."""

    def __init__(self, rows: Rows, shard: Shard) -> None:
        super().__init__(rows, num_replicas=shard.processes, rank=shard.rank, shuffle=False)
        self.num_samples = len(rows)

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.num_samples))


class ShuffledSampler(DistributedSampler[int]):
    """An order that depends only on the seed and the epoch. Without `set_epoch`, each pass is the next epoch.

    A process that owns fewer rows than the others repeats some, since all must take the same steps.
    """

    def __init__(self, rows: Rows, shard: Shard, rows_each: int, seed: int) -> None:
        super().__init__(rows, num_replicas=shard.processes, rank=shard.rank, seed=seed)
        self.num_samples = rows_each
        self._rows, self._on_disk = len(rows), rows.on_disk

    def _windows(self) -> Iterator[list[int]]:
        # A generator, so the epoch is read at the first row: DataLoader makes iterators that it never uses.
        rng = np.random.default_rng([self.seed, self.epoch, self.rank, 1])
        self.epoch += 1
        if not self._on_disk:
            yield rng.permutation(self._rows).tolist()
        else:
            blocks = rng.permutation(-(-self._rows // BLOCK_ROWS))
            for window in np.array_split(blocks, -(-len(blocks) // WINDOW_BLOCKS)):
                rows = (window[:, None] * BLOCK_ROWS + np.arange(BLOCK_ROWS)).ravel()
                yield rng.permutation(rows[rows < self._rows]).tolist()
        while True:
            yield [int(rng.integers(self._rows))]

    def __iter__(self) -> Iterator[int]:
        return islice(chain.from_iterable(self._windows()), self.num_samples)


class _Loader(DataLoader[Any]):
    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """A generator: on a resume Lightning calls this before `set_epoch`, and workers would prefetch at once."""
        yield from super().__iter__()


def _already_collated(batch: Any) -> Any:
    return batch


def make_loader(rows: Rows, sampler: DistributedSampler[int], batch_size: int, workers: int) -> DataLoader[Any]:
    # Workers would share the one read position of the scratch file.
    workers = 0 if rows.on_disk else workers
    return _Loader(
        dataset=rows,
        sampler=sampler,
        batch_size=batch_size,
        collate_fn=_already_collated,
        num_workers=workers,
        # DataLoader draws a seed for its workers on every pass, by default from the global generator.
        generator=torch.Generator(),
    )


def default_batch_size(rows: int) -> int:
    """The power of two from 16 to 512 that is nearest to giving 50 steps an epoch."""
    return 2 ** int(np.clip(np.round(np.log2(rows / 50)), 4, 9))
