"""Running the written file beside `predict`, on raw rows that are made up from the schema."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.export.assembly import group_thresholds
from lightning_fair.export.tracing import RUNTIME_ERRORS, untraceable
from lightning_fair.model import Model
from lightning_fair.model.references import made_up_rows
from lightning_fair.model.scoring import Scorer
from lightning_fair.schema import CategoricalColumn, Grouping, NumericColumn, Schema, normalise, value_key
from lightning_fair.schema.values import is_number
from lightning_fair.tables.cells import DECIMAL_MARK

#: Above what another order of sums changes in a score, even of unscaled columns, and far below what a wrong graph does.
_TOLERANCE = 1e-3
_ROWS = 512
#: The share of a column's cells that are gaps, and of those that are unknown categories.
_ODD = 0.03


def require_same_answers(path: Path, model: Model, prefix: str) -> None:
    """A trace silently fixes whatever Python computed on the way, such as a row count or a random number."""
    schema = model.require_schema()
    rows = _raw_rows(schema, model.rule.needs_groups)
    expected, _ = Scorer(model).new_columns(rows)
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        inputs = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
        feed = {one["name"]: _as_input(rows[one["name"]], one["type"]) for one in inputs}
        names = [prefix + name for name in ("prediction", "score", "probability") if name in expected]
        answers = [session.run(names, {name: cells[:count] for name, cells in feed.items()}) for count in (_ROWS, 1)]
    except RUNTIME_ERRORS as error:
        raise untraceable(error) from error

    is_clear = _lead(model, rows, expected) > 2 * _TOLERANCE
    for prediction, score, *probability in answers:
        wanted = expected.head(len(prediction))
        is_same = prediction == wanted["prediction"].astype(str).to_numpy()
        wrong = (is_clear[: len(wanted)] & ~is_same) | _differs(score, wanted["score"])
        if probability:
            wrong |= is_same & _differs(probability[0], wanted["probability"])
        if wrong.any():
            raise InputError(
                f"As ONNX, this model gives other scores than predict on {wrong.sum()} of {len(wrong)} made-up rows, "
                "so nothing was written. Its network must not draw random numbers in eval mode, or depend on the "
                "row count."
            )


def _differs(found: np.ndarray, wanted: pd.Series) -> np.ndarray:
    return ~np.isclose(found, wanted.to_numpy(), rtol=0, atol=_TOLERANCE)


def _lead(model: Model, rows: pd.DataFrame, scored: pd.DataFrame) -> np.ndarray:
    """How far each row's score is from another decision. Rounding decides the rows that are within it."""
    schema = model.require_schema()
    if len(schema.label.classes) > 2:
        ordered = np.sort(scored[[f"score_{name}" for name in schema.label.classes]].to_numpy(), axis=1)
        return ordered[:, -1] - ordered[:, -2]
    groups = schema.grouping.encode(rows) if model.rule.needs_groups else -1
    return np.abs(scored["score"].to_numpy() - np.array([*group_thresholds(model), 0.5])[groups])


def _as_input(cells: pd.Series, kind: str) -> np.ndarray:
    if kind == "float64":
        return cells.to_numpy(dtype=np.float64)
    return np.array(["" if pd.isna(cell) else str(cell) for cell in cells], dtype=object)


def _raw_rows(schema: Schema, needs_groups: bool) -> pd.DataFrame:
    """With units, gaps and unknown categories, and with each group under each of its names."""
    rows, rng, grouping = made_up_rows(schema, _ROWS), np.random.default_rng(0), schema.grouping
    features = {normalise(column.name): column for column in schema.features}
    for column in schema.features:
        if isinstance(column, CategoricalColumn):
            rows[column.name] = rows[column.name].mask(rng.random(_ROWS) < _ODD, "a value that is no category")
    groups = rng.integers(len(grouping.names), size=_ROWS)
    for index, name in enumerate(grouping.columns if needs_groups else ()):
        feature, members = features.get(normalise(name)), [member[index] for member in grouping.members]
        choices = _cells_by_value(grouping, name, members, isinstance(feature, NumericColumn))
        rows[feature.name if feature else name] = [rng.choice(choices[value_key(members[one])]) for one in groups]
    for column in schema.features:
        if isinstance(column, NumericColumn) and column.is_text:
            digits = (f"{value:.6f}".replace(".", column.decimal or ".") for value in rows[column.name])
            rows[column.name] = [f"{text} {column.unit}" for text in digits]
    rows.attrs[DECIMAL_MARK] = schema.decimal or None
    return rows.mask(rng.random(rows.shape) < _ODD)


def _cells_by_value(grouping: Grouping, name: str, members: list[str], is_numeric: bool) -> dict[str, list]:
    """What a sensitive column may hold, by the key of the value or band that it is read as."""
    cells: list = [*members, *grouping.merged.get(name, {})]
    if cuts := grouping.cuts.get(name):
        cells = [cuts[0] - 1, *cuts]
    elif is_numeric:
        cells = [float(key) for key in map(value_key, cells) if is_number(key)]
    values = grouping.values(pd.DataFrame({name: cells}), name)
    return {key: [cells[at] for at in np.flatnonzero(values.codes == code)] for code, key in enumerate(values.keys)}
