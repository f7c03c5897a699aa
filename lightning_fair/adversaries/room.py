"""The values of `z` that a region allows the rows of one batch."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lightning_fair.adversaries.basis import Basis, OwnUnits
from lightning_fair.trust_region.ball import lengths, project_in_place, to_length, to_length_within

# Each round hands on the length that limits have cut off. Two lose under a thousandth of an attack's gain.
FITTING_ROUNDS = 2
# A move that is less than this share of a unit past a whole number is that number, rounded.
ON_A_WHOLE_NUMBER = 0.05


@dataclass
class Room:
    """`||z|| <= radius`, and `low <= z <= high` if there are limits. `z = 0` is always inside.

    For a box, `radius` is that of a ball which holds it.
    """

    basis: Basis
    x: Tensor
    radius: Tensor
    low: Tensor | None = None
    high: Tensor | None = None
    #: The same limits on the inputs themselves, which rounding in `x + A z` must not cross.
    ends: tuple[Tensor, Tensor] | None = None

    @classmethod
    def around(cls, x: Tensor, basis: Basis, radius: Tensor) -> "Room":
        if basis.is_round:
            return cls(basis, x, radius)
        assert basis.columns is not None
        assert basis.scales is not None
        start, reach = x.reshape(len(x), basis.width).index_select(1, basis.columns), radius * basis.scales
        floor, ceiling = start - reach, start + reach
        for own in basis.own_units:
            if own.reach is not None:
                here = _values(own, start)
                floor[:, own.place], ceiling[:, own.place] = (
                    _inputs(own, here, move, start) for move in (-own.reach, own.reach)
                )
        if basis.limits:
            least, most = basis.limits
            if least.ndim == 2:
                least, most = (part.repeat_interleave(len(x) // len(part), 0) for part in basis.limits)
            floor, ceiling = torch.clamp(least, floor, start), torch.clamp(most, start, ceiling)
        for own in basis.own_units:
            if own.is_whole:
                for end in (floor, ceiling):
                    end[:, own.place] = _whole_neighbours(own, start, end)[0]
        low, high = (floor - start).div_(basis.scales), (ceiling - start).div_(basis.scales)
        if unlimited := basis.size - basis.singles:
            low, high = (
                torch.cat([end, sign * radius.expand(-1, unlimited)], 1) for end, sign in ((low, -1), (high, 1))
            )
        return cls(
            basis, x, lengths(torch.maximum(high, -low)) if basis.is_box else radius, low, high, (floor, ceiling)
        )

    @property
    def stride(self) -> Tensor:
        """What the length of a step is a multiple of."""
        if self.low is None or self.high is None:
            return self.radius
        corner = torch.maximum(self.high, -self.low)
        # Limits may leave far less room than the radius does.
        return corner if self.basis.is_box else torch.minimum(self.radius, lengths(corner))

    def sides(self) -> tuple[Tensor, Tensor]:
        """The least and greatest value of each part of `z` by itself."""
        if self.low is not None and self.high is not None:
            return self.low, self.high
        high = self.radius.expand(-1, self.basis.size)
        return -high, high

    def furthest(self, direction: Tensor, rounds: int = FITTING_ROUNDS) -> Tensor:
        """The point that goes furthest in a direction. It is exact with as many `rounds` as `z` has parts."""
        if self.low is None or self.high is None:
            return to_length(direction, self.radius)
        if self.basis.is_box:
            return (direction.sign() * self.radius).clamp_(self.low, self.high)
        return to_length_within(direction, self.radius, self.low, self.high, rounds)

    def project(self, z: Tensor) -> Tensor:
        """The nearest point inside. It may overwrite `z`."""
        if self.low is None or self.high is None:
            return project_in_place(z, self.radius)
        if self.basis.is_box:
            return z.clamp_(self.low, self.high)
        return to_length_within(z, self.radius, self.low, self.high, FITTING_ROUNDS, most_gain=1.0)

    def fitted(self, z: Tensor) -> Tensor:
        """A point of the plain ball, brought inside. The length that limits take from some parts goes to the others."""
        if self.low is None or self.high is None:
            return z
        return (
            self.furthest(z)
            if self.basis.is_box
            else to_length_within(z, lengths(z), self.low, self.high, FITTING_ROUNDS)
        )

    def step(self, z: Tensor, gradient: Tensor, length: Tensor) -> Tensor:
        """The steepest step of a given length, projected."""
        if self.basis.is_box:
            return self.project(torch.addcmul(z, gradient.sign(), length))
        return self.project(torch.addcmul(z, gradient, length / lengths(gradient)))

    @property
    def has_whole_numbers(self) -> bool:
        return any(own.is_whole for own in self.basis.own_units)

    def rounded(self, z: Tensor) -> Tensor:
        """A nearby point inside at which whole columns have moved by whole numbers."""
        basis = self.basis
        if not self.has_whole_numbers or basis.columns is None or basis.scales is None:
            return z
        start = self.x.flatten(1).index_select(1, basis.columns)
        target, inner, outer = torch.addcmul(start, z[:, : basis.singles], basis.scales), start.clone(), start.clone()
        is_whole = torch.zeros_like(z[0], dtype=torch.bool)
        for own in basis.own_units:
            if own.is_whole:
                inner[:, own.place], outer[:, own.place] = _whole_neighbours(own, start, target)
                is_whole[own.place] = True
        spare = (0, basis.size - basis.singles)
        inner, outer = (functional.pad((end - start) / basis.scales, spare) for end in (inner, outer))
        outer = outer.clamp(self.low, self.high)
        nearness = ((z - inner) / (outer - inner)).nan_to_num_(0, 0, 0)
        smooth = z.masked_fill(is_whole, 0)
        if basis.is_box:
            return torch.where(nearness > 0.5, outer, inner) + smooth
        # Columns go outwards while the ball has room, nearest first. Those past halfway may take the others' share.
        nearness, order = nearness.sort(dim=1, descending=True, stable=True)
        cost = (outer.square() - inner.square()).gather(1, order).cumsum(1)
        cost += (nearness <= 0.5) * smooth.square().sum(1, keepdim=True)
        fits = (cost <= self.radius.square() - inner.square().sum(1, keepdim=True)) & (nearness > ON_A_WHOLE_NUMBER)
        whole = torch.where(torch.empty_like(fits).scatter_(1, order, fits), outer, inner)
        left = (self.radius.square() - whole.square().sum(1, keepdim=True)).clamp_min_(0).sqrt_()
        return whole + project_in_place(smooth, left)

    def moved(self, z: Tensor) -> Tensor:
        """The rows `x + A z`."""
        basis = self.basis
        if self.ends is None or basis.columns is None or basis.scales is None:
            return self.x + basis.push(z).view(self.x.shape)
        rows = self.x.flatten(1)
        own = torch.addcmul(rows.index_select(1, basis.columns), z[:, : basis.singles], basis.scales)
        rows = rows.index_copy(1, basis.columns, own.clamp_(*self.ends))
        if basis.directions is not None:
            rows.addmm_(z[:, basis.singles :], basis.directions)
        return rows.view(self.x.shape)


def _values(own: OwnUnits, inputs: Tensor) -> np.ndarray:
    return own.column.to_values(inputs[:, own.place].cpu().double().numpy())


def _inputs(own: OwnUnits, values: np.ndarray, moves: np.ndarray | float, start: Tensor) -> Tensor:
    """The column's inputs after a move in its own units. With no move they are exactly what they were."""
    change = own.column.to_inputs(values + moves) - own.column.to_inputs(values)
    return start[:, own.place] + torch.from_numpy(change).to(start.dtype).to(start.device)


def _whole_neighbours(own: OwnUnits, start: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The inputs at the last whole move on the way to `target`, and at the one after it."""
    here, side = _values(own, start), (target - start).sign()
    # A target that is a whole move away may have been rounded to just short of it.
    noise = (target.abs() + start.abs()).mul_(4 * torch.finfo(start.dtype).eps)
    moves = np.trunc(_values(own, torch.addcmul(target, side, noise)) - here)
    inner, outer = (
        _inputs(own, here, moves + more * side[:, own.place].cpu().double().numpy(), start) for more in (0, 1)
    )
    ends = start[:, own.place], target[:, own.place]
    return inner.clamp(torch.minimum(*ends), torch.maximum(*ends)), outer
