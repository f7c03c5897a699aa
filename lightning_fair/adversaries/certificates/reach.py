"""How far a linear function of the first layer can rise while the rows stay in their region."""

from functools import cached_property

import torch
from torch import Tensor

from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives.layers import Chain
from lightning_fair.adversaries.derivatives.segments import Windows, segments_of
from lightning_fair.adversaries.room import Room

# Rounds of the search for the ball's price. Any number gives a proof, and more give a closer one.
UNIT_ROUNDS, MARGIN_ROUNDS, LINEAR_ROUNDS = 2, 5, 16
#: The numbers in one working array, so that it stays in the processor's cache.
BLOCK = 1 << 18


def weighted(slope: Tensor, values: Tensor) -> Tensor:
    """`[B or 1, Q, H]` times `[B, H]`, as `[B, Q]`."""
    return values @ slope[0].T if len(slope) == 1 else (slope @ values[:, :, None])[:, :, 0]


class FirstLayer:
    """What all rows share."""

    def __init__(self, chain: Chain, basis: Basis) -> None:
        weight, self.bias, _ = chain.layers[0]
        self.basis, self.ramps = basis, chain.ramps
        self.weight, ramp_weight = weight[: chain.inputs], weight[chain.inputs :]
        #: `[H, size]`
        self.in_z = basis.pull(self.weight.T)
        if self.ramps:
            self.ramp_weight = ramp_weight * self.ramps.slopes[:, None]
            self.ramp_sizes = self.ramp_weight.abs()
            self.segments = segments_of(self.ramps, chain.inputs)
            self.table = self.segments.table(self.ramps, ramp_weight)
            self.is_entangled = self.segments.are_moved_by(basis.directions)

    def at(self, x: Tensor) -> Tensor:
        values = torch.addmm(self.bias.flatten(), x, self.weight)
        return values.addmm_(self.along_ramps(x).sub_(self.ramps.offsets), self.ramp_weight) if self.ramps else values

    def steepest(self, low: Tensor, high: Tensor) -> Tensor:
        """A bound on the length of each unit's gradient in `z`, while the inputs stay between `low` and `high`."""
        (inputs, starts, ends), squares, unramped = self._squared_slopes
        is_reached = (low.index_select(1, inputs) < ends) & (high.index_select(1, inputs) > starts)
        return torch.addmm(unramped, is_reached.to(low), squares).sqrt_()

    @cached_property
    def _squared_slopes(self) -> tuple[tuple[Tensor, Tensor, Tensor], Tensor, Tensor]:
        spans, basis = self.segments.spans(), self.basis
        scales = basis.push(self.weight.new_ones(basis.size))[spans[0], None]
        unramped = basis.pull(self.weight.index_fill(0, self.segments.inputs, 0).T)
        return spans, ((self.weight[spans[0]] + self.table[:-1]) * scales).square(), unramped.square().sum(1)

    def along_ramps(self, x: Tensor) -> Tensor:
        assert self.ramps
        return x.index_select(1, self.ramps.sources).clamp_(self.ramps.lows, self.ramps.highs)


