"""Scoring a whole table: in memory, or from one file or folder to another file."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

from lightning_fair.errors import InputError, listed, require_between, require_choice
from lightning_fair.files import PathLike, atomic_path
from lightning_fair.prediction.scoring import score_rows
from lightning_fair.prediction.trained import ModelSource, Trained, load_trained
from lightning_fair.schema import normalise
from lightning_fair.tables import parquet, read_batches, read_table
from lightning_fair.tables.cells import DECIMAL_MARK, ORIGIN, column_positions
from lightning_fair.tables.tidy import drop_empty
from lightning_fair.tables.writing import format_for

Table = pd.DataFrame | PathLike


def predict(
    model: ModelSource,
    table: Table,
    *,
    prefix: str = "",
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Return the table's rows, unchanged and in order, with the columns `score` and `prediction` added.

    Of two classes, `score` is that of the positive one. Of more, it is that of the predicted one, and each class
    also gets a column `score_CLASS`.

    Args:
        model: A trained model, or the path of its checkpoint.
        table: A DataFrame, whose index is kept; a CSV, TSV, xlsx or Parquet file; or a folder of Parquet files.
        prefix: Goes before the names of the new columns, for a table that has a `score` or `prediction` already.
        encoding: The encoding of a text file.
        decimal: "." or ",", for a table whose own numbers do not show which marks decimals.
        sheet: The sheet of a workbook, if several have the model's columns.
    """
    trained = load_trained(model)
    score = partial(_score_part, trained, prefix, _has_spacer_rows(table))
    parts, remarks = zip(*map(score, _parts(trained, table, encoding, decimal, sheet)), strict=True)
    _warn(sum(remarks, Counter()))
    scored = pd.concat(parts)
    return scored.set_axis(table.index) if isinstance(table, pd.DataFrame) else scored


def predict_file(
    model: ModelSource,
    table: Table,
    output: PathLike,
    *,
    prefix: str = "",
    devices: int = 1,
    verbatim: bool = False,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> int:
    """Write what `predict` returns to a file, atomically, and return the number of rows. Parquet is streamed.

    Args:
        output: A .csv, .tsv or .parquet file.
        devices: How many processes share the batches of a Parquet file or folder.
        verbatim: Leave cells such as `=1+1` as they are in a CSV or TSV file, where by default they gain an
            apostrophe so that no spreadsheet runs them.

    The other arguments are those of `predict`.
    """
    require_between("devices", devices, 1)
    output = Path(output).expanduser()
    file_format = format_for(output, verbatim)
    inputs = _input_files(table, output)
    trained = load_trained(model)
    score = partial(_score_part, trained, prefix, _has_spacer_rows(table))

    def score_and_render(part: pd.DataFrame) -> tuple[Any, int, Counter[str]]:
        scored, remarks = score(part)
        return file_format.render(scored), len(scored), remarks

    rows, remarks = 0, Counter[str]()
    with atomic_path(output, [*inputs, *trained.files]) as scratch, file_format.open(scratch) as append:
        parts = _parts(trained, table, encoding, decimal, sheet)
        for rendered, count, noted in _map_in_order(score_and_render, parts, devices if _is_parquet(table) else 1):
            append(rendered)
            rows, remarks = rows + count, remarks + noted
    _warn(remarks)
    return rows


def _input_files(table: Table, output: Path) -> list[Path]:
    if isinstance(table, pd.DataFrame):
        return []
    path = Path(table).expanduser()
    if not path.is_dir():
        return [path]
    if output.parent.resolve().is_relative_to(path.resolve()):
        raise InputError(f"{output} is inside the input folder {path}. Choose an output path outside it.")
    return parquet.parquet_files(path)


def _is_parquet(table: Table) -> bool:
    if isinstance(table, pd.DataFrame):
        return False
    path = Path(table).expanduser()
    return path.is_dir() or (path.is_file() and path.suffix.lower() in parquet.SUFFIXES)


def _has_spacer_rows(table: Table) -> bool:
    """People leave empty rows in spreadsheets. In a DataFrame or in Parquet, every row is a record."""
    return not (isinstance(table, pd.DataFrame) or _is_parquet(table))


def _parts(
    trained: Trained, table: Table, encoding: str, decimal: str | None, sheet: str | None
) -> Iterator[pd.DataFrame]:
    """The table in one or more parts, with each cell and column name as the source has it."""
    require_choice("decimal mark", decimal, (None, ".", ","))
    marks = {DECIMAL_MARK: decimal} if decimal else {}
    if isinstance(table, pd.DataFrame):
        parts: Iterable[pd.DataFrame] = [table.reset_index(drop=True)]
    elif _is_parquet(table):
        parts = _in_one_column_order(read_batches(table, [], as_text=True))
    else:
        features = [column.name for column in trained.schema.features]
        whole = read_table(table, features, encoding=encoding, decimal=decimal, sheet=sheet, as_text=True)
        parts = [whole.set_axis(whole.attrs["header"], axis=1)]
    for part in parts:
        part.attrs = part.attrs | marks
        yield part


def _in_one_column_order(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    names: list[str] = []
    for batch in batches:
        names = names or list(batch.columns)
        if differing := set(map(normalise, names)) ^ set(map(normalise, batch.columns)):
            raise InputError(
                f"{batch.attrs[ORIGIN][0]} and the files before it differ in the columns {listed(sorted(differing))}. "
                "Give every file the same columns, or score them apart."
            )
        if list(batch.columns) != names:
            batch = batch.iloc[:, [column_positions(batch, name)[0] for name in names]].set_axis(names, axis=1)
        yield batch


def _score_part(
    trained: Trained, prefix: str, has_spacer_rows: bool, part: pd.DataFrame
) -> tuple[pd.DataFrame, Counter[str]]:
    people = drop_empty(part) if has_spacer_rows else part
    added, remarks = score_rows(trained, people, prefix)
    if spacers := len(part) - len(people):
        remarks["Empty rows, which are kept but not scored"] = spacers
        # Nullable types, since NumPy's would turn a prediction of 1 into 1.0 beside a gap.
        added = added.astype(
            {name: {"i": "Int64", "b": "boolean"}.get(kind.kind, kind) for name, kind in added.dtypes.items()}
        )
    return pd.concat([part, added.reindex(part.index)], axis=1), remarks


def _map_in_order(work: Callable[[pd.DataFrame], Any], parts: Iterator[pd.DataFrame], processes: int) -> Iterator[Any]:
    with Parallel(processes, max_nbytes=None) as parallel:
        # One part per process at a time: given them all, joblib would let results pile up behind a slow disk.
        while turn := list(islice(parts, processes)):
            yield from parallel(map(delayed(work), turn))


def _warn(remarks: Counter[str]) -> None:
    for remark, rows in remarks.items():
        warnings.warn(f"{remark}: {rows:,}.", stacklevel=3)
