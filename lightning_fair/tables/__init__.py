"""Reading people's tables as they save them, and fitting a schema to them. Needs no torch."""

from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.values import find_column
from lightning_fair.tables.features import FittedFeatures, fit_features
from lightning_fair.tables.notes import describe_reading
from lightning_fair.tables.parquet import read_batches
from lightning_fair.tables.reading import read_table
from lightning_fair.tables.targets import distinct_rows, fit_grouping, fit_label

__all__ = [
    "FittedFeatures",
    "as_numbers",
    "describe_reading",
    "distinct_rows",
    "find_column",
    "fit_features",
    "fit_grouping",
    "fit_label",
    "read_batches",
    "read_table",
]
