"""The paper's control: a move of full length in no particular direction."""

from dataclasses import dataclass

from torch import Tensor

from lightning_fair.adversaries.base import Adversary
from lightning_fair.adversaries.basis import Swaps
from lightning_fair.adversaries.derivatives import Objective


@dataclass(frozen=True)
class RandomDirection(Adversary):
    """Move each row as far as it may go in a Gaussian direction of its own, and swap categories at random."""

    is_self_contained = True

    def attack(self, objective: Objective, radius: Tensor) -> Tensor:
        return objective.room(radius).furthest(objective.zeros().normal_())

    def swap(self, objective: Objective, swaps: Swaps) -> Tensor:
        now = held = objective.x.flatten(1).index_select(1, swaps.inputs)
        for _ in range(swaps.most):
            now = swaps.taking(now, objective.zeros().uniform_(1, 2).mul_(swaps.is_open).sub_(now).argmax(1))
        return now - held
