"""The contract of an adversary, and the one function that applies one to rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, ClassVar, ParamSpec, TypeVar

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.basis import Basis, Swaps
from lightning_fair.adversaries.derivatives import Objective, open_objective
from lightning_fair.adversaries.regions import Region
from lightning_fair.adversaries.stopwatch import timed
from lightning_fair.adversaries.swapping import search_swaps
from lightning_fair.batch import as_ids
from lightning_fair.errors import InputError
from lightning_fair.networks.logits import RowLoss
from lightning_fair.specs import Describable
from lightning_fair.trust_region.ball import radius_column

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Adversary(Describable, ABC):
    """A way to maximise an objective over a ball. Settings go in the constructor, the radius in the call."""

    #: Whether `attack` keeps to `objective.room` by itself and leaves all derivatives to the objective. `perturb` then
    #: need not project its answer, and may run it in inference mode, which takes a tenth off small operations.
    is_self_contained: ClassVar[bool] = False
    #: In each round of swapping categories, how many that the gradient favours are tried, and from how many points.
    swap_search: ClassVar[tuple[int, int]] = (4, 2)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # The promise is about one `attack`, so it lapses when a subclass or a mixin brings another.
        nearest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & {"attack", "is_self_contained"})
        if "is_self_contained" not in nearest:
            cls.is_self_contained = False

    @abstractmethod
    def attack(self, objective: Objective, radius: Tensor) -> Tensor:
        """Return `z`, `[B, objective.size]`, for a `[B, 1]` radius. `perturb` projects it into the region."""

    def swap(self, objective: Objective, swaps: Swaps) -> Tensor:
        """Return the change in `swaps.inputs`, which are this objective's `z`. It comes before `attack`."""
        held = objective.x.flatten(1).index_select(1, swaps.inputs)
        return search_swaps(objective, swaps, lambda z: swaps.gains(objective.gradient(z), held + z), *self.swap_search)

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


def outside_graphs(search: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A search is no part of the graph that trains, and tracing it would only break that graph up.

    `torch.compiler.disable` as a decorator would import the compiler, which takes a second.
    """

    @wraps(search)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return (torch.compiler.disable(search) if torch.compiler.is_compiling() else search)(*args, **kwargs)

    return run


@outside_graphs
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
        radius: The Euclidean length allowed, or for a box the move of each input: one value, or one per row.
        region: The moves allowed. By default every input may move.
        loss: Maps logits and labels to one loss per row. By default, cross-entropy.
    """
    x = x.detach() if x.requires_grad else x
    if adversary is None or not x.shape[0]:
        radius_column(radius, x if x.is_floating_point() else x.float())
        return x.detach()
    if isinstance(adversary, type):
        raise InputError(f"adversary must be an object such as {adversary.__name__}(), not the class.")
    source = adversary.derivative_source(network)
    y, basis = as_ids(y), basis_for(region, x)
    with timed():
        if swaps := basis.swaps:
            swappable = Basis(basis.width, swaps.inputs, torch.ones_like(swaps.inputs, dtype=x.dtype))
            with open_objective(network, x, y, swappable, loss, source) as objective:
                x = objective.moved(adversary.swap(objective, swaps))
        if not basis.size:
            radius_column(radius, x)
            return x
        with open_objective(network, x, y, basis, loss, source) as objective:
            room = objective.room(radius_column(radius, objective.x))
            if adversary.is_self_contained:
                with nullcontext() if objective.uses_autograd else torch.inference_mode():
                    z = adversary.attack(objective, room.radius)
            else:
                z = room.project(adversary.attack(objective, room.radius).detach().clone())
            return room.moved(room.rounded(z))
