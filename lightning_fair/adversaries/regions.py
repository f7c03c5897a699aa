"""Where a row may be moved: `delta = A z` with `||z|| <= radius`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_fair.errors import InputError, listed, require_between
from lightning_fair.schema import NO_GROUP, NumericColumn, Schema, normalise, value_key
from lightning_fair.specs import Describable


@dataclass(frozen=True)
class Basis:
    """The matrix `A`: scaled single inputs, then whole directions. It is never formed, to keep memory linear.

    Args:
        width: The number of inputs.
        columns: The inputs that move by themselves, or None if all do, unscaled.
        scales: How far each of `columns` moves per unit of `z`.
        directions: `[m, width]`, each a further column of `A`.
    """

    width: int
    columns: Tensor | None = None
    scales: Tensor | None = None
    directions: Tensor | None = None

    @classmethod
    def of(cls, scales: Tensor, directions: Tensor | None = None) -> "Basis":
        """From one scale per input, where 0 fixes the input."""
        if directions is not None and not directions.any():
            directions = None
        if directions is None and bool((scales == 1).all()):
            return cls(len(scales))
        columns = scales.nonzero()[:, 0]
        if directions is None and not len(columns):
            raise InputError(
                "The region fixes every column, so nothing can be perturbed. Categorical columns are fixed "
                "unless the region gives them a scale; to train without perturbation, set adversary to null."
            )
        return cls(len(scales), columns, scales[columns], directions)

    @property
    def size(self) -> int:
        singles = self.width if self.columns is None else len(self.columns)
        return singles + (0 if self.directions is None else len(self.directions))

    def to(self, like: Tensor) -> "Basis":
        if self.columns is None or self.scales is None:
            return self
        directions = None if self.directions is None else self.directions.to(like)
        return Basis(self.width, self.columns.to(like.device), self.scales.to(like), directions)

    def push(self, z: Tensor) -> Tensor:
        """`A z` along the last axis."""
        if self.columns is None or self.scales is None:
            return z
        singles = len(self.columns)
        if self.directions is None:
            delta = z.new_zeros(*z.shape[:-1], self.width)
        else:
            delta = z[..., singles:] @ self.directions
        return delta.index_add_(-1, self.columns, z[..., :singles] * self.scales)

    def pull(self, gradient: Tensor) -> Tensor:
        """`A' g` along the last axis."""
        if self.columns is None or self.scales is None:
            return gradient
        singles = gradient.index_select(-1, self.columns) * self.scales
        return singles if self.directions is None else torch.cat([singles, gradient @ self.directions.T], dim=-1)


@dataclass
class Region(Describable):
    """Which columns an adversary may move, and how far, in the units of the network's inputs.

    By default numeric columns move and categorical ones do not. Where the data has no column names, columns
    are named by position, from 0.

    Args:
        scale: How far each named column moves per unit of radius, or a list with one scale per input.
        fixed: Columns that never move, not even along a learned direction.
        default_scale: The scale of the other numeric columns: 1, or 0 once there is a sensitive subspace.
        group_radius: A radius for each named group, in place of the model's.
        between: A sensitive subspace by name, such as `{relationship: [Husband, Wife]}`. Turning one value
            into another is a move of length 1.41.
        learn_sensitive: Add the directions along which the training rows' groups are best told apart.
        sensitive_scale: How far a row moves in the sensitive subspace per unit of radius.
    """

    scale: Mapping[str | int, float] | Sequence[float] | None = None
    fixed: Sequence[str | int] = ()
    default_scale: float | None = None
    group_radius: Mapping[str | int, float] | None = None
    between: Mapping[str, Sequence[str | int]] | None = None
    learn_sensitive: bool = False
    sensitive_scale: float = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.fixed, str | int):
            self.fixed = [self.fixed]
        if isinstance(self.scale, int | float):
            raise InputError("scale needs a value per column. For one scale for all, set default_scale.")
        for name, scale in self._named_scales().items():
            require_between(f"The scale of column {name!r}", scale, 0)
        for name, radius in (self.group_radius or {}).items():
            require_between(f"The radius of group {name!r}", radius, 0)
        require_between("default_scale", self.default_scale or 0, 0)
        require_between("sensitive_scale", self.sensitive_scale, 0)
        for name, values in (self.between or {}).items():
            if len({value_key(str(value)) for value in values}) < 2 or isinstance(values, str):
                raise InputError(f"between needs a list of two or more values of {name!r}, not {values!r}.")

    def basis(self, width: int, schema: Schema | None = None, learned: Tensor | None = None) -> Basis:
        """Resolve the names. `learned` is what `learn_directions` gave, if `learn_sensitive` is set."""
        if self.learn_sensitive and learned is None:
            raise InputError("learn_sensitive needs training rows: call learn_directions, or fit a RobustModule.")
        has_subspace = bool(self.between) or self.learn_sensitive
        default = float(not has_subspace) if self.default_scale is None else self.default_scale
        scales = torch.full([width], 0.0 if schema else default, dtype=torch.float64)
        for column in schema.features if schema else ():
            if schema and isinstance(column, NumericColumn):
                # Only the value itself, not the input after it that marks a missing one.
                scales[schema.span(column.name).start] = default
        if self.scale is None or isinstance(self.scale, Mapping):
            for name, scale in self._named_scales().items():
                scales[_movable_span(name, width, schema)] = scale
        elif len(self.scale) == width:
            scales = torch.tensor(list(self.scale), dtype=torch.float64)
        else:
            raise InputError(f"The region has {len(self.scale)} scales for {width} inputs.")
        free = self._free_inputs(width, schema)
        directions = self._named_directions(width, schema) + ([] if learned is None else list(learned.double()))
        subspace = _orthonormal(torch.stack(directions) * free) * free if directions else None
        return Basis.of(scales * free, None if subspace is None else subspace * self.sensitive_scale)

    def learn_directions(self, x: Tensor, group: Tensor, schema: Schema | None = None) -> Tensor:
        """Fit a logistic regression of the group on training rows, and return its `[m, width]` weights."""
        from sklearn.linear_model import LogisticRegression

        known = group != NO_GROUP
        if len(group[known].unique()) < 2:
            raise InputError("learn_sensitive needs training rows from at least two groups.")
        rows = x[known].flatten(1).cpu().double()
        rows = rows * self._free_inputs(rows.shape[1], schema)
        # A firm penalty spreads the direction over all the proxies, not just the sharpest.
        fit = LogisticRegression(C=100 / len(rows), max_iter=500).fit(rows.numpy(), group[known].cpu().numpy())
        return torch.from_numpy(np.ascontiguousarray(fit.coef_))

    def radii(self, radius: float, group_names: Sequence[str]) -> Tensor:
        """One radius per group id. The last, which id -1 selects, is for rows with no group."""
        ids = {normalise(name): index for index, name in enumerate(group_names)}
        radii = torch.full([len(group_names) + 1], radius, dtype=torch.float64)
        for name, own_radius in (self.group_radius or {}).items():
            if normalise(str(name)) not in ids:
                raise InputError(f"The region names an unknown group {name!r}. Groups: {listed(group_names)}.")
            radii[ids[normalise(str(name))]] = own_radius
        return radii

    def _named_scales(self) -> Mapping[str | int, float]:
        if isinstance(self.scale, Mapping):
            return self.scale
        return {} if self.scale is None else dict(enumerate(self.scale))

    def _free_inputs(self, width: int, schema: Schema | None) -> Tensor:
        free = torch.ones(width, dtype=torch.float64)
        for name in self.fixed:
            free[_span(name, width, schema)] = 0
        return free

    def _named_directions(self, width: int, schema: Schema | None) -> list[Tensor]:
        directions = []
        for name, values in (self.between or {}).items():
            if schema is None:
                raise InputError(f"The region names an unknown column {name!r}: this data has no column names.")
            first, *others = (schema.position(name, str(value)) for value in values)
            for other in others:
                direction = torch.zeros(width, dtype=torch.float64)
                direction[first], direction[other] = 1, -1
                directions.append(direction)
        return directions


def _span(name: str | int, width: int, schema: Schema | None) -> slice:
    if schema is not None:
        return schema.span(str(name))
    if not str(name).isdecimal() or int(name) >= width:
        raise InputError(
            f"The region names an unknown column {name!r}. This data has no column names: use 0 to {width - 1}."
        )
    return slice(int(name), int(name) + 1)


def _movable_span(name: str | int, width: int, schema: Schema | None) -> slice:
    span = _span(name, width, schema)
    numeric = [column.name for column in schema.features if isinstance(column, NumericColumn)] if schema else []
    return slice(span.start, span.start + 1) if normalise(str(name)) in map(normalise, numeric) else span


def _orthonormal(directions: Tensor) -> Tensor:
    """Orthonormal rows with the same span."""
    _, sizes, axes = torch.linalg.svd(torch.nn.functional.normalize(directions), full_matrices=False)
    return axes[sizes > 1e-6]
