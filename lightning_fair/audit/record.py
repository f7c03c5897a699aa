"""Building the `audit.json` record from a tally."""

from collections.abc import Collection, Sequence
from datetime import date
from importlib.metadata import version

import numpy as np

from lightning_fair.audit import groups
from lightning_fair.audit.cutoffs import cutoff_entries
from lightning_fair.audit.gaps import gap_entry, too_small
from lightning_fair.audit.impact import better_than_median, impact_table, level_entries
from lightning_fair.audit.judging import Limits, as_limits, judge
from lightning_fair.audit.names import index_of_group
from lightning_fair.audit.rates import Overview
from lightning_fair.audit.stored import FORMAT, Record, plain
from lightning_fair.audit.tally import Tally
from lightning_fair.audit.verdict import verdict
from lightning_fair.errors import InputError, listed
from lightning_fair.metrics import counts
from lightning_fair.metrics.counts import CRITERIA, GAPS
from lightning_fair.metrics.neighbours import NEIGHBOURS, consistency_of_points
from lightning_fair.schema import Grouping, normalise

#: The most groups times classes whose rates are stored. Each takes about 600 bytes.
MOST_CLASS_ENTRIES = 5_000


def _reference_id(name: object, grouping: Grouping) -> int:
    if (found := index_of_group(name, grouping.names, grouping.columns)) is None:
        raise InputError(f"Unknown reference group {name!r}. Choose from {listed(grouping.names)}.")
    return found


def _skipped(tally: Tally, overview: Overview, favourable: int | None) -> dict[str, str]:
    """The figures that no group has, with the reasons."""
    skipped = {}
    if len(tally.label.classes) > 2:
        skipped["rates"] = "with more than two classes, each class has rates of its own"
    if favourable is None:
        skipped["risk"] = skipped["impact"] = "the favourable class was not named"
    if tally.scored_rows < tally.rows:
        reason = "only some rows have scores" if tally.scored_rows else "no scores were given"
        skipped |= {"auc": reason, "calibration": reason}
    elif not tally.has_probabilities:
        skipped["calibration"] = "the scores are not probabilities"
    if overview.why_no_errors:
        # A score can still be held against the outcomes that are known.
        unknown = ["accuracy", "auc"] if overview.rows.any() else ["accuracy", "auc", "calibration"]
        skipped |= dict.fromkeys(unknown, overview.why_no_errors)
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


def _classes(tally: Tally, overview: Overview) -> tuple[Record, bool]:
    """Each class's entry, and whether the model has collapsed."""
    labels, predictions = overview.table.sum((0, 2)), overview.decisions[1].sum(0)
    shares = {"label_share": counts.ratio(labels, labels.sum()), "prediction_share": predictions / predictions.sum()}
    if not overview.why_no_errors:
        starved, collapsed = counts.starved_classes(overview.table), bool(counts.collapsed(overview.table))
    else:
        # With the true shares unknown, only one answer for everybody is surely a collapse.
        collapsed = bool(np.count_nonzero(predictions) < 2)
        starved = (predictions == 0) & collapsed
    rows = {"labels": overview.rows.sum((0, 2)).astype(int), "predictions": overview.decisions[0].sum(0).astype(int)}
    entries = groups.by_row(rows | shares | {"starved": starved})
    return dict(zip(tally.label.classes, entries, strict=True)), collapsed


