"""Figures of the count table beyond its gaps: per-group summaries, gap ratios and the risk measures."""

import numpy as np
from numpy.typing import NDArray

from lightning_fair.metrics.counts import GAPS, RATES, accuracy, against_rest, extremes, group_rates, ratio

RISK_MEASURES = ("risk_difference", "risk_ratio", "relative_chance", "odds_ratio")


def mean_of_defined(values: NDArray) -> NDArray:
    """The mean over the first axis, leaving out NaN."""
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(0))


def slot_summaries(table: NDArray) -> dict[str, NDArray]:
    """Rows, accuracy and F1, each `[slots]`. With more than two classes F1 is the macro average."""
    cells = against_rest(table)
    found, mistakes = cells[..., 1, 1], cells[..., 0, 1] + cells[..., 1, 0]
    return {
        "rows": table.sum((1, 2)),
        "accuracy": accuracy(table[:, None]),
        "f_score": mean_of_defined(ratio(2 * found, 2 * found + mistakes)),
    }


def lowest_over_highest(rates: NDArray) -> NDArray:
    """Of `[parts, ..., classes, groups]`, the smallest over the largest group rate, for the worst part and class."""
    return np.fmin.reduce(ratio(*extremes(rates)).min(0), axis=-1)


def gap_ratio(table: NDArray, name: str) -> NDArray:
    """1 is parity."""
    return lowest_over_highest(np.array([group_rates(table, RATES[part]) for part in GAPS[name]]))


def risk_measures(decisions: NDArray, favourable: int = 1, reference: int | None = None) -> dict[str, NDArray]:
    """Compare each group's denial rate `p1` with a reference rate `p2`. Each figure is `[groups]`.

    The risk difference is `p1 - p2`, the risk ratio `p1 / p2`, the relative chance `(1 - p1) / (1 - p2)`, and
    the odds ratio `p1 (1 - p2) / (p2 (1 - p1))`.

    Args:
        decisions: `[slots, prediction]`, a count table summed over its labels.
        favourable: The class that people want. Any other prediction is a denial.
        reference: The group that gives `p2`. By default, all rows that have a group.
    """
    rows = decisions[:-1].sum(1)
    denied = rows - decisions[:-1, favourable]
    chosen = slice(None) if reference is None else reference
    own, other = ratio(denied, rows), ratio(denied[chosen].sum(), rows[chosen].sum())
    return {
        "denial_rate": own,
        "risk_difference": own - other,
        "risk_ratio": ratio(own, other),
        "relative_chance": ratio(1 - own, 1 - other),
        "odds_ratio": ratio(own * (1 - other), other * (1 - own)),
    }
