"""Reading people's tables as they save them, and writing them back. Needs no torch."""

from lightning_fair.tables.frames import Frame, as_frame, index_as_columns
from lightning_fair.tables.parquet import read_batches
from lightning_fair.tables.reading import read_table

__all__ = ["Frame", "as_frame", "index_as_columns", "read_batches", "read_table"]
