"""What to do next, given a verdict."""

from collections.abc import Iterator

from lightning_fair.audit.stored import Record


def _tune(kind: str, value: float | str) -> str:
    option = "limit" if kind == "gap" else "ratio"
    return f"`lightning-fair tune --ckpt_path CHECKPOINT --model.constraint.{option}={value}`"


def _better_cutoff(record: Record, limit: Record) -> Iterator[str]:
    """The cut-off nearest to today's decisions whose measured figure keeps to the limit."""
    key = limit["criterion"] if limit["kind"] == "gap" else limit["criterion"] == "independence" and "impact_ratio"
    side, today = 1 if limit["kind"] == "gap" else -1, record["classes"].get(record["positive"])
    rows = [row for row in record["cutoffs"] if row.get(key) is not None and side * row[key] <= side * limit["limit"]]
    if rows and len(record["verdict"]["limits"]) == 1 and not (limit["over"] or limit["within"]):
        row = min(rows, key=lambda row: abs(row["selection_rate"] - today["prediction_share"]))
        yield (
            f"On these rows a cut-off of {row['cutoff']:.10g} keeps to the limit, and predicts "
            f"{record['positive']!r} for {row['selection_rate']:.0%} of them. Check it on other rows."
        )


def _for_a_missed_limit(record: Record, limit: Record) -> Iterator[str]:
    if record["nearest_limit"] is not None:
        nearest = _tune(limit["kind"], f"{record['nearest_limit']:.3g}")
        yield f"Settle for the nearest limit with {nearest}, or add rows or better inputs."
    elif limit["value"] is None:
        yield "Audit rows on which the figure is defined, or limit another criterion."
    elif limit["nobody_selected"]:
        yield "Find out why a whole group gets one answer before you use this model."
    elif limit["status"] == "inconclusive":
        yield "Do not report the limit as met. Audit more rows, or merge small groups."
        if "run" in record:
            yield f"A stricter limit leaves more room, and needs no training: {_tune(limit['kind'], 'VALUE')}."
    elif "run" in record:
        yield f"Do not ship this rule. Aim at a stricter limit with {_tune(limit['kind'], 'VALUE')}, or add rows."
    else:
        if limit["low"] <= limit["limit"] <= limit["high"]:
            yield "The interval includes the limit, so more rows, or merging small groups, may change this verdict."
        yield from _better_cutoff(record, limit)
        yield "To repair this model, give its scores to `lightning-fair fit` as `--data.base_score`, with the limit."


def _for_the_verdict(record: Record) -> Iterator[str]:
    status, limits, run = record["verdict"]["status"], record["verdict"]["limits"], record.get("run")
    if status == "collapsed":
        remedy = "Try a smaller radius, a looser limit or `--data.balance=classes`."
        yield f"Do not use this model. {remedy if run else 'Check its cut-off, and which class is positive.'}"
    elif status == "no limit":
        options = (
            "`--model.constraint=GapConstraint` and its `limit` or `ratio`" if run else "`--max_gap` or `--min_ratio`"
        )
        yield f"For a verdict, set a limit with {options}."
    elif status != "met":
        yield from _for_a_missed_limit(record, next((each for each in limits if each["status"] == status), limits[0]))
    elif run and run["split"] != "test":
        yield "Confirm it once on rows that chose nothing, with `lightning-fair test`."
    else:
        yield "Keep this report with the model, and audit again when the people or the model change."


def next_steps(record: Record) -> list[str]:
    """Sentences, with commands and options in backticks."""
    steps = list(_for_the_verdict(record))
    if record["favourable"] is None:
        option = "--data.favourable" if "run" in record else "--favourable"
        steps.append(f"For impact ratios, say which class people want with `{option}`.")
    return steps
