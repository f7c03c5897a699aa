"""Parquet files, whole or streamed in batches of a bounded size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike
from lightning_fair.tables.arrow import index_ranges, require_pyarrow, to_frame
from lightning_fair.tables.cells import ORIGIN, normalise
from lightning_fair.tables.folders import parquet_files, partition_values
from lightning_fair.tables.sizes import MAX_STREAMED_ROWS, require_size, require_within
from lightning_fair.tables.tidy import name_columns
from lightning_fair.tables.unpacking import TableFile

_BATCH_ROWS, _BATCH_CELLS = 65_536, 4_000_000


@contextmanager
def _opened(content: Path | BytesIO, source: object) -> Iterator[Any]:
    require_pyarrow("Reading Parquet")
    import pyarrow.parquet

    try:
        # By default pyarrow loads a whole row group at once, and a row group can be the whole table.
        with pyarrow.parquet.ParquetFile(content, buffer_size=2**16, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{source} is not a readable Parquet file: {error}") from error


def read_parquet(table: TableFile, as_text: bool) -> pd.DataFrame:
    with _opened(table.readable(), table.source) as file:
        require_size(file.metadata.num_rows, len(file.schema_arrow), table.source)
        return to_frame(file.read(), as_text)


def read_feather(table: TableFile, as_text: bool) -> pd.DataFrame:
    require_pyarrow("Reading Feather")
    import pyarrow.ipc

    content = table.read_bytes()
    # Both of Arrow's layouts go by the suffix .arrow.
    open_reader = pyarrow.ipc.open_file if content.startswith(b"ARROW1") else pyarrow.ipc.open_stream
    try:
        return to_frame(open_reader(content).read_all(), as_text)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{table.source} is not a readable Feather 2 or Arrow file: {error}") from error


def read_batches(
    source: PathLike, columns: Sequence[str], *, only_named: bool = False, as_text: bool = False
) -> Iterator[pd.DataFrame]:
    """Stream a folder of Parquet files, or one file, in order. The index counts rows across batches.

    Args:
        source: The folder or file.
        columns: Columns that every file must have. They get exactly this spelling.
        only_named: Read no other columns, which is much faster.
        as_text: Keep each column's own type, so that it can be written back unchanged. A table with no
            rows then gives one empty batch, where otherwise it is an error.
    """
    wanted, start = set(map(normalise, columns)), 0
    files = parquet_files(source)
    for path in files:
        partition = partition_values(path, Path(source).expanduser())
        origin = (path.name, start)
        with _opened(path, path) as file:
            names = file.schema_arrow.names
            ranges = index_ranges(file.schema_arrow, file.metadata.num_rows)
            require_size(0, len(names), path)
            require_within(start + file.metadata.num_rows, MAX_STREAMED_ROWS, "rows", "Use a sample of them.")
            name_columns(pd.DataFrame(columns=list(dict.fromkeys([*ranges, *names, *partition]))), columns, path)
            kept = [name for name in names if normalise(name) in wanted] if only_named else None
            rows = min(_BATCH_ROWS, _BATCH_CELLS // max(len(names), 1))
            if as_text and path == files[-1] and not start + file.metadata.num_rows:
                batches = [file.read(columns=kept or None)]
            else:
                batches = file.iter_batches(batch_size=rows, columns=kept or None, use_threads=False)
            for batch in batches:
                frame = to_frame(batch, as_text, {name: left[: len(batch)] for name, left in ranges.items()})
                ranges = {name: left[len(batch) :] for name, left in ranges.items()}
                for name in partition:
                    if name not in names:
                        frame[name] = partition[name]
                frame.index = pd.RangeIndex(start, start + len(frame))
                frame.attrs[ORIGIN] = origin
                start += len(frame)
                yield name_columns(frame, columns, path, keep_copies=as_text)
    if not (start or as_text):
        raise InputError(f"{source} has no rows.")
