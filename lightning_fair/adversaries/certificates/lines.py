"""A line below and a line above each activation, between the bounds of its input.

The slopes are only chosen well. The proof lies in the offsets, which are the extremes of `f(x) - slope * x`.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lightning_fair.adversaries.derivatives import activations
from lightning_fair.adversaries.derivatives.activations import Activation, Beside, Elementwise, Normalised

# GELU and SiLU are searched on a grid. Between two points `h` apart, `f` leaves its chord by at most `h^2 / 8`
# times its greatest curvature, which is 0.80 for GELU and 0.5 for SiLU.
GRID_POINTS = 24
GREATEST_CURVATURE = 0.8


class Lines(NamedTuple):
    """`low_slope * x + low_offset <= f(x) <= high_slope * x + high_offset`, each `[B, H]`."""

    low_slope: Tensor
    low_offset: Tensor
    high_slope: Tensor
    high_offset: Tensor

    def towards(self, other: "Lines", share: float) -> "Lines":
        """A blend of lines that hold also holds."""
        return Lines(*(ours.lerp(theirs, share) for ours, theirs in zip(self, other, strict=True)))

    def followed_by(self, outer: "Lines") -> "Lines":
        parts = []
        for slope, offset, same, other in ((*outer[:2], self[:2], self[2:]), (*outer[2:], self[2:], self[:2])):
            inner_slope, inner_offset = (torch.where(slope > 0, *pair) for pair in zip(same, other, strict=True))
            parts += [slope * inner_slope, slope * inner_offset + offset]
        return Lines(*parts)


def _tanh_turn(slope: Tensor) -> Tensor:
    return slope.clamp(0, 1).rsqrt().acosh()


#: Where a smooth function has a given slope. One that is S-shaped also has it at minus that point.
_TURNS: dict[Activation, Callable[[Tensor], Tensor]] = {
    activations.TANH: _tanh_turn,
    activations.SIGMOID: lambda slope: 2 * _tanh_turn(4 * slope),
    activations.SOFTPLUS: lambda slope: slope.clamp(0, 1).logit(),
    activations.ELU: lambda slope: slope.clamp(0, 1).log(),
}
_S_SHAPED = (activations.TANH, activations.SIGMOID)


def lines_around(activation: Activation, low: Tensor, high: Tensor, anchor: Tensor) -> Lines:
    """Lines that hold from `low` to `high`, and are as close as they can be at `anchor`."""
    if isinstance(activation, Beside):
        left, right = zip(*map(activation.halves, (low, high, anchor)), strict=True)
        halves = lines_around(activation.left, *left), lines_around(activation.right, *right)
        return Lines(*(torch.cat(parts, -1) for parts in zip(*halves, strict=True)))
    if isinstance(activation, Normalised):
        return _normalised_lines(activation, low, high, anchor)
    assert isinstance(activation, Elementwise)
    return _Curve(activation, low, high).lines(anchor.clamp(low, high))


def output_range(low: Tensor, high: Tensor, lines: Lines) -> tuple[Tensor, Tensor]:
    least = torch.minimum(lines.low_slope * low, lines.low_slope * high).add_(lines.low_offset)
    most = torch.maximum(lines.high_slope * low, lines.high_slope * high).add_(lines.high_offset)
    return least, most


class _Curve:
    def __init__(self, activation: Elementwise, low: Tensor, high: Tensor) -> None:
        self._activation, self._low, self._high = activation, low, high
        self._at_low, self._at_high = self._value(low), self._value(high)

    def lines(self, anchor: Tensor) -> Lines:
        chord = _secant(self._low, self._at_low, self._high, self._at_high)
        if self._activation in _S_SHAPED:
            below = torch.minimum(
                self._slope(anchor.clamp_max(0)), self._steepest(self._high, self._at_high, chord, -1)
            )
            above = torch.minimum(self._slope(anchor.clamp_min(0)), self._steepest(self._low, self._at_low, chord, 1))
        else:
            below, above = self._slope(anchor), chord
        return Lines(below, -self._offset(below, -1), above, self._offset(above, 1))

    def _value(self, x: Tensor) -> Tensor:
        return self._activation.run(x.clone())[0]

    def _slope(self, x: Tensor) -> Tensor:
        return self._activation.times_slope(torch.ones_like(x), self._activation.run(x.clone())[1])

    def _steepest(self, end: Tensor, at_end: Tensor, slope: Tensor, side: int) -> Tensor:
        """The slope of the line from one end that just touches the far side's bulge."""
        for _ in range(2):
            touch = (side * _TURNS[self._activation](slope)).clamp_(self._low, self._high)
            slope = torch.maximum(slope, _secant(end, at_end, touch, self._value(touch)))
        return slope

    def _offset(self, slope: Tensor, side: int) -> Tensor:
        """The greatest `side * (f(x) - slope * x)`."""
        activation, low, high = self._activation, self._low, self._high
        most = torch.maximum(side * (self._at_low - slope * low), side * (self._at_high - slope * high))
        slack: Tensor | float = 0.0
        if activation.curve is None:
            inner = [torch.zeros_like(low)]
        elif activation in _TURNS:
            inner = [_TURNS[activation](slope) * (side if activation in _S_SHAPED else 1)]
        else:
            inner = [low.lerp(high, point / GRID_POINTS) for point in range(1, GRID_POINTS)]
            slack = ((high - low) / GRID_POINTS).square() * (GREATEST_CURVATURE / 8)
        for x in inner:
            x.clamp_(low, high)
            most = torch.maximum(most, side * (self._value(x) - slope * x))
        return most + slack


def _secant(x: Tensor, at_x: Tensor, other: Tensor, at_other: Tensor) -> Tensor:
    return ((at_other - at_x) / (other - x)).nan_to_num_(0, 0, 0)


def _normalised_lines(activation: Normalised, low: Tensor, high: Tensor, anchor: Tensor) -> Lines:
    """Each unit is multiplied by a gain between two bounds, so it lies between two kinked lines."""
    nearest, furthest = torch.zeros_like(low).clamp_(low, high), torch.maximum(-low, high)
    most, least = (size.square().mean(-1, keepdim=True).add_(activation.eps).rsqrt_() for size in (nearest, furthest))
    parts = []
    for pick in (torch.minimum, torch.maximum):
        at_low, at_high = (pick(least * end, most * end) for end in (low, high))
        slope = _secant(low, at_low, high, at_high)
        parts += [slope, pick(at_low - slope * low, at_high - slope * high)]
    scale, shift = activation.scale, activation.shift
    scaled = Lines(*parts).followed_by(Lines(scale, shift, scale, shift))
    at_anchor = functional.rms_norm(anchor, anchor.shape[-1:], eps=activation.eps) * scale + shift
    return scaled.followed_by(lines_around(activation.then, *output_range(low, high, scaled), at_anchor))
