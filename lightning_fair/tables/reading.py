"""One way in for every format."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lightning_fair.errors import InputError, require_choice
from lightning_fair.files import PathLike
from lightning_fair.tables import parquet
from lightning_fair.tables.cells import DECIMAL_MARK, ORIGIN
from lightning_fair.tables.delimited import read_delimited
from lightning_fair.tables.limits import MAX_FILE_BYTES, STREAM_ADVICE, require_size, require_within
from lightning_fair.tables.tidy import drop_empty, name_columns, refuse_totals
from lightning_fair.tables.workbook import read_workbook

_UNREAD_SUFFIXES = (".xls", ".ods", ".numbers", ".zip", ".gz", ".bz2", ".xz", ".json", ".sav", ".dta")


def read_table(
    source: PathLike | pd.DataFrame,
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

    Args:
        source: A CSV, TSV, Parquet or xlsx file, or a DataFrame, which is left unchanged.
        columns: Columns that the table must have. They locate the header and get exactly this spelling.
        encoding: The encoding of a text file.
        decimal: "." or ",", for a table whose own numbers do not show which marks decimals.
        sheet: The sheet of a workbook, if several have the columns.
        as_text: Keep every row and column, and each cell as the source has it, so that 007 stays 007. Cells
            of a text file are then all strings; other sources keep their own types. The table may have no rows.
    """
    require_choice("decimal mark", decimal, (None, ".", ","))
    columns = [columns] if isinstance(columns, str) else list(columns)
    origin: str | Path
    if isinstance(source, pd.DataFrame):
        frame, origin = source, "the DataFrame"
        require_size(*frame.shape, origin)
    else:
        origin = Path(source).expanduser()
        frame = _read_file(origin, columns, encoding, decimal, sheet, as_text)
    header = [str(name) for name in frame.columns]
    frame = name_columns(frame, columns, origin, keep_copies=as_text)
    frame.index = pd.RangeIndex(len(frame))
    if as_text:
        frame.attrs["header"] = header
    else:
        frame = drop_empty(frame).reset_index(drop=True)
        if frame.empty:
            raise InputError(f"There are no rows below the header of {origin}.")
    if isinstance(origin, Path):
        refuse_totals(frame, origin)
        frame.attrs[ORIGIN] = (origin.name, 0)
    if decimal:
        frame.attrs[DECIMAL_MARK] = decimal
    return frame


def _read_file(
    path: Path, columns: list[str], encoding: str, decimal: str | None, sheet: str | None, as_text: bool
) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name one file in it.")
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(f"{suffix} files are not read. Save {path.name} as CSV, xlsx or Parquet.")
    try:
        require_within(path.stat().st_size, MAX_FILE_BYTES, f"bytes in {path}", STREAM_ADVICE)
        if suffix in parquet.SUFFIXES:
            return parquet.read_parquet(path, as_text)
        if suffix in (".xlsx", ".xlsm"):
            return read_workbook(path, columns, sheet, as_text)
        return read_delimited(path, columns, encoding, decimal, as_text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
