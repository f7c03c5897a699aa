"""L2 PGD from torchattacks, foolbox and ART.

Whatever can be done once is done before the timed call: weights are frozen, and the two logits and the rescaling
that the libraries need are folded into the layers, so that none of them pays for a wrapper.
"""

import copy
from collections.abc import Callable
from functools import partial

import foolbox
import numpy as np
import torch
import torchattacks
from art.attacks.evasion import ProjectedGradientDescentPyTorch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from benchmarks.support.strength import STEP_SIZES, STEPS, Attack, Problem, cheapest_strong

#: torchattacks clamps to [0, 1]. This is the width of the inputs' range that is mapped there, so nothing is clamped.
SPAN = 64.0

#: Makes an attack from a number of steps and a step size in radii.
Maker = Callable[[int, float], Attack]


def as_images(x: Tensor) -> Tensor:
    if x.abs().max() > SPAN / 2 - 1:
        raise AssertionError("torchattacks would clamp these rows.")
    return (x / SPAN + 0.5)[:, None, None, :]


def from_images(images: Tensor) -> Tensor:
    return (images.flatten(1) - 0.5) * SPAN


def pgd_l2(model: nn.Module, radius: float, steps: int, size: float) -> torchattacks.PGDL2:
    return torchattacks.PGDL2(model, radius / SPAN, size * radius / SPAN, steps, random_start=False)


def _frozen(network: nn.Sequential) -> nn.Sequential:
    """A copy with one logit per class."""
    twin = copy.deepcopy(network).requires_grad_(False)
    last = twin[-1]
    if last.out_features == 1:
        # Halves of opposite sign keep a gradient on confident rows, which a constant zero logit would not.
        last.weight, last.bias = (nn.Parameter(torch.cat([-part, part]) / 2, False) for part in last.parameters())
        last.out_features = 2
    return twin


class _InBfloat16(nn.Module):
    """The speed that we get from bfloat16 is open to the peers too."""

    def __init__(self, network: nn.Sequential, as_rows: Callable[[Tensor], Tensor] = torch.as_tensor) -> None:
        super().__init__()
        self.network, self.as_rows = _frozen(network).bfloat16(), as_rows

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(self.as_rows(inputs).bfloat16()).float()


def _name(library: str, steps: int, size: float) -> str:
    return f"{library}, {steps} step{'s' * (steps > 1)} of {size:g}r"


def with_torchattacks(problem: Problem, coarse: bool = False) -> Maker:
    network = _frozen(problem.network)
    network[0].bias -= network[0].weight.sum(1) * SPAN / 2
    network[0].weight *= SPAN
    model, images = nn.Sequential(nn.Flatten(), *network).eval(), as_images(problem.x)
    model = _InBfloat16(problem.network, from_images).eval() if coarse else model

    def make(steps: int, size: float) -> Attack:
        # `forward` skips the switching of modes that a plain call does.
        call = partial(pgd_l2(model, problem.radius, steps, size).forward, images, problem.y)
        return Attack(_name("torchattacks" + " in bfloat16" * coarse, steps, size), call, from_images, (steps, size))

    return make


def with_foolbox(problem: Problem, coarse: bool = False) -> Maker:
    network = _InBfloat16(problem.network) if coarse else _frozen(problem.network)
    model = foolbox.PyTorchModel(network.eval(), bounds=(-SPAN, SPAN), device="cpu")

    def make(steps: int, size: float) -> Attack:
        attack = foolbox.attacks.L2PGD(rel_stepsize=size, steps=steps, random_start=False)
        # `run` skips the forward pass with which a plain call checks for success.
        call = partial(attack.run, model, problem.x, problem.y, epsilon=problem.radius)
        return Attack(_name("foolbox" + " in bfloat16" * coarse, steps, size), call)

    return make


def with_art(problem: Problem) -> Maker:
    network, x = _frozen(problem.network), problem.x.numpy()
    classes = network[-1].out_features
    model = PyTorchClassifier(
        network, nn.CrossEntropyLoss(), x.shape[1:], classes, preprocessing=None, device_type="cpu"
    )
    y = np.eye(classes, dtype=np.float32)[problem.y.numpy()]

    def make(steps: int, size: float) -> Attack:
        attack = ProjectedGradientDescentPyTorch(
            model, 2, problem.radius, size * problem.radius, max_iter=steps, batch_size=len(x), verbose=False
        )
        return Attack(_name("ART", steps, size), partial(attack.generate, x, y))

    return make


def tuned(problem: Problem, make: Maker) -> Attack | None:
    return cheapest_strong(problem, ([make(steps, size) for size in STEP_SIZES] for steps in STEPS))


def strong_peer_attacks(problem: Problem) -> list[Attack]:
    """Each library's cheapest strong setting, if it has one."""
    makers = [library(problem, coarse) for library in (with_torchattacks, with_foolbox) for coarse in (False, True)]
    found = (tuned(problem, make) for make in (*makers, with_art(problem)))
    return [attack for attack in found if attack]
