"""The table under audit: in memory, or streamed from a folder of Parquet files."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from lightning_fair.files import PathLike, is_folder, is_remote
from lightning_fair.schema import Grouping
from lightning_fair.schema.identity import Identity, Parts, count_people, find_identity, identifiers
from lightning_fair.schema.repeats import STREAMED_KEYS, KeyCounts
from lightning_fair.tables import Frame, as_frame, read_batches, read_table
from lightning_fair.tables.cells import ORIGIN, find_column

#: The rows of a stream that fit the features' scales, and in which subgroups are sought.
SAMPLED_ROWS = 50_000


class Source:
    """`columns` are those that the table must have. The other arguments are `read_table`'s."""

    def __init__(
        self, table: PathLike | Frame, columns: Sequence[str], encoding: str, decimal: str | None, sheet: str | None
    ) -> None:
        frame = as_frame(table)
        self.path, self._columns = str(table) if frame is None else None, list(dict.fromkeys(columns))
        self.streamed = bool(self.path and not is_remote(self.path) and is_folder(self.path))
        if not self.streamed:
            whole = table if frame is None else frame
            self.sample = read_table(whole, self._columns, encoding=encoding, decimal=decimal, sheet=sheet)

    def batches(self, every_column: bool = False) -> Iterable[pd.DataFrame]:
        if not self.streamed:
            return [self.sample]
        return read_batches(str(self.path), self._columns, only_named=not every_column)

    @cached_property
    def sample(self) -> pd.DataFrame:
        """Every column of the whole table, or of rows from all along a stream: its start may be one region or year."""
        rng, keys = np.random.default_rng(0), np.zeros(0)
        kept: list[pd.DataFrame] = []
        for batch in self.batches(every_column=True):
            drawn = rng.random(len(batch))
            hopeful = drawn < (keys.max() if len(keys) == SAMPLED_ROWS else 1)
            keys = np.append(keys, drawn[hopeful])
            smallest = np.argsort(keys)[:SAMPLED_ROWS]
            kept, keys = [pd.concat([*kept, batch[hopeful]]).iloc[smallest]], keys[smallest]
        kept[0].attrs = {name: value for name, value in batch.attrs.items() if name != ORIGIN}
        return kept[0]

    def people(self, person: str | bool, grouping: Grouping) -> tuple[Identity, KeyCounts] | None:
        """The column that says whose row each is, and each person's rows. With True, the column is looked for."""
        most = STREAMED_KEYS if self.streamed else None

        def parts() -> Parts:
            return ((batch, grouping.encode(batch)) for batch in self.batches(every_column=True))

        identity = Identity((person,)) if isinstance(person, str) else None
        names = (each.columns[0] for each in identifiers(self.sample.head(SAMPLED_ROWS))) if person is True else ()
        if any(not find_column(self.sample, name).is_unique for name in names):
            # A table of decisions has too few columns for identical rows to be one person.
            identity = find_identity(parts, ignored=self.sample.columns.tolist(), most=most)
        return None if identity is None else (identity, count_people(parts(), [identity], most)[identity])
