"""Scoring a whole table: in memory, or from one file or folder to another file."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_fair.errors import InputError, listed, require_between
from lightning_fair.files import PathLike, atomic_path, is_remote, require_replaceable
from lightning_fair.model.scoring import MARKS, Findings, Scorer
from lightning_fair.prediction.sources import ModelSource, as_model, paths_among
from lightning_fair.schema import Schema, normalise
from lightning_fair.tables import Frame, as_frame, folders, index_as_columns, read_batches, read_table
from lightning_fair.tables.cells import ORIGIN, column_positions
from lightning_fair.tables.writing import format_for

Table = Frame | PathLike


def predict(
    model: ModelSource,
    table: Table,
    *,
    prefix: str = "",
    reasons: int = 0,
    favourable: object = None,
    allow_unlike: bool = False,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """`Model.predict`, for any kind of model and table.

    Args:
        model: A Model, a RobustModule, or the path of a checkpoint.
        table: A pandas, polars or Arrow frame; a file that `read_table` reads; or a folder of Parquet files.
        encoding: The encoding of a text file.
        sheet: The sheet of a workbook, if several have the model's columns.

    The other arguments are those of `Model.predict`.
    """
    scorer = Scorer(as_model(model), prefix, reasons, favourable, allow_unlike, decimal)
    frame = as_frame(table, as_text=True)
    source = table if frame is None else frame.reset_index(drop=True)
    has_spacer_rows = _has_spacer_rows(source)
    parts = (scorer.score(part, has_spacer_rows) for part in _parts(scorer.schema, source, encoding, decimal, sheet))
    scored, findings = zip(*parts, strict=True)
    scorer.judge(sum(findings, Findings()))
    return pd.concat(scored) if frame is None else scored[0].set_axis(frame.index)


def predict_file(
    model: ModelSource,
    table: Table,
    output: PathLike,
    *,
    prefix: str = "",
    reasons: int = 0,
    favourable: object = None,
    allow_unlike: bool = False,
    overwrite: bool = False,
    devices: int = 1,
    verbatim: bool = False,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> int:
    """Write what `predict` returns to a file, atomically, and return the number of rows. Parquet is streamed.

    Args:
        output: A .csv, .tsv or .parquet file.
        overwrite: Replace `output` even if it is not an earlier output of `predict`.
        devices: How many processes share the batches of a Parquet file or folder.
        verbatim: Leave cells such as `=1+1` as they are in a CSV or TSV file, where by default they gain an
            apostrophe so that no spreadsheet runs them.

    The other arguments are those of `predict`.
    """
    require_between("devices", devices, 1)
    file_format = format_for(output, verbatim)
    scorer = Scorer(as_model(model), prefix, reasons, favourable, allow_unlike, decimal)
    has_spacer_rows = _has_spacer_rows(table)

    def score_and_render(part: pd.DataFrame) -> tuple[Any, int, Findings]:
        scored, found = scorer.score(part, has_spacer_rows)
        return file_format.render(scored), len(scored), found

    rows, findings = 0, Findings()
    with atomic_path(output, [*_input_files(table, output), *paths_among(model)]) as scratch:
        kind = "an earlier output of predict"
        require_replaceable(output, kind, lambda file: _ends_as_output(file_format.column_names(file)), overwrite)
        parts = _parts(scorer.schema, table, encoding, decimal, sheet)
        with file_format.open(scratch) as append:
            for rendered, count, found in _map_in_order(score_and_render, parts, devices if _is_streamed(table) else 1):
                append(rendered)
                rows, findings = rows + count, findings + found
        scorer.judge(findings)
    return rows


def _ends_as_output(names: list[str]) -> bool:
    """A user's own table may have a score and a prediction too, and a column added since would be lost."""
    others = [name for name in names if not re.search(r"reason_[0-9]+$", name)]
    return bool(others) and others[-1].endswith(MARKS)


def _input_files(table: Table, output: PathLike) -> list[Any]:
    if not isinstance(table, str | os.PathLike) or not (folder := Path(table).expanduser()).is_dir():
        return paths_among(table)
    if not is_remote(output) and Path(output).expanduser().parent.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{output} is inside the input folder {folder}. Choose an output path outside it.")
    return folders.parquet_files(folder)


def _is_streamed(table: Table) -> bool:
    if not isinstance(table, str | os.PathLike):
        return False
    path = Path(table).expanduser()
    return path.is_dir() or folders.is_parquet(path)


def _has_spacer_rows(table: Table) -> bool:
    """People leave empty rows in spreadsheets. In a frame or in Parquet, every row is a record."""
    return isinstance(table, str | os.PathLike) and not (_is_streamed(table) or Path(table).suffix in folders.SUFFIXES)


def _parts(schema: Schema, table: Any, encoding: str, decimal: str | None, sheet: str | None) -> Iterator[pd.DataFrame]:
    """The table in one or more parts, with each cell and column name as the source has it."""
    if (frame := as_frame(table, as_text=True)) is not None:
        yield index_as_columns(frame)
    elif _is_streamed(table):
        yield from _in_one_column_order(read_batches(table, [], as_text=True))
    else:
        features = [column.name for column in schema.features]
        whole = read_table(table, features, encoding=encoding, decimal=decimal, sheet=sheet, as_text=True)
        yield whole.set_axis(whole.attrs["header"], axis=1)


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


def _map_in_order(work: Callable[[pd.DataFrame], Any], parts: Iterator[pd.DataFrame], processes: int) -> Iterator[Any]:
    if processes == 1:
        yield from map(work, parts)
        return
    from joblib import Parallel, delayed

    with Parallel(processes, max_nbytes=None) as parallel:
        # One part per process at a time: given them all, joblib would let results pile up behind a slow disk.
        while turn := list(islice(parts, processes)):
            yield from parallel(map(delayed(work), turn))
