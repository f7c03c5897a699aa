"""The weights that a run keeps, apart from the ones that it is training."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

# The running average reaches back over about this share of the steps so far.
AVERAGE_HORIZON = 0.15
#: Later weights are kept unless their loss is this much over the lowest. The lowest itself comes too early: it is
#: partly luck, and one member overfits sooner than the members' mean does.
TOLERANCE = 0.01

Weights = dict[str, Tensor]


def _copy_of(module: nn.Module) -> Weights:
    return {name: values.detach().clone() for name, values in module.state_dict().items()}


def _floats(module: nn.Module) -> list[Tensor]:
    return [values for values in module.state_dict().values() if values.is_floating_point()]


class Keeper:
    """A running average of a module's weights (Polyak and Juditsky, 1992), and the best one offered so far."""

    def __init__(self) -> None:
        self.steps = 0
        self.average: list[Tensor] = []
        self.best: Weights | None = None
        self.best_loss: float | None = None
        self.best_epoch: int | None = None
        self._in_training: Weights | None = None
        self._live: list[Tensor] = []

    @torch.no_grad()
    def update_average(self, module: nn.Module) -> None:
        """The average always spans about the same share of the steps so far, so it needs no schedule."""
        if not self._live:
            self._live = _floats(module)
            start = self.average or self._live
            self.average = [values.to(live, copy=True) for values, live in zip(start, self._live, strict=True)]
        self.steps += 1
        torch._foreach_lerp_(self.average, self._live, 1 / (1 + AVERAGE_HORIZON * (self.steps - 1)))

    @torch.no_grad()
    def load_average(self, module: nn.Module) -> None:
        """Until `load_training_weights`."""
        if self.average:
            self._in_training = self._in_training or _copy_of(module)
            for live, average in zip(_floats(module), self.average, strict=True):
                live.copy_(average)

    def load_kept(self, module: nn.Module) -> None:
        """The best weights if there are any, else the average if there is one."""
        if self.best is None:
            self.load_average(module)
        else:
            self._in_training = self._in_training or _copy_of(module)
            module.load_state_dict(self.best)

    def load_training_weights(self, module: nn.Module) -> None:
        if self._in_training is not None:
            module.load_state_dict(self._in_training)
            self._in_training = None

    @contextmanager
    def saving(self, module: nn.Module, weights: Weights) -> Iterator[tuple[Weights, Weights | None]]:
        """Hold the weights that a checkpoint should have for a while, and yield them with those in training.

        If there is neither a best nor an average, they are `weights`, which a callback may have chosen.
        """
        present, set_aside = _copy_of(module), self._in_training
        self.load_kept(module)
        # Pruning renames weights as it saves them, and leaves what they compute as it is.
        if (in_training := self._in_training) is None and weights.keys() == present.keys():
            weights = {name: values.clone() for name, values in weights.items()}
            module.load_state_dict(weights)
        try:
            yield weights if in_training is None else _copy_of(module), in_training
        finally:
            module.load_state_dict(present)
            self._in_training = set_aside

    def offer(self, module: nn.Module, loss: float, epoch: int) -> None:
        self.best_loss = loss if self.best_loss is None else min(loss, self.best_loss)
        if loss <= self.best_loss + TOLERANCE * abs(self.best_loss):
            self.best, self.best_epoch = _copy_of(module), epoch

    def start_training(self, chooses: bool) -> None:
        """A resumed run starts with its checkpoint's model as the best, which only a run that chooses goes on with."""
        if not chooses or self.best_loss is None:
            self.best = self.best_loss = self.best_epoch = None

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "average": self.average, "best_loss": self.best_loss}

    def load_state_dict(self, stored: dict[str, Any], kept: Weights) -> None:
        self.steps, self.average, self.best_loss, self.best = (
            stored["steps"],
            stored["average"],
            stored["best_loss"],
            kept,
        )
