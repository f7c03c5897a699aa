"""Behind a piecewise-linear embedding, a linear function of the first layer is a sum of one function per column.

Each is linear between two knots, and a row can reach only a few such segments. So the sum can be maximised over a
region column by column, at a cost that follows the columns that move and not their bins.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lightning_fair.adversaries.derivatives.layers import Ramps
from lightning_fair.adversaries.room import Room


class Segments(NamedTuple):
    """The pieces between the knots of each input that has ramps, with a tail at either end, numbered in order."""

    #: The inputs that have ramps, `[N]`.
    inputs: Tensor
    #: Their knots between minus and plus infinity, `[N + 1, K]`. The last row is for any input with none.
    knots: Tensor
    #: The number of each row's first segment.
    firsts: Tensor
    #: Each input's row.
    rows: Tensor
    #: Where each segment starts and how long it is, `[S]`. Both are 0 for a tail, on which no ramp rises.
    starts: Tensor
    lengths: Tensor
    #: The ramps that rise on each segment, in one list, and where each segment's part of it starts.
    rising: Tensor
    rising_from: Tensor

    def spans(self) -> tuple[Tensor, Tensor, Tensor]:
        """The input, the least value and the greatest of every segment but the last, which belongs to no input."""
        rows, places = (self.knots[:-1, :-1] < torch.inf).nonzero(as_tuple=True)
        return self.inputs[rows], self.knots[rows, places], self.knots[rows, places + 1]

    def are_moved_by(self, directions: Tensor | None) -> bool:
        """Whether some input with ramps is moved by more than its own part of `z`."""
        return directions is not None and bool(directions.index_select(1, self.inputs).any())

    def table(self, ramps: Ramps, weight: Tensor) -> Tensor:
        """The slope of each unit on each segment, `[S, H]`, from the ramps' weights, `[R, H]`."""
        slopes = ramps.slopes.index_select(0, self.rising).to(weight)
        return functional.embedding_bag(
            self.rising, weight.contiguous(), self.rising_from, mode="sum", per_sample_weights=slopes
        )


def segments_of(ramps: Ramps, width: int) -> Segments:
    edges = torch.stack([part.cpu().double() for part in (ramps.sources, ramps.lows, ramps.highs)])
    return _segments(edges.numpy().tobytes(), width, ramps.lows.dtype, ramps.lows.device)


# Finding the segments costs as much as an attack, and a network's knots are the same in every step of training.
@lru_cache(maxsize=256)
def _segments(edges: bytes, width: int, dtype: torch.dtype, device: torch.device) -> Segments:
    sources, lows, highs = torch.frombuffer(bytearray(edges), dtype=torch.float64).view(3, -1)
    found = _find_segments(sources.long(), lows.to(dtype), highs.to(dtype), width)
    return Segments(*(part.to(device) for part in found))


def _find_segments(sources: Tensor, lows: Tensor, highs: Tensor, width: int) -> Segments:
    inputs, owner = sources.unique(return_inverse=True)
    values, rank = torch.cat([lows, highs]).unique(return_inverse=True)
    keys, knot = (owner.repeat(2) * len(values) + rank).unique(return_inverse=True)
    row, value = keys // len(values), values[keys % len(values)]
    sizes = row.bincount(minlength=len(inputs) + 1) + 1
    firsts = sizes.cumsum(0) - sizes
    # Each earlier input has one more segment than it has knots.
    segment_after = torch.arange(len(keys)) + row + 1
    knots = values.new_full((len(sizes), int(sizes.max()) + 1), torch.inf)
    knots[:, 0] = -torch.inf
    knots[row, segment_after - firsts[row]] = value
    starts, lengths = values.new_zeros(2, int(sizes.sum()))
    starts[segment_after] = value
    lengths[segment_after[:-1]] = value.diff() * (row.diff() == 0)

    first, end = segment_after[knot].chunk(2)
    ramp = torch.repeat_interleave(end - first)
    segment = torch.arange(len(ramp)) + (end - (end - first).cumsum(0))[ramp]
    counts = segment.bincount(minlength=len(starts))
    rows = inputs.new_full((width,), len(inputs)).index_copy_(0, inputs, torch.arange(len(inputs)))
    return Segments(inputs, knots, firsts, rows, starts, lengths, ramp[segment.argsort()], counts.cumsum(0) - counts)


