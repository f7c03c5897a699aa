"""Finding the classes of the label, and the groups of the sensitive columns."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lightning_fair.errors import InputError, listed
from lightning_fair.schema import Grouping, Label, normalise
from lightning_fair.schema.grouping import JOINER, banded, combinations, renamed, sensitive_values
from lightning_fair.schema.label import unprotected
from lightning_fair.schema.naming import as_words, emptied, index_of
from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.values import MAYBE_MISSING, TRUTH, Values, is_number, one_stop, spelling, value_key
from lightning_fair.tables.cells import factorize, find_column
from lightning_fair.tables.sizes import MAX_CLASSES, MAX_GROUPS, require_within

Cuts = Mapping[str, Sequence[float]] | Sequence[float] | None
#: New names with their values, as in {Other: [A, B]}, or those by column.
Merge = Mapping[Any, Any] | None

_CUTS_ADVICE = "Give `cuts` for a numeric column such as age, or choose columns with fewer values."
#: A column with more distinct fractions than this is a measurement, not a set of codes.
_MOST_FRACTIONS = 20
_LABEL_ADVICE = (
    "A label holds classes. Cut a measurement into classes with `label_cuts`: --data.label_cuts='[50]' in `fit`, or "
    "--label_cuts 50 in `audit`."
)
#: Words that may or may not be a group. "None" is taken at its word: it is a religion or a disability status.
_AMBIGUOUS = MAYBE_MISSING - {"none"}


def _refuse_many(series: pd.Series, limit: int, advice: str) -> None:
    """Refuse a column of identifiers before each of its cells is looked at. Spellings can multiply values."""
    distinct = len(factorize(series)[1])
    if distinct > 20 * limit:
        require_within(distinct, limit, f"values in column {series.name!r}", advice)


def fit_label(
    series: pd.Series, positive: object = None, *, cuts: Sequence[float] = (), missing: Collection[object] = ()
) -> Label:
    """Find the classes. `series` may hold just the distinct values.

    Args:
        series: The label column.
        positive: Which of two classes gets id 1. Needed unless they are 0/1, -1/1, false/true, no/yes or bands.
        cuts: Cut points, which turn numbers into bands.
        missing: More words that mean no value.
    """
    name, words = str(series.name), as_words(missing)
    series, points = emptied(series, words), cuts_by_column([name], cuts).get(name, ())
    if not points:
        _refuse_many(series, MAX_CLASSES, _LABEL_ADVICE)
    values = banded(series, name, points) if points else Values.of(series)
    spelled = {unprotected(key): unprotected(text) for key, text in values.real().items()}
    if positive is not None and len(spelled) == 3:
        # `positive` says that there are two classes, so a third value of NA is how R writes a missing one.
        spelled.pop("na", None)
    require_within(len(spelled), MAX_CLASSES, f"classes in column {name!r}", _LABEL_ADVICE)
    label = Label(name, tuple(spelled.values()), cuts=points, missing=words)
    if len(spelled) < 2:
        found = f"only one class, {label.classes[0]!r}" if spelled else "no values"
        raise InputError(f"The label column {name!r} has {found}. At least two classes are needed.")
    if len(spelled) > 2:
        if positive is not None:
            raise InputError(
                f"`positive` is for two classes, and {name!r} has {len(spelled)}: {listed(label.classes)}. "
                "Correct the values, or leave `positive` out."
            )
        return label
    if positive is None and points:
        return label
    if positive is None and {TRUTH.get(key) for key in spelled} != {False, True}:
        raise InputError(f"Which value of {name!r} is positive? Set `positive` to one of {listed(label.classes)}.")
    in_order = label.class_id(True if positive is None else positive) == 1
    return label if in_order else replace(label, classes=label.classes[::-1])


def cuts_by_column(columns: Sequence[str], cuts: Cuts) -> dict[str, tuple[float, ...]]:
    """Check cut points, and key them by the spelling in `columns`. A bare list is for a single column."""
    if cuts is None or not len(cuts):
        return {}
    if not isinstance(cuts, Mapping):
        if len(columns) > 1:
            raise InputError("Say which sensitive column the cuts are for, as in {age: [25, 60]}.")
        cuts = {columns[0]: cuts}
    spelled = {normalise(column): column for column in columns}
    checked = {}
    for name, points in cuts.items():
        if normalise(name) not in spelled:
            raise InputError(f"There are cuts for {name!r}, but the sensitive columns are {listed(columns)}.")
        numbers = pd.to_numeric(np.atleast_1d(points), errors="coerce").astype(float).tolist()
        if not numbers or not all(map(math.isfinite, numbers)):
            raise InputError(f"The cuts for {name!r} must be one or more finite numbers, not {points!r}.")
        checked[spelled[normalise(name)]] = tuple(sorted(set(numbers)))
    return checked


def merges_by_column(columns: Sequence[str], merge: Merge) -> dict[str, list[tuple[object, str]]]:
    """Check a `merge` setting, and give each column's values with their new names."""
    if not merge:
        return {}
    if not all(isinstance(item, Mapping) for item in merge.values()):
        if len(columns) > 1:
            raise InputError("Say which sensitive column `merge` is for, as in {race: {Other: [A, B]}}.")
        merge = {columns[0]: merge}
    checked = {}
    for name, groups in merge.items():
        if (index := index_of(name, columns)) is None:
            raise InputError(f"`merge` names the column {name!r}, but the sensitive columns are {listed(columns)}.")
        if blank := [new for new in groups if not value_key(str(new))]:
            raise InputError(f"`merge` cannot name a group {blank[0]!r}, which means no value. See `missing`.")
        lists = {new: olds if isinstance(olds, list | tuple) else [olds] for new, olds in groups.items()}
        checked[columns[index]] = [(old, spelling(new)) for new, olds in lists.items() for old in olds]
    return checked


