"""Telling a cell of several lines from rows that a stray quote has swallowed."""

import csv
import mmap
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

_WORD, _NUMBER = re.compile(r"[^\W\d]+(?:[ -][^\W\d]+)*"), re.compile(r"-?\d+(?:[.,]\d+)*")


def _long_cells(content: bytes | mmap.mmap, start: int, separator: str) -> Iterator[re.Match[bytes]]:
    """Each quoted cell that holds a line break or never closes, in the groups `open`, `text` and `close`."""
    inside_cell = f'(?<=[^{separator}\r\n ]) *+"'
    # All else is passed over inside the pattern, which is far quicker than one match for each cell.
    passed = f'(?:[^" ]++|{inside_cell}| ++|"(?:[^"\r\n]++|"")*+")*+'
    pattern = re.compile(f'{passed}(?P<open>")(?P<text>(?:[^"]++|"")*+)(?P<close>"?)'.encode())
    while found := pattern.match(content, start):
        yield found
        start = found.end()


def _shape(cell: str) -> str:
    """A cell with numbers as 0 and words as a, so that "12.5" is like "3", and "Male" is unlike " and so"."""
    return _WORD.sub("a", _NUMBER.sub("0", cell))


def _cells(line: bytes, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line.decode()], delimiter=separator), [])
    return []


def find_stray_quote(
    content: bytes | mmap.mmap, start: int, separator: str, width: int, sample: Sequence[Sequence[str]]
) -> int | None:
    """The offset of the first quote that takes rows into its cell.

    A quoted cell of several lines is real unless it never closes, has text after its closing quote, or spans two
    lines that each read as a row: they have the table's width, and most other cells look like their column's.

    Args:
        content: A text file, whose rows begin at `start`.
        sample: Some of its rows, which show what the cells of each of the `width` columns look like.
    """
    cell_end = re.compile(rf" *(?:[{separator}\r\n]|\Z)".encode())

    @cache
    def shapes(column: int) -> set[str]:
        return {_shape(cell) for row in sample for cell in row[column : column + 1]}

    def reads_as_row(line: bytes, free_text: int) -> bool:
        cells = _cells(line, separator)
        others = (_shape(cell) in shapes(column) for column, cell in enumerate(cells) if column != free_text)
        return len(cells) == width and 2 * sum(others) > width - 1

    for found in _long_cells(content, start, separator):
        opening = found.start("open")
        if not (found["close"] and cell_end.match(content, found.end())):
            return opening
        if found["text"].count(separator.encode()) >= width - 1:
            before = content[max(content.rfind(b"\n", start, opening) + 1, start) : opening]
            after = content[found.end() : content.find(b"\n", found.end()) + 1 or len(content)]
            free_text = max(len(_cells(before, separator)) - 1, 0)
            if sum(reads_as_row(line, free_text) for line in (before + found["text"] + after).splitlines()) > 1:
                return opening
    return None
