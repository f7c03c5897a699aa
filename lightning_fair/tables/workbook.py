"""xlsx workbooks. openpyxl keeps an error such as #DIV/0! as text, where other readers give an empty cell."""

import zlib
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import pandas as pd

from lightning_fair.errors import InputError, listed, require_choice
from lightning_fair.tables.cells import DECIMAL_MARK, NUMBER_PATTERNS, normalise
from lightning_fair.tables.header import SEARCHED_LINES, Candidate, choose_header
from lightning_fair.tables.sizes import require_bytes
from lightning_fair.tables.unpacking import TableFile

SEARCHED_ROWS = 2_000
_STRICT_NAMESPACE = b"purl.oclc.org/ooxml/officeDocument"


def _require_readable(file: TableFile) -> None:
    with ZipFile(file.readable()) as parts:
        require_bytes(sum(part.file_size for part in parts.infolist()), f"bytes in {file.source} once it is unpacked")
        # openpyxl finds no sheet in such a workbook.
        if _STRICT_NAMESPACE in parts.read("_rels/.rels"):
            raise InputError(f"{file.source} is a Strict Open XML workbook. Save it as an Excel Workbook or as CSV.")


def read_workbook(file: TableFile, columns: Sequence[str], sheet: str | None, as_text: bool) -> pd.DataFrame:
    try:
        import openpyxl
    except ImportError as error:
        raise InputError("Reading xlsx needs an extra: pip install 'lightning_fair[xlsx]'.") from error

    path = file.source
    try:
        _require_readable(file)
        with closing(openpyxl.load_workbook(file.readable(), read_only=True, data_only=True)) as book:
            sheets = {found.title: found for found in book.worksheets}
            if sheet is not None:
                require_choice("sheet", sheet, sheets)
                sheets = {sheet: sheets[sheet]}
            candidates: list[Candidate] = []
            for title, found in sheets.items():
                # Some programs store a wrong size, which would cut the table short.
                found.reset_dimensions()
                for end, row in enumerate(islice(found.values, SEARCHED_LINES), 1):
                    candidates.append(Candidate(["" if cell is None else cell for cell in row], end, title))
            header = choose_header(candidates, columns, path)
            rows = list(islice(sheets[header.reading].values, header.end, None))
    except (BadZipFile, KeyError, ParseError, zlib.error) as error:
        raise InputError(f"{path} is not a readable xlsx file, or has a password: {error}.") from error

    wanted = set(map(normalise, columns))
    matching = {line.reading: None for line in candidates if wanted <= set(map(normalise, line.cells))}
    if wanted and len(matching) > 1:
        raise InputError(f"The sheets {listed(matching)} of {path} all have these columns. Set `sheet` to one.")
    frame = pd.DataFrame(rows, dtype=object).dropna(how="all")
    names = [*header.cells, *[""] * (frame.shape[1] - len(header.cells))]
    frame = frame.reindex(columns=range(len(names))).set_axis(pd.Index(names, dtype=object), axis=1)
    # Numbers stored as text with a decimal comma put a "26.600" anywhere in the sheet in doubt.
    texts = pd.Series([cell for row in rows[:SEARCHED_ROWS] for cell in row if isinstance(cell, str)], dtype="string")
    with_comma, with_point = (texts.str.strip().str.fullmatch(NUMBER_PATTERNS[mark]) for mark in ",.")
    if (with_comma & ~with_point).any():
        frame.attrs[DECIMAL_MARK] = ""
    return frame if as_text else frame.infer_objects()
