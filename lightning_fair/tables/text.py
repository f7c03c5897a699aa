"""A text file as UTF-8 bytes, and quick questions about all of it."""

import codecs
import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lightning_fair.tables.unpacking import TableFile

_LARGE_FILE_BYTES = 2**20


class Text(NamedTuple):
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


def load_text(table: TableFile, encoding: str) -> Text:
    path = table.content
    is_large = isinstance(path, Path) and path.is_file() and path.stat().st_size > _LARGE_FILE_BYTES
    # pandas reads a file that it opens by itself on all cores, which is worth most of the time of a large one.
    if isinstance(path, Path) and is_large and codecs.lookup(encoding).name == "utf-8":
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if content.find(b"\0") < 0:
            return Text(content, len(codecs.BOM_UTF8) * (content[:3] == codecs.BOM_UTF8), path)
    return Text(table.read_bytes().decode(encoding).removeprefix("\ufeff").replace("\0", "").encode())


def end_rows_with_line_feeds(body: Text, separator: str) -> Text:
    """pandas can shift cells after a row that ends in a lone carriage return. One in quotes is part of its cell."""
    quoted_cell = f'((?<![^{separator}\r\n]) *"[^"]*(?:""[^"]*)*")'.encode()
    content = body.content[body.start :]
    parts = re.split(quoted_cell, content) if body.holds('"') else [content]
    parts[::2] = [unquoted.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for unquoted in parts[::2]]
    return Text(b"".join(parts))