class Reach:
    """For one block of rows. A coarse bound takes the inputs and their ramps apart, and costs a matrix product."""

    def __init__(self, layer: FirstLayer, room: Room) -> None:
        self._layer, self._room, self._basis = layer, room, room.basis
        self.clean = layer.at(room.x)

    @cached_property
    def input_range(self) -> tuple[Tensor, Tensor]:
        """The least and greatest value of each input by itself, swaps aside."""
        basis, room = self._basis, self._room
        low, high = (basis.push(end.where(self._is_single, 0)) + room.x for end in room.sides())
        if basis.directions is None:
            return low, high
        if basis.is_box:
            spread = room.sides()[1][:, basis.singles :] @ basis.directions.abs()
        else:
            spread = room.radius * basis.directions.norm(dim=0)
        return low - spread, high + spread

    def of_units(self) -> tuple[Tensor, Tensor]:
        """Coarsely, how far each unit can fall and rise."""
        layer = self._layer
        moves = [self._linear(sign * layer.in_z[None]) for sign in (-1, 1)]
        if layer.ramps:
            moves = [move + self._variation for move in moves]
        if layer.ramps and not layer.is_entangled and not self._basis.is_box:
            # The ramps' variation grows with the number of columns, and this only with its root.
            steepest = layer.steepest(*self.input_range).mul_(self._room.radius)
            moves = [torch.minimum(move, steepest) for move in moves]
        fall, rise = (move + swapped for move, (_, swapped) in zip(moves, self._units_swapped, strict=True))
        return fall, rise

    def of_some_units(self, rows: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
        """Closely, how far each of some units can fall and rise in the row beside it."""
        layer, found = self._layer, []
        step = max(1, BLOCK // (2 * self._windows.ids[..., 0].numel() + 1))
        for row, unit in zip(rows.split(step), units.split(step), strict=True):
            windows = self._windows.rows(row)
            by_segment = layer.table[windows.ids, unit] if layer.ramps else None
            both = self._closely(
                windows, layer.weight[:, unit][None], None if by_segment is None else by_segment[None], row, True
            )
            found.append(both[0])
        fall, rise = (
            part + swapped.expand_as(self.clean)[rows, units]
            for part, (_, swapped) in zip(torch.cat(found, 1), self._units_swapped, strict=True)
        )
        return fall, rise

    def coarsely(self, slope: Tensor) -> Tensor:
        """The most that `slope . (first layer - clean)` can be, for `[B or 1, Q, H]` slopes."""
        bound = self._linear(slope @ self._layer.in_z) + self._swapped(slope)
        return bound + weighted(slope.abs(), self._variation) if self._layer.ramps else bound

    def closely(self, slope: Tensor) -> tuple[Tensor, Tensor]:
        """The same, with limits and ramps followed column by column, and a `z` near the maximum, `[B, Q, size]`."""
        layer, windows = self._layer, self._windows
        by_unit = slope.expand(len(self.clean), -1, -1).permute(1, 2, 0)
        by_segment = None
        if layer.ramps:
            ids = windows.ids.flatten(0, 1).expand(slope.shape[1], -1, -1)
            by_segment = (layer.table @ by_unit).gather(1, ids).unflatten(1, windows.ids.shape[:2])
        bound, z = self._closely(windows, layer.weight @ by_unit, by_segment, slice(None), False)
        return bound.T + self._swapped(slope), z.permute(2, 0, 1)

    def _closely(
        self, windows: Windows, by_input: Tensor, by_segment: Tensor | None, rows: Tensor | slice, for_units: bool
    ) -> tuple[Tensor, Tensor]:
        """From slopes in the inputs, `[Q, width, B]`, and on the ramps, `[Q, W, n, B]`. Units go both ways."""
        basis, room = self._basis, self._room
        if for_units:
            by_input = torch.cat([-by_input, by_input])
            by_segment = None if by_segment is None else torch.cat([-by_segment, by_segment])
        bent: Tensor | float = 0.0
        if by_segment is not None and self._layer.is_entangled:
            # Each input's chord joins the linear part. What is left of its ramps is bounded by itself.
            lengths = windows.ends.diff(dim=0)
            chord = ((by_segment * lengths).sum(1) / lengths.sum(0)).nan_to_num_(0, 0, 0)
            bent = windows.maximise(by_segment - chord[:, None], None, 0)[0]
            by_input, by_segment = by_input.index_add(1, self._layer.segments.inputs, chord), None
            windows = Windows.whole(*(end[rows].T for end in room.sides()))
        slopes = basis.pull(by_input.mT).mT[:, None]
        rounds = LINEAR_ROUNDS
        if by_segment is not None:
            slopes = torch.addcmul(slopes, by_segment, basis.all_scales(slopes)[:, None])
            rounds = MARGIN_ROUNDS
        radius = None if basis.is_box else room.radius[rows, 0]
        bound, z = windows.maximise(slopes, radius, UNIT_ROUNDS if for_units else rounds)
        return bound + bent, z

    def _linear(self, in_z: Tensor) -> Tensor:
        room = self._room
        bound = in_z.norm(dim=-1) * room.radius
        if room.low is None or room.high is None:
            return bound
        return torch.minimum(bound, weighted(in_z.clamp_min(0), room.high) + weighted(in_z.clamp_max(0), room.low))

    def _swapped(self, slope: Tensor) -> Tensor:
        if (swaps := self._basis.swaps) is None:
            return slope.new_zeros(())
        slopes, held = slope @ self._layer.weight[swaps.inputs].T, self._room.x[:, swaps.inputs]
        return swaps.most_gain(slopes, held)

    @cached_property
    def _units_swapped(self) -> list[tuple[int, Tensor]]:
        units = torch.eye(self.clean.shape[1]).to(self.clean)[None] if self._basis.swaps else self.clean[:0]
        return [(sign, self._swapped(sign * units)) for sign in (-1, 1)]

    @cached_property
    def _variation(self) -> Tensor:
        """The most that its ramps can add to each unit, or take from it."""
        low, high = map(self._layer.along_ramps, self.input_range)
        return high.sub_(low) @ self._layer.ramp_sizes

    @cached_property
    def _is_single(self) -> Tensor:
        return torch.arange(self._basis.size, device=self.clean.device) < self._basis.singles

    @cached_property
    def _windows(self) -> Windows:
        layer, room = self._layer, self._room
        if not layer.ramps:
            return Windows.whole(*(end.T for end in room.sides()))
        if not layer.is_entangled:
            return Windows.of(layer.segments, room)
        inputs = layer.segments.inputs
        low, high = ((end - room.x)[:, inputs].T for end in self.input_range)
        return Windows.around(
            layer.segments, layer.segments.rows[inputs], room.x[:, inputs].T, low.new_ones(()), low, high
        )
