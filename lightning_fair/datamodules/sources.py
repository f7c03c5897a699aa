"""What a datamodule's `load_tables` returns."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lightning_fair.files import PathLike
from lightning_fair.schema.naming import emptied
from lightning_fair.tables import index_as_columns, read_batches


@dataclass(frozen=True)
class ParquetStream:
    """A folder of Parquet files, or one file, that is read in batches and never held whole."""

    path: PathLike


Source = pd.DataFrame | ParquetStream


class Tables(NamedTuple):
    """The main table, and any held-out ones. A split that is not given is held out of the main table."""

    train: Source
    val: Source | None = None
    test: Source | None = None

    def by_split(self) -> dict[int, Source]:
        return {split: source for split, source in enumerate(self) if source is not None}


def _without(words: Collection[str], frame: pd.DataFrame) -> pd.DataFrame:
    for position in range(frame.shape[1] if words else 0):
        frame.isetitem(position, emptied(frame.iloc[:, position], words).array)
    return frame


def batches(
    source: Source, columns: Sequence[str], missing: Collection[str] = (), only_named: bool = False
) -> Iterator[pd.DataFrame]:
    """A table in memory is a stream of one batch, so both kinds share every later step."""
    if isinstance(source, ParquetStream):
        return (_without(missing, frame) for frame in read_batches(source.path, columns, only_named=only_named))
    # Row numbers in messages come from the index.
    return iter([_without(missing, index_as_columns(source))])
