"""95% intervals for rates, gaps and ratios, and the rows that a small group lacks, from counts alone.

Sources: Newcombe (1998), "Interval estimation for the difference between independent proportions"; for ratios,
Donner and Zou (2012), "Closed-form confidence intervals for functions of the normal mean and standard deviation";
for weights, Kish (1965), "Survey Sampling".
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, ndtri

from lightning_fair.metrics.counts import GAPS, RATES, rate_counts, ratio

#: The chance that an interval misses, on each side.
TAIL = 0.025
#: Up to this many hits a lower limit is exact. The score limit is too high there: with many small groups and
#: a rare event, it finds gaps that do not exist.
FEW_HITS = 30
#: A rate on fewer rows than this is too uncertain to judge: at 30 its interval can still be 0.19 either way.
ENOUGH_ROWS = 30
#: Up to this many groups, comparing every pair is quicker than finding those that can matter.
FEW_GROUPS = 40


class Interval(NamedTuple):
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
    # Many small groups have the same counts, and this function is slow.
    counts, places = np.unique(hits[few] + 1j * rows[few], return_inverse=True)
    limit[few] = betaincinv(counts.real, counts.imag - counts.real + 1, tail)[places]
    limit[(hits == 0) & (rows > 0)] = 0
    return limit


def rate_interval(hits: ArrayLike, rows: ArrayLike, tail: float = TAIL) -> tuple[NDArray, NDArray]:
    """The lower and upper limits of `hits / rows`, with at least one axis. NaN where there are no rows."""
    # Rounded, as a count that is worked back from its rate is not quite whole.
    count, total = np.broadcast_arrays(*(np.array(a, dtype=np.float64, ndmin=1).round(7) for a in (hits, rows)))
    return _lower_limit(count, total, tail), 1 - _lower_limit(total - count, total, tail)


def _margins(rates: NDArray, rows: NDArray, tail: float) -> tuple[NDArray, NDArray]:
    low, high = rate_interval(np.nan_to_num(rates) * rows, rows, tail)
    return rates - low, high - rates


def _contenders(values: NDArray, margins: NDArray) -> NDArray:
    """Indices along the last axis that take in all but those which two others beat in both value and margin."""
    order = np.argsort(-values, axis=-1)
    ordered = np.take_along_axis(np.where(np.isnan(margins), -np.inf, margins), order, axis=-1)
    largest = np.maximum.accumulate(ordered, axis=-1)
    second = np.maximum.accumulate(np.minimum(ordered[..., 1:], largest[..., :-1]), axis=-1)
    beaten = np.zeros(values.shape, dtype=bool)
    beaten[..., 2:] = ordered[..., 2:] <= second[..., :-1]
    return np.take_along_axis(order, np.argsort(beaten, axis=-1, kind="stable")[..., : (~beaten).sum(-1).max()], -1)


class Pairs(NamedTuple):
    """Ordered pairs of groups, `[..., i, j]`: each one's rate, and its distance to one end of its interval."""

    first: NDArray
    first_margin: NDArray
    second: NDArray
    second_margin: NDArray

    @classmethod
    def of(cls, rates: NDArray, rows: NDArray, tail: float = TAIL, upper: bool = True, keep: int = 0) -> "Pairs":
        """A group paired with itself is NaN.

        Args:
            rates: `[..., groups]`.
            rows: Their effective numbers of rows.
            tail: The chance that an interval misses, on each side.
            upper: Whether the margins are those that raise `first - second`, or those that lower it.
            keep: With 1, many groups are cut down to the pairs that are far apart and have wide margins. With -1,
                far apart with narrow margins. The largest of any figure that grows with both is among them.
        """
        below, above = _margins(rates, rows, tail)
        first, second = [rates, above if upper else below], [rates, below if upper else above]
        i = j = np.arange(rates.shape[-1])
        if keep and len(i) > FEW_GROUPS:
            i, j = _contenders(rates, keep * first[1]), _contenders(-rates, keep * second[1])
            first, second = ([np.take_along_axis(p, at, -1) for p in parts] for parts, at in ((first, i), (second, j)))
        itself = np.where(i[..., None] == j[..., None, :], np.nan, 0)
        return cls(*(part[..., None] + itself for part in first), *(part[..., None, :] for part in second))


def _largest(values: NDArray) -> float:
    return float(np.fmax.reduce(values, axis=None, initial=np.nan))


