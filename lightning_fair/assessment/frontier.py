"""What other limits would cost: the rules that one fit gives at each of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.audit import Tally
from lightning_fair.audit.judging import judge
from lightning_fair.constraints import GapConstraint
from lightning_fair.decisions.fitting import RuleFitter
from lightning_fair.decisions.proxy_fitting import targets_of
from lightning_fair.metrics import counts
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.intervals import rate_interval
from lightning_fair.metrics.scores import auc

#: From the loosest to the tightest.
STEPS = {"gap": (0.3, 0.2, 0.15, 0.1, 0.075, 0.05, 0.03, 0.02, 0.01), "ratio": (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)}
STATUSES = ("met", "inconclusive", "not met")
#: With more groups times classes, each point takes seconds.
MOST_RATES = 64


def frontier(fitter: RuleFitter, logits: NDArray, values: Sequence[float] | None = None) -> list[dict[str, Any]]:
    """The free model, then a row for each value of the first limit. Limits equal to it move with it."""
    scope = fitter.scope
    constraints = fitter.constraints or [GapConstraint()]
    limit, search = constraints[0].as_limit(), fitter.search(logits, *fitter.without_limits(logits))
    moving = [one.as_limit() for one in constraints if one.as_limit().line == limit.line]
    groups = len(scope.compare(limit).names)
    if groups < 2:
        return []
    is_affordable = groups * len(scope.label.classes) * (len(scope.levels) or 1) <= MOST_RATES
    if values is None:
        values = STEPS[limit.kind] if is_affordable and fitter.utility.threshold != "fixed" else ()
    own = [limit.value] if fitter.constraints and fitter.utility.threshold != "fixed" else []

    def row(value: float | None, table: CountTable) -> dict[str, Any]:
        tally = Tally(scope.label, scope.grouping, levels=scope.levels)
        tally.counts = table
        every = [
            judge(tally, one if value is None else one.at(value), scope.label.favourable_id, True, scope.uncovered)
            for one in moving
        ]
        side = 1 if limit.kind == "gap" else -1
        judged = max(every, key=lambda one: (STATUSES.index(one["status"]), side * (one["value"] or 0)))
        accuracy, rows = counts.accuracy(table.table), table.sums[1].sum() ** 2 / table.sums[2].sum()
        low, high = rate_interval(accuracy * rows, rows)
        return {
            **{"limit": value, "kind": limit.kind, "criterion": limit.criterion},
            **{"accuracy": float(accuracy), "accuracy_low": low.item(), "accuracy_high": high.item()},
            **{
                "balanced_accuracy": float(counts.balanced_accuracy(table.table)),
                "cost": fitter.utility.cost(table.table),
            },
            **{name: judged[name] for name in ("value", "low", "high")},
            "status": "collapsed"
            if counts.collapsed(table.table)
            else "no limit"
            if value is None
            else judged["status"],
            "chosen": value in own if own else value is None,
        }

    rows = [row(None, search.free)]
    for value in sorted({*values, *own}, reverse=limit.kind == "gap"):
        setting: Any = {"limit" if limit.kind == "gap" else "ratio": value}
        changed = [replace(one, **setting) if one.as_limit() in moving else one for one in constraints]
        solution = search.solve(changed, always=fitter.utility.threshold == "per_group")
        # A limit that costs nothing would only repeat the free model.
        if solution.weights.any() or value in own:
            rows.append(row(value, solution.counts))
    return rows


def frontier_csv(rows: Sequence[dict[str, Any]]) -> str:
    return pd.DataFrame(rows).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def group_auc(fitter: RuleFitter) -> dict[str, float]:
    """How well the inputs tell each group from the rest, on held-out rows. 0.5 is not at all."""
    if fitter.proxies is None:
        return {}
    inside, counted = (part.numpy() for part in targets_of(fitter.heads, fitter.rows))
    found: dict[str, float] = {}
    # Heads come largest first, so each group gets its best measured one.
    for index, head in enumerate(fitter.heads):
        if head.name not in found:
            own = counted[:, index]
            found[head.name] = auc(
                fitter.chances.numpy()[own, index], inside[own, index].astype(int), np.zeros(own.sum(), int), 1
            )[0]
    return found
