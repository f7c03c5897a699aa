"""Auditing a table that holds any model's predictions or scores."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_fair.audit.decisions import decided, predicted_ids, read_scores, score_columns
from lightning_fair.audit.judging import as_limits
from lightning_fair.audit.record import summarise
from lightning_fair.audit.stored import Record
from lightning_fair.audit.tally import Tally
from lightning_fair.errors import InputError
from lightning_fair.files import PathLike
from lightning_fair.schema import Schema
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.targets import Cuts, distinct_rows, fit_grouping, fit_label
from lightning_fair.tables import read_batches, read_table
from lightning_fair.tables.cells import find_column

#: What a bare `max_gap` bounds. Equal opportunity is a part of separation.
ALL_CRITERIA = ("independence", "separation", "sufficiency")
#: The rows of a stream from which the features' scales and categories are learned.
_FITTED_ROWS = 50_000

Names = str | Sequence[str]


def _names(names: Names | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def _sample(batches: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Rows from all along a stream, as its first batch may hold one region or one year."""
    rng, keys = np.random.default_rng(0), np.zeros(0)
    kept: list[pd.DataFrame] = []
    for batch in batches:
        keys = np.append(keys, rng.random(len(batch)))
        smallest = np.argsort(keys)[:_FITTED_ROWS]
        kept, keys = [pd.concat([*kept, batch]).iloc[smallest]], keys[smallest]
    return kept[0]


def _check_decisions(prediction: str | None, scores: list[str], threshold: float | None) -> None:
    if prediction is None and not scores:
        raise InputError("Name a `prediction` column, a `score` column, or both.")
    if threshold is not None and (prediction is not None or len(scores) > 1):
        raise InputError("`threshold` is for a single `score` column with no `prediction`. Leave one out.")
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"`threshold` must be a finite number, not {threshold}.")


def audit(
    table: PathLike | pd.DataFrame,
    *,
    label: str,
    sensitive: Names,
    prediction: str | None = None,
    score: Names | None = None,
    threshold: float | None = None,
    features: Names | None = None,
    positive: object = None,
    predicted_positive: object = None,
    classes: Sequence[object] | None = None,
    favourable: object = None,
    reference: object = None,
    cuts: Cuts = None,
    max_gap: float | Mapping[str, float] | None = None,
    flips: Mapping[str, Mapping[str, str]] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Record:
    """Audit a model from its predictions or scores, and return the record that `audit.json` holds.

    Args:
        table: A CSV, TSV, xlsx or Parquet file, a DataFrame, or a folder of Parquet files. A folder is
            streamed in flat memory, with binned AUC.
        label: The column of true labels.
        sensitive: The column of groups, or several for their intersections.
        prediction: The column of predicted classes.
        score: The column of scores for the positive class, or one column for each class.
        threshold: With no `prediction`, the lowest score that is selected. 0.5 for probabilities.
        features: The columns in which the consistency score looks for neighbours.
        positive: The class that the rates count. Needed for two classes with no obvious order.
        predicted_positive: The prediction that means `positive`, if the two columns spell it differently.
        classes: Every class, in the order of the `score` columns. By default, those that the labels hold.
        favourable: The class that people want. By default, the positive one.
        reference: The group that the risk measures compare with. By default, everyone.
        cuts: Cut points for numeric sensitive columns, such as `{"age": [25, 60]}`.
        max_gap: A limit for each criterion, such as `{"separation": 0.05}`, or one number for all of them.
        flips: For flip consistency, the columns that hold the model's predictions with an input set to each
            value, such as `{"relationship": {"Husband": "as_husband", "Wife": "as_wife"}}`.
        encoding: The encoding of a text file.
        decimal: "." or ",", for a table whose own numbers do not show which marks decimals.
        sheet: The sheet of a workbook, if several have the columns.
    """
    sensitive, scores, features, flips = _names(sensitive), _names(score), _names(features), flips or {}
    if max_gap is not None and not isinstance(max_gap, Mapping):
        max_gap = dict.fromkeys(ALL_CRITERIA, max_gap)
    as_limits(max_gap, "min_ratio")
    _check_decisions(prediction, scores, threshold)
    for name, by_value in flips.items():
        if len(set(by_value.values())) < 2:
            raise InputError(f"The flip of {name!r} needs at least two values, each with its own column.")
    flipped = [column for by_value in flips.values() for column in by_value.values()]
    columns = list(dict.fromkeys([label, *sensitive, *_names(prediction), *scores, *features, *flipped]))

    batches: Iterable[pd.DataFrame]
    if not isinstance(table, pd.DataFrame) and Path(table).expanduser().is_dir():
        stream = partial(read_batches, table, columns, only_named=True)
        kinds, _ = distinct_rows(stream(), [label], sensitive, cuts)
        examples = _sample(stream()) if features else kinds
        batches, streamed = stream(), True
    else:
        kinds = examples = read_table(table, columns, encoding=encoding, decimal=decimal, sheet=sheet)
        batches, streamed = [kinds], False
    schema = Schema(
        fit_features(examples, features).columns if features else (),
        fit_label(pd.Series(classes, name=label) if classes else find_column(kinds, label), positive),
        fit_grouping(kinds, sensitive, cuts),
    )
    scores = score_columns(scores, schema.label, classes)

    tally, unchanged = Tally(schema.label, schema.grouping, binned=streamed), dict.fromkeys(flips, 0)
    for batch in batches:
        ids = {
            name: predicted_ids(find_column(batch, name), schema.label, predicted_positive)
            for name in [*_names(prediction), *flipped]
        }
        given = read_scores(batch, scores)
        tally.add(
            decided(given, threshold) if prediction is None else ids[prediction],
            schema.label.encode(find_column(batch, label)),
            schema.grouping.encode(batch),
            given if scores else None,
            schema.encode(batch) if features else None,
        )
        for name, by_value in flips.items():
            answers = np.array([ids[column] for column in by_value.values()])
            unchanged[name] += int((answers == answers[0]).all(0).sum())

    record = summarise(tally, limits=max_gap, favourable=favourable, reference=reference)
    if flips:
        rows = tally.rows
        record["flips"] = [
            {"column": name, "values": list(map(str, flips[name])), "consistency": same / rows, "rows": rows}
            for name, same in unchanged.items()
        ]
    return record
