"""Finding the classes of the label, and the groups of the sensitive columns."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from lightning_fair.errors import InputError, listed
from lightning_fair.schema import Grouping, Label, normalise
from lightning_fair.schema.grouping import JOINER, combinations, sensitive_values
from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.values import TRUTH, Values, is_number
from lightning_fair.tables.cells import factorize, find_column
from lightning_fair.tables.sizes import MAX_CLASSES, MAX_GROUPS, require_within

Cuts = Mapping[str, Sequence[float]] | Sequence[float] | None

_CUTS_ADVICE = "Give `cuts` for a numeric column such as age, or choose columns with fewer values."
#: A column with more distinct fractions than this is a measurement, not a set of codes.
_MOST_FRACTIONS = 20


def _refuse_many(series: pd.Series, limit: int, advice: str) -> None:
    """Refuse a column of identifiers before each of its cells is looked at. Spellings can multiply values."""
    distinct = len(factorize(series)[1])
    if distinct > 20 * limit:
        require_within(distinct, limit, f"values in column {series.name!r}", advice)


def fit_label(series: pd.Series, positive: object = None) -> Label:
    """Find the classes. `series` may hold just the distinct values.

    Args:
        series: The label column.
        positive: Which of two classes gets id 1. Needed unless they are 0/1, -1/1, false/true or no/yes.
    """
    name, advice = str(series.name), "A label holds classes, not measurements or identifiers."
    _refuse_many(series, MAX_CLASSES, advice)
    spelled = Values.of(series).real()
    if positive is not None and len(spelled) == 3:
        # `positive` says that there are two classes, so a third value of NA is how R writes a missing one.
        spelled.pop("na", None)
    require_within(len(spelled), MAX_CLASSES, f"classes in column {name!r}", advice)
    label = Label(name, tuple(spelled.values()))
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
    if positive is None and {TRUTH.get(key) for key in spelled} != {False, True}:
        raise InputError(f"Which value of {name!r} is positive? Set `positive` to one of {listed(label.classes)}.")
    in_order = label.class_id(True if positive is None else positive) == 1
    return label if in_order else Label(name, label.classes[::-1])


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


def _sensitive_parts(frame: pd.DataFrame, columns: Sequence[str], cuts: Mapping[str, Sequence[float]]) -> list[Values]:
    if not columns or len(set(map(normalise, columns))) < len(columns):
        raise InputError(f"Name at least one sensitive column, and each only once, not {list(columns)}.")
    for column in columns:
        if column not in cuts:
            _refuse_many(find_column(frame, column), MAX_GROUPS, _CUTS_ADVICE)
    return [sensitive_values(frame, column, cuts) for column in columns]


def fit_grouping(frame: pd.DataFrame, columns: str | Sequence[str], cuts: Cuts = None) -> Grouping:
    """Find the groups: each combination of sensitive values that occurs. `frame` may be `distinct_rows`.

    Args:
        frame: The table.
        columns: The sensitive column, or several for their intersections.
        cuts: Cut points by column, such as `{"age": [25, 60]}`, which turn numbers into bands.
    """
    columns = (columns,) if isinstance(columns, str) else tuple(columns)
    checked = cuts_by_column(columns, cuts)
    parts = _sensitive_parts(frame, columns, checked)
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
    return Grouping(columns, names, checked, members)


def distinct_rows(
    batches: Iterable[pd.DataFrame], labels: Sequence[str], sensitive: Sequence[str], cuts: Cuts = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """One row for each combination of labels and group in a stream, and how many rows it stands for.

    These few rows fit the same label and grouping as the whole table, and encoding them gives its counts.

    Args:
        batches: The table, in one or more parts.
        labels: Columns of classes, such as a label and a prediction.
        sensitive: The sensitive columns.
        cuts: Their cut points.
    """
    checked = cuts_by_column(sensitive, cuts)
    names = list({normalise(name): name for name in [*labels, *sensitive]}.values())
    kept: list[pd.DataFrame] = []
    counts: np.ndarray = np.zeros(0)
    for batch in batches:
        frame = pd.DataFrame({name: find_column(batch, name) for name in names})
        frame.attrs = dict(batch.attrs)
        for name in checked:
            # The few rows that are kept might not show which mark the column uses for decimals.
            frame[name] = as_numbers(frame[name])
        frame = pd.concat([*kept, frame]) if kept else frame
        for name in labels:
            _refuse_many(find_column(frame, name), MAX_CLASSES, "A label holds classes, not measurements.")
        parts = [Values.of(find_column(frame, name)) for name in labels]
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
