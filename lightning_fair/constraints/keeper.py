"""The weights that a run keeps, apart from the ones that it is training."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

# The running average reaches back over about this share of the steps so far.
AVERAGE_HORIZON = 0.2
# Positions on a line between two sets of weights, from 0 at one to 1 at the other.
BLEND_SHARES = (-0.5, 0.25, 0.5, 0.75, 0.9, 1.1, 1.5)

Weights = dict[str, Tensor]


def copy_of(network: nn.Module) -> Weights:
    return {name: values.detach().clone() for name, values in network.state_dict().items()}


class Keeper:
    """A running average of a network's weights, and the best candidate offered so far."""

    def __init__(self) -> None:
        self.steps = 0
        self.average: list[Tensor] = []
        #: The candidate's `weights`, `merit` and whatever else was offered with it.
        self.best: dict[str, Any] | None = None
        #: The weights in training, while the network holds others.
        self.set_aside: Weights | None = None
        self._live: list[Tensor] = []

    @torch.no_grad()
    def update_average(self, network: nn.Module) -> None:
        """The average always spans about the same share of the steps so far, so it needs no schedule."""
        if not self._live:
            self._live = _floats(network)
            start = self.average or self._live
            self.average = [values.to(live, copy=True) for values, live in zip(start, self._live, strict=True)]
        self.steps += 1
        torch._foreach_lerp_(self.average, self._live, 1 / (1 + AVERAGE_HORIZON * (self.steps - 1)))

    @torch.no_grad()
    def load_average(self, network: nn.Module) -> None:
        if self.average:
            self._set_aside(network)
            for live, average in zip(_floats(network), self.average, strict=True):
                live.copy_(average)

    def load_kept(self, network: nn.Module) -> None:
        """The best candidate if there is one, else the average if there is one, else the weights in training."""
        if self.best is None:
            self.load_average(network)
        else:
            self._set_aside(network)
            network.load_state_dict(self.best["weights"])

    def load_blends(self, network: nn.Module, rival: dict[str, Any] | None) -> Iterator[None]:
        """Load in turn points on the lines from the present weights to those in training and to a rival's."""
        present = copy_of(network)
        ends = [self.set_aside, rival and rival["weights"]]
        self._set_aside(network)
        for end in filter(None, ends):
            for share in BLEND_SHARES:
                network.load_state_dict(
                    {
                        name: torch.lerp(values, end[name].to(values), share) if values.is_floating_point() else values
                        for name, values in present.items()
                    }
                )
                yield

    def kept_and_training_weights(self, network: nn.Module) -> tuple[Weights, Weights]:
        """Both sets, leaving the network as it is."""
        if self.best is None and not self.average:
            return (network.state_dict(),) * 2
        present, set_aside = copy_of(network), self.set_aside
        self.load_kept(network)
        kept = copy_of(network)
        network.load_state_dict(present)
        self.set_aside = set_aside
        return kept, set_aside or present

    def load_training_weights(self, network: nn.Module) -> None:
        if self.set_aside is not None:
            network.load_state_dict(self.set_aside)
            self.set_aside = None

    def offer(self, network: nn.Module, merit: float, **details: Any) -> None:
        """Keep the network's present weights if they rank highest. A tie goes to the later ones."""
        if self.best is None or merit >= self.best["merit"]:
            self.best = {"weights": copy_of(network), "merit": merit, **details}

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "average": self.average, "best": self.best}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        self.steps, self.average, self.best = stored["steps"], stored["average"], stored["best"]
        self._live = []

    def _set_aside(self, network: nn.Module) -> None:
        self.set_aside = self.set_aside or copy_of(network)


def _floats(network: nn.Module) -> list[Tensor]:
    return [values for values in network.state_dict().values() if values.is_floating_point()]
