"""The plain verdict that opens an audit, drawn from the rest of its record."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from lightning_fair.audit.names import readable
from lightning_fair.metrics.counts import USEFUL

Entry = Mapping[str, Any]
_MOST_NAMED = 3


def exit_code(record: Entry) -> int:
    """1 if a limit is set, and it is not met or the model has collapsed. Otherwise 0, also if it is inconclusive."""
    return int(bool(record["verdict"]["limits"]) and record["verdict"]["status"] in ("not met", "collapsed"))


def first_few(items: Sequence[str], most: int = _MOST_NAMED) -> str:
    *others, last = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items
    return f"{', '.join(others)} and {last}" if others else last


def limit_name(limit: Entry) -> str:
    """What a limit bounds, such as "impact ratio by sex"."""
    name = f"{limit['criterion'].replace('_', ' ')} {limit['kind']}"
    scope = [f"{word} {limit[key]}" for word, key in (("by", "over"), ("within", "within")) if limit.get(key)]
    return " ".join(["impact ratio" if name == "independence ratio" else name, *scope])


def group_name(record: Entry, limit: Entry, name: str) -> str:
    return readable(name, [limit["over"]] if limit.get("over") else record["sensitive"])


def _groups(record: Entry, limits: Iterable[Entry], key: str) -> list[str]:
    return list(dict.fromkeys(group_name(record, each, name) for each in limits for name in each[key]))


def _sentence(clauses: Iterable[str]) -> str:
    text = "; ".join(clauses)
    return text and f"{text[0].upper()}{text[1:]}."


def _measured(figure: Entry) -> str:
    name, value = limit_name(figure), figure["value"]
    if value is None:
        return f"the {name} is undefined ({figure['reason']})"
    # A figure just past its limit must not be rounded to it.
    digits, side = 3, 1 if figure["kind"] == "gap" else -1
    while figure.get("status") == "not met" and side * round(value, digits) <= side * figure["limit"]:
        digits += 1
    return f"the {name} is {value:.{digits}f} (95% interval {figure['low']:.3f} to {figure['high']:.3f})"


def _against_limit(judged: Entry) -> str:
    within, past = ("within", "over") if judged["kind"] == "gap" else ("at or above", "under")
    relation = "so it cannot pass" if judged["value"] is None else past if judged["status"] == "not met" else within
    return f"{_measured(judged)}, {relation} the limit of {judged['limit']:g}"


def _who(record: Entry, judged: Entry) -> str:
    lowest, highest = (group_name(record, judged, judged[end]) for end in ("lowest", "highest"))
    place = f"where {judged['within']} is {judged['level']}, " if judged["level"] is not None else ""
    if judged["rate"] == "selection_rate":
        ends = [(judged["lowest_rate"], lowest), (judged["highest_rate"], highest)]
        counted = judged["class"]
        if len(record["classes"]) == 2 and record["favourable"] not in (None, counted):
            counted, ends = record["favourable"], [(1 - rate, name) for rate, name in reversed(ends)]
        outcome = (
            "the favourable outcome goes to" if counted == record["favourable"] else f"{counted!r} is predicted for"
        )
        return f"{place}{outcome} {first_few([f'{rate:.1%} of {name}' for rate, name in ends])}"
    rates = f"{judged['lowest_rate']:.1%} for {lowest} and {judged['highest_rate']:.1%} for {highest}"
    return f"{place}the {judged['rate'].replace('_', ' ')} of {judged['class']!r} is {rates}"


def _doubts(record: Entry, limits: list[Entry]) -> Iterator[str]:
    """Why limits that the measured figures keep to may not hold on other people."""
    if unsure := [each for each in limits if not each["interval_within"]]:
        yield "the interval reaches past the limit, so new rows may miss it"
        needs: dict[str, int] = {}
        for each in unsure:
            for name, rows in each["too_small"].items():
                needs[group_name(record, each, name)] = max(rows, needs.get(group_name(record, each, name), 0))
        if all(each["too_small"] for each in unsure):
            wanted = [f"{needs[name]:,} more rows of {name}" for name in sorted(needs, key=lambda n: -needs[n])]
            others = f", with more of {len(wanted) - _MOST_NAMED:,} other groups," if len(wanted) > _MOST_NAMED else ""
            yield f"about {first_few(wanted[:_MOST_NAMED])}{others} would settle it"
        else:
            yield "the figure is so near the limit that no number of rows is likely to settle it"
    if names := _groups(record, limits, "left_out"):
        yield f"there are no rows on which to compare {first_few(names)}"
    if names := _groups(record, limits, "nobody_selected"):
        outcome = record["favourable"] or record["positive"]
        yield f"nobody in {first_few(names)} is predicted {outcome!r}, so a small gap is no sign of fairness"


def _weakness(record: Entry) -> list[str]:
    if record["accuracy"] is None:
        return []
    name = max(record["classes"], key=lambda name: record["classes"][name]["label_share"])
    constant = record["classes"][name]["label_share"]
    if record["accuracy"] >= constant:
        is_weak = record["balanced_accuracy"] < USEFUL / len(record["classes"])
        return [f"its balanced accuracy of {record['balanced_accuracy']:.3f} is little better than chance"] * is_weak
    return [
        f"its accuracy of {record['accuracy']:.3f} is below the {constant:.3f} of always predicting {name!r} "
        f"(its balanced accuracy is {record['balanced_accuracy']:.3f})"
    ]


def _collapse(record: Entry) -> str:
    starved = {name: each for name, each in record["classes"].items() if each["starved"]}
    name = max(starved, key=lambda name: starved[name]["labels"])
    labelled = "" if record["accuracy"] is None else f", though {starved[name]['label_share']:.1%} have that label"
    return (
        f"The model has collapsed: it predicts {name!r} for {starved[name]['prediction_share']:.1%} of rows"
        f"{labelled}, so a small gap is no sign of fairness."
    )


def _unlimited(record: Entry) -> list[Entry]:
    """The figures to speak of where no limit names any."""
    criteria = ["independence"] if record["accuracy"] is None else ["independence", "separation"]
    figures: list[Entry] = [record["gaps"][name] | {"criterion": name, "kind": "gap"} for name in criteria]
    if (impact := record["impact_ratio"]) and impact["value"] is not None:
        figures.insert(0, impact | {"criterion": "independence", "kind": "ratio"})
    return figures


def verdict(record: Entry, limits: list[dict[str, Any]]) -> dict[str, Any]:
    """Put judged limits into words. Collapse wins over the others, and then the worst limit."""
    nearest = record["nearest_limit"]
    failed, unsure = ([each for each in limits if each["status"] == word] for word in ("not met", "inconclusive"))
    if record["collapsed"]:
        status, sentences = "collapsed", [_collapse(record), _sentence(map(_measured, limits or _unlimited(record)))]
    elif not limits:
        status, sentences = "no limit", [_sentence(map(_measured, _unlimited(record)))]
    elif failed:
        status, sentences = "not met", [_sentence(map(_against_limit, failed))]
        sentences += [_sentence([_who(record, failed[0])])] if failed[0]["value"] is not None else []
    else:
        status = "inconclusive" if unsure or nearest is not None else "met"
        clauses = (map(_against_limit, limits), _doubts(record, [*unsure]), _weakness(record))
        sentences = list(map(_sentence, clauses))
    if nearest is not None:
        sentences.append(f"No useful model meets this limit; the nearest that one does meet is {nearest:.3g}.")
    if names := _groups(record, limits, "uncovered"):
        sentences.append(f"Not covered, for lack of rows: {first_few(names)}.")
    return {"status": status, "text": " ".join(filter(None, sentences)), "limits": limits}
