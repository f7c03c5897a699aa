"""Whom a refused person is compared with: the mean of the people who just pass (one method under 12 CFR 1002.9)."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_fair.batch import Batch
from lightning_fair.networks.logits import rival_logits
from lightning_fair.schema import NO_GROUP, CategoricalColumn, FeatureColumn, NumericColumn, Schema

if TYPE_CHECKING:
    from lightning_fair.model.model import Model

#: A reference is the mean of at least and at most so many people, who are chosen among `_SAMPLE_ROWS`.
_FEWEST, _MOST, _SAMPLE_ROWS = 30, 150, 3000
#: Numbers are rounded to this share of their range, so that a mean cannot be undone to give one person's.
_STEP = 0.01


def lead(model: "Model", x: Tensor, class_id: int) -> Tensor:
    """How far each row is ahead of losing the class. Thresholds per group count as their mean."""
    logits = model.decide(x, torch.full([len(x)], NO_GROUP, device=x.device)).logits
    if logits.ndim == 2:
        return -rival_logits(logits, torch.full([len(x)], class_id, device=x.device)).amax(1)
    return (logits - float(np.mean(model.rule.group_offsets or 0))) * (2 * class_id - 1)


def fit_references(model: "Model", rows: Batch) -> Tensor | None:
    """`[classes, inputs]`, to be stored. None without a schema, or with too few people to hide among."""
    if model.schema is None:
        return None
    # About one row for each person.
    draws = torch.rand(len(rows.y), generator=torch.Generator().manual_seed(0))
    draws = draws if rows.repeats is None else draws * rows.repeats.cpu()
    x = rows.x[draws.argsort()[: min(int((draws < 1).sum()), _SAMPLE_ROWS)]].float().cpu()
    if len(x) < _FEWEST:
        return None
    return torch.stack([_just_passing(model, model.schema, x, one) for one in range(len(model.schema.label.classes))])


def reference_for(model: "Model", schema: Schema, class_id: int) -> Tensor:
    """The stored one. A model that has none gets it from made-up rows, never from those that are being scored."""
    if model.references is not None:
        return model.references[class_id]
    return _just_passing(model, schema, torch.from_numpy(schema.encode(made_up_rows(schema, _SAMPLE_ROWS))), class_id)


def _just_passing(model: "Model", schema: Schema, x: Tensor, class_id: int) -> Tensor:
    """Of the runs of rows from the boundary up, the first whose mean itself gets the class, or else the nearest."""
    leads, order = lead(model, model.as_input(x.clone()), class_id).cpu().sort(stable=True)
    passing = int((leads > 0).sum())
    size = min(max(passing // 2, _FEWEST), _MOST)
    runs = x[order[-max(passing, size) :]].unfold(0, size, size // 2)
    means = runs.mean(2)
    for column in schema.features:
        if isinstance(column, NumericColumn):
            low, high = column.to_inputs(column.seen).tolist() if column.seen else (-3.0, 3.0)
            position, step = schema.span(column.name).start, (high - low) * _STEP or _STEP
            values = runs[:, position].clamp(low, high) if column.seen else runs[:, position]
            means[:, position] = (values.mean(1) / step).round() * step
    return means[lead(model, model.as_input(means.clone()), class_id).float().clamp(max=0).argmax().cpu()]


def made_up_rows(schema: Schema, count: int) -> pd.DataFrame:
    """Plausible cells of the input columns, drawn from the schema's figures alone, and the same each time."""
    rng = np.random.default_rng(0)

    def cells(column: FeatureColumn) -> np.ndarray:
        if isinstance(column, CategoricalColumn):
            return rng.choice(np.array([*column.categories, *column.merged] or [""], dtype=object), count)
        if column.knots:
            values = column.to_values(np.interp(rng.random(count), column.knot_ranks, column.knots))
        else:
            low, high = column.seen or column.to_values([-2, 2]).tolist()
            values = rng.uniform(low, high, count)
        return np.rint(values) if column.whole else values

    return pd.DataFrame({column.name: cells(column) for column in schema.features})
