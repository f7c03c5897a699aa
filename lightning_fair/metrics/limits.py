"""What a limit compares, and how sure some rows are that it holds on others."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from lightning_fair.errors import InputError, listed, require_between, require_choice
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.counts import CRITERIA, GAPS, RATES, ratio
from lightning_fair.metrics.intervals import TAIL, rate_interval
from lightning_fair.schema import Grouping, normalise


@dataclass(frozen=True)
class Limit:
    """The largest `gap` or the smallest `ratio` between groups' rates.

    Args:
        criterion: A key of `CRITERIA`.
        gap: The most that two groups' rates may differ by.
        ratio: In place of `gap`, the least that one group's rate may be as a share of another's.
        over: One sensitive column, whose values are compared. By default, the groups are.
        within: A column within each of whose values the limit holds.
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
        low, high = rate_interval(np.nan_to_num(self.rates) * self.rows, self.rows)
        errors = np.hypot(slope * (high - self.rates)[..., None], (self.rates - low)[..., None, :]) / -ndtri(TAIL)
        return np.where(np.eye(self.rates.shape[-1], dtype=bool), np.nan, errors)

    def excess(self, limit: Limit) -> NDArray:
        """`[..., i, j]`: by how much each ordered pair of groups is over the limit."""
        slope, allowance = limit.line
        return slope * self.rates[..., None] - self.rates[..., None, :] - allowance

    def chance_over(self, limit: Limit, chosen: bool) -> float:
        """How likely the limit is to be missed on new rows. It is shown to hold where this is at most `TAIL`.

        For a model fixed beforehand, only the pair that is truly furthest apart can mislead. A rule that was
        `chosen` on these rows has followed the noise of every pair, so all their chances add up.
        """
        chances = np.nan_to_num(ndtr(ratio(self.excess(limit), self.errors(limit.line[0]))))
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
        #: `[compared groups, slots]`: which of the table's group slots each is made of.
        self.members = np.array([[*(value == name for value in values), False] for name in self.names], dtype=float)
        self.members = self.members.reshape(len(self.names), len(values) + 1)

        if limit.ratio is not None and favourable is None:
            raise InputError("A ratio compares the rates of the favourable outcome. Set `favourable` to that class.")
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
        if self.limit.within is None:
            table = table.sum(-4, keepdims=True)
        by_slot = table.reshape(*table.shape[:-2], -1) @ mask.reshape(len(mask), -1).T
        return by_slot.swapaxes(-1, -2) @ self.members.T

    def measure(self, counts: CountTable) -> Measured:
        weight, variance = self.total(self.given, counts.sums[1:])
        return Measured(ratio(self.total(self.hits, counts.sums[1]), weight), np.nan_to_num(ratio(weight**2, variance)))


def _values_of(grouping: Grouping, column: str) -> tuple[str, ...]:
    """Each group's value in one of the sensitive columns."""
    columns = [normalise(name) for name in grouping.columns]
    if normalise(column) not in columns:
        raise InputError(f"A limit is over {column!r}, and the sensitive columns are {listed(grouping.columns)}.")
    return tuple(member[columns.index(normalise(column))] for member in grouping.members)
