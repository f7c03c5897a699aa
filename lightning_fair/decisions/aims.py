"""What the search for a rule must achieve, as penalties on a smooth count table whose cells sum to 1."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from lightning_fair.constraints.scope import Scope, table_slopes
from lightning_fair.metrics import counts
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.intervals import TAIL
from lightning_fair.metrics.limits import Comparison, Measured

#: A miss of this size costs the full price for each further unit, and a smaller one costs in proportion.
RAMP = 0.02
#: The most that closing a gap may cost, in wrong decisions for each row of the smaller group that it moves. It keeps
#: a few rows, whose gap is mostly noise, from wrecking everyone's model.
LARGEST_PRICE = 16.0
#: The most accuracy that is paid for each unit of gap, to come within a limit and to go further inside it. On five
#: real tasks, a margin's price of 0.5 let more runs over the limit, and one of 2 no fewer.
PRICE_OF_LIMIT, PRICE_OF_MARGIN = 8.0, 1.0
#: In standard errors: room for the difference between smooth and hard decisions.
CUSHION = 0.08
#: The last of the risk above what equal rates would leave costs far more accuracy than it is worth.
SPARE = 1.5
#: The groups whose own selection rates have a floor.
MOST_FLOORED_GROUPS = 20


class Aim(ABC):
    """Some figures of the table that must each stay at or below 0, with their multipliers."""

    #: For each figure: what is added to it, the multiplier in the figure's own units, and the highest price.
    _margin: NDArray
    _raised: NDArray | float = 0.0
    _price: NDArray | float

    @abstractmethod
    def take_aim(self, hard: CountTable, smooth: NDArray) -> None:
        """Set the margins, from the hard and the smooth decisions of one rule."""

    @abstractmethod
    def _figures(self, table: NDArray) -> NDArray: ...

    @abstractmethod
    def _slopes(self, prices: NDArray) -> NDArray:
        """The slope in the table of the latest figures, each weighted by its price."""

    def _misses(self, table: NDArray) -> NDArray:
        return np.fmax(self._figures(table) + self._margin + self._raised, 0)

    def penalty(self, table: NDArray) -> tuple[float, NDArray]:
        """Huber's loss on the misses, and its slope in the table."""
        misses = self._misses(table)
        within = np.minimum(misses, RAMP)
        prices = self._price * within / RAMP
        return float((prices * (misses - within / 2)).sum()), self._slopes(prices)

    def raise_prices(self, table: NDArray) -> None:
        self._raised = np.minimum(self._misses(table), RAMP)


class LimitAim(Aim):
    """Each pair of groups keeps a margin of some standard errors, or where there is no room for that, equal rates."""

    def __init__(self, comparison: Comparison, confidence: float) -> None:
        self._comparison, self._limit, self._risk = comparison, comparison.limit, 1 - confidence
        self._errors_inside = float(ndtri(confidence)) + CUSHION
        #: The risk that the search goes for, which is higher where even equal rates would leave more.
        self._reachable: float | None = None

    def is_within(self, hard: CountTable) -> bool:
        return not (self._comparison.measure(hard).excess(self._limit) > 1e-12).any()

    def is_sure(self, hard: CountTable) -> bool:
        return self.is_within(hard) and (
            self._risk >= 0.5 or self._chance(self._comparison.measure(hard)) <= (self._reachable or self._risk)
        )

    def is_settled(self, hard: CountTable) -> bool:
        """Whether another round could neither make the limit surer nor use up room that is left."""
        misses = self._errors_short(self._comparison.measure(hard))
        is_close = misses.max() < 3 * CUSHION and misses[np.asarray(self._raised) > 0].min(initial=0) > -3 * CUSHION
        return bool(is_close) and self.is_sure(hard)

    def leaves_only_noise(self, hard: CountTable) -> bool:
        """Whether the gap is within a limit that the rows could never show, so that more rounds would fit noise."""
        return (self._reachable or 0) > max(TAIL, self._risk) and self.is_within(hard)

    def take_aim(self, hard: CountTable, smooth: NDArray) -> None:
        measured = self._comparison.measure(hard)
        slope, allowance = self._limit.line
        if self._reachable is None:
            least = self._least_chance(measured)
            # A verdict of met is worth going for wherever it is in reach.
            self._reachable = max(self._risk, min(SPARE * least, TAIL if least < 0.9 * TAIL else np.inf))
        elif self._reachable < 0.5:
            # Several pairs near their margins add up to more risk than one. A pair that is merely short of its
            # margin needs no wider one: its multiplier will bring it there.
            shortfall = ndtri(min(self._chance(measured), 0.5)) - ndtri(self._reachable)
            shortfall -= max(self._errors_short(measured).max() - CUSHION, 0)
            self._errors_inside += float(np.clip(shortfall, 0, 3 * CUSHION))
        errors = measured.errors(slope)
        self._margin = self._wanted(measured, errors) + measured.excess(self._limit) - self._figures(smooth)
        smaller = np.minimum(self._given[..., None], self._given[..., None, :])
        # A gap that is measured closely beside its limit is real, and worth more.
        sureness = np.clip((counts.ratio(allowance + (1 - slope) / 2, errors)) ** 2, 1, 8)
        self._price = np.nan_to_num(LARGEST_PRICE * smaller * sureness).clip(
            max=PRICE_OF_LIMIT if self._risk >= 0.5 else PRICE_OF_MARGIN
        )

    def _wanted(self, measured: Measured, errors: NDArray) -> NDArray:
        slope, allowance = self._limit.line
        room = allowance + (1 - slope) * (measured.rates[..., None] + measured.rates[..., None, :]) / 2
        return np.minimum(self._errors_inside * errors, room)

    def _errors_short(self, measured: Measured) -> NDArray:
        """By how many standard errors each pair misses its margin."""
        errors = measured.errors(self._limit.line[0])
        return np.nan_to_num((measured.excess(self._limit) + self._wanted(measured, errors)) / errors)

    def _chance(self, measured: Measured) -> float:
        return measured.chance_over(self._limit, chosen=True)

    def _least_chance(self, measured: Measured) -> float:
        """The chance of a miss that even equal rates would leave."""
        known = np.isfinite(measured.rates)
        overall = counts.ratio(np.nansum(measured.rates * measured.rows, -1), measured.rows.sum(-1))
        return self._chance(Measured(np.where(known, overall[..., None], np.nan), measured.rows))

    def _figures(self, table: NDArray) -> NDArray:
        comparison = self._comparison
        self._given = comparison.total(comparison.given, table)
        self._rates = counts.ratio(comparison.total(comparison.hits, table), self._given)
        return Measured(self._rates, self._given).excess(self._limit)

    def _slopes(self, prices: NDArray) -> NDArray:
        by_rate = self._limit.line[0] * prices.sum(-1) - prices.sum(-2)
        return table_slopes(self._comparison, by_rate / np.maximum(self._given, 1e-12), self._rates)


