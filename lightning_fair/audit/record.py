"""The `audit.json` record: building it from a tally, and reading it back."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lightning_fair.audit.groups import DENOMINATORS, slot_entries
from lightning_fair.audit.tally import Tally
from lightning_fair.audit.verdict import check_limits, verdict
from lightning_fair.errors import InputError, listed
from lightning_fair.files import PathLike
from lightning_fair.metrics import counts
from lightning_fair.metrics.comparisons import gap_ratio
from lightning_fair.metrics.counts import CRITERIA, GAPS, RATES
from lightning_fair.metrics.intervals import gap_interval, rows_needed
from lightning_fair.metrics.neighbours import NEIGHBOURS, consistency_of_points
from lightning_fair.schema import value_key

FORMAT = 1
Record = dict[str, Any]


def plain(value: Any) -> Any:
    """Turn NumPy values into JSON's, with None for NaN and infinities."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _group_id(reference: object, names: Sequence[str]) -> int:
    """Find a group by its name, spelled as loosely as in a file."""
    keys = [value_key(name) for name in names]
    if value_key(reference) not in keys:
        raise InputError(f"Unknown reference group {reference!r}. Choose from {listed(names)}.")
    return keys.index(value_key(reference))


def _gap(tally: Tally, name: str) -> Record:
    table, names = tally.table, tally.grouping.names
    # [part, class, group]
    rates = np.array([counts.group_rates(table, RATES[part]) for part in GAPS[name]])
    comparable = np.isfinite(rates).sum(-1) >= 2
    entry: Record = gap_interval(table, name)._asdict() | {"ratio": gap_ratio(table, name), "left_out": []}
    entry |= dict.fromkeys(("rate", "class", "lowest", "highest", "reason"))
    rates = rates[:, classes := np.flatnonzero(comparable.all(0))]
    if not len(classes):
        lacking = RATES[GAPS[name][comparable.sum(1).argmin()]].name
        if np.count_nonzero(table[:-1].sum((1, 2))) < 2:
            lacking = "selection_rate"
        return entry | {"reason": f"fewer than two groups have {DENOMINATORS[lacking]}"}
    spreads = np.nanmax(rates, axis=-1) - np.nanmin(rates, axis=-1)
    part, worst = np.unravel_index(spreads.argmax(), spreads.shape)
    return entry | {
        "rate": RATES[GAPS[name][part]].name,
        "class": tally.label.classes[classes[worst] if len(tally.label.classes) > 2 else 1],
        "lowest": names[np.nanargmin(rates[part, worst])],
        "highest": names[np.nanargmax(rates[part, worst])],
        "left_out": [names[index] for index in np.flatnonzero(np.isnan(rates).any((0, 1)))],
    }


def _too_small(tally: Tally, limits: Mapping[str, float]) -> Record:
    """The groups that lack rows for independence, separation or a limited gap, with the scarcest rate."""
    gaps = ["independence", "separation", *(CRITERIA[criterion] for criterion in limits)]
    rates = [RATES[part] for name in gaps for part in GAPS[name]]
    needed = np.array([rows_needed(tally.table, rate) for rate in rates])
    return {
        name: {"more_rows": own.max(), "rate": rates[own.argmax()].name}
        for name, own in zip(tally.grouping.names, needed.T, strict=True)
        if own.any()
    }


def _too_small_for_limit(tally: Tally, criterion: str, limit: float) -> dict[str, int]:
    """The groups whose rate chance alone moves by more than the limit, with about how many more rows each needs."""
    needed = np.zeros(len(tally.grouping.names), dtype=np.int64)
    for rate in (RATES[part] for part in GAPS[CRITERIA[criterion]] if limit):
        hits, totals = (part.sum(-1, keepdims=True) for part in counts.rate_counts(tally.table, rate))
        overall = counts.ratio(hits, totals)
        # Enough for a standard error within the limit, and for one row to move the rate by at most half of it.
        enough = np.fmax(overall * (1 - overall) / limit**2, 2 / limit)
        needed = np.maximum(needed, rows_needed(tally.table, rate, enough))
    return {name: int(more) for name, more in zip(tally.grouping.names, needed, strict=True) if more}


