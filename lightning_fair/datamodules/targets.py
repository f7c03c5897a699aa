"""A data set's classes and groups, and how many rows each has."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.datamodules.roles import Roles
from lightning_fair.datamodules.sources import Tables, batches
from lightning_fair.datamodules.splits import SPLITS, TRAIN
from lightning_fair.errors import InputError
from lightning_fair.schema import NO_LABEL, Grouping, Label, Schema, value_key
from lightning_fair.schema.targets import distinct_rows, fit_grouping, fit_label
from lightning_fair.schema.values import is_number, one_stop
from lightning_fair.tables.cells import find_column

#: From this many rows, a third class with a single row is a slip of the hand.
_ROWS_TO_JUDGE_TYPOS = 20
#: A label with more numbers than the ten digits is more likely a grade or a count than a set of codes.
_MOST_NUMBERED_CLASSES = 10


class Targets(NamedTuple):
    label: Label
    grouping: Grouping
    #: Rows by `[the split that their table was given for, group slot, class]`.
    counts: NDArray[np.int64]
    unlabelled: int

    @classmethod
    def read(cls, tables: Tables, roles: Roles, stored: Schema | None) -> "Targets":
        """With the classes and groups of a stored schema, or else those of all rows."""
        cuts = stored.label.cuts if stored else roles.label_cuts
        missing = (*roles.missing, *(stored.label.missing if stored else ()))
        kinds = {}
        for split, source in tables.by_split().items():
            parts = batches(source, roles.columns, only_named=True)
            kinds[split] = distinct_rows(
                parts, [roles.label], roles.sensitive, roles.cuts, label_cuts=cuts, missing=missing
            )
        label, grouping = (stored.label, stored.grouping) if stored else _fit(kinds, roles)
        counts, unlabelled = np.zeros((len(SPLITS), len(grouping.names) + 1, len(label.classes)), np.int64), 0
        for split, (frame, rows) in kinds.items():
            known, labels, groups = identify(frame, roles, label, grouping)
            np.add.at(counts[split], (groups, labels), rows[known])
            unlabelled += int(rows.sum() - rows[known].sum())
        return cls(label, grouping, counts, unlabelled)


def identify(
    frame: pd.DataFrame, roles: Roles, label: Label, grouping: Grouping
) -> tuple[NDArray[np.intp], NDArray[np.int64], NDArray[np.int64]]:
    """The positions of the rows that have a label, and their class ids and group ids."""
    labels = label.encode(find_column(frame, roles.label), allow_missing=True)
    known = np.flatnonzero(labels != NO_LABEL)
    return known, labels[known], grouping.encode(frame)[known]


def _fit(kinds: dict[int, tuple[pd.DataFrame, NDArray]], roles: Roles) -> tuple[Label, Grouping]:
    frame, problems = pd.concat([frame for frame, _ in kinds.values()]), []
    try:
        label = fit_label(find_column(frame, roles.label), roles.positive, cuts=roles.label_cuts, missing=roles.missing)
        _check_classes(label, *kinds[TRAIN], roles)
        label = label.favouring(roles.favourable)
    except InputError as error:
        problems.append(str(error))
    try:
        grouping = fit_grouping(frame, roles.sensitive, roles.cuts, merge=roles.merge, missing=roles.missing)
    except InputError as error:
        problems.append(str(error))
    if problems:
        raise one_stop(problems)
    return label, grouping


def _check_classes(label: Label, kinds: pd.DataFrame, counts: NDArray, roles: Roles) -> None:
    name, classes = label.name, label.classes
    ids = label.encode(find_column(kinds, name), allow_missing=True)
    rows = np.bincount(ids - NO_LABEL, counts, minlength=len(classes) + 1)[1:]
    numbered = sum(is_number(value_key(text)) for text in classes)
    if numbered > _MOST_NUMBERED_CLASSES and not roles.keep_classes:
        middle = classes[np.clip(np.searchsorted(np.cumsum(rows), rows.sum() / 2), 1, numbered - 1)]
        raise InputError(
            f"The label {name!r} holds {numbered} different numbers, and each would be a class of its own. To predict "
            f"whether it reaches a value, set --data.label_cuts='[{middle}]' or another value. To keep the classes, "
            "set --data.keep_classes=true."
        )
    if not rows.all():
        raise InputError(f"No training row has the class {classes[rows.argmin()]!r} of {name!r}.")
    if len(rows) > 2 and (rows > 1).sum() == 2 and rows.sum() >= _ROWS_TO_JUDGE_TYPOS:
        raise InputError(
            f"The label {name!r} has two classes, and one row that says {classes[rows.argmin()]!r}. "
            "Correct or remove that row."
        )
    if roles.base_score is not None and len(classes) > 2:
        raise InputError(f"`base_score` is for two classes, and {name!r} has {len(classes)}.")
