"""Projected gradient ascent with a step that adapts row by row, shared by the adversaries."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_fair.adversaries.derivatives import Objective
from lightning_fair.adversaries.room import Room
from lightning_fair.trust_region.ball import lengths

# In radii. A step well past the boundary turns a row fastest towards its gradient; rows that overshoot halve it.
FIRST_STEP = 2.0
# Near a maximum, values differ by rounding alone, which depends on the batch. Such a tie goes to the later point.
# It is a share of the value, since a confident row's own loss can be smaller than any fixed amount.
TIE = 1e-5


class Point(NamedTuple):
    z: Tensor
    value: Tensor


def better(held: Point, rival: Point) -> tuple[Point, Tensor]:
    """Each row's higher point, and `[B, 1]` that is 1 where this is the rival."""
    wins = rival.value >= torch.sub(held.value, held.value.abs(), alpha=TIE)
    won = wins.to(held.z.dtype)[:, None]
    return Point(torch.lerp(held.z, rival.z, won), torch.where(wins, rival.value, held.value)), won


def ascend(
    objective: Objective, z: Tensor, room: Room, steps: Tensor | int, first_step: float = FIRST_STEP, most: int = 0
) -> Point:
    """Take normalised gradient steps from `z`, and return the best point of each row.

    `steps` may be one count per row, none of them over `most`.
    """
    if isinstance(steps, int):
        most, counts = steps, None
    else:
        # Reading the counts would stall an accelerator, so there the steps that no row needs are taken too.
        fewest, most = map(int, torch.aminmax(steps)) if steps.is_cpu else (0, most)
        counts = None if fewest == most else steps
    step = room.stride * first_step
    best = None
    for taken in range(most + 1):
        value, gradient = objective.value_and_gradient(z) if taken < most else (objective.value(z), None)
        if best is None:
            best = Point(z, value)
        else:
            best, won = better(
                best, Point(z, value if counts is None else value.masked_fill(counts < taken, -torch.inf))
            )
            step = torch.lerp(step * 0.5, step, won)
        if gradient is not None:
            z = room.step(z, gradient, step)
    assert best is not None
    return best


def unless_lower(objective: Objective, room: Room, point: Point, clean_value: Tensor) -> Tensor:
    """The point, or no move for the rows where it is lower than the clean row."""
    if room.has_whole_numbers:
        z = room.rounded(point.z)
        point = Point(z, objective.value(z))
    return point.z * (point.value >= clean_value).to(point.z.dtype)[:, None]


class Directions:
    """Random unit vectors. All rows share each one, so that a row's result does not depend on its batch."""

    def __init__(self, objective: Objective, seed: int | None) -> None:
        self._size = objective.size
        self._like = objective.x
        self._generator = None if seed is None else torch.Generator().manual_seed(seed)

    def draw(self) -> Tensor:
        direction = torch.randn(1, self._size, generator=self._generator)
        # Only CUDA keeps a temporary alive until it has been copied.
        return (direction / lengths(direction)).to(self._like, non_blocking=self._like.is_cuda)
