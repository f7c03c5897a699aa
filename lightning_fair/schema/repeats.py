"""Counting what repeats in a table of any size, and telling copies of a row from chance."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from lightning_fair.tables.cells import factorize

Keys = NDArray[np.uint64]

#: The counts of a stream keep this many keys.
STREAMED_KEYS = 2**17
#: Fewer repeats than this, or a smaller share, show nothing.
_FEWEST, _LEAST_SHARE = 10, 0.05
#: The search for copies follows this many rows, or fewer if the table is wide.
_PROBES, _PROBE_CELLS = 2000, 1_000_000
_LARGEST_EXACT_FLOAT = 2**53


def mixed(numbers: NDArray, salt: int = 0) -> Keys:
    """64-bit numbers, spread evenly over the keys. Each salt spreads them differently."""
    return pd.util.hash_array(pd.util.hash_array(numbers).astype(np.uint64) + np.uint64(salt))


def _number_bits(numbers: NDArray[np.float64]) -> Keys:
    whole = (np.abs(numbers) < _LARGEST_EXACT_FLOAT) & (numbers == np.floor(numbers))
    bits = np.where(np.isnan(numbers), np.nan, numbers).view(np.int64)
    return np.where(whole, np.where(whole, numbers, 0).astype(np.int64), bits).view(np.uint64)


def cell_keys(series: pd.Series) -> Keys:
    """Equal for equal cells, whichever type a file gave them: 7, 7.0 and "7" share one."""
    if series.dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy().astype(np.int64).view(np.uint64)
    if series.dtype.kind in "biuf":
        return _number_bits(series.to_numpy(dtype=np.float64, na_value=np.nan))
    codes, cells = factorize(series)
    texts = np.array([str(cell).strip().casefold() for cell in cells.tolist()], dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce").astype(np.float64)
    exact = np.abs(numbers) < _LARGEST_EXACT_FLOAT
    keys = np.where(exact, _number_bits(numbers), pd.util.hash_array(texts, categorize=False))
    return np.append(keys, _number_bits(np.array([np.nan])))[codes]


def by_column(columns: Sequence[NDArray]) -> Keys:
    """`[columns, rows]` keys whose sum stands for a row, so that a subtraction leaves one column out."""
    return np.stack([mixed(column, salt) for salt, column in enumerate(columns)])


def beyond_chance(hits: float, trials: float, chance: float) -> bool:
    """Whether the odds of a hit are several times those by chance, in too many trials for that to be luck."""
    if hits < _FEWEST or chance >= 1 or hits <= (trials - hits) * (4 * chance / (1 - chance) + _LEAST_SHARE):
        return False
    return bool(bdtrc(round(hits) - 1, round(trials), chance) < 1e-6)


class KeyCounts:
    """How many rows have each key, and the least and greatest mark among them.

    Past `most` keys it keeps the smallest. Those are a uniform sample with exact counts, and two tables sample alike:
    Cohen, E. and Kaplan, H. (2007). Summarizing data using bottom-k sketches. PODC.
    """

    def __init__(self, most: int | None) -> None:
        self._most = most
        self.keys: Keys = np.empty(0, np.uint64)
        self.rows, self.low, self.high = (np.empty(0, np.int64) for _ in range(3))
        #: Every key up to this one has been counted.
        self.bound = np.uint64(np.iinfo(np.uint64).max)

    def add(self, keys: Keys, marks: NDArray[np.int64]) -> None:
        counted = keys <= self.bound
        keys, marks = np.append(self.keys, keys[counted]), marks[counted]
        if not len(marks):
            return
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        self.keys = keys[starts[: self._most]]
        self.rows = np.add.reduceat(np.append(self.rows, np.ones_like(marks))[order], starts)[: self._most]
        self.low = np.minimum.reduceat(np.append(self.low, marks)[order], starts)[: self._most]
        self.high = np.maximum.reduceat(np.append(self.high, marks)[order], starts)[: self._most]
        if len(starts) > len(self.keys):
            self.bound = self.keys[-1]

    def rows_of(self, keys: Keys) -> NDArray[np.float64]:
        """How many rows have each key. For a key that was not kept, it is what a row of the sample has on average."""
        at, rows = self.find(keys), self.rows.astype(np.float64)
        return np.where(at >= 0, rows[at], rows @ rows / rows.sum())

    def find(self, keys: Keys) -> NDArray[np.intp]:
        """Each key's position, or -1."""
        positions = np.searchsorted(self.keys, keys)
        found = np.append(self.keys, np.uint64(0))[positions] == keys
        return np.where(found & (positions < len(self.keys)), positions, -1)


def holds_copies(passes: Callable[[], Iterable[Keys]]) -> bool:
    """Whether identical rows are copies. `passes` gives the table as `by_column` batches, at most twice.

    A row that recurs by chance is a common kind of row, so rows that differ from it in one cell occur too. Rows with
    no such neighbour seldom recur, unless they were copied.
    """
    kinds, probes = None, np.empty((0, 0), np.uint64)
    for cells in passes():
        if kinds is None:
            kinds, probes = KeyCounts(min(_PROBES, _PROBE_CELLS // len(cells))), cells[:, :0]
        rows = cells.sum(0)
        kinds.add(rows, np.zeros(len(rows), np.int64))
        candidates = np.concatenate([probes, cells[:, rows <= kinds.bound]], axis=1)
        probes = candidates[:, np.unique(candidates.sum(0), return_index=True)[1][: len(kinds.keys)]]
    if kinds is None or (kinds.rows > 1).sum() < _FEWEST:
        return False
    # Rows that match each probe but for one column. The probe's own copies are among them, for every column.
    near = np.zeros(probes.shape, np.int64)
    for cells in passes():
        for counts, wanted, found in zip(near, kinds.keys - probes, cells.sum(0) - cells, strict=True):
            codes, distinct = pd.factorize(wanted)
            counts += np.bincount(pd.Index(distinct).get_indexer(found) + 1, minlength=len(distinct) + 1)[codes + 1]
    alone = (near == kinds.rows).all(0)
    return beyond_chance((kinds.rows[alone] > 1).sum(), alone.sum(), 0.0)
