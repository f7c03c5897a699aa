"""The plain verdict that opens an audit, drawn from the rest of its record."""

from collections.abc import Mapping
from typing import Any

from lightning_fair.errors import require_between, require_choice
from lightning_fair.metrics.counts import CRITERIA, exceeds


def check_limits(limits: Mapping[str, float]) -> None:
    for criterion, limit in limits.items():
        require_choice("criterion", criterion, CRITERIA)
        require_between(f"The limit on {criterion}", limit, 0, 1)


def _judged(criterion: str, limit: float, gap: Mapping[str, Any]) -> dict[str, Any]:
    def within(value: float | None) -> bool:
        return value is not None and not exceeds(value, limit)

    measured = {key: gap[key] for key in ("value", "low", "high", "reason", "left_out")}
    outcome = {"met": within(gap["value"]), "interval_within": within(gap["high"])}
    return {"criterion": criterion, "limit": float(limit)} | measured | outcome


def _measured(criterion: str, gap: Mapping[str, Any]) -> str:
    name, value = criterion.replace("_", " "), gap["value"]
    if value is None:
        return f"the {name} gap is undefined ({gap['reason']})"
    # A gap just over its limit must not be rounded down to it.
    digits = 3
    while gap.get("met") is False and round(value, digits) <= gap["limit"]:
        digits += 1
    return f"the {name} gap is {value:.{digits}f} (95% interval {gap['low']:.3f} to {gap['high']:.3f})"


def _against_limit(judged: Mapping[str, Any]) -> str:
    relation = "so it cannot pass" if judged["value"] is None else "within" if judged["met"] else "over"
    return f"{_measured(judged['criterion'], judged)}, {relation} the limit of {judged['limit']:g}"


def _sentence(clauses: list[str]) -> str:
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."


def _doubts(limits: list[dict[str, Any]]) -> list[str]:
    """Why limits that the measured gaps meet may not hold on other people."""
    doubts = []
    if unsure := [each["criterion"].replace("_", " ") for each in limits if not each["interval_within"]]:
        doubts.append(f"the interval reaches past the limit for {' and '.join(unsure)}, so the true gap may be over it")
    if left_out := {name for each in limits for name in each["left_out"]}:
        who = repr(min(left_out)) if len(left_out) == 1 else f"{len(left_out)} groups"
        doubts.append(f"{who} could not be compared, for lack of rows")
    return doubts


def _too_small(failed: list[dict[str, Any]]) -> list[str]:
    clauses = []
    for each in filter(lambda each: each["too_small"], failed):
        neediest = sorted(each["too_small"].items(), key=lambda need: -need[1])
        who = ", ".join(f"{name!r} (about {more:,} more rows)" for name, more in neediest[:3])
        others = f" and {len(neediest) - 3} more" if len(neediest) > 3 else ""
        clauses.append(f"too small to hold to a limit of {each['limit']:g}: {who}{others}")
    return list(dict.fromkeys(clauses))


def _cost(record: Mapping[str, Any]) -> list[str]:
    name = max(record["classes"], key=lambda name: record["classes"][name]["labels"])
    constant = record["classes"][name]["labels"] / record["rows"]
    if record["accuracy"] >= constant:
        is_weak = record["balanced_accuracy"] < 1.1 / len(record["classes"])
        return [f"its balanced accuracy of {record['balanced_accuracy']:.3f} is little better than chance"] * is_weak
    return [
        f"its accuracy of {record['accuracy']:.3f} is below the {constant:.3f} of always predicting {name!r} "
        f"(its balanced accuracy is {record['balanced_accuracy']:.3f})"
    ]


def _collapse(record: Mapping[str, Any]) -> str:
    starved = {name: each for name, each in record["classes"].items() if each["starved"]}
    name = max(starved, key=lambda name: starved[name]["labels"])
    predicted, labelled = (starved[name][key] / record["rows"] for key in ("predictions", "labels"))
    return (
        f"The model has collapsed: it predicts {name!r} for {predicted:.1%} of rows, though {labelled:.1%} "
        "have that label, so a small gap is no sign of fairness."
    )


def verdict(record: Mapping[str, Any], limits: Mapping[str, float], too_small: Mapping[str, Any]) -> dict[str, Any]:
    """Judge the measured gaps. Collapse wins over a limit that is met, and an undefined gap does not pass."""
    judged = [
        _judged(name, limit, record["gaps"][CRITERIA[name]]) | {"too_small": too_small[name]}
        for name, limit in limits.items()
    ]
    failed = [each for each in judged if not each["met"]]
    if record["collapsed"]:
        shown = {each["criterion"]: each for each in judged} or {"independence": record["gaps"]["independence"]}
        status, sentences = (
            "collapsed",
            [_collapse(record), _sentence([_measured(*e) for e in shown.items()])],
        )
    elif not judged:
        clauses = [_measured(name, record["gaps"][name]) for name in ("independence", "separation")]
        status, sentences = "no limit", [_sentence(clauses)]
    elif failed:
        parts = [[_against_limit(each) for each in failed], _too_small(failed)]
        status, sentences = "not met", [_sentence(clauses) for clauses in parts if clauses]
    else:
        parts = [[_against_limit(each) for each in judged], _doubts(judged) + _cost(record)]
        status, sentences = "met", [_sentence(clauses) for clauses in parts if clauses]
    return {"status": status, "text": " ".join(sentences), "limits": judged}
