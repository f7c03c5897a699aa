"""Impact ratios: each group's rate of the favourable outcome over the highest group's.

Sources: the four-fifths rule, 29 CFR 1607.4(D). The table by attribute and the share of scores above the median
follow New York City's Local Law 144.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_fair.audit.groups import by_row
from lightning_fair.audit.rates import Rates
from lightning_fair.audit.tally import Tally
from lightning_fair.metrics.counts import ratio
from lightning_fair.metrics.intervals import ratio_interval, smallest_ratio, widest_gap
from lightning_fair.metrics.limits import Comparison, Limit


def _ratios(names: tuple[str, ...], rates: NDArray, rows: NDArray, covered: NDArray) -> tuple[dict, dict[str, NDArray]]:
    """The smallest ratio with the groups that set it, and each group's own ratio."""
    smallest: dict[str, Any] = smallest_ratio(rates[covered], rows[covered])._asdict()
    if np.isnan(smallest["value"]):
        blank = np.full(len(names), np.nan)
        return smallest | {"lowest": None, "highest": None}, {"ratio": blank, "low": blank, "high": blank}
    compared = np.where(covered, rates, np.nan)
    top = np.nanargmax(compared)
    low, high = ratio_interval(rates, rows, rates[[top]], rows[[top]])
    low[top] = high[top] = np.nan
    ends = {"lowest": names[np.nanargmin(compared)], "highest": names[top]}
    return smallest | ends, {"ratio": rates / rates[top], "low": low, "high": high}


def better_than_median(tally: Tally, favourable: int) -> tuple[float, NDArray]:
    """The median score of all rows, and each slot's weight of rows that score more favourably."""
    two_classes = len(tally.orders) == 1
    ordered = tally.orders[0 if two_classes else favourable].sorted_rows()
    median = ordered.median()
    better = ordered.scores < median if two_classes and favourable == 0 else ordered.scores > median
    return median, ordered.weight_of(better).sum(1)


def impact_table(
    tally: Tally, favourable: int, column: str | None, uncovered: Collection[str], scored: tuple[float, NDArray] | None
) -> dict[str, Any]:
    """By one sensitive column, or by the tally's groups. `scored` is from `better_than_median`."""
    comparison = Comparison(Limit("independence", gap=0, over=column), tally.grouping, 2)
    names, decisions = comparison.names, comparison.members @ tally.counts.decisions.sum(1)
    rates = Rates.of(decisions[..., favourable], decisions.sum(-1))
    covered = np.array([name not in uncovered for name in names])
    smallest, ratios = _ratios(names, rates.values, rates.effective, covered)
    columns = {"rows": rates.given, "favoured": rates.hits, "rate": rates.values} | ratios
    table = {"columns": [column] if column else tally.grouping.columns, "unknown": tally.rows - rates.given.sum()}
    table |= {"decisions": smallest, "scores": None}
    if scored:
        median, better = scored
        weight, variance = decisions[1:].sum(-1)
        shares = ratio(comparison.members @ better, weight).clip(0, 1)
        smallest, ratios = _ratios(names, shares, np.nan_to_num(ratio(weight**2, variance)), covered)
        table["scores"] = smallest | {"median": median}
        columns |= {"score_rate": shares} | {f"score_{key}": values for key, values in ratios.items()}
    return table | {"groups": dict(zip(names, by_row(columns), strict=True))}


def level_entries(tally: Tally, favourable: int | None, uncovered: Collection[str]) -> dict[str, Any]:
    """The independence gap and the impact ratio within each of the tally's levels."""
    covered = [index for index, name in enumerate(tally.grouping.names) if name not in uncovered]
    entries = {}
    for level, sums in zip(tally.levels, tally.counts.decisions.swapaxes(0, 1), strict=False):
        # [sums, class, group]
        decisions = sums[:, covered].swapaxes(1, 2)
        _, _, rates, rows = Rates.of(decisions, decisions.sum(1, keepdims=True))
        counted = slice(1 if len(rates) == 2 else 0, None)
        impact = None if favourable is None else smallest_ratio(rates[favourable], rows[favourable])._asdict()
        gap = widest_gap(rates[counted], rows[counted])._asdict()
        entries[level] = {"rows": int(sums[0].sum()), "independence": gap, "impact_ratio": impact}
    return entries
