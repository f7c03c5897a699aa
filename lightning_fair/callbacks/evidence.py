"""What a report needs from a pass over held-out rows, gathered in bounded memory."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_fair.adversaries import is_exact_for
from lightning_fair.audit import Tally
from lightning_fair.errors import InputError
from lightning_fair.metrics.counts import ratio
from lightning_fair.module import RobustModule
from lightning_fair.networks.logits import predicted_class, probabilities
from lightning_fair.schema import CategoricalColumn, NumericColumn, Schema
from lightning_fair.training.pile import Pile
from lightning_fair.training.ranks import from_all_ranks, sum_ranks
from lightning_fair.training.totals import Assessed, Totals

if TYPE_CHECKING:
    from lightning_fair.report import Boundary

# The rows that are attacked again at every radius of the curve, and the more that are where that is exact and cheap.
CURVE_ROWS = 2_000
EXACT_CURVE_ROWS = 50_000
# The curve's radii, as multiples of the model's.
CURVE_STEPS = (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0)
GRID_POINTS = 150

Flips = Mapping[str, Sequence[Any]]


def flipped_inputs(schema: Schema | None, column: str, values: Sequence[Any]) -> tuple[slice, Tensor]:
    """Where a column's inputs are, and what they are for each of the values."""
    if schema is None:
        raise InputError(f"Flipping column {column!r} needs a datamodule with column names.")
    if isinstance(values, str) or len(values) < 2:
        raise InputError(f"Flipping column {column!r} needs a list of two or more values, not {values!r}.")
    span = schema.span(column)
    feature = next(feature for feature in schema.features if schema.span(feature.name) == span)
    for value in values if isinstance(feature, CategoricalColumn) else ():
        schema.position(column, value)
    inputs = np.zeros((len(values), feature.width), dtype=np.float32)
    feature.write_inputs(feature.codes(pd.Series(list(values), name=column)), inputs)
    return span, torch.from_numpy(inputs)


class Evidence:
    """One rank's rows so far. `merge_ranks` makes it everyone's."""

    def __init__(self, model: RobustModule, flips: Flips, expected_rows: int, binned: bool) -> None:
        self._model = model
        self._flips = {column: flipped_inputs(model.schema, column, values) for column, values in flips.items()}
        self._flip_values = flips
        self._unmoved = np.zeros(len(flips))
        self.tally = Tally(model.layout.label, model.layout.grouping, binned)
        self.totals = Totals(model.layout.groups, len(model.layout.label.classes))
        self._exact = is_exact_for(model.network)
        self._stride = max(1, math.ceil(expected_rows / (EXACT_CURVE_ROWS if self._exact else CURVE_ROWS)))
        self._sample = Pile()

    @torch.no_grad()
    def add(self, batch: Assessed) -> None:
        first = -self.tally.rows % self._stride
        self._sample.add(*(part[first :: self._stride].cpu().clone() for part in (batch.x, batch.y, batch.group)))
        parts = (
            batch.prediction,
            batch.y,
            batch.group,
            probabilities(batch.logits),
            batch.x.flatten(1).float(),
        )
        self.tally.add(*(part.cpu().numpy() for part in parts))
        self.totals.add(batch)
        for index, (span, options) in enumerate(self._flips.values()):
            rows, decisions = batch.x.clone(), []
            for option in options:
                rows[:, span] = option.to(rows)
                decisions.append(self._model.assess((rows, batch.y, batch.group)).prediction)
            self._unmoved[index] += int((torch.stack(decisions) == decisions[0]).all(0).sum())

    def merge_ranks(self) -> None:
        first, *others = from_all_ranks(self.tally)
        for other in others:
            first.merge(other)
        self.tally = first
        self.totals.sum_ranks()
        self._unmoved = sum_ranks(self._unmoved)
        self._sample = Pile.of(from_all_ranks(self._sample))

    def flips(self) -> list[dict[str, Any]]:
        rows = self.tally.rows
        return [
            {
                "column": column,
                "values": list(map(str, values)),
                "consistency": float(unmoved / rows),
                "rows": rows,
            }
            for (column, values), unmoved in zip(self._flip_values.items(), self._unmoved, strict=True)
        ]

    def robustness(self) -> dict[str, Any]:
        model, names = self._model, self._model.layout.grouping.names
        overall, by_group = self.totals.robust_accuracy(names)
        x, y, group = (part.to(model.device) for part in self._sample.columns())
        unit = model.attack_radius or 0.1
        slots = (group % (len(names) + 1)).cpu().numpy()
        holds = torch.ones_like(y, dtype=torch.bool)
        held = []
        for step in CURVE_STEPS:
            # A row that fell at a smaller radius falls at every larger one.
            standing = holds.nonzero()[:, 0]
            radius = model.row_radius(unit, group[standing]) * step
            holds[standing] = model.withstands(x[standing], y[standing], group[standing], radius)
            held.append(np.bincount(slots, holds.cpu().numpy(), len(names) + 1))
        by_slot = ratio(np.array(held), np.bincount(slots, minlength=len(names) + 1))
        curve = {
            "rows": len(y),
            "radii": [unit * step for step in CURVE_STEPS],
            "accuracy": (np.sum(held, axis=1) / len(y)).tolist(),
            "groups": dict(zip(names, by_slot.T.tolist(), strict=False)),
        }
        return {
            "radius": model.attack_radius,
            "exact": self._exact,
            "accuracy": overall,
            "groups": by_group,
            "curve": curve,
        }

    def boundary(self) -> "Boundary | None":
        return boundary_of(self._model, *self._sample.columns())


@torch.no_grad()
def boundary_of(model: RobustModule, x: Tensor, y: Tensor, group: Tensor) -> "Boundary | None":
    """The decisions on a grid around some rows, if the model has two numeric inputs and one threshold."""
    columns = model.schema.features if model.schema else (NumericColumn("input 0"), NumericColumn("input 1"))
    numeric = [column for column in columns if isinstance(column, NumericColumn)]
    if x.shape[1:] != (2,) or len(numeric) != 2 or model.needs_groups:
        return None
    from lightning_fair.report import Boundary

    low, high = torch.aminmax(x.float(), dim=0)
    pad = (high - low).clamp_min(1e-3) / 20
    axes = torch.lerp(low - pad, high + pad, torch.linspace(0, 1, GRID_POINTS)[:, None])
    grid = model.as_input(torch.cartesian_prod(axes[:, 1], axes[:, 0]).flip(1))
    decisions = predicted_class(model.clean_logits(grid)).view(GRID_POINTS, GRID_POINTS).cpu().numpy()
    xs, ys = (column.to_values(axis) for column, axis in zip(numeric, axes.numpy().T, strict=True))
    names = (numeric[0].name, numeric[1].name)
    points = np.column_stack([column.to_values(x[:, index].float().numpy()) for index, column in enumerate(numeric)])
    layout = model.layout
    return Boundary(
        names,
        xs,
        ys,
        decisions,
        points,
        y.numpy(),
        group.numpy(),
        layout.label.classes,
        layout.grouping.names,
    )
