"""What an adversary maximises, as a function of the coordinates `z` of a perturbation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.room import Room
from lightning_fair.errors import InputError
from lightning_fair.networks.logits import RowLoss, margin


class Expansion(NamedTuple):
    """The second-order model at the clean rows. No `hessian_product` means that the Hessian is zero."""

    value: Tensor
    gradient: Tensor
    hessian_product: Callable[[Tensor], Tensor] | None


class Objective(ABC):
    """Each row's margin, or its own loss if one is given, at `x + A z`.

    `z` is `[B, size]`, and `None` stands for the clean rows. Values are `[B]`. Rows never affect each other.
    """

    #: Whether the value is exactly linear in `z`.
    is_linear = False
    #: Whether any method needs autograd, which inference mode would switch off.
    uses_autograd = True

    def __init__(self, network: nn.Module, x: Tensor, y: Tensor, basis: Basis, loss: RowLoss | None) -> None:
        self.network = network
        self.x = x
        self.y = y
        self.basis = basis
        self.loss = loss
        self.size = basis.size
        self._room: Room | None = None

    @abstractmethod
    def value(self, z: Tensor | None = None) -> Tensor: ...

    @abstractmethod
    def value_and_gradient(self, z: Tensor | None = None) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def expand(self) -> Expansion: ...

    def gradient(self, z: Tensor | None = None) -> Tensor:
        return self.value_and_gradient(z)[1]

    def guess(self) -> Tensor | None:
        """A rough gradient that costs no pass over the rows, if there is one."""
        return None

    def dense(self) -> tuple[Tensor, Tensor, Tensor]:
        """The value, gradient and `[B, size, size]` Hessian at the clean rows."""
        value, gradient, hessian_product = self.expand()
        if hessian_product is None:
            return value, gradient, gradient.new_zeros(*gradient.shape, self.size)
        axes = torch.eye(self.size, dtype=gradient.dtype, device=gradient.device)
        return (
            value,
            gradient,
            torch.stack([hessian_product(axis.expand_as(gradient)) for axis in axes], dim=1),
        )

    def narrowed(self, passes: int) -> tuple["Objective", Callable[[Tensor], Tensor]]:
        """An objective with the same maximum, in fewer coordinates if that pays over `passes`, and the way back."""
        return self, lambda z: z

    def by_columns(self, room: Room, z: Tensor | None = None) -> tuple[Tensor, Tensor] | None:
        """The value at `z`, and the highest point of a model around it that has one function for each column.

        None if the objective has no such model that is better than its gradient.
        """
        return None

    def room(self, radius: Tensor) -> Room:
        """The values of `z` that the region allows these rows. An attack that ignores it is projected into it."""
        if self._room is None or radius is not self._room.radius:
            self._room = Room.around(self.x, self.basis, radius)
        return self._room

    def zeros(self) -> Tensor:
        return self.x.new_zeros(len(self.x), self.size)

    def moved(self, z: Tensor | None) -> Tensor:
        """The rows `x + A z`."""
        if z is None:
            return self.x
        delta = self.basis.push(z)
        return self.x + (delta if self.x.ndim == 2 else delta.view(self.x.shape))

    def score(self, logits: Tensor) -> Tensor:
        values = (self.loss or margin)(logits, self.y)
        if values.shape != self.y.shape:
            raise InputError(
                f"The loss gave shape {list(values.shape)} for {len(self.y)} rows. An attack needs one loss "
                "per row: use reduction='none'."
            )
        return values