def _ends(rates: NDArray, rows: NDArray) -> tuple[Pairs, Pairs]:
    """The pairs for simultaneous lower limits on their differences, and those for plain upper limits."""
    defined = np.isfinite(rates).sum(-1)
    tail = TAIL / max(1, (defined * (defined - 1) // 2).sum())
    return Pairs.of(rates, rows, tail, upper=False, keep=-1), Pairs.of(rates, rows, keep=1)


def widest_gap(rates: NDArray, rows: NDArray) -> Interval:
    """The largest difference along the last axis of `rates`, with its 95% interval.

    Each pair's limit is Newcombe's: the two rates' own margins, squared and added. Any of the many differences
    could push the lower limit too high, so those limits hold simultaneously (Bonferroni). The upper limit is too
    low only if the limit of the one truly largest difference is, so it needs no such correction.
    """
    wide, pairs = _ends(rates, rows)
    low = _largest(wide.first - wide.second - np.hypot(wide.first_margin, wide.second_margin))
    high = _largest(pairs.first - pairs.second + np.hypot(pairs.first_margin, pairs.second_margin))
    return Interval(_largest(pairs.first - pairs.second), float(np.maximum(low, 0)), float(np.minimum(high, 1)))


def _lowest_ratio(top: NDArray, below: NDArray, bottom: NDArray, above: NDArray) -> NDArray:
    """The lower limit of `top / bottom`: the `r` at which Newcombe's lower limit of `top - r * bottom` is 0."""
    product, spare = top * bottom, top**2 - below**2
    root = np.sqrt(np.maximum(product**2 - (bottom**2 - above**2) * spare, 0))
    return np.where((top == 0) & np.isfinite(bottom), 0, ratio(spare, product + root))


def ratio_interval(rates: NDArray, rows: NDArray, base: NDArray, base_rows: NDArray) -> tuple[NDArray, NDArray]:
    """The limits of each `rates / base`, with NaN for no upper limit."""
    (below, above), (base_below, base_above) = _margins(rates, rows, TAIL), _margins(base, base_rows, TAIL)
    return _lowest_ratio(rates, below, base, base_above), ratio(1, _lowest_ratio(base, base_below, rates, above))


def smallest_ratio(rates: NDArray, rows: NDArray) -> Interval:
    """The smallest ratio along the last axis of `rates`, with a 95% interval that is built like `widest_gap`'s."""
    wide, pairs = _ends(rates, rows)
    value = -_largest(-ratio(pairs.second, pairs.first))
    if np.isnan(value):
        return Interval(value, value, value)
    low = -_largest(-_lowest_ratio(pairs.second, pairs.second_margin, pairs.first, pairs.first_margin))
    inverse = _largest(_lowest_ratio(wide.first, wide.first_margin, wide.second, wide.second_margin))
    return Interval(value, low, 1 / max(inverse, 1))


def effective_rows(hits: NDArray, given: NDArray) -> NDArray:
    """How many independent rows of equal weight would pin a rate as closely. Each argument is `(weight, variance)`.

    Kish's figure is too large where the rarer outcome has the heavier rows, so the rate's own variance caps it.
    """
    rate = ratio(hits[0], given[0])
    own = ratio(hits[1] * (1 - rate) ** 2 + (given[1] - hits[1]) * rate**2, (rate * (1 - rate)).round(12))
    return np.nan_to_num(ratio(given[0] ** 2, np.fmax(given[1], own))).round(7)


def combined_gap(rates: NDArray, rows: NDArray) -> Interval:
    """`widest_gap` of `[parts, classes, groups]`, over the classes on which every part can be compared."""
    defined = (np.isfinite(rates).sum(-1) >= 2).all(0)
    return widest_gap(rates[:, defined], rows[:, defined]) if defined.any() else Interval(np.nan, np.nan, np.nan)


def gap_interval(table: NDArray, name: str) -> Interval:
    """A gap of one table of unweighted counts, with its 95% interval."""
    hits, rows = np.array([rate_counts(table, RATES[part]) for part in GAPS[name]]).swapaxes(0, 1)[..., :-1]
    return combined_gap(ratio(hits, rows), rows)


def gap_intervals(table: NDArray) -> dict[str, Interval]:
    return {name: gap_interval(table, name) for name in GAPS}


def rows_needed(counted: NDArray, rows: NDArray) -> NDArray:
    """`[groups]`: about how many more rows each group needs before `ENOUGH_ROWS` of them count for a rate.

    Args:
        counted: `[classes, groups]`, the rows that count now. A class that no group has a row for is passed
            over, as there is no telling how many rows would bring one.
        rows: `[groups]`, all rows.
    """
    rows_per_counted_overall = ratio(rows.sum(), counted.sum(-1, keepdims=True))
    # One imagined row at the overall share keeps the estimate finite for a group that has none yet.
    rows_per_counted = (rows + rows_per_counted_overall) / (counted + 1)
    needed = np.ceil((ENOUGH_ROWS - counted) * rows_per_counted)
    return np.fmax.reduce(needed, axis=0, initial=0).astype(np.int64)
