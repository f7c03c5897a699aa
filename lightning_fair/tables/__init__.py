"""Reading people's tables as they save them. Needs no torch."""

from lightning_fair.tables.parquet import read_batches
from lightning_fair.tables.reading import read_table

__all__ = ["read_batches", "read_table"]