def _new_names(column: str, values: Values, pairs: Iterable[tuple[object, str]]) -> dict[str, str]:
    names: dict[str, str] = {}
    for old, new in pairs:
        if (index := index_of(old, values.spellings)) is None:
            raise InputError(f"`merge` names {old!r}, but {column!r} holds {listed(values.spellings, 40)}.")
        if names.setdefault(values.spellings[index], new) != new:
            raise InputError(f"`merge` puts {old!r} of {column!r} in two groups.")
    return names


def _doubts(
    columns: Sequence[str], parts: Sequence[Values], merged: Mapping[str, Mapping], missing: Sequence[str], flag: str
) -> list[str]:
    """NA is how R writes a missing value, and also Native American. A few such rows can decide a gap."""
    doubts = []
    for column, part in zip(columns, parts, strict=True):
        settled = set(map(value_key, merged.get(column, {}).values()))
        for word in (text for key, text in part.real().items() if key in _AMBIGUOUS - settled):
            typed = word if word.isalpha() else f'"{word}"'
            words = ", ".join([*map(json.dumps, missing), typed])
            group = f"{{{typed}: [{typed}]}}" if len(columns) == 1 else f"{{{column}: {{{typed}: [{typed}]}}}}"
            doubts.append(
                f"Is {word!r} in the sensitive column {column!r} a missing value or a group? "
                f"If it is missing, set {flag}missing='[{words}]'. If it is a group, set {flag}merge='{group}'."
            )
    return doubts


def _sensitive_parts(
    frame: pd.DataFrame, columns: Sequence[str], cuts: Mapping[str, Sequence[float]], missing: Collection[str] = ()
) -> list[Values]:
    if not columns or len(set(map(normalise, columns))) < len(columns):
        raise InputError(f"Name at least one sensitive column, and each only once, not {list(columns)}.")
    for column in columns:
        if column not in cuts:
            _refuse_many(find_column(frame, column), MAX_GROUPS, _CUTS_ADVICE)
    return [sensitive_values(frame, column, cuts, missing) for column in columns]


