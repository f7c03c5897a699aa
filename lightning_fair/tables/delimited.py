"""CSV and TSV files. The first lines settle the layout, so that pandas' C parser reads the rest in one go."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.schema import normalise
from lightning_fair.schema.numbers import NUMBER_PATTERNS
from lightning_fair.schema.values import DECIMAL_MARK
from lightning_fair.tables.header import SEARCHED_LINES, Candidate, choose_header
from lightning_fair.tables.limits import require_size

SEPARATORS = ",;\t|"
#: How many rows, and at most how many cells, show the decimal mark and the columns that hold codes.
_SAMPLE_ROWS, _SAMPLE_CELLS = 1000, 50_000
#: Cells that pandas would respell: 007 as 7, and TRUE as True.
_RESPELLED = re.compile(r"0[0-9]+|true|false", re.IGNORECASE)
#: How programs write a gap among numbers. Telling pandas keeps such a column on its fast path.
_GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?"]


def _lines(content: bytes) -> Iterator[str]:
    return (line.decode() for line in io.BytesIO(content))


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


def _count_separators(body: bytes, separator: str) -> int:
    characters = np.frombuffer(body, dtype=np.uint8)
    separators = characters == ord(separator)
    if b'"' in body:
        separators &= ~np.logical_xor.accumulate(characters == ord('"'))
    return int(np.count_nonzero(separators))


def _refuse_ragged(body: bytes, header: Candidate, path: Path) -> None:
    """Name the first row whose cells may have slipped into the wrong columns. It is slow."""
    named = max(index for index, cell in enumerate(header.cells, 1) if normalise(cell))
    records = _records(_lines(body), header.reading)
    for cells in records:
        short = len(cells) < named and "".join(cells).strip()
        if short or "".join(cells[len(header.cells) :]).strip():
            raise InputError(
                f"{path}, line {header.end + records.line_num}: this row has {len(cells)} cells and the "
                f"header has {len(header.cells)}. Complete or remove it, and put quotes around cells that "
                f"hold {header.reading!r}."
            )


def _parse(body: bytes, header: Candidate, path: Path, **options: object) -> pd.DataFrame:
    width, separator = len(header.cells), header.reading

    def parse(content: bytes, **more: object) -> pd.DataFrame:
        return pd.read_csv(  # type: ignore[call-overload]
            io.BytesIO(content), sep=separator, keep_default_na=False, low_memory=False, **options, **more
        )

    first_row: list[str] = next(filter(None, _records(_lines(body), separator)), [])
    # pandas refuses a long row, except that a long first row silently becomes an index.
    if len(first_row) <= width:
        with suppress(pd.errors.ParserError):
            frame = parse(body, names=range(width))
            # It pads a short row, which leaves an empty last cell and too few separators.
            last = frame.iloc[:, -1]
            padded = last.isna().any() or (last.dtype.kind == "O" and (last == "").any())
            if padded and _count_separators(body, separator) != len(frame) * (width - 1):
                _refuse_ragged(body, header, path)
            return frame
    _refuse_ragged(body, header, path)
    # All that lies past the header's width is empty.
    numbered = separator.join(map(str, range(width))).encode()
    return parse(numbered + b"\n" + body, header=0, names=range(width), usecols=range(width), index_col=False)


def read_delimited(
    path: Path, columns: Sequence[str], encoding: str, decimal: str | None, as_text: bool
) -> pd.DataFrame:
    try:
        content = path.read_text(encoding).removeprefix("\ufeff").replace("\0", "").encode()
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8, or set `encoding`, such as cp1252 or utf-16."
        ) from error
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from error
    top = list(islice(_lines(content), SEARCHED_LINES))
    require_size(content.count(b"\n") - len(top), 0, path)
    header = choose_header(_candidates(top), columns, path)
    require_size(0, len(header.cells), path)
    body = content[len("".join(top[: header.end]).encode()) :]
    del content
    try:
        sample_rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(header.cells))
        sample = list(islice(_records(_lines(body), header.reading), sample_rows))
        mark = decimal or _decimal_mark(sample, header.reading)
        by_column = [set(cells) for cells in zip_longest(*sample, fillvalue="")][: len(header.cells)]
        text_columns = {i: str for i, cells in enumerate(by_column) if any(map(_RESPELLED.fullmatch, cells))}
        missing = {index: [""] for index in range(len(header.cells))}
        missing |= {index: _GAPS for index, cells in enumerate(by_column) if _all_numbers(cells)}
        frame = _parse(
            body,
            header,
            path,
            dtype=str if as_text else text_columns,
            na_values=[] if as_text else missing,
            # Where the mark is in doubt, neither is: "1.234" stays text, and its whole column decides later.
            decimal="." if mark is None else mark or "\x01",
            # Original text keeps its spaces, unless they stand between a separator and a quote.
            skipinitialspace=not as_text or f'{header.reading} "'.encode() in body,
        )
    except (csv.Error, pd.errors.ParserError, OverflowError) as error:
        raise InputError(f"{path} cannot be read. Look for a quote that is never closed. ({error})") from error
    frame.columns = pd.Index(header.cells, dtype=object)
    if mark is not None:
        frame.attrs[DECIMAL_MARK] = mark
    return frame
