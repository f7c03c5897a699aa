"""CSV and TSV files. The first lines settle the layout, so that pandas' C parser reads the rest in one go."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.tables.cells import DECIMAL_MARK, NUMBER_PATTERNS, normalise
from lightning_fair.tables.header import SEARCHED_LINES, Candidate, choose_header
from lightning_fair.tables.quotes import find_stray_quote, spaces_quotes
from lightning_fair.tables.sizes import require_size
from lightning_fair.tables.text import Text, end_rows_with_line_feeds, load_text
from lightning_fair.tables.unpacking import TableFile

SEPARATORS = ",;\t|"
#: How many rows, and at most how many cells, show the decimal mark and the columns that hold codes.
_SAMPLE_ROWS, _SAMPLE_CELLS = 1000, 50_000
#: Whether pandas can read the blocks of a file on all cores. Earlier versions gain little from blocks, and cut a
#: long row short in silence if it starts one.
_READS_BLOCKS = hasattr(pd.options.mode, "max_threads")
#: Cells that pandas would respell: 007 as 7, and TRUE as True.
_RESPELLED = re.compile(r"0[0-9]+|true|false", re.IGNORECASE)
#: How programs write a gap among numbers. Telling pandas keeps such a column on its fast path.
_GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?"]


def _records(lines: Iterator[str], separator: str) -> "csv.Reader":  # type: ignore[name-defined]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _candidates(lines: list[str]) -> Iterator[Candidate]:
    # Each line is parsed afresh, so that a stray quote in a title cannot swallow the header.
    for start in range(len(lines)):
        for separator in SEPARATORS:
            records = _records(islice(lines, start, None), separator)
            with suppress(csv.Error):
                yield Candidate(next(records), start + records.line_num, separator)


def _decimal_mark(sample: list[list[str]], separator: str) -> str | None:
    """The mark that the sample proves. Else "" where either is likely, and None where a point is."""
    cells = {cell.strip() for row in sample for cell in row if "." in cell or "," in cell}
    point, comma = (set(filter(re.compile(NUMBER_PATTERNS[mark]).fullmatch, cells)) for mark in ".,")
    if point - comma and not comma - point:
        return "."
    # Between commas, a quoted "1,2" is as likely a list, and says nothing about other columns.
    if comma - point and not point - comma and separator != ",":
        return ","
    return "" if separator == ";" else None


def _all_numbers(cells: set[str]) -> bool:
    filled = cells.difference(_GAPS)
    return bool(filled) and all(map(re.compile("|".join(NUMBER_PATTERNS.values())).fullmatch, filled))


def _column_types(sample: list[list[str]], width: int) -> dict[str, Any]:
    """pandas' options for which columns stay text, and for what a gap looks like in each."""
    by_column = [set(cells) for cells in zip_longest(*sample, fillvalue="")][:width]
    text_columns = {index: str for index, cells in enumerate(by_column) if any(map(_RESPELLED.fullmatch, cells))}
    missing = {index: [""] for index in range(width)}
    missing |= {index: _GAPS for index, cells in enumerate(by_column) if _all_numbers(cells)}
    return {"dtype": text_columns, "na_values": missing}


def _count_separators(body: Text, separator: str) -> int:
    if not body.holds('"'):
        return body.count(separator)
    characters = np.frombuffer(body.content, dtype=np.uint8)[body.start :]
    is_quoted = np.logical_xor.accumulate(characters == ord('"'))
    return int(np.count_nonzero((characters == ord(separator)) & ~is_quoted))


def _skips_spaces(body: Text, separator: str, as_text: bool) -> bool:
    if as_text:
        # Original text keeps its spaces, unless they stand between a separator and a quote.
        return body.holds('"') and body.holds(f'{separator} "') and spaces_quotes(body.content, body.start, separator)
    return body.holds_leading_space(separator)


def _refuse_ragged(body: Text, header: Candidate, path: str) -> None:
    """Name the first row whose cells may have slipped into the wrong columns. It is slow."""
    named = max(index for index, cell in enumerate(header.cells, 1) if normalise(cell))
    records = _records(body.lines(), header.reading)
    for cells in records:
        short = len(cells) < named and "".join(cells).strip()
        if short or "".join(cells[len(header.cells) :]).strip():
            raise InputError(
                f"{path}, line {header.end + records.line_num}: this row has {len(cells)} cells and the "
                f"header has {len(header.cells)}. Complete or remove it, and put quotes around cells that "
                f"hold {header.reading!r}."
            )


def _has_a_row_for_each_line(body: Text, rows: int, line_feeds: int) -> bool:
    """Then no quote has swallowed a line, and the slower search for one is spared."""
    tail = body.content[max(len(body.content) - 2**16, body.start) :]
    filled = tail.rstrip(b"\r\n")
    ends_open = filled.rpartition(b"\n")[2].count(b'"') % 2
    return rows == line_feeds - tail.count(b"\n", len(filled)) + 1 and not ends_open


def _refuse_stray_quote(body: Text, header: Candidate, path: str, sample: list[list[str]], spaced: bool) -> None:
    if not body.holds('"'):
        return
    offset = find_stray_quote(body.content, body.start, header.reading, len(header.cells), sample, spaced)
    if offset is not None:
        line = header.end + len(body.content[body.start : offset + 1].splitlines())
        start = body.content[offset : offset + 30].splitlines()[0].decode(errors="ignore")
        raise InputError(
            f"{path}, line {line}: the cell {start!r} opens a quote that its line does not close, so it would swallow "
            "the rows below. Remove that quote. If the cell does hold those lines, save the table as xlsx or Parquet."
        )


