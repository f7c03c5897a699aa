"""Auditing a table that holds any model's predictions or scores."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lightning_fair.audit.classes import of_predictions, of_scores
from lightning_fair.audit.decisions import Answers, check_decisions, score_columns
from lightning_fair.audit.record import summarise
from lightning_fair.audit.scope import Bounds, asked_limits, by_attribute, uncovered_names
from lightning_fair.audit.source import Source
from lightning_fair.audit.stored import Record
from lightning_fair.audit.subgroups import find_subgroups
from lightning_fair.audit.tally import Tally
from lightning_fair.errors import InputError
from lightning_fair.files import PathLike
from lightning_fair.schema import NO_LABEL, Schema, normalise
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.identity import Identity
from lightning_fair.schema.levels import Levels
from lightning_fair.schema.naming import as_words, emptied
from lightning_fair.schema.targets import Cuts, Merge, distinct_rows, fit_grouping, fit_label
from lightning_fair.schema.weights import as_weights
from lightning_fair.tables import Frame
from lightning_fair.tables.cells import INDEX, find_column
from lightning_fair.tables.sizes import MAX_GROUPS, require_within

#: The columns that `predict` adds. Errors gather near a cut-off, which is no finding.
_OUTPUTS = re.compile(r"prediction|(score|probability|reason)(_.*)?")
#: Levels times groups times classes squared. The count table then takes about 250 MB.
_MOST_CELLS = 101**2 * (MAX_GROUPS + 1)

Names = str | Sequence[str]


def _names(names: Names | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def _searched(sample: pd.DataFrame, search: Names | None, used: list[str], missing: Sequence[str]) -> pd.DataFrame:
    """The columns in which subgroups are sought."""
    skipped = set(map(normalise, [*used, *sample.attrs.get(INDEX, ())]))
    others = [name for name in sample if normalise(name) not in skipped and not _OUTPUTS.fullmatch(normalise(name))]
    frame = sample[list(dict.fromkeys(others if search is None else _names(search)))]
    return frame.apply(emptied, words=missing) if missing else frame


def _subgroups(
    sample: pd.DataFrame, columns: pd.DataFrame, answers: Answers, weight: str | None, identity: Identity | None
) -> Record:
    predictions, labels, _ = answers.read(sample)
    known = labels != NO_LABEL
    return find_subgroups(
        columns if known.all() else columns[known],
        (predictions != labels)[known],
        weights=None if weight is None else as_weights(find_column(sample, weight))[known],
        people=None if identity is None else identity.keys(sample)[known],
    )


def audit(
    table: PathLike | Frame,
    *,
    sensitive: Names,
    label: str | None = None,
    prediction: str | None = None,
    score: Names | None = None,
    threshold: float | None = None,
    features: Names | None = None,
    search: Names | None = None,
    weight: str | None = None,
    person: str | bool = True,
    positive: object = None,
    predicted_positive: object = None,
    classes: Sequence[object] | None = None,
    favourable: object = None,
    reference: object = None,
    cuts: Cuts = None,
    label_cuts: Sequence[float] = (),
    merge: Merge = None,
    missing: Sequence[object] = (),
    max_gap: Bounds = None,
    min_ratio: Bounds = None,
    over: Names | None = None,
    within: str | None = None,
    uncovered: Names | None = None,
    flips: Mapping[str, Mapping[str, str]] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Record:
    """Audit a model from its predictions or scores, and return the record that `audit.json` holds.

    Args:
        table: A file, a pandas, polars or Arrow frame, or a folder of Parquet files. A folder is streamed in flat
            memory, with binned AUC.
        sensitive: The column of groups, or several for their intersections.
        label: The column of true labels, if any are known. Cells may be empty.
        prediction: The column of predicted classes.
        score: The column of scores for the positive class, or one column for each class.
        threshold: With no `prediction`, the lowest score that is selected. 0.5 for probabilities.
        features: The columns in which the consistency score looks for neighbours.
        search: The columns in which badly served subgroups are sought. By default, all but the answers.
        weight: The column of row weights.
        person: The column that says whose row each is. By default it is looked for; False makes each row a person.
        positive: The class that the rates count. Needed for two classes with no obvious order.
        predicted_positive: The prediction that means `positive`, if the two columns spell it differently.
        classes: Every class, in the order of the `score` columns. By default, those that the labels hold.
        favourable: The class that people want. Impact ratios and risk measures need it.
        reference: The group that the risk measures compare with. By default, everyone.
        cuts: Cut points for numeric sensitive columns, such as `{"age": [25, 60]}`.
        label_cuts: Cut points that turn a numeric label into classes.
        merge: Values that form one group, such as `{"Other": ["A", "B"]}`, by column if there are several.
        missing: More words that mean no value.
        max_gap: The largest gap by criterion, such as `{"separation": 0.05}`, or one number for all of them.
        min_ratio: The smallest impact ratio, such as 0.8, or the smallest ratio of rates by criterion.
        over: Sensitive columns that the limits hold for, each by itself. By default, they hold for the intersections.
        within: A column within each of whose values the limits hold.
        uncovered: Groups that are shown, but are too small to hold to a limit.
        flips: For flip consistency, the columns that hold the model's predictions with an input set to each
            value, such as `{"relationship": {"Husband": "as_husband", "Wife": "as_wife"}}`.
        encoding: The encoding of a text file.
        decimal: "." or ",", for a table whose own numbers do not show which marks decimals.
        sheet: The sheet of a workbook, if several have the columns.

    Example:
        >>> hires = pd.DataFrame({"sex": ["F", "M"] * 400, "hired": [1, 1, 0, 1, 1, 1, 0, 0] * 100})
        >>> record = audit(hires, prediction="hired", sensitive="sex", favourable=1, min_ratio=0.8)
        >>> record["verdict"]["status"], round(record["impact_ratio"]["value"], 2)
        ('not met', 0.67)
    """
    sensitive, scores, features, flips = _names(sensitive), _names(score), _names(features), flips or {}
    limits, words = asked_limits(max_gap, min_ratio, _names(over), within, label is not None), as_words(missing)
    check_decisions(prediction, scores, threshold)
    if min_ratio and favourable is None:
        raise InputError("`min_ratio` compares rates of the outcome that people want. Name it with --favourable.")
    for name, by_value in flips.items():
        if len(set(by_value.values())) < 2:
            raise InputError(f"The flip of {name!r} needs at least two values, each with its own column.")
    flipped = [column for by_value in flips.values() for column in by_value.values()]
    used = [name for name in (label, prediction, *scores, *flipped, weight, person) if isinstance(name, str)]
    source = Source(table, [*used, *sensitive, *features, *_names(within), *_names(search)], encoding, decimal, sheet)

    kinds = source.sample
    if source.streamed:
        named = _names(label or prediction)
        kinds, _ = distinct_rows(source.batches(), named, sensitive, cuts, label_cuts=label_cuts, missing=words)
    if classes:
        outcomes = fit_label(pd.Series(classes, name=label or prediction or scores[0]), positive, missing=words)
    elif label:
        outcomes = fit_label(find_column(kinds, label), positive, cuts=label_cuts, missing=words)
    elif prediction:
        outcomes = of_predictions(find_column(kinds, prediction), source.sample, scores, positive, favourable)
    else:
        outcomes = of_scores(scores, positive, favourable)
    outcomes = outcomes.favouring(favourable)
    grouping = fit_grouping(kinds, sensitive, cuts, merge=merge, missing=words, flag="--")
    inputs = fit_features(source.sample, features, missing=words, flag="--").columns if features else ()
    answers = Answers(
        outcomes, label, prediction, score_columns(scores, outcomes, classes), threshold, predicted_positive
    )
    answers, schema = answers.with_median(source.sample), Schema(inputs, outcomes, grouping)
    levels = None if within is None else Levels.fit(within, source.batches())
    identity, people = source.people(person, grouping) or (None, None)

    level_names = tuple(levels.names.values()) if levels else ()
    cells = len(level_names) * len(grouping.names) * len(outcomes.classes) ** 2
    require_within(cells, _MOST_CELLS, "cells of level, group, label and prediction", "Merge some, or drop `within`.")
    groupings = [grouping, *by_attribute(grouping, kinds)]
    tallies = [Tally(outcomes, each, source.streamed, level_names) for each in groupings]
    left_out, unchanged = uncovered_names(_names(uncovered), groupings), dict.fromkeys(flips, 0.0)
    for batch in source.batches(every_column=identity is not None):
        predictions, labels, given = answers.read(batch)
        weights = np.ones(len(batch)) if weight is None else as_weights(find_column(batch, weight))
        level = levels.encode(batch) if levels else None
        repeats = people.rows_of(identity.keys(batch)) if identity and people else None
        for tally in tallies:
            points = schema.encode(batch) if features and tally is tallies[0] else None
            groups = tally.grouping.encode(batch)
            tally.add(predictions, labels, groups, given, points, weights=weights, levels=level, repeats=repeats)
        for name, by_value in flips.items():
            decisions = np.array([answers.ids(batch, column) for column in by_value.values()])
            unchanged[name] += float(weights @ (decisions == decisions[0]).all(0))

    record = summarise(tallies[0], limits=limits, reference=reference, uncovered=left_out, attributes=tallies[1:])
    record |= {"file": source.path, "rule": answers.rule(), "within": within, "weight": weight}
    record["person"] = identity.columns[0] if identity else None
    if record["labelled_rows"]:
        columns = _searched(source.sample, search, used + _names(record["person"]), words)
        record["subgroups"] = _subgroups(source.sample, columns, answers, weight, identity)
    if flips:
        total = float(tallies[0].counts.decisions[1].sum())
        record["flips"] = [
            {"column": name, "values": list(map(str, flips[name])), "consistency": same / total, "rows": record["rows"]}
            for name, same in unchanged.items()
        ]
    return record
