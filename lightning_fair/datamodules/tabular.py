"""Your own table: name the label and the sensitive columns, and the rest has defaults."""

from pathlib import Path
from typing import Any, Literal

from lightning_fair.datamodules.base import BaseTabularDataModule
from lightning_fair.datamodules.sources import ParquetStream, Source, Tables
from lightning_fair.errors import InputError
from lightning_fair.tables import Frame, read_table


class TabularDataModule(BaseTabularDataModule):
    """A file, a pandas, polars or Arrow frame, or a folder of Parquet files, which is streamed.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": range(20, 70), "sex": ["F", "M"] * 25, "hired": [0, 0, 1, 1, 1] * 10})
    >>> data = TabularDataModule(table, label="hired", sensitive="sex", features=["age"], verbose=False)
    >>> data.training_counts.tolist()
    [[6, 9], [6, 9], [0, 0]]

    Args:
        path: The table. A file may be at an fsspec address, such as s3://bucket/people.csv.
        label: The column to predict.
        sensitive: The column that defines the groups, or several for their intersections.
        positive: The label value that counts as positive. Needed for two classes with no obvious order.
        features: The input columns. By default, every usable column but the label and the sensitive ones.
        val_path: A table of validation rows. By default they are held out of the main table.
        test_path: A table of test rows. By default they are held out of the main table.
        encoding: The encoding of a text file, such as cp1252 or utf-16.
        decimal: The decimal mark, for a table whose own numbers do not show it.
        sheet: The sheet of a workbook, if several have the named columns.
        verbose: Print how each column was read.
    """

    def __init__(
        self,
        path: str | Path | Frame,
        label: str,
        sensitive: str | list[str],
        positive: str | int | float | bool | None = None,
        features: list[str] | None = None,
        *,
        val_path: str | Path | Frame | None = None,
        test_path: str | Path | Frame | None = None,
        encoding: str = "utf-8",
        decimal: Literal[".", ","] | None = None,
        sheet: str | None = None,
        verbose: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(label=label, sensitive=sensitive, positive=positive, features=features, **kwargs)
        self.path, self.val_path, self.test_path = (
            self._absolute("path", source) for source in (path, val_path, test_path)
        )
        self.encoding, self.decimal, self.sheet, self.verbose = encoding, decimal, sheet, verbose

    def _open(self, source: str | Path | Frame) -> Source:
        if isinstance(source, Path) and source.is_dir():
            return ParquetStream(source)
        named = [*self.roles.columns, *(self.inputs.features or ())]
        return read_table(source, named, encoding=self.encoding, decimal=self.decimal, sheet=self.sheet)

    def load_tables(self) -> Tables:
        held_out = (self.val_path, self.test_path)
        if isinstance(self.path, Path) and self.path.is_dir():
            for source in held_out:
                if isinstance(source, Path) and self.path.resolve() in source.resolve().parents:
                    raise InputError(f"{source} is inside {self.path}, so it would be trained on. Move it out.")
        return Tables(self._open(self.path), *(None if source is None else self._open(source) for source in held_out))
