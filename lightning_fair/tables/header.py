"""Which of a file's first lines is the header: the one that holds the columns that the user named."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lightning_fair.errors import InputError, listed
from lightning_fair.tables.cells import normalise

#: How many lines of titles and notes may lie above the header.
SEARCHED_LINES = 100


class Candidate(NamedTuple):
    """One line, split in one way."""

    cells: Sequence[object]
    #: The index of the first line below it.
    end: int
    #: The separator of a text file, or the name of a sheet.
    reading: str


def choose_header(candidates: Iterable[Candidate], columns: Sequence[str], source: object) -> Candidate:
    """The first line that has every named column and, since a title can mention one, the most cells."""
    wanted = {normalise(name) for name in columns}

    def merit(candidate: Candidate) -> tuple[int, int]:
        names = [name for name in map(normalise, candidate.cells) if name]
        return len(wanted.intersection(names)), len(names) if wanted else min(len(names), 2)

    best = max(candidates, key=merit, default=None)
    if best is None or not merit(best)[1]:
        raise InputError(f"{source} is empty.")
    found = {normalise(cell) for cell in best.cells}
    if absent := [name for name in columns if normalise(name) not in found]:
        if len(absent) == len(columns):
            raise InputError(
                f"{source} has no column {listed(absent)} in its first {SEARCHED_LINES} lines. "
                f"Its widest line, {best.end}, has {listed((str(cell)[:40] for cell in best.cells), 40)}."
            )
        raise InputError(f"{source} has no column {listed(absent)}. Its columns are {listed(best.cells, 40)}.")
    return best
