"""The contract of an adversary, and the one function that applies one to rows."""

import math
from abc import ABC, abstractmethod
from contextlib import nullcontext
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.derivatives import Objective, open_objective
from lightning_fair.adversaries.regions import Basis, Region
from lightning_fair.adversaries.stopwatch import timed
from lightning_fair.batch import as_ids
from lightning_fair.errors import InputError
from lightning_fair.networks.logits import RowLoss
from lightning_fair.specs import Describable
from lightning_fair.trust_region.ball import project, radius_column


class Adversary(Describable, ABC):
    """A way to maximise an objective over a plain ball. Settings go in the constructor, the radius in the call."""

    #: Whether `attack` keeps to the ball by itself and leaves all derivatives to the objective. `perturb` then need
    #: not project its answer, and may run it in inference mode, which takes a tenth off small operations.
    is_self_contained: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # The promise is about one `attack`, so it lapses when a subclass or a mixin brings another.
        nearest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & {"attack", "is_self_contained"})
        if "is_self_contained" not in nearest:
            cls.is_self_contained = False

    @abstractmethod
    def attack(self, objective: Objective, radius: Tensor) -> Tensor:
        """Return `z`, `[B, objective.size]`, for a `[B, 1]` radius. `perturb` projects it into the ball."""

    def derivative_source(self, network: nn.Module) -> str:
        """One of `lightning_fair.adversaries.derivatives.SOURCES`."""
        return "auto"


def basis_for(region: Region | Basis | None, x: Tensor) -> Basis:
    width = math.prod(x.shape[1:])
    if isinstance(region, Region):
        if region.group_radius:
            raise InputError("Outside RobustModule there are no groups to read: pass one radius per row instead.")
        region = region.basis(width)
    if region is not None and region.width != width:
        raise InputError(f"The region covers {region.width} inputs, but rows have {width}.")
    return Basis(width) if region is None else region.to(x)


# The search is no part of the graph that trains, and tracing it would only break that graph up.
@torch.compiler.disable
def perturb(
    network: nn.Module,
    x: Tensor,
    y: Tensor,
    adversary: Adversary | None,
    radius: Tensor | float,
    region: Region | Basis | None = None,
    loss: RowLoss | None = None,
) -> Tensor:
    """Move each row to its worst point within the radius, and return the rows detached.

    It works in any Trainer stage and under autocast, and leaves weights, `.grad`, buffers and modes as they were.

    Args:
        network: Maps rows to logits.
        x: Float rows, `[B, ...]`.
        y: Class ids, `[B]`.
        adversary: How to search. None leaves the rows as they are.
        radius: The Euclidean length allowed: one value, or one per row.
        region: The directions allowed. By default every input may move.
        loss: Maps logits and labels to one loss per row. By default, cross-entropy.
    """
    x = x.detach() if x.requires_grad else x
    if adversary is None or not x.shape[0]:
        radius_column(radius, x)
        return x.detach()
    if isinstance(adversary, type):
        raise InputError(f"adversary must be an object such as {adversary.__name__}(), not the class.")
    source = adversary.derivative_source(network)
    with timed(), open_objective(network, x, as_ids(y), basis_for(region, x), loss, source) as objective:
        radii = radius_column(radius, objective.x)
        if not adversary.is_self_contained:
            return objective.moved(project(adversary.attack(objective, radii).detach(), radii))
        with nullcontext() if objective.uses_autograd else torch.inference_mode():
            z = adversary.attack(objective, radii)
        return objective.moved(z)