def _stored_classes(tally: Tally, record: Record) -> dict[int, str]:
    """The classes whose rates are stored by group: if not all, those that set a gap, then the commonest."""
    classes = tally.label.classes
    needed = {gap["class"] for gap in record["gaps"].values()} | {record["favourable"]}
    order = sorted(classes, key=lambda name: (name not in needed, -record["classes"][name]["predictions"]))
    kept = order[: max(len(needed - {None}), 1, MOST_CLASS_ENTRIES // len(tally.grouping.names))]
    return {index: name for index, name in enumerate(classes) if name in kept and len(classes) > 2}


def _impact(tally: Tally, attributes: dict[str, Tally], favourable: int, uncovered: Collection[str]) -> list[Record]:
    """A table for each sensitive column, and last the one for the groups themselves."""
    columns = [*tally.grouping.columns, None] if len(tally.grouping.columns) > 1 else [None]
    sources = [attributes.get(normalise(column), tally) if column else tally for column in columns]
    scored = {each: better_than_median(each, favourable) for each in set(sources) if each.scored_rows == each.rows}
    return [
        impact_table(source, favourable, column, uncovered, scored.get(source))
        for column, source in zip(columns, sources, strict=True)
    ]


def summarise(
    tally: Tally,
    *,
    limits: Limits | None = None,
    favourable: object = None,
    reference: object = None,
    chosen: bool = False,
    uncovered: Collection[str] = (),
    nearest_limit: float | None = None,
    attributes: Sequence[Tally] = (),
) -> Record:
    """Return the record that `audit.json` holds, as plain data with None for what is undefined.

    Args:
        tally: The rows.
        limits: `Limit`s, or the largest gap allowed by criterion, such as `{"independence": 0.02}`.
        favourable: The name of the class that people want. By default the label's, and none is assumed.
        reference: The name of the group that the risk measures compare with. By default, everyone.
        chosen: Whether the decision rule was fitted on these rows, which makes them weaker evidence.
        uncovered: Groups, or values of one sensitive column, that are shown but stay out of gaps and limits.
        nearest_limit: If no useful model meets the limit, the nearest one that a useful model does meet.
        attributes: Tallies of the same rows by single sensitive columns. With these, figures by one column
            include the rows that lack a value in another.

    Example:
        >>> from lightning_fair.schema import Label
        >>> tally = Tally(Label("hired", ("no", "yes")), Grouping(("team",), ("a", "b")))
        >>> tally.add([1, 0, 1, 0] * 50, [1, 0, 1, 0] * 50, [0, 0, 1, 1] * 50)
        >>> summarise(tally, limits={"independence": 0.05})["verdict"]["status"]
        'inconclusive'
    """
    limits, overview = as_limits(limits), Overview(tally.counts)
    weight, variance = overview.decisions[1:].sum((1, 2))
    if not weight:
        raise InputError("Every row has a weight of 0." if tally.rows else "There are no rows to audit.")
    classes, names = tally.label.classes, tally.grouping.names
    wanted = tally.label.favourable_id if favourable is None else tally.label.class_id(favourable)
    compared = None if reference is None else _reference_id(reference, tally.grouping)
    by_column = {normalise(each.grouping.columns[0]): each for each in attributes}
    skipped = _skipped(tally, overview, wanted)

    auc, extras = None, [] if wanted is None else [groups.risks(overview, wanted, compared)]
    if "auc" not in skipped:
        auc, ranking = groups.ranking(tally)
        extras.append(ranking)
    if "calibration" not in skipped:
        extras.append(groups.calibration(tally.calibration))
    impact = [] if wanted is None else _impact(tally, by_column, wanted, uncovered)
    consistency = None if "consistency" in skipped else _consistency(tally)
    scored = tally.scored_rows == tally.rows
    binned = ["auc", "roc"] if tally.binned and scored else []
    binned += ["consistency"] if consistency and consistency["among"] < tally.rows else []
    has_cutoffs = scored and len(classes) == 2
    cutoffs = cutoff_entries(tally, wanted, uncovered, not overview.why_no_errors) if has_cutoffs else []
    by_class, collapsed = _classes(tally, overview)
    record = {
        "date": date.today().isoformat(),
        "version": version("lightning_fair"),
        "rows": tally.rows,
        "labelled_rows": int(overview.rows.sum()),
        "effective_rows": weight**2 / variance,
        "weighted": (overview.decisions[0] != overview.decisions[1]).any(),
        "chosen": chosen,
        "accuracy": counts.accuracy(overview.table),
        "balanced_accuracy": counts.balanced_accuracy(overview.table),
        "auc": auc,
        "collapsed": collapsed,
        "label": tally.label.name,
        "sensitive": tally.grouping.columns,
        "positive": classes[1] if len(classes) == 2 else None,
        "favourable": None if wanted is None else classes[wanted],
        "reference": None if compared is None else names[compared],
        "uncovered": list(uncovered),
        "nearest_limit": nearest_limit,
        "classes": by_class,
        "gaps": {name: gap_entry(tally, overview, name, uncovered) for name in GAPS},
        "impact_ratio": impact[-1]["decisions"] if impact else None,
        "impact": impact,
        "cutoffs": cutoffs,
        "within": next((limit.within for limit in limits if limit.within), None),
        "levels": level_entries(tally, wanted, uncovered),
        "too_small": too_small(tally, overview, [CRITERIA[limit.criterion] for limit in limits]),
        "consistency": consistency,
        "binned": binned,
        "undefined": skipped,
    }
    *entries, no_group = groups.slot_entries(overview, _stored_classes(tally, record), extras)
    record |= {"groups": dict(zip(names, entries, strict=True)), "no_group": no_group if no_group["rows"] else None}
    record = plain(record)
    sources = [by_column.get(normalise(limit.over), tally) if limit.over else tally for limit in limits]
    judged = [judge(source, limit, wanted, chosen, uncovered) for source, limit in zip(sources, limits, strict=True)]
    return {"format": FORMAT, "verdict": verdict(record, plain(judged))} | record
