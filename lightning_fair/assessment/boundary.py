"""The decisions of a model with two inputs, for the report to draw."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from lightning_fair.constraints import Scope
from lightning_fair.model import Model
from lightning_fair.schema import NumericColumn

if TYPE_CHECKING:
    from lightning_fair.report import Boundary

GRID_POINTS = 150


def boundary_of(model: Model, scope: Scope, x: Tensor, y: Tensor, group: Tensor) -> "Boundary | None":
    """The decisions on a grid around some rows, if the model has two numeric inputs and one threshold."""
    columns = model.schema.features if model.schema else (NumericColumn("input 0"), NumericColumn("input 1"))
    numeric = [column for column in columns if isinstance(column, NumericColumn)]
    if x.shape[1:] != (2,) or len(numeric) != 2 or model.rule.needs_groups:
        return None
    from lightning_fair.report import Boundary

    low, high = torch.aminmax(x.float(), dim=0)
    pad = (high - low).clamp_min(1e-3) / 20
    axes = torch.lerp(low - pad, high + pad, torch.linspace(0, 1, GRID_POINTS)[:, None])
    grid = model.as_input(torch.cartesian_prod(axes[:, 1], axes[:, 0]).flip(1))
    decisions = model.decide(grid).prediction.view(GRID_POINTS, GRID_POINTS).cpu().numpy()
    xs, ys = (column.to_values(axis) for column, axis in zip(numeric, axes.numpy().T, strict=True))
    names = (numeric[0].name, numeric[1].name)
    points = np.column_stack([column.to_values(x[:, index].float().numpy()) for index, column in enumerate(numeric)])
    return Boundary(
        names,
        xs,
        ys,
        decisions,
        points,
        y.numpy(),
        group.numpy(),
        scope.label.classes,
        scope.grouping.names,
    )
