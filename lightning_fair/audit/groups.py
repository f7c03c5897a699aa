"""The per-group entries of the record. Each function gives one dict per slot of the count table."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_fair.audit.rates import DENOMINATORS, Overview, Rates
from lightning_fair.audit.tally import Tally
from lightning_fair.metrics.comparisons import RISK_MEASURES, mean_of_defined, risk_measures, slot_summaries
from lightning_fair.metrics.counts import RATES, ratio
from lightning_fair.metrics.scores import ROC_GRID, calibration_figures

Entry = dict[str, Any]

#: A calibration bin with fewer rows is not stored: its mean is noise, and close to one person's score.
FEWEST_BIN_ROWS = 10

_ERROR_FIGURES = ("accuracy", "f_score", "true_positive_rate", "false_positive_rate")
_WHY_UNDEFINED = {name: f"the group has no {rows}" for name, rows in DENOMINATORS.items()} | {
    "f_score": "the group has no positive label and no positive prediction",
    "auc": "the group's rows all have the same label",
    "risk_difference": "the reference has no rows",
    "risk_ratio": "nobody in the reference is denied",
    "relative_chance": "everybody in the reference is denied",
    "odds_ratio": "nobody in the reference is denied, or everybody in the group is",
}
_BLANK = dict.fromkeys(
    [
        *("rows", "labelled_rows", "accuracy", "f_score", *DENOMINATORS, "intervals", "denial_rate", *RISK_MEASURES),
        *("auc", "roc", "calibration_error", "brier_score", "calibration"),
    ]
)


def by_row(columns: dict[str, NDArray]) -> list[Entry]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, values, strict=True)) for values in rows]


def _with_reasons(entry: Entry, group: Entry, overview: Overview) -> Entry:
    def why(name: str) -> str:
        if not group["rows"]:
            return _WHY_UNDEFINED["selection_rate"]
        if overview.why_no_errors and name in _ERROR_FIGURES:
            return overview.why_no_errors
        if not group["labelled_rows"] and name not in RISK_MEASURES:
            return "the group has no rows with a label"
        return _WHY_UNDEFINED.get(name, "the group's rows have no weight")

    undefined = [name for name, value in entry.items() if isinstance(value, float) and math.isnan(value)]
    return entry | {"undefined": {name: why(name) for name in undefined}}


def _rates(overview: Overview, index: int) -> list[Entry]:
    """One class's five rates, with their counts and intervals."""
    values, intervals = {}, {}
    for part, rate in RATES.items():
        own = Rates(*(array[index] for array in overview.rates[part]))
        low, high = own.interval()
        values[rate.name] = own.values
        intervals[rate.name] = by_row({"count": own.hits, "of": own.given, "low": low, "high": high})
    return [
        entry | {"intervals": {name: each[slot] for name, each in intervals.items()}}
        for slot, entry in enumerate(by_row(values))
    ]


def ranking(tally: Tally) -> tuple[float, list[Entry]]:
    """The AUC of all rows, and each slot's AUC and ROC curve, averaged over the classes that it has."""
    overall, areas, heights = [], [], np.zeros((len(tally.grouping.names) + 1, len(ROC_GRID)))
    for order in tally.orders:
        ordered = order.sorted_rows()
        area, curves = ordered.curves()
        overall.append(ordered.curves(by_slot=False)[0][0])
        areas.append(area)
        heights += np.nan_to_num(curves)
    curves = ratio(heights, np.isfinite(areas).sum(0)[:, None]).round(4)
    entries = by_row({"auc": mean_of_defined(np.array(areas)), "roc": curves})
    return float(mean_of_defined(np.array(overall))), [e | {"roc": None} if np.isnan(e["auc"]) else e for e in entries]


def calibration(table: NDArray) -> list[Entry]:
    entries = by_row(calibration_figures(table))
    for entry, sums in zip(entries, table.swapaxes(0, 1), strict=True):
        rows, weight, stated, outcome, _ = sums[:, (sums[0] >= FEWEST_BIN_ROWS) & (sums[1] > 0)]
        entry["calibration"] = {"rows": rows.astype(int), "predicted": stated / weight, "observed": outcome / weight}
    return entries


def risks(overview: Overview, favourable: int, reference: int | None) -> list[Entry]:
    # The rows with no group are compared with nobody.
    return [*by_row(risk_measures(overview.decisions[1], favourable, reference)), {}]


def slot_entries(overview: Overview, classes: dict[int, str], extras: Sequence[list[Entry]]) -> list[Entry]:
    """Every figure of every slot, with None for those that `extras` lack.

    Args:
        overview: The counts.
        classes: The names, by id, of the classes that get rates of their own. Empty if there are only two.
        extras: More figures for each slot.
    """
    sizes = {"rows": overview.decisions[0].sum(1), "labelled_rows": overview.rows.sum((1, 2))}
    basics = by_row(slot_summaries(overview.table) | {name: rows.astype(int) for name, rows in sizes.items()})
    if classes:
        by_slot = zip(basics, *(_rates(overview, index) for index in classes), strict=True)
        rates = [
            {"classes": dict(zip(classes.values(), (_with_reasons(e, group, overview) for e in own), strict=True))}
            for group, *own in by_slot
        ]
    else:
        rates = _rates(overview, 0)
    return [
        _with_reasons(_BLANK | {name: value for part in own for name, value in part.items()}, own[0], overview)
        for own in zip(basics, rates, *extras, strict=True)
    ]
