"""The names, numbers and notes that the page and the terminal share."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from lightning_fair.audit.names import readable
from lightning_fair.audit.stored import Record
from lightning_fair.audit.verdict import first_few
from lightning_fair.errors import listed
from lightning_fair.metrics.counts import CRITERIA

UNDEFINED = "n/a"
NO_GROUP_NAME = "(no group)"
STATUSES = {
    "met": "Limit met",
    "inconclusive": "Inconclusive",
    "not met": "Limit not met",
    "collapsed": "Collapsed",
    "no limit": "No limit set",
}
MAIN_RATES = {
    "selection_rate": "Selection rate",
    "true_positive_rate": "True positive rate",
    "false_positive_rate": "False positive rate",
}
SUFFICIENCY_RATES = {"precision": "Precision", "false_omission_rate": "False omission rate"}
RATE_NAMES = MAIN_RATES | SUFFICIENCY_RATES
#: In the order shown. The parts of a combined gap follow it.
GAP_NAMES = {
    "independence": "Independence",
    "separation": "Separation",
    "separation_y1": "True positive rate",
    "separation_y0": "False positive rate",
    "sufficiency": "Sufficiency",
    "sufficiency_yhat1": "Precision",
    "sufficiency_yhat0": "False omission rate",
}
_THRESHOLDS = {"shared": "one tuned threshold", "per_group": "a tuned threshold per group"}
_MOST_NAMED = 6


def number(value: float | None, spec: str = ".3f") -> str:
    return UNDEFINED if value is None else format(value, spec)


def span(interval: Record) -> str:
    if interval["low"] is None:
        return ""
    return f"{interval['low']:.3f} " + ("or more" if interval["high"] is None else f"to {interval['high']:.3f}")


def group_title(record: Record, name: str) -> str:
    """Of a group, or of a value of one of several sensitive columns."""
    if name in record["groups"]:
        return readable(name, record["sensitive"])
    columns = [table["columns"] for table in record["impact"] if name in table["groups"]]
    return readable(name, columns[0]) if len(columns) == 1 else name


def class_title(record: Record, name: str) -> str:
    return readable(name, [record["label"]])


def counts_the_favourable(record: Record) -> bool:
    """If not, a ratio of the rates that the gaps compare would be mistaken for an impact ratio."""
    return record["favourable"] in (None, record["positive"])


def limits_by_gap(record: Record) -> dict[str, Record]:
    """The limits that bound one of the record's gaps just as it is."""
    return {
        CRITERIA[limit["criterion"]]: limit
        for limit in record["verdict"]["limits"]
        if (limit["kind"], limit["over"], limit["within"]) == ("gap", None, None)
        and (limit["criterion"] != "equal_opportunity" or counts_the_favourable(record))
    }


def impact_as_judged(record: Record) -> Record:
    """The limit on the impact ratio if there is one, as its interval allows for a rule fitted on these rows."""
    for limit in record["verdict"]["limits"]:
        if (limit["kind"], limit["criterion"], limit["over"], limit["within"]) == ("ratio", "independence", None, None):
            return limit
    return record["impact_ratio"]


def known_rates(record: Record, rates: dict[str, str], counted: str) -> dict[str, str]:
    """The headers of those rates that the labels allow. A selection rate is named by the class that it counts."""
    unknown = [] if record["accuracy"] is not None else ["true_positive_rate", "false_positive_rate"]
    unknown += [] if record["labelled_rows"] else list(SUFFICIENCY_RATES)
    titles = rates | ({"selection_rate": f"Predicted {counted}"} if "selection_rate" in rates else {})
    return {key: title for key, title in titles.items() if key not in unknown}


def known_gaps(record: Record) -> dict[str, str]:
    return GAP_NAMES if record["labelled_rows"] else {"independence": GAP_NAMES["independence"]}


def quality_columns(record: Record) -> dict[str, str]:
    columns = {} if record["accuracy"] is None else {"accuracy": "Accuracy", "f_score": "F-score"}
    if "auc" not in record["undefined"]:
        columns["auc"] = "AUC"
    if "calibration" not in record["undefined"]:
        columns |= {"calibration_error": "Calibration error", "brier_score": "Brier score"}
    return columns


def subject(record: Record) -> str:
    """What was audited, in a line."""
    roles = ", ".join(f"{role}: {record[role]}" for role in ("positive", "favourable") if record[role] is not None)
    split = f" {run['split']}" if (run := record.get("run")) else ""
    rows = f"{record['rows']:,}{' weighted' * record['weighted']}{split} rows"
    return f"{record['label']}{roles and f' ({roles})'} by {' and '.join(record['sensitive'])}, on {rows}"


def setting(record: Record, key: str) -> Any:
    """A run keeps `file`, `inputs` and `rule` with its other settings; an audit of a table has them at the top."""
    return (record.get("run") or {}).get(key, record.get(key))


def run_facts(record: Record) -> list[str]:
    if not (run := record.get("run")):
        return []
    facts = [
        run.get("file") or run["data"],
        f"{run['network']} network",
        f"{run['adversary']} at radius {run['radius']:g}" if run["adversary"] else "no adversary",
        None if run.get("kept_epoch") is None else f"epoch {run['kept_epoch']} kept",
        _THRESHOLDS.get(run.get("thresholds")),
    ]
    return [fact for fact in facts if fact]


