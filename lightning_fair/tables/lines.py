"""The lines of a CSV file, joined by Arrow. They are those of `DataFrame.to_csv`, in a tenth of the time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_fair.tables.formulas import FORMULA_STARTS, plain_text

_TEXT = pa.large_string()
#: The first bytes of cells that may be formulas. Any space may come before one, and not all spaces are ASCII.
_MAY_START_FORMULA = np.isin(np.arange(256), [*range(33), *map(ord, FORMULA_STARTS), 0xC2, 0xE1, 0xE2, 0xE3])
#: Rows that are joined at a time, so that the work stays in the cache.
_BLOCK_ROWS = 2**14


def _array(cells: Any) -> Any:
    array = pa.array(cells, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _join(*parts: Any, separator: str = "") -> Any:
    texts = (pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, separator))
    return pc.binary_join_element_wise(*texts)


def _layout(texts: Any) -> tuple[np.ndarray, bytes]:
    """Where each cell starts and the last one ends, and all their bytes."""
    _, offsets, content = texts.buffers()
    starts = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return starts - starts[0], content[starts[0] : starts[-1]].to_pybytes()


def _numbers(cells: pd.Series) -> Any:
    numbers = _array(cells)
    if cells.dtype.kind != "f":
        return numbers.cast(_TEXT).fill_null("")
    values = numbers.to_numpy(zero_copy_only=False)
    texts = numbers.cast(_TEXT)
    # Arrow gives the same shortest digits, but drops ".0" and turns to exponents at other sizes.
    with np.errstate(invalid="ignore"):
        usual = ((np.abs(values) > 1e-4) & (np.abs(values) < 1e6)) | (values == 0)
        whole = usual & (values == np.trunc(values))
    if whole.any():
        texts = pc.if_else(whole, _join(texts, ".0"), texts)
    if (other := ~usual & ~np.isnan(values)).any():
        texts = pc.replace_with_mask(texts, other, pa.array(values[other].astype(str).tolist(), _TEXT))
    return texts.fill_null("")


def _words(cells: pd.Series, separator: str, verbatim: bool) -> Any:
    texts = _array(cells.astype(pd.StringDtype("pyarrow"))).cast(_TEXT).fill_null("")
    starts, content = _layout(texts)
    if b"\r" in content:
        return None
    if content and not verbatim:
        # An empty cell shows its neighbour's first byte, which costs only a needless look.
        suspects = _MAY_START_FORMULA[np.frombuffer(content, np.uint8).take(starts[:-1], mode="clip")]
        if suspects.any():
            distinct = texts.filter(suspects).dictionary_encode()
            safe = _array(plain_text(distinct.dictionary.to_pandas())).cast(_TEXT)
            if safe != distinct.dictionary:
                texts = pc.replace_with_mask(texts, suspects, safe.take(distinct.indices))
    if any(mark.encode() in content for mark in (separator, '"', "\n")):
        quoted = _join('"', pc.replace_substring(texts, '"', '""'), '"')
        texts = pc.if_else(pc.match_substring_regex(texts, f'[{separator}"\n]'), quoted, texts)
    return texts


def join_lines(columns: Sequence[pd.Series], separator: str, verbatim: bool) -> list[bytes] | None:
    """Blocks of lines for two or more columns that have rows, or None if a cell holds a carriage return."""
    texts = [_numbers(cells) if cells.dtype.kind in "iuf" else _words(cells, separator, verbatim) for cells in columns]
    if any(column is None for column in texts):
        return None
    texts[-1] = _join(texts[-1], "\n")
    blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(texts[0]), _BLOCK_ROWS))
    return [_layout(_join(*(column[rows] for column in texts), separator=separator))[1] for rows in blocks]
