"""The paper's control: a move of full length in no particular direction."""

from dataclasses import dataclass

from torch import Tensor

from lightning_fair.adversaries.base import Adversary
from lightning_fair.adversaries.derivatives import Objective
from lightning_fair.trust_region.ball import to_length


@dataclass(frozen=True)
class RandomDirection(Adversary):
    """Move each row by exactly the radius, in a Gaussian direction of its own."""

    is_self_contained = True

    def attack(self, objective: Objective, radius: Tensor) -> Tensor:
        return to_length(objective.zeros().normal_(), radius)