def _parse_text_with_arrow(body: Text, header: Candidate) -> pd.DataFrame | None:
    """Several times faster than pandas, which makes a Python string of each cell. None leaves the file to pandas."""
    text_type, width = pd.Series(dtype=str).dtype, len(header.cells)
    # A line of spaces is no row, but in a table of one column Arrow would take it for one.
    if getattr(text_type, "storage", None) != "pyarrow" or width == 1:
        return None
    import pyarrow.csv

    names, size = list(map(str, range(width))), len(body.content) - body.start
    # Blocks are read on all cores. A file with quotes is one block, since a cut could fall inside a cell.
    block_bytes = size + 1 if body.holds('"') else max(2**20, 2**12 * width)
    if block_bytes > 2**30:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(pyarrow.py_buffer(body.content).slice(body.start)),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block_bytes),
            pyarrow.csv.ParseOptions(delimiter=header.reading, newlines_in_values=block_bytes > size),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
        )
    # It takes only rows of the header's width. The others need a closer look.
    except pyarrow.ArrowInvalid:
        return None
    return table.to_pandas(types_mapper=lambda _: text_type)


def _parse(body: Text, header: Candidate, path: str, **options: Any) -> pd.DataFrame:
    width, separator = len(header.cells), header.reading

    def parse(source: Path | bytes, **more: Any) -> pd.DataFrame:
        read: Callable[..., Any] = partial(
            pd.read_csv, sep=separator, keep_default_na=False, compression=None, **options, **more
        )
        if isinstance(source, Path) and _READS_BLOCKS:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = read(source)
            # Each block is typed alone, so a column of mixed types has lost the text that settles its decimal mark.
            if not any(map(pd.api.types.is_object_dtype, frame.dtypes)):
                return frame
            del frame
        return read(source if isinstance(source, Path) else io.BytesIO(source), low_memory=False)

    # Like pandas, look past lines of spaces.
    rows = (cells for cells in _records(body.lines(), separator) if len(cells) > 1 or "".join(cells).strip())
    first_row: list[str] = next(rows, [])
    # pandas refuses a long row, except that a long first row silently becomes an index.
    if len(first_row) <= width:
        with suppress(pd.errors.ParserError):
            source, skipped = (body.file, header.end) if body.file else (body.content[body.start :], 0)
            frame = parse(source, skiprows=skipped, names=range(width))
            # It pads a short row, which leaves an empty last cell and too few separators.
            last = frame.iloc[:, -1]
            padded = last.isna().any() or (last.dtype.kind == "O" and (last == "").any())
            if padded and _count_separators(body, separator) != len(frame) * (width - 1):
                _refuse_ragged(body, header, path)
            return frame
    _refuse_ragged(body, header, path)
    # All that lies past the header's width is empty.
    numbered = separator.join(map(str, range(width))).encode()
    return parse(
        numbered + b"\n" + body.content[body.start :],
        header=0,
        names=range(width),
        usecols=range(width),
        index_col=False,
    )


def read_delimited(
    file: TableFile, columns: Sequence[str], encoding: str, decimal: str | None, as_text: bool
) -> pd.DataFrame:
    path = file.source
    try:
        return _read(load_text(file, encoding), path, columns, decimal, as_text)
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8, or set `encoding`, such as cp1252 or utf-16."
        ) from error
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from error


def _read(text: Text, path: str, columns: Sequence[str], decimal: str | None, as_text: bool) -> pd.DataFrame:
    top = list(islice(text.lines(), SEARCHED_LINES))
    header = choose_header(_candidates(top), columns, path)
    above = top[: header.end]
    # pandas skips records, not lines, and a quote that a line leaves open would make the two differ.
    skips_alike = all(re.fullmatch(r'[^"\r]*\r?\n|(?:"[^"\r]*"|[,;\t|])*\r?\n', line) for line in above)
    body = Text(text.content, text.start + len("".join(above).encode()), text.file if skips_alike else None)
    had_lone_returns = body.holds_lone_return()
    if had_lone_returns:
        body = end_rows_with_line_feeds(body, header.reading)
    line_feeds = body.count("\n")
    require_size(line_feeds, len(header.cells), path)
    sample: list[list[str]] = []
    spaced = above[-1].count(f"{header.reading} ") >= len(header.cells) - 1
    try:
        sample += islice(_records(body.lines(), header.reading), min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(header.cells)))
        mark = decimal or _decimal_mark(sample, header.reading)
        skips_spaces = _skips_spaces(body, header.reading, as_text)
        frame = _parse_text_with_arrow(body, header) if as_text and not skips_spaces else None
        if frame is None:
            types = {"dtype": str, "na_values": []} if as_text else _column_types(sample, len(header.cells))
            # Where the mark is in doubt, neither is: "1.234" stays text, and its whole column decides later.
            point = "." if mark is None else mark or "\x01"
            frame = _parse(body, header, path, decimal=point, skipinitialspace=skips_spaces, **types)
    except (InputError, csv.Error, pd.errors.ParserError, OverflowError) as error:
        _refuse_stray_quote(body, header, path, sample, spaced)
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path} cannot be read: {error}") from error
    if breaks := sum(len(f"{cell}.".encode().splitlines()) - 1 for cell in header.cells):
        own_lines = Text("".join(above[-breaks - 1 :]).encode())
        _refuse_stray_quote(own_lines, header._replace(end=header.end - breaks - 1), path, sample, spaced)
    if had_lone_returns or not _has_a_row_for_each_line(body, len(frame), line_feeds):
        _refuse_stray_quote(body, header, path, sample, spaced)
    frame.columns = pd.Index(header.cells, dtype=object)
    if mark is not None:
        frame.attrs[DECIMAL_MARK] = mark
    return frame
