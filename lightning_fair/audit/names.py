"""Groups as a reader would name them."""

from collections.abc import Sequence

from lightning_fair.schema import index_of, value_key
from lightning_fair.schema.grouping import JOINER
from lightning_fair.schema.values import TRUTH, is_number


def _is_code(value: str) -> bool:
    key = value_key(value)
    return is_number(key) or key in TRUTH or (key.isascii() and len(key) <= 2)


def readable(name: str, columns: Sequence[str]) -> str:
    """A value that says nothing by itself gets its column's name.

    Example:
        >>> readable("2 & Black", ["SEX", "race"])
        'SEX = 2 & Black'
    """
    values = name.split(JOINER, len(columns) - 1)
    if len(values) != len(columns):
        return name
    return JOINER.join(f"{c} = {value}" if _is_code(value) else value for c, value in zip(columns, values, strict=True))


def index_of_group(name: object, names: Sequence[str], columns: Sequence[str]) -> int | None:
    """Find a group by its name, spelled as loosely as in a file, or as the report shows it."""
    found = index_of(name, names)
    return index_of(name, [readable(own, columns) for own in names]) if found is None else found
