"""An attack's strength, and the search for the cheapest settings that are strong enough."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.support.networks import row_loss
from lightning_fair.adversaries import PGD, TRS, Adversary, perturb

STRONG = 0.98
#: The grid that every library gets. Step sizes are in radii.
STEPS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20)
STEP_SIZES = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0)
REFERENCE_RUNS, REFERENCE_STEPS = 7, 100
DEFINITION = (
    f"Strength is the cross-entropy that an attack adds, as a share of what each row's best of {REFERENCE_RUNS} "
    f"runs of {REFERENCE_STEPS} PGD steps adds. Every input is free to move."
)


@dataclass(frozen=True)
class Attack:
    """`call` is what is timed. `as_rows` turns its answer into the network's inputs."""

    name: str
    call: Callable[[], object]
    as_rows: Callable[..., Tensor] = torch.as_tensor
    #: An adversary of ours, or a peer's steps and step size.
    settings: object = None


def _margin(logits: Tensor, y: Tensor) -> Tensor:
    """Rises with cross-entropy, and unlike it keeps a gradient on confident rows."""
    if logits.shape[1] == 1:
        return logits[:, 0] * (1 - 2 * y)
    own = functional.one_hot(y, logits.shape[1]).bool()
    return logits.masked_fill(own, -torch.inf).logsumexp(1) - logits[own]


class Problem:
    """A batch to attack. The reference is plain torch, so that it shares no mistake with what it judges."""

    def __init__(self, network: nn.Sequential, x: Tensor, y: Tensor, radius: float, quick: bool) -> None:
        self.network, self.x, self.y, self.radius = network, x, y, radius
        self._clean = self._loss(x)
        generator = torch.Generator().manual_seed(0)
        starts = [torch.zeros_like(x)] + [torch.randn(x.shape, generator=generator) for _ in range(REFERENCE_RUNS - 1)]
        steps = 5 if quick else REFERENCE_STEPS
        losses = [self._long_run(functional.normalize(start) * radius, steps) for start in starts]
        self._best_gain = (torch.stack(losses).amax(0) - self._clean).sum()

    @torch.no_grad()
    def _loss(self, x: Tensor) -> Tensor:
        return row_loss(self.network(x).double(), self.y)

    def _long_run(self, delta: Tensor, steps: int) -> Tensor:
        best = self._clean
        # From a whole radius, to cross the ball, down to a hundredth, to settle on a kink.
        for step in self.radius * torch.logspace(0, -2, steps):
            logits = self.network(self.x + delta.requires_grad_())
            best = best.maximum(row_loss(logits.detach().double(), self.y))
            (gradient,) = torch.autograd.grad(_margin(logits, self.y).sum(), delta)
            delta = (delta.detach() + step * functional.normalize(gradient)).renorm(2, 0, self.radius)
        return best.maximum(self._loss(self.x + delta))

    def strength(self, attack: Attack) -> float:
        moved = attack.as_rows(attack.call())
        if (moved - self.x).norm(dim=1).max() > self.radius * 1.001:
            raise AssertionError(f"{attack.name} left the ball.")
        return float((self._loss(moved) - self._clean).sum() / self._best_gain)


def ours(problem: Problem, adversary: Adversary, network: nn.Module | None = None) -> Attack:
    """Named by the settings that are not defaults."""
    defaults = vars(type(adversary)())
    changed = ", ".join(f"{name}={value!r}" for name, value in vars(adversary).items() if value != defaults[name])
    call = partial(perturb, network or problem.network, problem.x, problem.y, adversary, problem.radius)
    return Attack(f"`{type(adversary).__name__}({changed})`", call, settings=adversary)


def cheapest_strong(problem: Problem, rungs: Iterable[Iterable[Attack]]) -> Attack | None:
    """The strongest attack of the first rung that has a strong one. A rung's attacks cost the same."""
    for rung in rungs:
        strength, attack = max(((problem.strength(attack), attack) for attack in rung), key=lambda pair: pair[0])
        if strength >= STRONG:
            return attack
    return None


def our_strong_attacks(problem: Problem) -> list[Attack]:
    """The cheapest strong setting of each of our methods. Only timing can rank these."""
    ladders: list[list[list[Adversary]]] = [
        # Our first step goes straight to the boundary, so one step has no size to tune.
        [[PGD(1, **kind)], *([PGD(steps, size, **kind) for size in STEP_SIZES] for steps in STEPS[1:])]
        for kind in ({"adaptive": False}, {"adaptive": False, "derivatives": "bfloat16"}, {})
    ]
    for source in ("auto", "bfloat16"):
        kind = {"adaptive": False, "derivatives": source, "head_start": True}
        ladders.append([[PGD(steps, size, **kind) for size in STEP_SIZES] for steps in STEPS])
    ladders.append([[TRS(refine_steps=steps)] for steps in (0, *STEPS)])
    found = (
        cheapest_strong(problem, ([ours(problem, adversary) for adversary in rung] for rung in ladder))
        for ladder in ladders
    )
    return [attack for attack in found if attack]