def _skipped(tally: Tally, favourable: int | None) -> dict[str, str]:
    """The figures that no group has, with the reasons."""
    skipped = {}
    if len(tally.label.classes) > 2:
        skipped["rates"] = "with more than two classes, each class has rates of its own"
    if favourable is None:
        skipped["risk"] = "with more than two classes, the favourable one must be named"
    if tally.scored_rows < tally.rows:
        reason = "only some rows have scores" if tally.scored_rows else "no scores were given"
        skipped |= {"auc": reason, "calibration": reason}
    elif not tally.scores_are_probabilities:
        skipped["calibration"] = "the scores are not probabilities"
    if tally.featured_rows < tally.rows:
        skipped["consistency"] = "only some rows have features" if tally.featured_rows else "no features were given"
    elif tally.rows <= NEIGHBOURS:
        skipped["consistency"] = f"there are fewer than {NEIGHBOURS + 1} rows"
    return skipped


def _consistency(tally: Tally) -> Record:
    points = tally.points()
    score, searched = consistency_of_points(points), points.decisions.sum()
    sampled = score.sampled or searched < tally.rows
    return score._asdict() | {"sampled": sampled, "neighbours": NEIGHBOURS, "among": searched}


def summarise(
    tally: Tally,
    *,
    limits: Mapping[str, float] | None = None,
    favourable: object = None,
    reference: object = None,
) -> Record:
    """Return the record that `audit.json` holds, as plain data with None for what is undefined.

    Args:
        tally: The rows.
        limits: The largest gap allowed, by criterion, such as `{"independence": 0.02}`.
        favourable: The name of the class that people want. Of two classes, the positive one by default.
        reference: The name of the group that the risk measures compare with. By default, everyone.
    """
    limits = limits or {}
    check_limits(limits)
    if not tally.rows:
        raise InputError("There are no rows to audit.")
    table, classes, names = tally.table, tally.label.classes, tally.grouping.names
    positive = 1 if len(classes) == 2 else None
    wanted = positive if favourable is None else tally.label.class_id(favourable)
    compared = None if reference is None else _group_id(reference, names)
    skipped = _skipped(tally, wanted)
    *groups, no_group = slot_entries(tally, wanted, compared, skipped)
    consistency = None if "consistency" in skipped else _consistency(tally)
    binned = ["auc", "roc"] if tally.binned and "auc" not in skipped else []
    if consistency and consistency["among"] < tally.rows:
        binned.append("consistency")
    by_class = zip(classes, table.sum((0, 2)), table.sum((0, 1)), counts.starved_classes(table), strict=True)
    record = plain(
        {
            "rows": tally.rows,
            "accuracy": counts.accuracy(table),
            "balanced_accuracy": counts.balanced_accuracy(table),
            "collapsed": counts.collapsed(table),
            "label": tally.label.name,
            "sensitive": tally.grouping.columns,
            "positive": None if positive is None else classes[positive],
            "favourable": None if wanted is None else classes[wanted],
            "reference": None if compared is None else names[compared],
            "classes": {
                name: {"labels": labels, "predictions": predictions, "starved": starved}
                for name, labels, predictions, starved in by_class
            },
            "gaps": {name: _gap(tally, name) for name in GAPS},
            "too_small": _too_small(tally, limits),
            "consistency": consistency,
            "binned": binned,
            "undefined": skipped,
            "groups": dict(zip(names, groups, strict=True)),
            "no_group": no_group if no_group["rows"] else None,
        }
    )
    too_small = {criterion: _too_small_for_limit(tally, criterion, limit) for criterion, limit in limits.items()}
    return {"format": FORMAT, "verdict": verdict(record, limits, too_small)} | record


def read_audit(path: PathLike) -> Record:
    """Open an `audit.json` of this version's format or an earlier one."""
    try:
        record = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Run the audit again.") from error
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise InputError(f"{path} is not an audit: it has no format number.")
    if record["format"] > FORMAT:
        raise InputError(
            f"{path} has format {record['format']}, and this version reads up to {FORMAT}. Upgrade lightning_fair."
        )
    if missing := [key for key in ("verdict", "rows", "accuracy", "groups", "gaps") if key not in record]:
        raise InputError(f"{path} is incomplete: it lacks {listed(missing)}. Run the audit again.")
    return record
