"""CSV and TSV files. The first lines settle the layout, so that pandas' C parser reads the rest in one go."""

import codecs
import csv
import io
import mmap
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.tables.cells import DECIMAL_MARK, NUMBER_PATTERNS, normalise
from lightning_fair.tables.header import SEARCHED_LINES, Candidate, choose_header
from lightning_fair.tables.limits import require_size

SEPARATORS = ",;\t|"
#: How many rows, and at most how many cells, show the decimal mark and the columns that hold codes.
_SAMPLE_ROWS, _SAMPLE_CELLS = 1000, 50_000
_LARGE_FILE_BYTES = 2**20
#: Whether pandas can read the blocks of a file on all cores. Earlier versions gain little from blocks, and cut a
#: long row short in silence if it starts one.
_READS_BLOCKS = hasattr(pd.options.mode, "max_threads")
#: Cells that pandas would respell: 007 as 7, and TRUE as True.
_RESPELLED = re.compile(r"0[0-9]+|true|false", re.IGNORECASE)
#: How programs write a gap among numbers. Telling pandas keeps such a column on its fast path.
_GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?"]


class _Text(NamedTuple):
    """UTF-8 text from an offset on, and the file to give to pandas in its place, if that holds the same."""

    content: bytes | mmap.mmap
    start: int = 0
    file: Path | None = None

    def lines(self) -> Iterator[str]:
        start = self.start
        while start < len(self.content):
            # Many lines at a time, split as bytes: text would also split at form feeds and Unicode separators.
            end = self.content.find(b"\n", start + 2**14) + 1 or len(self.content)
            yield from map(bytes.decode, self.content[start:end].splitlines(keepends=True))
            start = end

    def _blocks(self, overlap: int = 0) -> Iterator[np.ndarray]:
        """Blocks that fit the cache, in which NumPy is several times faster than `bytes.count` or a pattern."""
        codes = np.frombuffer(self.content, dtype=np.uint8)[self.start :]
        return (codes[at : at + 2**18 + overlap] for at in range(0, len(codes), 2**18))

    def count(self, character: str) -> int:
        return sum(int(np.count_nonzero(block == ord(character))) for block in self._blocks())

    def holds_lone_return(self) -> bool:
        lone = ((block[:-1] == ord("\r")) & (block[1:] != ord("\n")) for block in self._blocks(overlap=1))
        return self.holds("\r") and any(map(np.any, lone))

    def holds_leading_space(self, separator: str) -> bool:
        """Whether a cell starts with a space. Looking costs a third of what pandas takes to skip such spaces."""
        leading = (
            ((block[:-1] == ord(separator)) | (block[:-1] == ord("\n"))) & (block[1:] == ord(" "))
            for block in self._blocks(overlap=1)
        )
        return self.holds(" ") and (self.content[self.start] == ord(" ") or any(map(np.any, leading)))

    def holds(self, text: str) -> bool:
        return self.content.find(text.encode(), self.start) >= 0


def _load(path: Path, encoding: str) -> _Text:
    # pandas reads a file that it opens by itself on all cores, which is worth most of the time of a large one.
    if codecs.lookup(encoding).name == "utf-8" and path.is_file() and path.stat().st_size > _LARGE_FILE_BYTES:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if content.find(b"\0") < 0:
            return _Text(content, len(codecs.BOM_UTF8) * (content[:3] == codecs.BOM_UTF8), path)
    return _Text(path.read_bytes().decode(encoding).removeprefix("\ufeff").replace("\0", "").encode())


def _end_rows_with_line_feeds(body: _Text, separator: str) -> _Text:
    """pandas can shift cells after a row that ends in a lone carriage return. One in quotes is part of its cell."""
    if not body.holds_lone_return():
        return body
    quoted_cell = f'((?<![^{separator}\r\n]) *"[^"]*(?:""[^"]*)*")'.encode()
    content = body.content[body.start :]
    parts = re.split(quoted_cell, content) if body.holds('"') else [content]
    parts[::2] = [unquoted.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for unquoted in parts[::2]]
    return _Text(b"".join(parts))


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


def _count_separators(body: _Text, separator: str) -> int:
    if not body.holds('"'):
        return body.count(separator)
    characters = np.frombuffer(body.content, dtype=np.uint8)[body.start :]
    is_quoted = np.logical_xor.accumulate(characters == ord('"'))
    return int(np.count_nonzero((characters == ord(separator)) & ~is_quoted))


def _skips_spaces(body: _Text, separator: str, as_text: bool) -> bool:
    if as_text:
        # Original text keeps its spaces, unless they stand between a separator and a quote.
        return body.holds('"') and body.holds(f'{separator} "')
    return body.holds_leading_space(separator)


def _refuse_ragged(body: _Text, header: Candidate, path: Path) -> None:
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


def _parse(body: _Text, header: Candidate, path: Path, **options: Any) -> pd.DataFrame:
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
    path: Path, columns: Sequence[str], encoding: str, decimal: str | None, as_text: bool
) -> pd.DataFrame:
    try:
        return _read(_load(path, encoding), path, columns, decimal, as_text)
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8, or set `encoding`, such as cp1252 or utf-16."
        ) from error
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from error


def _read(text: _Text, path: Path, columns: Sequence[str], decimal: str | None, as_text: bool) -> pd.DataFrame:
    top = list(islice(text.lines(), SEARCHED_LINES))
    header = choose_header(_candidates(top), columns, path)
    above = top[: header.end]
    # pandas skips records, not lines, and a quote that a line leaves open would make the two differ.
    skips_alike = all(re.fullmatch(r'[^"\r]*\r?\n|(?:"[^"\r]*"|[,;\t|])*\r?\n', line) for line in above)
    body = _Text(text.content, text.start + len("".join(above).encode()), text.file if skips_alike else None)
    body = _end_rows_with_line_feeds(body, header.reading)
    require_size(body.count("\n"), len(header.cells), path)
    try:
        sample_rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(header.cells))
        sample = list(islice(_records(body.lines(), header.reading), sample_rows))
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
            skipinitialspace=_skips_spaces(body, header.reading, as_text),
        )
    except (csv.Error, pd.errors.ParserError, OverflowError) as error:
        raise InputError(f"{path} cannot be read. Look for a quote that is never closed. ({error})") from error
    frame.columns = pd.Index(header.cells, dtype=object)
    if mark is not None:
        frame.attrs[DECIMAL_MARK] = mark
    return frame
