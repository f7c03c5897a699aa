"""The per-group entries of the record. Each function gives one dict per slot of the count table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_fair.audit.tally import Tally
from lightning_fair.metrics.comparisons import RISK_MEASURES, risk_measures, slot_summaries
from lightning_fair.metrics.counts import RATES, rate_counts, ratio
from lightning_fair.metrics.intervals import rate_interval
from lightning_fair.metrics.scores import RocCurve, calibration_figures, mean_area

Entry = dict[str, Any]

#: The false positive rates at which a ROC curve is stored, so that the record does not grow with the rows.
ROC_GRID = np.linspace(0, 1, 101)
#: A calibration bin with fewer rows is not stored: its mean is noise, and close to one person's score.
FEWEST_BIN_ROWS = 10

#: The rows that each rate is a share of.
DENOMINATORS = {
    "selection_rate": "rows",
    "false_positive_rate": "rows with a negative label",
    "true_positive_rate": "rows with a positive label",
    "false_omission_rate": "rows with a negative prediction",
    "precision": "rows with a positive prediction",
}
_WHY_UNDEFINED = {name: f"the group has no {rows}" for name, rows in DENOMINATORS.items()} | {
    "f_score": "the group has no positive label and no positive prediction",
    "auc": "the group's rows all have the same label",
    "risk_difference": "the reference has no rows",
    "risk_ratio": "nobody in the reference is denied",
    "relative_chance": "everybody in the reference is denied",
    "odds_ratio": "nobody in the reference is denied, or everybody in the group is",
}


def _by_slot(columns: dict[str, NDArray]) -> list[Entry]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _with_reasons(entry: Entry) -> Entry:
    undefined = [name for name, value in entry.items() if isinstance(value, float) and np.isnan(value)]
    empty = entry.get("rows") == 0
    reasons = {name: _WHY_UNDEFINED["selection_rate" if empty else name] for name in undefined}
    return entry | {"undefined": reasons}


def _rates(table: NDArray) -> list[list[Entry]]:
    """`[class][slot]`: the five rates, with their counts and intervals."""
    hits, rows = np.array([rate_counts(table, rate) for rate in RATES.values()]).transpose(1, 2, 3, 0)
    values, (low, high) = ratio(hits, rows), rate_interval(hits, rows)
    names = [rate.name for rate in RATES.values()]

    def entry(at: tuple[int, int]) -> Entry:
        intervals = _by_slot({"count": hits[at], "of": rows[at], "low": low[at], "high": high[at]})
        return dict(zip(names, values[at], strict=True)) | {"intervals": dict(zip(names, intervals, strict=True))}

    return [[entry((index, slot)) for slot in range(len(table))] for index in range(len(hits))]


def _mean_roc(curves: tuple[RocCurve, ...]) -> NDArray | None:
    heights = [np.interp(ROC_GRID, *curve) for curve in curves if curve is not None]
    return np.mean(heights, axis=0).round(4) if heights else None


def _ranking(tally: Tally) -> list[Entry]:
    curves = [ranks.curves() for ranks in tally.ranks]
    by_slot = zip(mean_area(curves), zip(*curves, strict=True), strict=True)
    return [{"auc": area, "roc": _mean_roc(own)} for area, own in by_slot]


def _calibration(table: NDArray) -> list[Entry]:
    entries = _by_slot(calibration_figures(table))
    for entry, sums in zip(entries, table.swapaxes(0, 1), strict=True):
        rows, stated, outcome, _ = sums[:, sums[0] >= FEWEST_BIN_ROWS]
        entry["calibration"] = {
            "rows": rows.astype(int),
            "predicted": stated / rows,
            "observed": outcome / rows,
        }
    return entries


def slot_entries(tally: Tally, favourable: int | None, reference: int | None, skipped: Entry) -> list[Entry]:
    """Every figure of every slot. Those that `skipped` names are None throughout."""
    table, classes = tally.table, tally.label.classes
    rates = _rates(table)
    parts = [_by_slot(slot_summaries(table))]
    if len(classes) == 2:
        parts.append(rates[0])
    else:
        by_class = [dict(zip(classes, map(_with_reasons, own), strict=True)) for own in zip(*rates, strict=True)]
        parts.append([{"classes": each} for each in by_class])
    if favourable is not None:
        # The rows with no group are compared with nobody.
        parts.append([*_by_slot(risk_measures(table, favourable, reference)), {}])
    if "auc" not in skipped:
        parts.append(_ranking(tally))
    if "calibration" not in skipped:
        parts.append(_calibration(tally.calibration))
    blank = dict.fromkeys(
        [
            *("rows", "accuracy", "f_score", *DENOMINATORS, "intervals", "denial_rate", *RISK_MEASURES),
            *("auc", "roc", "calibration_error", "brier_score", "calibration"),
        ]
    )
    return [
        _with_reasons(blank | {name: value for part in own for name, value in part.items()})
        for own in zip(*parts, strict=True)
    ]
