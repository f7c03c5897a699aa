"""Encoded rows, in memory or in a scratch file, and the datasets that hand them out in whole batches."""

import weakref
from collections.abc import Collection, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset

from lightning_fair.batch import NO_FOLD, Batch
from lightning_fair.schema import Schema

#: Rows on disk are read in blocks, and shuffled within a window of blocks from all over the file. With so
#: many blocks, a window of a table that is sorted by label has each label's share to about a percent.
BLOCK_ROWS, WINDOW_BLOCKS = 32, 2048


def unpack(records: NDArray, schema: Schema) -> dict[str, NDArray]:
    """Records have the fields of a `Batch`, but narrow ids, one code per column for `x`, and a ticket for `fold`."""
    fields = {name: records[name] for name in records.dtype.names or () if name != "x"}
    widened = {name: part.astype(np.int64 if part.dtype.kind == "i" else np.float32) for name, part in fields.items()}
    return {"x": schema.expand(records["x"]), **widened}


class MemoryStore:
    def __init__(self, records: NDArray, schema: Schema) -> None:
        self._arrays = unpack(records, schema)

    def fetch(self, indices: NDArray[np.intp]) -> dict[str, NDArray]:
        # NumPy's `take` costs a fraction of torch's indexing on batches this small.
        return {name: array.take(indices, axis=0) for name, array in self._arrays.items()}


class DiskStore:
    """Rows in a file of records, behind a cache of one window.

    Parquet cannot seek within a row group, and a row group can be the whole table, so mixing distant rows
    needs a file like this one. A memory map would count every page that it has touched as resident memory.
    """

    def __init__(self, file: IO[bytes], rows: int, record: np.dtype, schema: Schema) -> None:
        self._file, self._rows, self._type, self._schema = file, rows, record, schema
        weakref.finalize(self, file.close)
        self._clear(0)

    def _clear(self, capacity: int) -> None:
        self._cache = np.empty((capacity, BLOCK_ROWS), dtype=self._type)
        self._slot_of_block = np.full(self._rows // BLOCK_ROWS + 1, -1, dtype=np.int32)
        self._used = 0

    def fetch(self, indices: NDArray[np.intp]) -> dict[str, NDArray]:
        blocks, offsets = np.divmod(indices, BLOCK_ROWS)
        absent = np.unique(blocks[self._slot_of_block[blocks] < 0])
        if self._used + len(absent) > len(self._cache):
            absent = np.unique(blocks)
            self._clear(len(absent) + 2 * WINDOW_BLOCKS)
        if len(absent):
            for slot, block in enumerate(absent.tolist(), self._used):
                self._file.seek(block * BLOCK_ROWS * self._type.itemsize)
                self._file.readinto(self._cache[slot].data)  # type: ignore[attr-defined]
            self._slot_of_block[absent] = self._used + np.arange(len(absent))
            self._used += len(absent)
        return unpack(self._cache[self._slot_of_block[blocks], offsets], self._schema)


class Serving(NamedTuple):
    """How rows are served as `Batch` objects."""

    folds: int
    #: Whether the rows that have no ticket, which are the held-out ones, are fold 0.
    pooled: bool
    #: Fields that these rows have no values for.
    without: Collection[str] = ()

    def fold_of(self, tickets: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.where(tickets < 0, 0 if self.pooled else NO_FOLD, self.pooled + tickets % (self.folds - self.pooled))

    def batch(self, arrays: dict[str, NDArray]) -> Batch:
        tickets = arrays.pop("ticket")
        if self.folds > 1:
            arrays["fold"] = self.fold_of(tickets)
        return Batch(**{name: torch.from_numpy(array) for name, array in arrays.items() if name not in self.without})


class Rows(Dataset[Any]):
    """A run of a store's rows. With no `serving`, a batch is the tuple `(x, y, group)`, then any weights."""

    def __init__(self, store: MemoryStore | DiskStore, span: range, serving: Serving | None) -> None:
        self.store, self._span, self._serving = store, span, serving
        #: Whether neighbouring rows are much cheaper to fetch than scattered ones.
        self.on_disk = isinstance(store, DiskStore)

    def __len__(self) -> int:
        return len(self._span)

    def __getitems__(self, indices: Sequence[int] | NDArray[np.intp]) -> Any:
        arrays = self.store.fetch(np.fromiter(indices, np.intp, len(indices)) + self._span.start)
        if self._serving:
            return self._serving.batch(arrays)
        return tuple(torch.from_numpy(arrays[name]) for name in ("x", "y", "group", "weight") if name in arrays)

    def __getitem__(self, index: int) -> Any:
        # A tuple, which any DataLoader can collate.
        return tuple(part[0] for part in self.__getitems__([range(len(self))[index]]))
