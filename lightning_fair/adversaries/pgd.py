"""Projected gradient ascent."""

from dataclasses import dataclass

from torch import Tensor, nn

from lightning_fair.adversaries.ascent import FIRST_STEP, Directions, ascend, better, unless_lower
from lightning_fair.adversaries.base import Adversary
from lightning_fair.adversaries.derivatives import SOURCES, Objective
from lightning_fair.adversaries.derivatives.sources import BFLOAT16
from lightning_fair.errors import InputError, require_between, require_choice


@dataclass(frozen=True)
class PGD(Adversary):
    """Normalised gradient steps, each projected back into the region.

    Args:
        steps: Gradients per run. The first step from the clean row goes straight to the boundary.
        step_size: The length of later steps, in radii.
        restarts: Further runs from random points on the boundary. Each row keeps its worst point.
        adaptive: Watch the loss, halve the step of a row that overshoots, and keep each row's worst point.
            Without it or restarts, the last point is returned unchecked, which saves a forward pass.
        derivatives: auto, autodiff or hessquik. With `adaptive=False` and no restarts, also bfloat16, which runs
            plain layers in that precision: faster on wide layers and large batches, on a processor that has it.
        seed: Seeds the restarts afresh on every call. By default they draw from torch's generator.
        head_start: Begin on the boundary, where the network's weights alone point. That costs no gradient, and
            often saves one. It applies to the layers whose chain rule is written out, except behind an embedding.
    """

    steps: int = 10
    step_size: float = FIRST_STEP
    restarts: int = 0
    adaptive: bool = True
    derivatives: str = "auto"
    seed: int | None = None
    head_start: bool = False

    is_self_contained = True

    def __post_init__(self) -> None:
        require_between("steps", self.steps, 1)
        require_between("step_size", self.step_size, 0)
        require_between("restarts", self.restarts, 0)
        require_choice("derivatives", self.derivatives, (*SOURCES, BFLOAT16))
        if self.derivatives == BFLOAT16 and (self.adaptive or self.restarts):
            raise InputError("Losses in bfloat16 are too coarse to compare. Set adaptive=False and restarts=0.")

    def derivative_source(self, network: nn.Module) -> str:
        return self.derivatives

    def attack(self, objective: Objective, radius: Tensor) -> Tensor:
        room = objective.room(radius)
        objective, widen = objective.narrowed(self.steps * (1 + self.restarts))
        guess = objective.guess() if self.head_start else None
        later_steps = self.steps - (guess is None)
        if not self.adaptive and not self.restarts:
            z = room.furthest(objective.gradient() if guess is None else guess)
            for _ in range(later_steps):
                z = room.step(z, objective.gradient(z), room.stride * self.step_size)
            return widen(z)

        clean_value, gradient = objective.value_and_gradient() if guess is None else (objective.value(), guess)
        best = ascend(objective, room.furthest(gradient), room, later_steps, self.step_size)
        directions = Directions(objective, self.seed)
        for restart in range(self.restarts):
            # In opposite pairs, so that both sides of a ridge are tried.
            if restart % 2 == 0:
                direction = directions.draw()
            start = room.furthest(-direction if restart % 2 else direction)
            best, _ = better(best, ascend(objective, start, room, self.steps, self.step_size))
        return widen(unless_lower(objective, room, best, clean_value))
