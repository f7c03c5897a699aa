"""What a limit compares, and how sure some rows are that it holds on others."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from lightning_fair.errors import InputError, listed, require_between, require_choice
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.counts import CRITERIA, GAPS, RATES, extremes, ratio
from lightning_fair.metrics.intervals import TAIL, Interval, Pairs, effective_rows, smallest_ratio, widest_gap
from lightning_fair.schema import Grouping, normalise

#: A gap limit above this is taken for a ratio such as four fifths: as a gap it would let almost anything pass.
WIDEST_GAP = 0.5
_HALVINGS = 24


def refuse_ratio_as_gap(gap: float, ratio_option: str) -> None:
    """Stop at a gap limit that a user gave and that looks like a ratio. `ratio_option` is how they would set one."""
    if WIDEST_GAP < gap <= 1:
        raise InputError(
            f"A limit of {gap:g} on the gap would let groups' rates differ by {100 * gap:g} points. For a ratio of "
            f"rates, as in the four-fifths rule, set {ratio_option}={gap:g}. A gap limit is at most {WIDEST_GAP}."
        )


@dataclass(frozen=True)
class Limit:
    """The largest `gap` or the smallest `ratio` between groups' rates.

    Args:
        criterion: A key of `CRITERIA`.
        gap: The most that two groups' rates may differ by.
        ratio: In place of `gap`, the least that one group's rate may be as a share of another's.
        over: One sensitive column, whose values are compared. By default, the groups are.
        within: A column within each of whose values the limit holds.

    Example:
        >>> Limit("independence", ratio=0.8, over="sex").value
        0.8
    """

    criterion: str
    gap: float | None = None
    ratio: float | None = None
    over: str | None = None
    within: str | None = None

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, CRITERIA)
        if (self.gap is None) == (self.ratio is None):
            raise InputError(f"A limit on {self.criterion} is a gap or a ratio. Give one of the two.")
        require_between(f"The limit on {self.criterion}", self.value, 0, 1)

    @property
    def value(self) -> float:
        return float(self.gap if self.gap is not None else self.ratio or 0)

    @property
    def kind(self) -> str:
        return "gap" if self.ratio is None else "ratio"

    def at(self, value: float) -> "Limit":
        """The same comparison under another bound."""
        return replace(self, gap=value) if self.ratio is None else replace(self, ratio=value)

    @property
    def line(self) -> tuple[float, float]:
        """`(slope, allowance)`: the limit holds where `slope * rate[i] - rate[j] <= allowance` for all groups."""
        return (1.0, self.value) if self.ratio is None else (self.value, 0.0)


class Measured(NamedTuple):
    """Each compared rate, `[levels, rates, groups]`, with NaN where a group has no rows for it."""

    rates: NDArray
    #: How many independent rows of equal weight would pin the rate as closely.
    rows: NDArray

    def errors(self, slope: float) -> NDArray:
        """`[..., i, j]`: the standard error of `slope * rate[i] - rate[j]`, as Newcombe's upper limit implies it."""
        return _errors(Pairs.of(*self), slope)

    def excess(self, limit: Limit) -> NDArray:
        """`[..., i, j]`: by how much each ordered pair of groups is over the limit."""
        slope, allowance = limit.line
        return slope * self.rates[..., None] - self.rates[..., None, :] - allowance

    def chance_over(self, limit: Limit, chosen: bool) -> float:
        """How likely the limit is to be missed on new rows. It is shown to hold where this is at most `TAIL`.

        For a model fixed beforehand, only the pair that is truly furthest apart can mislead. A rule that was
        `chosen` on these rows has followed the noise of every pair, so all their chances add up.
        """
        if chosen:
            return _chance_over(Pairs.of(*self), limit, chosen)
        (slope, allowance), (lowest, highest) = limit.line, extremes(self.rates)
        # A pair that is over the limit is the more surely so, the narrower its margins.
        is_over = (slope * highest - lowest > allowance).any()
        return _chance_over(Pairs.of(*self, keep=-1 if is_over else 1), limit, chosen)

    def interval(self, limit: Limit, chosen: bool) -> Interval:
        """The gap or ratio that the limit bounds. The far end is the tightest limit that `chance_over` passes."""
        found = widest_gap(*self) if limit.ratio is None else smallest_ratio(*self)
        if not chosen or np.isnan(found.value):
            return found
        pairs = Pairs.of(*self)
        fails, passes = found.value, float(limit.ratio is None)
        for _ in range(_HALVINGS):
            middle = (fails + passes) / 2
            fails, passes = (fails, middle) if _chance_over(pairs, limit.at(middle), True) <= TAIL else (middle, passes)
        return found._replace(high=passes) if limit.ratio is None else found._replace(low=passes)

    def growth_needed(self, limit: Limit, chosen: bool) -> NDArray | None:
        """`[groups]`: how many times its rows each group needs to show the limit, if the rates stay as they are.

        The least certain groups grow first. None if the rates are so near the limit that no table would do.
        """
        shrunk = ratio(np.nan_to_num(self.rates) * self.rows + 1, self.rows + 2)
        variances = np.fmax.reduce(ratio(shrunk * (1 - shrunk), self.rows), axis=(0, 1), initial=0)

        def settles(log_variance: float) -> NDArray | None:
            growth = np.maximum(variances / 10**log_variance, 1)
            return growth if Measured(self.rates, self.rows * growth).chance_over(limit, chosen) <= TAIL else None

        # A variance of 1e-8 takes tens of millions of rows.
        enough, short = -8.0, 0.0
        for _ in range(_HALVINGS // 2):
            middle = (enough + short) / 2
            enough, short = (enough, middle) if settles(middle) is None else (middle, short)
        return settles(enough)


def _errors(pairs: Pairs, slope: float) -> NDArray:
    return np.hypot(slope * pairs.first_margin, pairs.second_margin) / -ndtri(TAIL)


def _chance_over(pairs: Pairs, limit: Limit, chosen: bool) -> float:
    slope, allowance = limit.line
    chances = np.nan_to_num(ndtr(ratio(slope * pairs.first - pairs.second - allowance, _errors(pairs, slope))))
    return float(chances.sum() if chosen else chances.max(initial=0))


class Comparison:
    """The groups and the rates that a limit compares, as sums over the cells of a count table.

    Args:
        limit: The limit.
        grouping: The table's groups.
        num_classes: The number of classes.
        favourable: The id of the class that people want, which ratios and equal opportunity count.
        uncovered: The names of groups, or of values of `over`, that are too small for the limit to cover.
    """

    def __init__(
        self,
        limit: Limit,
        grouping: Grouping,
        num_classes: int,
        favourable: int | None = None,
        uncovered: Collection[str] = (),
    ) -> None:
        self.limit = limit
        values = grouping.names if limit.over is None else _values_of(grouping, limit.over)
        self.names = tuple(name for name in dict.fromkeys(values) if name not in uncovered)
        ids = {name: index for index, name in enumerate(self.names)}
        slots = np.array([*(ids.get(value, -1) for value in values), -1])
        #: `[compared groups, slots]`: which of the table's group slots each is made of.
        self.members = (slots == np.arange(len(ids))[:, None]).astype(float)

        if limit.ratio is not None and favourable is None:
            raise InputError(
                "A ratio compares the rates of the favourable outcome. Name it as `favourable`: "
                "--data.favourable=VALUE, or in `audit`, --favourable VALUE."
            )
        one_class = favourable is not None and (limit.ratio is not None or limit.criterion == "equal_opportunity")
        counted = [favourable or 0] if one_class else [1] if num_classes == 2 else range(num_classes)
        #: Each compared rate, with the class that it counts against the rest.
        self.parts = [(RATES[part], index) for part in GAPS[CRITERIA[limit.criterion]] for index in counted]
        sides = [(np.arange(num_classes) == index).astype(int) for _, index in self.parts]
        masks = [
            [np.array(mask)[np.ix_(side, side)] for mask in (rate.hits, rate.given)]
            for (rate, _), side in zip(self.parts, sides, strict=True)
        ]
        #: `[rates, label, prediction]`: the cells of each rate's numerator, and of its denominator.
        self.hits, self.given = np.array(masks, dtype=float).swapaxes(0, 1)

    def total(self, mask: NDArray, table: NDArray) -> NDArray:
        """Sum `hits` or `given` over `[..., levels, slots, label, prediction]`, to `[..., levels, rates, groups]`."""
        if self.limit.within is None and table.shape[-4] > 1:
            table = table.sum(-4, keepdims=True)
        by_slot = table.reshape(*table.shape[:-2], -1) @ mask.reshape(len(mask), -1).T
        return by_slot.swapaxes(-1, -2) @ self.members.T

    def measure(self, counts: CountTable) -> Measured:
        if self.limit.criterion == "independence":
            # A selection rate needs no labels.
            sums, masks = counts.decisions[1:, ..., None, :], (self.hits[:, :1], self.given[:, :1])
        else:
            sums, masks = counts.sums[1:], (self.hits, self.given)
        hits, given = (self.total(mask, sums) for mask in masks)
        return Measured(ratio(hits[0], given[0]), effective_rows(hits, given))


def _values_of(grouping: Grouping, column: str) -> tuple[str, ...]:
    """Each group's value in one of the sensitive columns."""
    columns = [normalise(name) for name in grouping.columns]
    if normalise(column) not in columns:
        raise InputError(f"A limit is over {column!r}, and the sensitive columns are {listed(grouping.columns)}.")
    return tuple(member[columns.index(normalise(column))] for member in grouping.members)