def fit_grouping(
    frame: pd.DataFrame,
    columns: str | Sequence[str],
    cuts: Cuts = None,
    *,
    merge: Merge = None,
    missing: Collection[object] = (),
    flag: str = "--data.",
) -> Grouping:
    """Find the groups: each combination of sensitive values that occurs. `frame` may be `distinct_rows`.

    Args:
        frame: The table.
        columns: The sensitive column, or several for their intersections.
        cuts: Cut points by column, such as `{"age": [25, 60]}`, which turn numbers into bands.
        merge: Values that form one group, such as `{"Other": ["A", "B"]}`, by column if there are several.
        missing: More words that mean no value.
        flag: What the command's options start with, for messages.
    """
    columns = (columns,) if isinstance(columns, str) else tuple(columns)
    checked, words = cuts_by_column(columns, cuts), as_words(missing)
    unmerged = dict(zip(columns, _sensitive_parts(frame, columns, checked, words), strict=True))
    merged = {name: _new_names(name, unmerged[name], pairs) for name, pairs in merges_by_column(columns, merge).items()}
    parts = [renamed(part, merged.get(column, {})) for column, part in unmerged.items()]
    if doubts := _doubts(columns, parts, merged, words, flag):
        raise one_stop(doubts)
    for column, part in zip(columns, parts, strict=True):
        if sum(is_number(key) and "." in key for key in part.keys) > _MOST_FRACTIONS:
            raise InputError(f"The sensitive column {column!r} holds measurements. {_CUTS_ADVICE}")
    _, first_rows = combinations(parts)
    complete = np.ones(len(first_rows), dtype=bool)
    for part in parts:
        complete &= part.per_row(part.real().__contains__, missing=False)[first_rows] > 0
    require_within(int(complete.sum()), MAX_GROUPS, f"groups in {listed(columns)}", _CUTS_ADVICE)
    if not complete.any():
        raise InputError(f"No row has a value in {listed(columns)}, so there are no groups.")
    found = sorted(tuple(part.codes[row] for part in parts) for row in first_rows[complete])
    members = tuple(tuple(part.spellings[code] for part, code in zip(parts, codes, strict=True)) for codes in found)
    names = tuple(JOINER.join(member) for member in members)
    if len(set(names)) < len(names):
        # Some value holds the joiner itself.
        names = tuple(JOINER.join(map(repr, member)) for member in members)
    return Grouping(columns, names, checked, members, merged, words)


def distinct_rows(
    batches: Iterable[pd.DataFrame],
    labels: Sequence[str],
    sensitive: Sequence[str],
    cuts: Cuts = None,
    *,
    label_cuts: Sequence[float] = (),
    missing: Collection[object] = (),
) -> tuple[pd.DataFrame, np.ndarray]:
    """One row for each combination of labels and group in a stream, and how many rows it stands for.

    These few rows fit the same label and grouping as the whole table, and encoding them gives its counts.

    Args:
        batches: The table, in one or more parts.
        labels: Columns of classes, such as a label and a prediction.
        sensitive: The sensitive columns.
        cuts: Their cut points.
        label_cuts: Those of the first of `labels`.
        missing: More words that mean no value.
    """
    checked, words = cuts_by_column(sensitive, cuts) | cuts_by_column(labels[:1], label_cuts), as_words(missing)
    names = list({normalise(name): name for name in [*labels, *sensitive]}.values())
    kept: list[pd.DataFrame] = []
    counts: np.ndarray = np.zeros(0)
    for batch in batches:
        frame = pd.DataFrame({name: emptied(find_column(batch, name), words) for name in names})
        frame.attrs = dict(batch.attrs)
        for name in checked:
            # The few rows that are kept might not show which mark the column uses for decimals.
            frame[name] = as_numbers(frame[name])
        frame = pd.concat([*kept, frame]) if kept else frame
        for name in labels:
            if name not in checked:
                _refuse_many(find_column(frame, name), MAX_CLASSES, _LABEL_ADVICE)
        parts = [sensitive_values(frame, name, checked) for name in labels]
        parts += _sensitive_parts(frame, sensitive, checked)
        combined, first_rows = combinations(parts)
        require_within(len(first_rows), 4 * MAX_CLASSES * MAX_GROUPS, "kinds of label and group", _CUTS_ADVICE)
        counts = np.bincount(combined, np.append(counts, np.ones(len(batch))))
        kept = [frame.iloc[first_rows].copy()]
        for name, part in zip([*labels, *sensitive], parts, strict=True):
            if name in names and name not in checked:
                # The first row of a kind need not have the commonest spelling.
                kept[0][name] = np.array([*part.spellings, None], dtype=object)[part.codes[first_rows]]
    return kept[0], counts.astype(np.int64)
