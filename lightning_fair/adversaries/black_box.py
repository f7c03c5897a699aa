"""An attack that sees nothing but the model's outputs."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.ascent import FIRST_STEP, Directions, Point, better, unless_lower
from lightning_fair.adversaries.base import Adversary
from lightning_fair.adversaries.basis import Swaps
from lightning_fair.adversaries.derivatives import Objective
from lightning_fair.adversaries.swapping import search_swaps
from lightning_fair.errors import require_between

# The probe length of each round of finite differences, in radii. The first is long enough to cross the steps of a
# model that is flat between them, such as a tree.
PROBES = (1.0, 0.1, 0.1)


@dataclass(frozen=True)
class BlackBox(Adversary):
    """Step along finite-difference gradients, then spend the remaining queries on a random search.

    Args:
        queries: The most times that the model is run on each row, the clean run included. Where categories
            may be swapped, it is also run once for each of their values and each swap.
        seed: Seeds the search afresh on every call. By default it draws from torch's generator.
    """

    queries: int = 200
    seed: int | None = None

    def __post_init__(self) -> None:
        require_between("queries", self.queries, 2)

    def derivative_source(self, network: nn.Module) -> str:
        # This source runs the network itself for a value, and never reads its weights.
        return "autodiff"

    def swap(self, objective: Objective, swaps: Swaps) -> Tensor:
        return search_swaps(objective, swaps, torch.zeros_like, tried=len(swaps.inputs))

    def attack(self, objective: Objective, radius: Tensor) -> Tensor:
        directions, room = Directions(objective, self.seed), objective.room(radius)
        low, high = room.sides()
        # Towards the side with more room, as a row may be at a bound.
        reach = torch.where(high >= -low, high, low)
        best = centre = clean = Point(objective.zeros(), objective.value())
        # Rounding to whole numbers takes a last look.
        left = self.queries - 1 - room.has_whole_numbers
        for probe in PROBES:
            probed = min(objective.size, left - 1)
            # Part of a gradient is the best first guess, but cannot improve on a whole one.
            if probed < (1 if probe == PROBES[0] else objective.size):
                break
            slopes = objective.zeros()
            for axis in directions.draw()[0].argsort()[:probed, None]:
                move = reach.index_select(1, axis)
                z = centre.z.index_add(1, axis, move * probe)
                value = objective.value(z)
                slopes.index_copy_(1, axis, (value - centre.value).to(slopes.dtype)[:, None] / move)
                if probe == PROBES[0]:
                    best, _ = better(best, Point(z, value))
            z = room.step(centre.z, slopes.nan_to_num_(0, 0, 0), room.stride * FIRST_STEP)
            centre = Point(z, objective.value(z))
            best, _ = better(best, centre)
            left -= probed + 1

        spread = torch.ones_like(radius)
        for _ in range(left):
            z = room.step(best.z, directions.draw(), room.stride * spread)
            best, won = better(best, Point(z, objective.value(z)))
            # About one success in five keeps the spread steady, which is where such a search gains fastest.
            spread = (spread * (0.9 + 0.6 * won)).clamp_(0.05, 2.0)
        return unless_lower(objective, room, best, clean.value)
