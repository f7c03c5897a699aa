"""From raw rows to the columns that `predict` adds."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.prediction.trained import Trained
from lightning_fair.schema import NO_GROUP, CategoricalColumn, Grouping, Schema, normalise

#: Inputs are expanded this many rows at a time, as one-hot columns and embeddings are far wider than the table.
_CHUNK_ROWS = 4096
#: So many rows with no value in a column point to a failed export. Fewer can be ordinary gaps.
_SUSPECT_GAPS = 20


def require_free_names(added: Iterable[str], taken: Iterable[object]) -> None:
    """Names that differ only in case clash too, as an audit could not tell them apart."""
    wanted = set(map(normalise, added))
    if clashes := [name for name in taken if normalise(name) in wanted]:
        raise InputError(
            f"There is already a column {listed(clashes)}. Set `prefix` to name the new ones otherwise: "
            "--prefix model_ gives model_score and model_prediction."
        )


def score_rows(trained: Trained, rows: pd.DataFrame, prefix: str) -> tuple[pd.DataFrame, Counter[str]]:
    """The new columns, on the index of `rows`, and how many rows each remark for the user applies to."""
    model, schema, _ = trained
    classes = schema.label.classes
    class_columns = [f"{prefix}score_{name}" for name in classes] if len(classes) > 2 else []
    require_free_names([f"{prefix}score", f"{prefix}prediction", *class_columns], rows.columns)

    # Whole columns at once, so that all of a column's cells settle which mark it uses for decimals.
    compact = schema.compact(rows)
    groups = _known_groups(schema.grouping, rows) if model.rule.needs_groups else np.full(len(rows), NO_GROUP)
    parts = [
        model.decide(model.as_input(torch.from_numpy(schema.expand(compact[chunk]))), torch.from_numpy(groups[chunk]))
        for chunk in (slice(start, start + _CHUNK_ROWS) for start in range(0, max(len(rows), 1), _CHUNK_ROWS))
    ]
    scores = torch.cat([part.score for part in parts]).cpu().numpy().reshape(len(rows), len(class_columns) or 1)
    class_ids = torch.cat([part.prediction for part in parts]).cpu().numpy()

    added = {f"{prefix}score": scores.max(axis=1), f"{prefix}prediction": _typed(classes).take(class_ids)}
    added |= dict(zip(class_columns, scores.T, strict=False))
    remarks = _unusable_cells(schema, compact)
    if model.rule.needs_groups:
        remarks["Rows in no known group, which take the shared threshold"] = int((groups == NO_GROUP).sum())
    return pd.DataFrame(added, index=rows.index), +remarks


def _unusable_cells(schema: Schema, compact: NDArray[np.float32]) -> Counter[str]:
    remarks, nothing_known = Counter[str](), np.ones(len(compact), dtype=bool)
    for column, codes in zip(schema.features, compact.T, strict=True):
        if isinstance(column, CategoricalColumn):
            remarks[f"Rows whose {column.name!r} was rare or absent in training"] = int((codes < 0).sum())
            missing = codes == len(column.categories)
            nothing_known &= (codes < 0) | missing
        else:
            missing = np.isnan(codes)
            nothing_known &= missing
        if len(missing) >= _SUSPECT_GAPS and missing.all():
            remarks[f"Rows scored without {column.name!r}, as that column is empty"] = len(missing)
    remarks["Rows with no usable value in any input column, which are scored all the same"] = int(nothing_known.sum())
    return remarks


def _typed(classes: Sequence[str]) -> pd.Index:
    """The schema spells classes as text, and "1" would compare unequal to a label of 1."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,14}", name) for name in classes):
        return pd.Index([int(name) for name in classes])
    if set(classes) == {"False", "True"}:
        return pd.Index([name == "True" for name in classes])
    return pd.Index(classes)


def _known_groups(grouping: Grouping, rows: pd.DataFrame) -> NDArray[np.int64]:
    """Group ids. Unlike in training, a group that the model never saw is no error: it gets NO_GROUP."""
    present = set(map(normalise, rows.columns))
    if absent := [name for name in grouping.columns if normalise(name) not in present]:
        raise InputError(f"This model has a threshold per group, so it needs the column {listed(absent)}. Add it.")
    return grouping.encode(rows, allow_unknown=True)
