"""95% intervals for rates and gaps, and the rows that a small group lacks, from the count table alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, ndtri

from lightning_fair.metrics.counts import GAPS, RATES, Rate, gap, rate_counts, ratio

#: The chance that an interval misses, on each side.
TAIL = 0.025
#: Up to this many hits a lower limit is exact. The score limit is too high there: with many small groups and
#: a rare event, it finds gaps that do not exist.
FEW_HITS = 30
#: A rate on fewer rows than this is too uncertain to judge: at 30 its interval can still be 0.19 either way.
ENOUGH_ROWS = 30


class GapInterval(NamedTuple):
    value: float
    low: float
    high: float


def _lower_limit(hits: NDArray, rows: NDArray, tail: float) -> NDArray:
    """Wilson's score limit with continuity correction, or Clopper and Pearson's where hits are few."""
    z = -ndtri(tail)
    shrunk = np.maximum(hits - 0.5, 0)
    margin = z * np.sqrt(ratio(shrunk * (rows - shrunk), rows) + z * z / 4)
    limit = (shrunk + z * z / 2 - margin) / (rows + z * z)
    few = (hits > 0) & (hits <= FEW_HITS)
    limit[few] = betaincinv(hits[few], (rows - hits)[few] + 1, tail)
    limit[(hits == 0) & (rows > 0)] = 0
    return limit


def rate_interval(hits: ArrayLike, rows: ArrayLike, tail: float = TAIL) -> tuple[NDArray, NDArray]:
    """The lower and upper limits of `hits / rows`, with at least one axis. NaN where there are no rows."""
    count, total = np.broadcast_arrays(*(np.array(a, dtype=np.float64, ndmin=1) for a in (hits, rows)))
    return _lower_limit(count, total, tail), 1 - _lower_limit(total - count, total, tail)


def _largest_limit(hits: NDArray, rows: NDArray, tail: float, side: int) -> float:
    """The largest lower (`side` -1) or upper (+1) limit on `rate[i] - rate[j]`, over all pairs of groups.

    Each pair's limit is Newcombe's: the two rates' own margins, squared and added.
    """
    rates = hits / rows
    low, high = rate_interval(hits, rows, tail)
    first, second = (high - rates, rates - low)[::side]
    limits = rates[:, None] - rates + side * np.hypot(first[:, None], second)
    np.fill_diagonal(limits, 0)
    return float(limits.max())


def gap_interval(table: NDArray, name: str) -> GapInterval:
    """A gap of one table, with its 95% interval.

    The gap is the largest of many signed differences. Any of them could push the lower limit too high, so
    those limits hold simultaneously (Bonferroni). The upper limit is too low only if the limit of the one
    truly largest difference is, so it needs no such correction.
    """
    value = float(gap(table, name))
    if np.isnan(value):
        return GapInterval(value, value, value)
    # [part, hits or rows, class, group]
    counts = np.array([rate_counts(table, RATES[part]) for part in GAPS[name]])[..., :-1]
    defined_classes = ((counts[:, 1] > 0).sum(-1) >= 2).all(0)
    compared = [
        (hits[rows > 0], rows[rows > 0])
        for part in counts[:, :, defined_classes]
        for hits, rows in zip(*part, strict=True)
    ]
    pairs = sum(len(rows) * (len(rows) - 1) // 2 for _, rows in compared)
    low = max(_largest_limit(hits, rows, TAIL / pairs, -1) for hits, rows in compared)
    high = max(_largest_limit(hits, rows, TAIL, +1) for hits, rows in compared)
    return GapInterval(value, low, min(high, 1.0))


def gap_intervals(table: NDArray) -> dict[str, GapInterval]:
    return {name: gap_interval(table, name) for name in GAPS}


def rows_needed(table: NDArray, rate: Rate, enough: NDArray | int = ENOUGH_ROWS) -> NDArray:
    """`[groups]`: about how many more rows each group needs before `enough` of them count for a rate.

    A class that no group has a row for is passed over, as there is no telling how many rows would bring one.
    """
    counted = rate_counts(table, rate)[1][:, :-1]
    rows = table[:-1].sum((1, 2))
    rows_per_counted_overall = ratio(rows.sum(), counted.sum(-1, keepdims=True))
    # One imagined row at the overall share keeps the estimate finite for a group that has none yet.
    rows_per_counted = (rows + rows_per_counted_overall) / (counted + 1)
    needed = np.ceil((enough - counted) * rows_per_counted)
    return np.fmax.reduce(needed, axis=0, initial=0).astype(np.int64)
