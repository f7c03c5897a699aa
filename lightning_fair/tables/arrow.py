"""Arrow tables as pandas frames, and the index that pandas or Dask stored in them."""

from typing import Any

import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.tables.cells import INDEX, RANGES, Names


def require_pyarrow(purpose: str) -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise InputError(f"{purpose} needs an extra: pip install 'lightning_fair[parquet]'.") from error
    return pyarrow


def index_ranges(schema: Any, rows: int) -> dict[str, range]:
    """A named RangeIndex is stored as its bounds. They outlive a filter or a split, and then fit the rows no more."""
    stored = [level for level in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(level, dict)]
    named = {str(one["name"]): range(one["start"], one["stop"], one["step"]) for one in stored if one["name"]}
    return {name: numbers for name, numbers in named.items() if len(numbers) == rows and name not in schema.names}


def _without_views(kind: Any) -> Any:
    """polars holds text as views, and codes as unsigned numbers. pandas can do little with either."""
    import pyarrow

    if pyarrow.types.is_dictionary(kind):
        codes = pyarrow.int32() if pyarrow.types.is_unsigned_integer(kind.index_type) else kind.index_type
        return pyarrow.dictionary(codes, _without_views(kind.value_type), kind.ordered)
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct(map(_plain_field, kind))
    if pyarrow.types.is_large_list(kind):
        return pyarrow.large_list(_plain_field(kind.value_field))
    if pyarrow.types.is_fixed_size_list(kind):
        return pyarrow.list_(_plain_field(kind.value_field), kind.list_size)
    if pyarrow.types.is_binary_view(kind):
        return pyarrow.large_binary()
    return pyarrow.large_string() if pyarrow.types.is_string_view(kind) else kind


def _plain_field(field: Any) -> Any:
    return field.with_type(_without_views(field.type))


def to_frame(table: Any, as_text: bool, ranges: dict[str, range] | None = None) -> pd.DataFrame:
    """A table or a batch of one, with a stored index as columns. `ranges` are a batch's part of `index_ranges`."""
    import pyarrow

    schema = table.schema
    plain = pyarrow.schema(map(_plain_field, schema))
    # NumPy's types would turn whole numbers into floats wherever one is missing.
    frame = (table if plain == schema else table.cast(plain)).to_pandas(
        ignore_metadata=True, types_mapper=pd.ArrowDtype if as_text else None
    )
    frame = frame.drop(columns="__index_level_0__", errors="ignore")
    ranges = index_ranges(schema, len(frame)) if ranges is None else ranges
    for name, numbers in ranges.items():
        frame = pd.concat([pd.Series(numbers, name=name, dtype="int64"), frame], axis=1)
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in frame.columns.tolist() if name in ranges or name in stored]
    if index:
        frame.attrs |= {INDEX: Names(index), RANGES: Names(ranges)}
    return frame
