"""Quotes in a text file: above all, telling a cell of several lines from rows that a stray quote has swallowed."""

import csv
import mmap
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

_NUMBER = re.compile(r" *[+-]?[0-9][0-9.,e+-]* *")


def _long_cells(content: bytes | mmap.mmap, start: int, separator: str) -> Iterator[re.Match[bytes]]:
    """Each quoted cell that holds a line break or never closes, in the groups `open`, `text` and `close`."""
    inside_cell = f'(?<=[^{separator}\r\n ]) *+"'
    # All else is passed over inside the pattern, which is far quicker than one match for each cell.
    passed = f'(?:[^" ]++|{inside_cell}| ++|"(?:[^"\r\n]++|"")*+")*+'
    pattern = re.compile(f'{passed}(?P<open>")(?P<text>(?:[^"]++|"")*+)(?P<close>"?)'.encode())
    while found := pattern.match(content, start):
        yield found
        start = found.end()


def spaces_quotes(content: bytes | mmap.mmap, start: int, separator: str) -> bool:
    """Whether a quoted cell opens after a separator and a space. One that only ends in these does not count."""
    passed = f'(?:[^"]++|(?<![^{separator}\r\n])"(?:[^"]++|"")*+"|(?<![{separator}] )")*+'
    return re.compile(f'{passed}"'.encode()).match(content, start) is not None


def _shape(cell: str) -> str:
    """Prose gives itself away by words where numbers belong, and by the space after each of its commas."""
    return "number" if _NUMBER.fullmatch(cell) else "prose" if cell.startswith(" ") else "word"


def _cells(line: bytes, separator: str, spaced: bool) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line.decode()], delimiter=separator, skipinitialspace=spaced), [])
    return []


def find_stray_quote(
    content: bytes | mmap.mmap, start: int, separator: str, width: int, sample: Sequence[Sequence[str]], spaced: bool
) -> int | None:
    """The offset of the first quote that takes rows into its cell.

    A quoted cell of several lines is real unless it never closes, has text after its closing quote, or spans two
    lines that each read as a row: they have the table's width, and most other cells look like their column's.

    Args:
        content: A text file, whose rows begin at `start`.
        sample: Some of its rows, which show what the cells of each of the `width` columns look like.
        spaced: Whether the file has a space after each separator.
    """
    cell_end = re.compile(rf" *(?:[{separator}\r\n]|\Z)".encode())

    @cache
    def shapes(column: int) -> set[str]:
        return {_shape(cell) for row in sample for cell in row[column : column + 1] if cell} or {"number", "word"}

    def reads_as_row(line: bytes, free_text: int) -> bool:
        cells = _cells(line, separator, spaced)
        others = (not cell or _shape(cell) in shapes(at) for at, cell in enumerate(cells) if at != free_text)
        return len(cells) == width and 2 * sum(others) > width - 1

    for found in _long_cells(content, start, separator):
        opening = found.start("open")
        if not (found["close"] and cell_end.match(content, found.end())):
            return opening
        if found["text"].count(separator.encode()) >= width - 1:
            before = content[max(content.rfind(b"\n", start, opening) + 1, start) : opening]
            after = content[found.end() : content.find(b"\n", found.end()) + 1 or len(content)]
            free_text = max(len(_cells(before, separator, spaced)) - 1, 0)
            rows = (line for line in (before + found["text"] + after).splitlines() if reads_as_row(line, free_text))
            if any(islice(rows, 1, None)):
                return opening
    return None