class Floors(Aim):
    """The model stays useful, since constant decisions would meet any limit, and it keeps its approval rate.

    No floor asks for more than the decisions counted in `free` achieve.
    """

    _price = 4 * LARGEST_PRICE

    def __init__(self, free: CountTable, scope: Scope, approval_rate: float | None) -> None:
        table = free.table / free.table.sum()
        labels = table.sum(2)
        classes = labels.shape[1]
        predicts = np.eye(classes)[:, None, None, :] * np.ones(table.shape)
        # Each is `(cells, least, slack)`: `cells` summed over the table should reach `least`, and must nearly.
        floors = []
        recalls = np.eye(classes) * counts.ratio(1, labels.sum(0)[:, None] * labels.any(0).sum()) * np.ones(table.shape)
        recalls = np.nan_to_num(recalls)
        lead = (recalls * table).sum() - 1 / classes
        floors.append(
            (recalls, 1 / classes + np.clip((counts.USEFUL - 1) / classes, lead / 4, lead / 2) + 0.005, 0.005)
        )
        rows = free.rows.sum((1, 2))[:-1]
        largest = [
            slot
            for slot in np.argsort(-rows)[:MOST_FLOORED_GROUPS]
            if scope.grouping.names[slot] not in scope.uncovered
        ]
        for inside in [np.ones(len(table)), *np.eye(len(table))[largest]]:
            for index in np.argsort(-labels.sum(0))[:2]:
                cells = np.nan_to_num(counts.ratio(predicts[index] * inside[:, None, None], inside @ labels.sum(1)))
                least = min(
                    1.5 * (cells[:, index, index] @ labels[:, index]) / counts.COLLAPSE_FACTOR, (cells * table).sum()
                )
                floors.append((cells, least, least / 3))
        if approval_rate is not None:
            approves = predicts[scope.label.favourable_id]
            reached = (approves * table).sum()
            floors += [(approves, reached, 0.003), (-approves, -reached, 0.003)]
        cells, self._least, self._slack = map(np.array, zip(*floors, strict=True))
        self._cells = cells.reshape(len(cells), -1)
        self._shape = table.shape

    def hold(self, hard: CountTable) -> bool:
        return bool((self._figures(hard.sums[1] / hard.sums[1].sum()) <= self._slack).all())

    def take_aim(self, hard: CountTable, smooth: NDArray) -> None:
        self._margin = self._figures(hard.sums[1] / hard.sums[1].sum()) - self._figures(smooth)

    def _figures(self, table: NDArray) -> NDArray:
        return self._least - self._cells @ table.sum(0).ravel()

    def _slopes(self, prices: NDArray) -> NDArray:
        return -(prices @ self._cells).reshape(self._shape)
