"""One way in for every format."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lightning_fair.errors import InputError, require_choice
from lightning_fair.files import PathLike, is_folder
from lightning_fair.tables import folders
from lightning_fair.tables.cells import DECIMAL_MARK, ORIGIN, Names
from lightning_fair.tables.delimited import read_delimited
from lightning_fair.tables.frames import Frame, as_frame, index_as_columns
from lightning_fair.tables.parquet import read_feather, read_parquet
from lightning_fair.tables.sizes import require_size
from lightning_fair.tables.tidy import drop_empty, name_columns, refuse_totals
from lightning_fair.tables.unpacking import TableFile, locate, unpack
from lightning_fair.tables.workbook import read_workbook

#: Read as text, these would give a misleading message, or columns of nonsense.
_UNREAD_SUFFIXES = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".pdf", ".docx", ".html", ".htm", ".xml", ".json"),
    *(".arff", ".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt", ".rds", ".rda", ".rdata", ".mat"),
    *(".pkl", ".pickle", ".npy", ".npz", ".h5", ".hdf5", ".orc", ".avro"),
    *(".db", ".sqlite", ".duckdb", ".mdb", ".accdb", ".dbf", ".7z", ".rar", ".zip", ".tar", ".gz"),
)


def read_table(
    source: PathLike | Frame,
    columns: Sequence[str],
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
    as_text: bool = False,
) -> pd.DataFrame:
    """Read a table into a new frame, indexed from 0.

    Cells are not interpreted yet: `as_numbers` and the schema do that. They find a text file's decimal mark
    in the frame's `attrs`. With `as_text`, the header as the file spells it is in `attrs["header"]`.
    A stored index that has a name becomes a column, which `attrs["index"]` lists.

    Args:
        source: A CSV, TSV, JSON Lines, Parquet, Feather or xlsx file, which may be compressed or at an fsspec
            address; or a pandas, polars or Arrow frame, which is left unchanged.
        columns: Columns that the table must have. They locate the header and get exactly this spelling.
        encoding: The encoding of a text file.
        decimal: "." or ",", for a table whose own numbers do not show which marks decimals.
        sheet: The sheet of a workbook, if several have the columns.
        as_text: Keep every row and column, and each cell as the source has it, so that 007 stays 007. Cells
            of a text file are then all strings; other sources keep their own types. The table may have no rows.

    >>> read_table(pd.DataFrame({" SEX": ["F", None, "M"], "Age": [34, None, 41]}), ["sex"])
      sex   Age
    0   F  34.0
    1   M  41.0
    """
    require_choice("decimal mark", decimal, (None, ".", ","))
    columns = [columns] if isinstance(columns, str) else list(columns)
    given = as_frame(source, as_text=as_text)
    if given is None:
        origin = os.fspath(source)  # type: ignore[arg-type]
        frame = _read_file(origin, columns, encoding, decimal, sheet, as_text)
    else:
        frame, origin = index_as_columns(given), "the DataFrame"
    require_size(*frame.shape, origin)
    header = Names(map(str, frame.columns.tolist()))
    frame = name_columns(frame, columns, origin, keep_copies=as_text)
    frame.index = pd.RangeIndex(len(frame))
    if as_text:
        frame.attrs["header"] = header
    else:
        frame = drop_empty(frame).reset_index(drop=True)
        if frame.empty:
            raise InputError(f"There are no rows below the header of {origin}.")
    if given is None:
        refuse_totals(frame, origin)
        frame.attrs[ORIGIN] = (Path(origin).name, 0)
    if decimal:
        frame.attrs[DECIMAL_MARK] = decimal
    return frame


def _read_file(
    source: str, columns: list[str], encoding: str, decimal: str | None, sheet: str | None, as_text: bool
) -> pd.DataFrame:
    try:
        if is_folder(source):
            raise InputError(f"{source} is a folder. Name one file in it.")
        file = locate(source)
        # Before unpacking, since pandas' own example names a plain Parquet file `.parquet.gzip`.
        if isinstance(file.content, Path) and folders.is_parquet(file.content):
            return read_parquet(file, as_text)
        file = unpack(file)
        if file.suffix in _UNREAD_SUFFIXES:
            raise InputError(f"{file.suffix} files are not read. Save {file.name.name} as CSV, xlsx or Parquet.")
        if file.suffix in folders.SUFFIXES:
            return read_parquet(file, as_text)
        if file.suffix in (".feather", ".arrow", ".arrows", ".ipc"):
            return read_feather(file, as_text)
        if file.suffix in (".xlsx", ".xlsm"):
            return read_workbook(file, columns, sheet, as_text)
        if file.suffix in (".jsonl", ".ndjson"):
            return _read_json_lines(file, as_text)
        return read_delimited(file, columns, encoding, decimal, as_text)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from error


def _read_json_lines(file: TableFile, as_text: bool) -> pd.DataFrame:
    """pandas' reader would turn "007" into 7, and whole numbers beside a gap into floats."""
    records = []
    for number, line in enumerate(file.read_bytes().splitlines(), 1):
        try:
            record = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{file.source}, line {number}: each line must be one JSON object, in UTF-8.")
        records.append(record)
    frame = pd.DataFrame(list(filter(None, records)), dtype=object)
    return frame if as_text else frame.infer_objects()
