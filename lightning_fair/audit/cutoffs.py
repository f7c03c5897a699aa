"""What one cut-off on the score would do, at several heights."""

from collections.abc import Collection
from typing import Any

import numpy as np

from lightning_fair.audit.conditions import round_figures
from lightning_fair.audit.score_order import UNLABELLED
from lightning_fair.audit.tally import Tally
from lightning_fair.metrics import counts

#: The cut-offs are those that about these shares of the rows reach.
SHARES = np.arange(9, 0, -1) / 10


def cutoff_entries(
    tally: Tally, favourable: int | None, uncovered: Collection[str], with_labels: bool
) -> list[dict[str, Any]]:
    """For two classes. A row is predicted positive if its score is at least the `cutoff`."""
    ordered = tally.orders[0].sorted_rows()
    heights = ordered.reaching(SHARES)
    cutoffs = round_figures(heights, np.ptp(heights) / len(SHARES) or np.ptp(ordered.scores))
    reached = np.array([ordered.weight_of(ordered.scores >= cutoff) for cutoff in cutoffs])
    # [cut-off, slot, kind, prediction]
    cells = np.stack([ordered.weight_of(np.ones(len(ordered.scores), dtype=bool)) - reached, reached], axis=-1)
    covered = [*(name not in uncovered for name in tally.grouping.names), True]
    table, decisions = cells[:, :, :UNLABELLED] * with_labels, cells.sum(2)
    rates = counts.ratio(decisions, decisions.sum(-1, keepdims=True))[:, covered][:, :-1]
    lowest, highest = counts.extremes(rates[..., 1 if favourable is None else favourable])
    columns = {
        "cutoff": cutoffs,
        "selection_rate": decisions[..., 1].sum(1) / decisions.sum((1, 2)),
        "accuracy": counts.accuracy(table),
        "balanced_accuracy": counts.balanced_accuracy(table),
        "independence": highest - lowest,
        "separation": counts.gap(table[:, covered], "separation"),
        "impact_ratio": counts.ratio(lowest, np.nan if favourable is None else highest),
    }
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
