"""The written-out chain rule behind a piecewise-linear embedding, whose first layer is a look-up in a table."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives.chain import ChainObjective
from lightning_fair.adversaries.derivatives.layers import Layer, Ramps
from lightning_fair.adversaries.derivatives.objective import Objective
from lightning_fair.adversaries.derivatives.segments import Windows, segments_of
from lightning_fair.adversaries.room import Room
from lightning_fair.trust_region.ball import lengths, project_in_place

# Rounds of the search for the price at which the columns share the ball. Two do for smooth columns, but one
# that jumps, as Adult's capital gain does, needs these for a strength of 0.98. Each costs a twentieth of an attack.
PRICE_ROUNDS = 6


class EmbeddedChainObjective(ChainObjective):
    """The first layer has two parts: the plain chain's, on the inputs themselves, and one on their ramps.

    A column's ramps add the sum of all the segments below its value, and a share of the one that holds it.
    """

    def __init__(
        self, network: nn.Module, x: Tensor, y: Tensor, basis: Basis, ramps: Ramps, layers: list[Layer]
    ) -> None:
        weight, bias, activation = layers[0]
        inputs = len(weight) - len(ramps.sources)
        self._segments = segments = segments_of(ramps, inputs)
        # Sums over all segments would lose every digit in a shorter type.
        precise = torch.promote_types(weight.dtype, torch.float32)
        ramp_weight = weight[inputs:].to(precise)
        self._slopes = segments.table(ramps, ramp_weight)
        rises = self._slopes * segments.lengths[:, None]
        below = rises.cumsum(0).sub_(rises)
        self._table = torch.cat([below, self._slopes])
        # The sums run on from column to column, and start where every ramp is at its foot.
        at_feet = ((ramps.lows - ramps.offsets) * ramps.slopes).to(precise) @ ramp_weight
        bias = bias + at_feet.sub_(below.index_select(0, segments.firsts[:-1]).sum(0)).to(bias)
        super().__init__(network, x, y, basis, [Layer(weight[:inputs], bias, activation), *layers[1:]])
        self._knots = segments.knots[:-1].to(x.dtype)
        #: The inputs that have ramps in the latest pass, `[N, B]`, and the segments that hold them.
        self._positions = self._ids = x
        self._windows: Windows | None = None

    def narrowed(self, passes: int) -> tuple[Objective, Callable[[Tensor], Tensor]]:
        return Objective.narrowed(self, passes)

    def guess(self) -> None:
        """The ramps decide the slope, and which of them rise depends on the row."""

    def by_columns(self, room: Room, z: Tensor | None = None) -> tuple[Tensor, Tensor] | None:
        if self._segments.are_moved_by(self.basis.directions):
            return None
        kept, value, shares = self._forward(z)
        slope = self._to_first_layer(kept, shares)[0].T
        if z is None or self._windows is None:
            self._windows = Windows.of(self._segments, room)
        ids = self._windows.ids
        slopes = (self._slopes @ slope.to(self._slopes)).gather(0, ids.flatten(0, 1)).view(ids.shape)
        slopes.mul_(self.basis.all_scales(slopes)[:, None]).add_(self._backward_weights[0].T @ slope)
        radius = None if self.basis.is_box else room.radius[:, 0].to(slopes)
        best = self._windows.maximise(slopes[None], radius, PRICE_ROUNDS)[1][0]
        on_knot = (self._windows.ends - best).abs_().amin(0) == 0
        best, held = (part.T.to(self.x).contiguous() for part in (best, best * on_knot))
        if radius is None:
            return value, best
        # No price may share out the ball exactly. Columns on a knot are at a peak, so the others make up the length.
        held = project_in_place(held, room.radius)
        left = (room.radius.square() - lengths(held).square_()).clamp_min_(0).sqrt_()
        return value, held + replace(room, radius=left).furthest(best.masked_fill_(on_knot.T, 0))

    def _segment_ids(self, right: bool) -> Tensor:
        places = torch.searchsorted(self._knots, self._positions, right=right)
        return places.add_(self._segments.firsts[:-1, None] - 1).clamp_(0, len(self._slopes) - 1)

    def _first_layer(self, z: Tensor | None) -> Tensor:
        self._positions = self.moved(z).T.index_select(0, self._segments.inputs)
        self._ids = ids = self._segment_ids(right=True)
        into = (self._positions - self._segments.starts.take(ids)).to(self._table)
        entries, shares = (
            torch.cat([ids, ids + len(self._slopes)]).T,
            functional.pad(into, (0, 0, len(ids), 0), value=1).T,
        )
        ramps = functional.embedding_bag(entries, self._table, mode="sum", per_sample_weights=shares)
        return super()._first_layer(z).add_(ramps, alpha=self._gain(0))

    def _sides(self) -> Tensor:
        """The segments on either side of each position, `[2 N, B]`. On a knot, as many rows are, each counts half."""
        return torch.cat([self._segment_ids(right=False), self._ids])

    def _to_z(self, slope: Tensor) -> Tensor:
        by_side = (self._slopes @ slope.T.to(self._slopes)).gather(0, self._sides()).to(slope)
        by_input = slope.new_zeros(self.x.shape[::-1]).index_add_(0, self._segments.inputs.repeat(2), by_side)
        return super()._to_z(slope).add_(self.basis.pull(by_input.T), alpha=0.5)

    def _from_z(self, vector: Tensor) -> Tensor:
        moves = self.basis.push(vector).index_select(1, self._segments.inputs.repeat(2)).to(self._slopes)
        ramps = functional.embedding_bag(self._sides().T, self._slopes, mode="sum", per_sample_weights=moves)
        return super()._from_z(vector).add_(ramps, alpha=0.5)
