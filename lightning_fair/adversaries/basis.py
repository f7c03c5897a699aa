"""A region with its names resolved: which inputs move, within what limits, and which categories may be swapped."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lightning_fair.errors import InputError
from lightning_fair.schema import NumericColumn


class OwnUnits(NamedTuple):
    """A column whose moves are measured in its own units, which need not be proportional to its input."""

    #: Its place in `z`.
    place: int
    column: NumericColumn
    #: How far it moves, or None if the radius says.
    reach: float | None
    is_whole: bool


class Limits(NamedTuple):
    """For each input that moves by itself, `[columns]`. In a stack of networks, `[K, columns]`."""

    #: The least and the greatest input. A row that is outside already may stay where it is.
    low: Tensor
    high: Tensor


class Swaps(NamedTuple):
    """Up to `most` categorical columns may each take another of their values."""

    most: int
    #: The 0/1 inputs of these columns, `[S]`.
    inputs: Tensor
    #: The column of each, numbered from 0.
    owners: Tensor
    #: Whether a row may be given that value. "Missing" can be left, but not taken.
    is_open: Tensor
    columns: int

    @classmethod
    def among(cls, most: int, columns: Sequence[dict[int, bool]]) -> "Swaps":
        """From each column's inputs, with whether they are open."""
        entries = [(place, owner, is_open) for owner, column in enumerate(columns) for place, is_open in column.items()]
        inputs, owners, is_open = torch.tensor(entries).T.contiguous()
        return cls(min(most, len(columns)), inputs, owners, is_open.bool(), len(columns))

    def to(self, device: torch.device) -> "Swaps":
        return Swaps(self.most, self.inputs.to(device), self.owners.to(device), self.is_open.to(device), self.columns)

    def gains(self, slopes: Tensor, held: Tensor) -> Tensor:
        """What taking each value adds to a linear function of the inputs `held`. All are `[B, S]`."""
        given_up = slopes.new_zeros(len(held), self.columns).index_add_(1, self.owners, slopes * held)
        return slopes - given_up.index_select(1, self.owners)

    def most_gain(self, slopes: Tensor, held: Tensor) -> Tensor:
        """The most that swaps add to each of several such functions, `[B or 1, Q, S]`, as `[B, Q]`."""
        best = slopes.new_full((*slopes.shape[:2], self.columns), -torch.inf)
        best.scatter_reduce_(2, self.owners.expand_as(slopes), slopes.masked_fill(~self.is_open, -torch.inf), "amax")
        by_column = held[:, None] * functional.one_hot(self.owners).T
        gains = (best.mT - by_column @ slopes.mT.squeeze(0)).clamp_min_(0)
        return gains.amax(1) if self.most == 1 else gains.topk(self.most, 1).values.sum(1)

    def taking(self, held: Tensor, value: Tensor) -> Tensor:
        """The inputs `held`, `[B, S]`, once each row has taken the value at place `value`, `[B]`."""
        return held.masked_fill(self.owners == self.owners[value, None], 0).scatter_(1, value[:, None], 1.0)


@dataclass(frozen=True)
class Basis:
    """Rows move by `A z`. `A` is scaled single inputs, then whole directions; it is never formed, to save memory.

    Args:
        width: The number of inputs.
        columns: The inputs that move by themselves, or None if all do, unscaled and with no limits.
        scales: How far each of `columns` moves per unit of `z`.
        directions: `[m, width]`, each a further column of `A`.
        is_box: Whether the radius bounds each part of `z`, and not its length.
        limits: Bounds on `columns`. A column that has any is in none of the `directions`.
        own_units: Those of `columns` that move by a stated amount, which needs a box, or by whole numbers.
        swaps: The categories that may change, whatever the radius.
    """

    width: int
    columns: Tensor | None = None
    scales: Tensor | None = None
    directions: Tensor | None = None
    is_box: bool = False
    limits: Limits | None = None
    own_units: tuple[OwnUnits, ...] = ()
    swaps: Swaps | None = None
    #: By type and device. Under None, the basis that this one was converted from.
    _converted: dict[tuple | None, "Basis"] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, scales: Tensor, directions: Tensor | None = None) -> "Basis":
        """From one scale per input, where 0 fixes the input."""
        if directions is not None and not directions.any():
            directions = None
        if directions is None and bool((scales == 1).all()):
            return cls(len(scales))
        columns = scales.nonzero()[:, 0]
        return cls(len(scales), columns, scales[columns], directions)

    @classmethod
    def stacked(cls, members: Sequence["Basis"]) -> "Basis":
        """For a `Stack` of networks whose bases have one `signature`. Each member keeps its own limits."""
        if len({member.signature for member in members}) > 1:
            raise InputError("The members of a stack must have regions that differ in their bounds alone.")
        limits = [member.limits for member in members if member.limits]
        return replace(members[0], limits=Limits(*map(torch.stack, zip(*limits, strict=True))) if limits else None)

    @property
    def signature(self) -> str:
        """Everything but the values of the limits."""
        parts = (self.columns, self.scales, self.directions, *(self.swaps or ()))
        listed = [part.tolist() if isinstance(part, Tensor) else part for part in parts]
        return str((self.width, self.is_box, self.limits is None, self.own_units, listed))

    @property
    def singles(self) -> int:
        return self.width if self.columns is None else len(self.columns)

    @property
    def size(self) -> int:
        return self.singles + (0 if self.directions is None else len(self.directions))

    @property
    def is_round(self) -> bool:
        """Whether `z` may be anywhere in a ball."""
        return not (self.is_box or self.limits or self.own_units)

    @property
    def needs_radius(self) -> bool:
        """Whether nothing moves at a radius of 0. Swaps and amounts in a column's own units do."""
        return self.swaps is None and all(own.reach is None for own in self.own_units)

    def to(self, like: Tensor) -> "Basis":
        if self.columns is None or self.scales is None:
            return self
        # From the values as they were given, which a shorter type on the way may have rounded.
        if original := self._converted.get(None):
            return original.to(like)
        # A training step asks for the same one every time.
        if (key := (like.dtype, like.device)) not in self._converted:
            with torch.inference_mode(False):
                self._converted[key] = replace(
                    self,
                    columns=self.columns.to(like.device),
                    scales=self.scales.to(like),
                    directions=None if self.directions is None else self.directions.to(like),
                    limits=self.limits and Limits(*(part.to(like) for part in self.limits)),
                    swaps=self.swaps and self.swaps.to(like.device),
                )
            self._converted[key]._converted[None] = self
        return self._converted[key]

    def all_scales(self, like: Tensor) -> Tensor:
        """One for each part of `z`, which is 1 for a direction."""
        if self.scales is None:
            return like.new_ones(self.size)
        return functional.pad(self.scales, (0, self.size - self.singles), value=1).to(like)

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
