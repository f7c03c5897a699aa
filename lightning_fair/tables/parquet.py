"""Parquet files, whole or streamed in batches of a bounded size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike
from lightning_fair.tables.cells import ORIGIN, normalise
from lightning_fair.tables.limits import MAX_STREAMED_ROWS, require_size, require_within
from lightning_fair.tables.tidy import name_columns

SUFFIXES = (".parquet", ".pq", ".parq")
_BATCH_ROWS, _BATCH_CELLS = 65_536, 4_000_000


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise InputError("Reading Parquet needs an extra: pip install 'lightning_fair[parquet]'.") from error
    try:
        # By default pyarrow loads a whole row group at once, and a row group can be the whole table.
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def _to_frame(table: Any, as_text: bool) -> pd.DataFrame:
    # NumPy's types would turn whole numbers into floats wherever one is missing.
    frame = table.to_pandas(ignore_metadata=True, types_mapper=pd.ArrowDtype if as_text else None)
    return frame.drop(columns="__index_level_0__", errors="ignore")


def read_parquet(path: Path, as_text: bool) -> pd.DataFrame:
    with _opened(path) as file:
        require_size(file.metadata.num_rows, len(file.schema_arrow), path)
        return _to_frame(file.read(), as_text)


def parquet_files(source: PathLike) -> list[Path]:
    """A folder's Parquet files at any depth, in order of name, without writers' hidden and scratch files."""
    root = Path(source).expanduser()
    if root.is_file():
        return [root]
    files = [
        path
        for path in sorted(root.rglob("*"))
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(root).parts)
    ]
    if not files:
        raise InputError(f"There are no .parquet files in {root}.")
    return files


def _partition_values(path: Path, root: Path) -> dict[str, str | None]:
    """The columns that a partitioned table keeps in folder names, as in `sex=Female/part-0.parquet`."""
    pairs = (part.split("=", 1) for part in path.relative_to(root).parent.parts if "=" in part)
    return {unquote(name): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for name, text in pairs}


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
        partition = _partition_values(path, Path(source).expanduser())
        origin = (path.name, start)
        with _opened(path) as file:
            names = file.schema_arrow.names
            require_size(0, len(names), path)
            require_within(start + file.metadata.num_rows, MAX_STREAMED_ROWS, "rows", "Use a sample of them.")
            name_columns(pd.DataFrame(columns=list(dict.fromkeys([*names, *partition]))), columns, path)
            kept = [name for name in names if normalise(name) in wanted] if only_named else None
            rows = min(_BATCH_ROWS, _BATCH_CELLS // max(len(names), 1))
            if as_text and path == files[-1] and not start + file.metadata.num_rows:
                batches = [file.read(columns=kept or None)]
            else:
                batches = file.iter_batches(batch_size=rows, columns=kept or None, use_threads=False)
            for batch in batches:
                frame = _to_frame(batch, as_text)
                for name in partition:
                    if name not in names:
                        frame[name] = partition[name]
                frame.index = pd.RangeIndex(start, start + len(frame))
                frame.attrs[ORIGIN] = origin
                start += len(frame)
                yield name_columns(frame, columns, path, keep_copies=as_text)
    if not (start or as_text):
        raise InputError(f"{source} has no rows.")
