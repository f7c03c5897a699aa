"""The record's seven gaps, and the groups that are too small to judge on them."""

from collections.abc import Collection
from typing import Any

import numpy as np

from lightning_fair.audit.rates import DENOMINATORS, Overview
from lightning_fair.audit.tally import Tally
from lightning_fair.metrics.comparisons import lowest_over_highest
from lightning_fair.metrics.counts import GAPS, RATES
from lightning_fair.metrics.intervals import combined_gap, rows_needed


def _why_undefined(overview: Overview, part: str) -> str:
    if np.count_nonzero(overview.decisions[1, :-1].sum(1)) < 2:
        return "fewer than two groups have rows"
    if overview.why_no_errors and (part in GAPS["separation"] or not overview.rows.any()):
        return overview.why_no_errors
    return f"fewer than two groups have {DENOMINATORS[RATES[part].name]}"


def gap_entry(tally: Tally, overview: Overview, name: str, uncovered: Collection[str]) -> dict[str, Any]:
    ids = [index for index, group in enumerate(tally.grouping.names) if group not in uncovered]
    names = [tally.grouping.names[index] for index in ids]
    # [part, class, group]
    rates = np.array([overview.rates[part].values[:, ids] for part in GAPS[name]])
    rows = np.array([overview.rates[part].effective[:, ids] for part in GAPS[name]])
    comparable = np.isfinite(rates).sum(-1) >= 2
    entry = combined_gap(rates, rows)._asdict() | {"ratio": lowest_over_highest(rates), "left_out": []}
    entry |= dict.fromkeys(("rate", "class", "lowest", "highest", "reason"))
    rates = rates[:, classes := np.flatnonzero(comparable.all(0))]
    if not len(classes):
        return entry | {"reason": _why_undefined(overview, GAPS[name][comparable.sum(1).argmin()])}
    spreads = np.nanmax(rates, axis=-1) - np.nanmin(rates, axis=-1)
    part, worst = np.unravel_index(spreads.argmax(), spreads.shape)
    return entry | {
        "rate": RATES[GAPS[name][part]].name,
        "class": tally.label.classes[classes[worst] if len(tally.label.classes) > 2 else 1],
        "lowest": names[np.nanargmin(rates[part, worst])],
        "highest": names[np.nanargmax(rates[part, worst])],
        "left_out": [names[index] for index in np.flatnonzero(np.isnan(rates).any((0, 1)))],
    }


def too_small(tally: Tally, overview: Overview, limited: Collection[str]) -> dict[str, Any]:
    """The groups that lack rows for independence, separation or a limited gap, with the scarcest rate."""
    parts = [part for name in ("independence", "separation", *limited) for part in GAPS[name]]
    rows = overview.decisions[0, :-1].sum(1)
    needed = np.array([rows_needed(overview.rates[part].effective[:, :-1], rows) for part in parts])
    return {
        name: {"more_rows": own.max(), "rate": RATES[parts[own.argmax()]].name}
        for name, own in zip(tally.grouping.names, needed.T, strict=True)
        if own.any()
    }
