"""`audit.json` as a file: plain data, its format number, and the migration of earlier formats."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lightning_fair.errors import InputError, listed
from lightning_fair.files import PathLike, read_bytes

FORMAT = 2
Record = dict[str, Any]
_PLAIN = frozenset({str, int, bool, type(None)})


def plain(value: Any) -> Any:
    """Turn NumPy values into JSON's, with None for NaN and infinities."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    # Most of a record is plain already, and a call for each such item would take most of the time.
    if isinstance(value, list | tuple):
        return [item if type(item) in _PLAIN else plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: item if type(item) in _PLAIN else plain(item) for key, item in value.items()}
    return plain(value.tolist()) if isinstance(value, np.ndarray | np.generic) else value


def _from_format_1(record: Record) -> Record:
    """Keep every stored figure and the verdict as it was given, and fill in what format 2 adds."""
    rows = record["rows"]
    for each in record["classes"].values():
        each |= {"label_share": each["labels"] / rows, "prediction_share": each["predictions"] / rows}
    for group in filter(None, [*record["groups"].values(), record["no_group"]]):
        group["labelled_rows"] = group["rows"]
    blank = dict.fromkeys(
        ("over", "within", "rate", "class", "level", "lowest", "highest", "lowest_rate", "highest_rate")
    )
    record["verdict"]["limits"] = [
        {"kind": "gap", "status": "met" if limit["met"] else "not met", "uncovered": [], "nobody_selected": []}
        | {"too_small": {}}
        | blank
        | limit
        for limit in record["verdict"]["limits"]
    ]
    added: Record = dict.fromkeys(("date", "version", "auc", "impact_ratio", "nearest_limit", "within"))
    added |= {"labelled_rows": rows, "effective_rows": rows, "weighted": False, "chosen": False}
    return (
        added | {"impact": [], "cutoffs": [], "levels": {}, "uncovered": []} | record | {"format": 2, "first_format": 1}
    )


def read_audit(path: PathLike) -> Record:
    """Open an `audit.json` of this version's format or an earlier one, as a record of this version's."""
    try:
        record = json.loads(read_bytes(path))
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Run the audit again.") from error
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise InputError(f"{path} is not an audit: it has no format number.")
    if record["format"] > FORMAT:
        raise InputError(
            f"{path} has format {record['format']}, and this version reads up to {FORMAT}. Upgrade lightning_fair."
        )
    keys = ("verdict", "rows", "accuracy", "classes", "groups", "no_group", "gaps")
    if missing := [key for key in keys if key not in record]:
        raise InputError(f"{path} is incomplete: it lacks {listed(missing)}. Run the audit again.")
    return migrated(record)


def migrated(record: Record) -> Record:
    """A plain copy of a record of any format so far, in this version's."""
    record = plain(record)
    return _from_format_1(record) if record["format"] == 1 else record
