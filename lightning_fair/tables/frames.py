"""Tables that are in memory already: pandas, polars, Arrow, and whatever else exports an Arrow stream."""

import os
from typing import Any, Protocol, runtime_checkable

import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.tables.arrow import require_pyarrow, to_frame
from lightning_fair.tables.cells import INDEX, Names, normalise


@runtime_checkable
class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Frame = pd.DataFrame | ArrowStream


def as_frame(source: object, *, as_text: bool = False) -> pd.DataFrame | None:
    """A table in memory as a pandas DataFrame, or None for a path. A pandas DataFrame is returned as it is.

    Args:
        source: A path, or a pandas, polars or Arrow table.
        as_text: Keep Arrow's types, so that each cell can be written back unchanged.

    >>> import pyarrow
    >>> as_frame(pyarrow.table({"age": [34, 41]}))["age"].tolist(), as_frame("people.csv")
    ([34, 41], None)
    """
    if isinstance(source, str | os.PathLike):
        return None
    if isinstance(source, pd.DataFrame):
        return source
    refusal = (
        f"A table is a path, or a pandas, polars or Arrow frame, not a {type(source).__name__}. "
        "Collect or compute a lazy frame first."
    )
    if not isinstance(source, ArrowStream):
        raise InputError(refusal)
    pyarrow = require_pyarrow("Reading a polars or Arrow frame")
    try:
        table = pyarrow.table(source)
    # A single column exports a stream too.
    except pyarrow.ArrowInvalid as error:
        raise InputError(refusal) from error
    return to_frame(table, as_text)


def index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Number the rows from 0. Named levels of the index become the first columns, and `attrs[INDEX]` lists them."""
    named = [(level, name) for level, name in enumerate(frame.index.names) if name is not None]
    taken = set(map(normalise, frame.columns.tolist())) if named else set()
    levels = {name: frame.index.get_level_values(level) for level, name in named if normalise(name) not in taken}
    numbered = frame.reset_index(drop=True)
    if levels:
        numbered = pd.concat([pd.DataFrame(levels), numbered], axis=1)
        numbered.attrs = frame.attrs | {INDEX: Names(map(str, levels))}
    return numbered
