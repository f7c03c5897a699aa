"""Whether decisions stay the same when a column is set to each of some values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_fair.batch import Batch
from lightning_fair.errors import InputError
from lightning_fair.model import Model
from lightning_fair.schema import CategoricalColumn, Schema

Flips = Mapping[str, Sequence[Any]]


def flipped_inputs(schema: Schema | None, column: str, values: Sequence[Any]) -> tuple[slice, Tensor]:
    """Where a column's inputs are, and what they are for each of the values."""
    if schema is None:
        raise InputError(f"Flipping column {column!r} needs a datamodule with column names.")
    if isinstance(values, str) or len(values) < 2:
        raise InputError(f"Flipping column {column!r} needs a list of two or more values, not {values!r}.")
    span, feature = schema.span(column), schema.column(column)
    inputs = np.zeros((len(values), feature.width), dtype=np.float32)
    if isinstance(feature, CategoricalColumn):
        inputs[range(len(values)), [schema.position(column, value) - span.start for value in values]] = 1
    else:
        feature.write_inputs(feature.codes(pd.Series(list(values), name=column)), inputs)
    return span, torch.from_numpy(inputs)


def unmoved_by(model: Model, batch: Batch, span: slice, options: Tensor) -> Tensor:
    """`[B]` booleans, for what `flipped_inputs` gave."""
    rows, decisions = batch.x.clone(), []
    for option in options:
        rows[:, span] = option.to(rows)
        decisions.append(model.decide(rows, batch.group).prediction)
    return (torch.stack(decisions) == decisions[0]).all(0)
