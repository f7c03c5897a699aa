"""One limit against the rows: met, not met or inconclusive."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lightning_fair.audit.rates import DENOMINATORS, why_errors_are_unknown
from lightning_fair.audit.tally import Tally
from lightning_fair.metrics.counts import exceeds, extremes, ratio
from lightning_fair.metrics.intervals import TAIL
from lightning_fair.metrics.limits import Comparison, Limit, Measured, refuse_ratio_as_gap

Limits = Mapping[str, float] | Sequence[Limit]


def as_limits(limits: Limits | None, ratio_option: str = "ratio") -> list[Limit]:
    """A mapping holds a user's gap limits by criterion."""
    if not isinstance(limits, Mapping):
        return list(limits or ())
    for gap in limits.values():
        refuse_ratio_as_gap(gap, ratio_option)
    return [Limit(criterion, gap) for criterion, gap in limits.items()]


def _why_undefined(tally: Tally, comparison: Comparison, measured: Measured) -> str | None:
    if np.count_nonzero(comparison.members @ tally.counts.decisions[1].sum((0, 2))) < 2:
        return "fewer than two groups have rows"
    if comparison.limit.criterion in ("separation", "equal_opportunity") and (
        why := why_errors_are_unknown(tally.counts)
    ):
        return why
    comparable = (np.isfinite(measured.rates).sum(-1) >= 2).any(0)
    compared = {rate.name for (rate, _), can in zip(comparison.parts, comparable, strict=True) if can}
    place = f" at any one value of {comparison.limit.within}" if comparison.limit.within else ""
    for rate, _ in comparison.parts:
        if rate.name not in compared:
            return f"fewer than two groups have {DENOMINATORS[rate.name]}{place}"
    if comparison.limit.ratio is not None and not (measured.rates > 0).any():
        return "every group's rate is 0"
    return None


def _ends(tally: Tally, comparison: Comparison, measured: Measured) -> dict[str, Any]:
    """Where the groups are furthest apart."""
    lowest, highest = extremes(measured.rates)
    spreads = highest - lowest if comparison.limit.ratio is None else -ratio(lowest, highest)
    level, part = np.unravel_index(np.nan_to_num(spreads, nan=-2).argmax(), spreads.shape)
    (rate, counted), rates = comparison.parts[part], measured.rates[level, part]
    return {
        "rate": rate.name,
        "class": tally.label.classes[counted],
        "level": tally.levels[level] if comparison.limit.within and tally.levels else None,
        "lowest": comparison.names[np.nanargmin(rates)],
        "highest": comparison.names[np.nanargmax(rates)],
        "lowest_rate": lowest[level, part],
        "highest_rate": highest[level, part],
    }


def _rounded_up(rows: float) -> int:
    step = 10 ** max(0, math.floor(math.log10(rows)) - 1)
    return math.ceil(rows / step) * step


def judge(
    tally: Tally, limit: Limit, favourable: int | None, chosen: bool, uncovered: Collection[str]
) -> dict[str, Any]:
    """An entry of `verdict.limits`.

    The limit is met if the evidence shows it for every group that it covers, and each of them has someone who is
    selected. It is not met if the measured figure is past it or is undefined. Anything else is inconclusive.
    """
    num_classes = len(tally.label.classes)
    comparison = Comparison(limit, tally.grouping, num_classes, favourable, uncovered)
    measured, names = comparison.measure(tally.counts), np.array(comparison.names, dtype=object)
    everyone = Comparison(limit, tally.grouping, num_classes, favourable).names if uncovered else ()
    entry: dict[str, Any] = {
        "criterion": limit.criterion,
        "kind": limit.kind,
        "limit": limit.value,
        "over": limit.over,
        "within": limit.within,
        "status": "not met",
        "met": False,
        "interval_within": False,
        "reason": _why_undefined(tally, comparison, measured),
        "uncovered": [name for name in everyone if name in uncovered],
        "left_out": [],
        "nobody_selected": [],
        "too_small": {},
    }
    entry |= dict.fromkeys(("value", "low", "high", "rate", "class", "level"))
    entry |= dict.fromkeys(("lowest", "highest", "lowest_rate", "highest_rate"))
    if entry["reason"]:
        return entry

    interval = measured.interval(limit, chosen)
    defined = np.isfinite(measured.rates).any(0)
    entry |= interval._asdict() | _ends(tally, comparison, measured)
    entry["left_out"] = list(names[~defined[defined.sum(1) >= 2].all(0)])
    decisions = comparison.members @ tally.counts.decisions[0].sum(0)
    if favourable is not None or num_classes == 2:
        entry["nobody_selected"] = list(
            names[decisions.any(1) & (decisions[:, 1 if favourable is None else favourable] == 0)]
        )
    if exceeds(interval.value, limit.value) if limit.ratio is None else exceeds(limit.value, interval.value):
        return entry

    entry["interval_within"] = measured.chance_over(limit, chosen) <= TAIL
    entry["met"] = entry["interval_within"] and not entry["left_out"] and not entry["nobody_selected"]
    if not entry["interval_within"] and (growth := measured.growth_needed(limit, chosen)) is not None:
        more = (growth - 1) * decisions.sum(1)
        entry["too_small"] = {names[index]: _rounded_up(more[index]) for index in np.argsort(-more) if more[index] > 0}
    return entry | {"status": "met" if entry["met"] else "inconclusive"}
