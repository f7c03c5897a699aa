"""The names, numbers and notes that the page and the terminal share."""

from collections.abc import Iterator, Sequence
from statistics import median

from lightning_fair.audit.stored import Record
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
    return "" if interval["low"] is None else f"{interval['low']:.3f} to {interval['high']:.3f}"


def limits_by_gap(record: Record) -> dict[str, Record]:
    return {CRITERIA[limit["criterion"]]: limit for limit in record["verdict"]["limits"]}


def quality_columns(record: Record) -> dict[str, str]:
    columns = {"accuracy": "Accuracy", "f_score": "F-score"}
    if "auc" not in record["undefined"]:
        columns["auc"] = "AUC"
    if "calibration" not in record["undefined"]:
        columns |= {"calibration_error": "Calibration error", "brier_score": "Brier score"}
    return columns


def subject(record: Record) -> str:
    """What was audited, in a line."""
    positive = "" if record["positive"] is None else f" (positive: {record['positive']})"
    split = f" {run['split']}" if (run := record.get("run")) else ""
    sensitive = " and ".join(record["sensitive"])
    return f"{record['label']}{positive} by {sensitive}, on {record['rows']:,}{split} rows"


def run_facts(record: Record) -> list[str]:
    if not (run := record.get("run")):
        return []
    facts = [
        run["data"],
        f"{run['network']} network",
        f"{run['adversary']} at radius {run['radius']:g}" if run["adversary"] else "no adversary",
        None if run.get("kept_epoch") is None else f"epoch {run['kept_epoch']} kept",
        _THRESHOLDS.get(run.get("thresholds")),
    ]
    return [fact for fact in facts if fact]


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
    return f"at radius {robustness['radius']:g}, {'exact' if robustness['exact'] else 'an upper bound'}"


def flip(entry: Record) -> str:
    return f"{entry['column']} set to {' / '.join(entry['values'])}"


def neighbours(consistency: Record) -> str:
    sample = f", sampled: {consistency['rows']:,} rows scored" if consistency["sampled"] else ""
    among = f" among {consistency['among']:,}" if consistency["sampled"] else ""
    return f"{consistency['neighbours']} nearest neighbours{sample}{among}"


def _first_few(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more


def notes(record: Record) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    for rate, title in RATE_NAMES.items():
        small = {name: need["more_rows"] for name, need in record["too_small"].items() if need["rate"] == rate}
        if small:
            needs = [f"{name} (needs about {rows:,} more rows)" for name, rows in small.items()]
            yield f"Too small to judge on {title.lower()}: {_first_few(needs)}."
    if record["no_group"]:
        yield (
            f"Rows with no sensitive value: {record['no_group']['rows']:,}. They are shown as "
            f"{NO_GROUP_NAME}, count towards accuracy, and stay out of the gaps."
        )
    if starved := [name for name, each in record["classes"].items() if each["starved"]]:
        yield f"Predicted at under a tenth of their share of the labels: {listed(starved)}."
    if "auc" not in record["undefined"] and (reason := record["undefined"].get("calibration")):
        yield f"There is no calibration, as {reason}."
    if "auc" in record["binned"]:
        yield "ROC curves and AUC come from binned scores."
