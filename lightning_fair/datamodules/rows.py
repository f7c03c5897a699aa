"""Datasets of encoded rows that hand out whole batches, from memory or from a scratch file."""

import weakref
from collections.abc import Sequence
from typing import IO

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from lightning_fair.schema import Schema

Batch = tuple[Tensor, ...]

#: Rows on disk are read in blocks, and shuffled within a window of blocks from all over the file. With so
#: many blocks, a window of a table that is sorted by label has each label's share to about a percent.
BLOCK_ROWS, WINDOW_BLOCKS = 32, 2048


def record_type(schema: Schema, weighted: bool) -> np.dtype:
    """One row as it is stored. Categories are codes here, which keeps wide one-hot tables small."""
    fields = [("codes", "f4", (len(schema.features),)), ("label", "i2", ()), ("group", "i2", ())]
    return np.dtype(fields + [("weight", "f4", ())] * weighted)


def _unpack(records: NDArray, schema: Schema) -> list[NDArray]:
    arrays: list[NDArray] = [
        schema.expand(records["codes"]),
        *(records[name].astype(np.int64) for name in ("label", "group")),
    ]
    return arrays + [records[name].copy() for name in (records.dtype.names or ())[len(arrays) :]]


class Rows(Dataset[Batch]):
    """Base of both datasets."""

    #: Whether neighbouring rows are much cheaper to fetch than scattered ones.
    on_disk = False

    def __len__(self) -> int:
        raise NotImplementedError

    def _fetch(self, indices: NDArray[np.intp]) -> list[NDArray]:
        raise NotImplementedError

    def __getitems__(self, indices: Sequence[int] | NDArray[np.intp]) -> Batch:
        return tuple(map(torch.from_numpy, self._fetch(np.array(indices, dtype=np.intp))))

    def __getitem__(self, index: int) -> Batch:
        return tuple(part[0] for part in self.__getitems__([range(len(self))[index]]))


class MemoryRows(Rows):
    def __init__(self, records: NDArray, schema: Schema) -> None:
        self._arrays = _unpack(records, schema)

    def __len__(self) -> int:
        return len(self._arrays[0])

    def _fetch(self, indices: NDArray[np.intp]) -> list[NDArray]:
        # NumPy's `take` costs a fraction of torch's indexing on batches this small.
        return [array.take(indices, axis=0) for array in self._arrays]


class DiskRows(Rows):
    """Rows in a file of records, behind a cache of one window.

    Parquet cannot seek within a row group, and a row group can be the whole table, so mixing distant rows
    needs a file like this one. A memory map would count every page that it has touched as resident memory.
    """

    on_disk = True

    def __init__(self, file: IO[bytes], schema: Schema, weighted: bool) -> None:
        self._file, self._schema, self._type = file, schema, record_type(schema, weighted)
        self._rows = file.tell() // self._type.itemsize
        weakref.finalize(self, file.close)
        self._clear(0)

    def __len__(self) -> int:
        return self._rows

    def _clear(self, capacity: int) -> None:
        self._cache = np.empty((capacity, BLOCK_ROWS), dtype=self._type)
        self._slot_of_block = np.full(self._rows // BLOCK_ROWS + 1, -1, dtype=np.int32)
        self._used = 0

    def _fetch(self, indices: NDArray[np.intp]) -> list[NDArray]:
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
        return _unpack(self._cache[self._slot_of_block[blocks], offsets], self._schema)
