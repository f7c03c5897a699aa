"""Tuning the decision threshold of a two-class model on held-out rows."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from lightning_fair.constraints.merit import merit
from lightning_fair.metrics import counts

CANDIDATES = 256
# Per-group thresholds are searched around this many choices of the rates that all groups should share.
ANCHORS = 512


def tune_thresholds(
    logits: NDArray,
    y: NDArray,
    group: NDArray,
    weights: NDArray,
    num_groups: int,
    limits: Mapping[str, float],
    per_group: bool = False,
) -> NDArray:
    """The thresholds on the logit with the highest `merit`: one per group, then one for rows with no group."""
    candidates = _candidates(logits)
    tables, weighted = (_tables_by_threshold(logits, y, group, w, num_groups, candidates) for w in (None, weights))
    # Nearest 0 first, so that a tie changes the model least.
    order = np.abs(candidates).argsort(kind="stable")
    shared = order[_best(tables[order], weighted[order], limits)]
    slots = np.arange(num_groups + 1)
    choices = np.full((1, len(slots)), shared)
    if per_group:
        own = order[_choices_per_group(tables[order], weighted[order], limits)]
        # A group with no held-out rows has nothing to tune on, and rows with no group belong to none.
        tunable = (tables[0].sum((1, 2)) > 0) & (slots < num_groups)
        choices = np.concatenate([choices, np.where(tunable, own, shared)])
    return candidates[choices[_best(tables[choices, slots], weighted[choices, slots], limits)]]


def _best(tables: NDArray, weighted: NDArray, limits: Mapping[str, float]) -> int:
    ranks = merit(tables, limits, weighted)
    if ranks.max() < 0:
        # Nearly constant decisions nearly close any gap. If even they miss, they are not worth their cost.
        by_class = weighted[0].sum((0, 2))
        useful = (counts.accuracy(weighted) >= by_class.max() / by_class.sum()) & ~counts.collapsed(tables)
        ranks = np.where(useful, ranks, -np.inf) if useful.any() else ranks
    return int(ranks.argmax())


def _candidates(logits: NDArray) -> NDArray:
    """0, and cuts spread over the rows. Each lies midway between two logits, so rounding cannot move a row."""
    distinct, rows = np.unique(logits, return_counts=True)
    clear = np.diff(distinct) > 1e-5 * np.maximum(np.abs(distinct[1:]), 1)
    cuts, below = ((distinct[1:] + distinct[:-1]) / 2)[clear], rows.cumsum()[:-1][clear]
    if len(cuts) > CANDIDATES:
        # Denser at both ends, where a rare class is decided.
        wanted = len(logits) * (1 - np.cos(np.linspace(0, np.pi, CANDIDATES))) / 2
        cuts = cuts[np.searchsorted(below, wanted).clip(max=len(cuts) - 1)]
    return np.unique(np.append(cuts, 0).astype(logits.dtype))


def _tables_by_threshold(
    logits: NDArray, y: NDArray, group: NDArray, weights: NDArray | None, num_groups: int, candidates: NDArray
) -> NDArray:
    """`[candidates, groups + 1, label, prediction]`, where class 1 is a logit above the candidate."""
    shape = (len(candidates) + 1, num_groups + 1, 2)
    cells = np.ravel_multi_index((np.searchsorted(candidates, logits), group % (num_groups + 1), y), shape)
    at_most = np.bincount(cells, weights, minlength=np.prod(shape)).reshape(shape).cumsum(0)
    return np.stack([at_most[:-1], at_most[-1] - at_most[:-1]], axis=-1)


def _choices_per_group(tables: NDArray, weighted: NDArray, limits: Mapping[str, float]) -> NDArray:
    """`[anchors, groups + 1]` candidate ids: each group's most accurate threshold near each anchor's rates."""
    correct = np.trace(weighted, axis1=-2, axis2=-1) / weighted[0].sum()
    if not limits:
        return correct.argmax(0)[None]
    parts = [(part, limit) for name, limit in limits.items() for part in counts.GAPS[counts.CRITERIA[name]]]
    rates = np.stack([counts.ratio(*counts.rate_counts(tables, counts.RATES[part]))[:, 0] for part, _ in parts], -1)
    widths = np.array([limit for _, limit in parts])
    anchors = rates[:, :-1].reshape(-1, len(parts))
    anchors = anchors[np.linspace(0, len(anchors) - 1, min(ANCHORS, len(anchors))).astype(int)]
    choices = []
    # An anchor's own rates are tried at the bottom, the middle and the top of the window that a limit allows.
    for centres in (anchors + widths / 2, anchors, anchors - widths / 2):
        for slot in range(rates.shape[1]):
            outside = np.abs(rates[:, slot] - centres[:, None]) - widths / 2
            miss = np.nan_to_num(outside, nan=1.0).max(-1).clip(min=0)
            choices.append((correct[:, slot] - 1e6 * miss).argmax(1))
    return np.reshape(choices, (3, rates.shape[1], -1)).swapaxes(1, 2).reshape(-1, rates.shape[1])
