"""What an adversary may do to a model's rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from lightning_fair.adversaries.regions import Basis, Region
from lightning_fair.schema import NumericColumn, Schema


@dataclass
class Threat:
    """A region, resolved against a model's inputs and groups.

    Args:
        region: As the user gave it.
        inputs: The length of a row.
        schema: What the inputs mean, if they have names.
        group_names: By group id.
        directions: What the region learned from training rows.
    """

    region: Region | None
    inputs: int
    schema: Schema | None
    group_names: tuple[str, ...]
    directions: Tensor | None = None

    @cached_property
    def basis(self) -> Basis | None:
        """None if nothing can move: with no region and no numeric column, or where another model gives the score."""
        schema = self.schema
        has_numbers = not schema or any(isinstance(column, NumericColumn) for column in schema.features)
        if (schema and schema.base_score) or (self.region is None and not has_numbers):
            return None
        return (self.region or Region()).basis(self.inputs, schema, self.directions)

    @cached_property
    def group_radii(self) -> Tensor | None:
        """Each group's own radius, and NaN for those that have none."""
        if self.region is None or not self.region.group_radius:
            return None
        return self.region.radii(math.nan, self.group_names).float()

    def radii(self, radius: float, group: Tensor) -> Tensor | float:
        """How far each row may move."""
        if self.group_radii is None:
            return radius
        return torch.nan_to_num(self.group_radii.to(group.device), radius)[group]