def provenance(record: Record) -> dict[str, str]:
    """What a reviewer needs to repeat the audit."""
    inputs, run = setting(record, "inputs"), record.get("run") or {}
    effective = round(record["effective_rows"])
    facts = {
        "File": setting(record, "file") or run.get("data"),
        "Rows": f"{record['rows']:,}" + f", worth {effective:,} independent ones" * (effective != record["rows"]),
        "Weights": record.get("weight"),
        "Persons": record.get("person"),
        "Inputs": ", ".join(inputs) if inputs else None,
        "Decision rule": setting(record, "rule"),
        "Seed": run.get("seed"),
        "Date": record["date"],
        "Version": record["version"] and f"lightning_fair {record['version']}",
        "Run folder": run.get("folder"),
    }
    return {name: str(fact) for name, fact in facts.items() if fact is not None}


def baseline(record: Record) -> Record | None:
    """The decisions that the shipped ones are set beside."""
    free = ({"name": "no limit"} | point for point in record.get("frontier") or [] if point["limit"] is None)
    return record.get("free") or next(free, None)


def shipped_cost(record: Record) -> float | None:
    costs = (point.get("cost") for point in record.get("frontier") or [] if point["chosen"])
    return next(costs, record.get("cost"))


def price(record: Record) -> str | None:
    """What the limit cost, in a sentence."""
    if not (free := baseline(record)):
        return None
    shipped = {"accuracy": record["accuracy"], "balanced_accuracy": record["balanced_accuracy"]}
    changes = [
        f"{key.replace('_', ' ')} is {value:.3f} against {free[key]:.3f} ({value - free[key]:+z.3f})"
        for key, value in (shipped | {"cost": shipped_cost(record)}).items()
        if value is not None and free.get(key) is not None
    ]
    other = "the base score" if free["name"] == "base score" else "no limit"
    return f"Compared with {other}, {first_few(changes)}." if changes else None


def reliance(record: Record) -> str | None:
    if not (entry := record.get("reliance")):
        return None
    columns = [each["column"] for each in entry.get("columns") or []][:3]
    telling = f"The group shows most in {first_few(columns)}. " if columns else ""
    return f"{telling}The correction for the limit changes {entry['changed']:.1%} of decisions."


def short_of_rows(record: Record) -> str | None:
    """Where more rows would help."""
    doubts = {name: each["lack_of_data"] for name, each in (record.get("uncertainty") or {}).items() if each}
    if not (known := [name for name, doubt in doubts.items() if doubt]):
        return None
    name = max(known, key=doubts.__getitem__)
    share = doubts[name] / (doubts[name] + record["uncertainty"][name]["noise"])
    return f"More rows would help most for {group_title(record, name)}, where {share:.1%} of the doubt is lack of data."


def timing(record: Record) -> list[str]:
    """The medians over the epochs that have them."""
    phrases = {
        "time/epoch_seconds": "{:.3g} s",
        "time/adversary_share": "{:.0%} of it in the adversary",
        "time/rows_per_second": "{:,.0f} rows/s",
    }
    return [
        phrase.format(median(values))
        for key, phrase in phrases.items()
        if (values := [epoch[key] for epoch in record.get("history") or [] if epoch.get(key) is not None])
    ]


def attack(robustness: Record) -> str:
    if robustness["exact"]:
        return f"at radius {robustness['radius']:g}, exact"
    proven = robustness.get("certified_accuracy")
    return f"at radius {robustness['radius']:g}, {'an upper bound' if proven is None else f'{proven:.3f} proven'}"


def flip(entry: Record) -> str:
    return f"{entry['column']} set to {' / '.join(entry['values'])}" if entry["values"] else f"any {entry['column']}"


def proven(entry: Record) -> str:
    return "" if entry.get("proven") is None else f"; {entry['proven']:.3f} proven"


def neighbours(consistency: Record) -> str:
    sample = f", sampled: {consistency['rows']:,} rows scored" if consistency["sampled"] else ""
    among = f" among {consistency['among']:,}" if consistency["sampled"] else ""
    return f"{consistency['neighbours']} nearest neighbours{sample}{among}"


def notes(record: Record) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    if record.get("first_format") == 1 and record["verdict"]["status"] == "met":
        yield "An earlier version gave this verdict, from the measured gap alone. Audit again to judge the evidence."
    if record["accuracy"] is None:
        known = " Precision and calibration are those of the rows that have one." * bool(record["labelled_rows"])
        yield f"There is no accuracy and there are no error rates, as {record['undefined']['accuracy']}.{known}"
    elif record["labelled_rows"] < record["rows"]:
        yield f"Accuracy and error rates are those of the {record['labelled_rows']:,} rows that have a label."
    for rate, title in RATE_NAMES.items():
        small = {name: need["more_rows"] for name, need in record["too_small"].items() if need["rate"] == rate}
        if small:
            needs = [f"{group_title(record, name)} (needs about {rows:,} more rows)" for name, rows in small.items()]
            yield f"Too small to judge on {title.lower()}: {first_few(needs, _MOST_NAMED)}."
    if record["no_group"]:
        yield (
            f"Rows with no sensitive value: {record['no_group']['rows']:,}. They are shown as "
            f"{NO_GROUP_NAME}, count towards the totals, and stay out of the gaps."
        )
    if starved := [name for name, each in record["classes"].items() if each["starved"] and each["label_share"]]:
        yield f"Predicted at under a tenth of their share of the labels: {listed(starved)}."
    if "auc" not in record["undefined"] and (reason := record["undefined"].get("calibration")):
        yield f"There is no calibration, as {reason}."
    if "auc" in record["binned"]:
        yield "ROC curves, AUC, other cut-offs and the median score come from binned scores."