class Windows(NamedTuple):
    """The `W` segments that each of `n` parts of `z` can reach, for `B` rows.

    Rows run along the last axis, since kernels are slow along a short one. A row that reaches fewer segments than
    another has some of no length.
    """

    #: `[W, n, B]`
    ids: Tensor
    #: The values of `z` at their ends, `[W + 1, n, B]`.
    ends: Tensor

    @classmethod
    def around(
        cls, segments: Segments, rows: Tensor, start: Tensor, scales: Tensor, low: Tensor, high: Tensor
    ) -> "Windows":
        """For inputs `start + scales * z` with `low <= z <= high`, all `[n, B]`, whose knots are in `rows`."""
        knots = segments.knots.index_select(0, rows).to(start)
        first = torch.searchsorted(knots, torch.addcmul(start, low, scales).contiguous(), right=True)
        # No row passes more knots than the widest window can hold, which is far cheaper to count.
        widest = (high - low).mul_(scales).nan_to_num_(0).amax(1, keepdim=True) * 1.001
        held = torch.searchsorted(knots, knots + widest) - torch.arange(knots.shape[1], device=knots.device)
        steps = torch.arange(-1, (int(held.max()) if len(held) else 0) + 1, device=knots.device)
        places = (first + steps[:, None, None]).clamp_max_(knots.shape[1] - 1)
        ends = knots.expand(len(steps), -1, -1).gather(2, places).sub_(start).div_(scales).clamp_(low, high)
        ends[0], ends[-1] = low, high
        ids = places[:-1].add_(segments.firsts.index_select(0, rows)[:, None]).clamp_max_(len(segments.starts) - 1)
        return cls(ids, ends)

    @classmethod
    def of(cls, segments: Segments, room: Room) -> "Windows":
        """For a room whose directions move no input that has ramps."""
        basis, rows, start = room.basis, segments.rows, room.x
        if basis.columns is not None:
            rows, start = rows.index_select(0, basis.columns), start.index_select(1, basis.columns)
        if directions := basis.size - basis.singles:
            rows = functional.pad(rows, (0, directions), value=len(segments.inputs))
            start = functional.pad(start, (0, directions))
        start, low, high = (part.T.contiguous() for part in (start, *room.sides()))
        return cls.around(segments, rows, start, basis.all_scales(start)[:, None], low, high)

    @classmethod
    def whole(cls, low: Tensor, high: Tensor) -> "Windows":
        """For functions that are linear from end to end."""
        return cls(torch.zeros_like(low, dtype=torch.long)[None], torch.stack([low, high]))

    def rows(self, which: Tensor) -> "Windows":
        return Windows(self.ids[..., which], self.ends[..., which])

    def maximise(self, slopes: Tensor, radius: Tensor | None, rounds: int) -> tuple[Tensor, Tensor]:
        """Bound the sum of the functions that are 0 at `z = 0` and have `slopes`, `[Q, W, n, B]`, from above.

        In a box, each function is maximised by itself. In a ball, for any price `mu >= 0` the sum is at most
        `mu r^2 + sum max (f(z) - mu z^2)`, and on one segment that is the top of a parabola. So every one of the
        `rounds` that search for the best price gives a true bound.

        Returns:
            The bound, `[Q, B]`, and the `z` of the best price, `[Q, n, B]`, which may be outside the ball.
        """
        left, right = self.ends[:-1], self.ends[1:]
        behind = (slopes * self.ends.clamp_max(0).diff(dim=0)).sum(1, keepdim=True)
        at_right = (slopes * (right - left)).cumsum_(1).sub_(behind)
        at_zero = torch.addcmul(at_right, slopes, right, value=-1)
        if radius is None:
            z = torch.where(slopes > 0, right, left)
            gains, place = torch.addcmul(at_zero, slopes, z).max(1, keepdim=True)
            return gains.sum((1, 2)), z.gather(1, place)[:, 0]

        gains = torch.maximum(at_right.amax(1), -behind[:, 0]).clamp_min_(0)
        bound, tiny = gains.sum(1), torch.finfo(slopes.dtype).tiny ** 0.5
        squared = radius.square().clamp_min(tiny)
        # The best price if every function were linear.
        price = (gains.square().sum(1).sqrt_() / (2 * squared)).clamp_min_(tiny)
        too_low, too_high = torch.zeros_like(price), torch.full_like(price, torch.inf)
        best, least = None, too_high
        for remaining in reversed(range(rounds)):
            mu = price[:, None, None]
            z = (slopes * (0.5 / mu)).clamp_(left, right)
            gains, place = torch.addcmul(slopes, z, mu, value=-1).mul_(z).add_(at_zero).max(1, keepdim=True)
            z = z.gather(1, place)[:, 0]
            priced = gains.sum((1, 2)).addcmul_(price, squared)
            best = z if best is None else z.where((priced < least)[:, None], best)
            least = torch.minimum(least, priced)
            if remaining:
                excess = z.square().sum(1).div_(squared)
                too_low, too_high = price.where(excess > 1, too_low), too_high.where(excess > 1, price)
                # Knots and limits hold `z` back, so it follows the price less than a linear function's would.
                guess = (price * excess.clamp_(0.1, 10)).clamp_min_(tiny)
                middle = (too_low * too_high).sqrt_()
                price = guess.where((too_low == 0) | too_high.isinf(), middle)
        assert best is not None
        return torch.minimum(bound, least), best
