"""Built-in networks, which are sized from the data when a run starts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from hessQuik import activations
from hessQuik.layers import resnetLayer, singleLayer
from hessQuik.networks import NN
from torch import nn

from lightning_fair.errors import require_between, require_choice
from lightning_fair.networks.embedding import PiecewiseLinear
from lightning_fair.schema import Schema
from lightning_fair.specs import Describable

ACTIVATIONS = {
    "tanh": activations.tanhActivation,
    "softplus": activations.softplusActivation,
    "sigmoid": activations.sigmoidActivation,
}


class Architecture(Describable, ABC):
    """The settings of a network whose input and output sizes are not known yet."""

    #: The default weight decay, times the number of training rows: more rows need less of it.
    prior: ClassVar[float] = 0.0
    #: Whether a run keeps a running average of the weights by default.
    averaged: ClassVar[bool] = False

    @abstractmethod
    def build(self, inputs: int, outputs: int, schema: Schema | None = None) -> nn.Module:
        """Make the network. `outputs` is 1 for two classes, and the number of classes otherwise."""


@dataclass(frozen=True)
class Affine(Architecture):
    """Logistic regression, for which attacks and robust accuracy are exact."""

    def build(self, inputs: int, outputs: int, schema: Schema | None = None) -> nn.Module:
        return _hessquik_network(_dense(inputs, outputs))


@dataclass(frozen=True)
class MLP(Architecture):
    """A fully connected hessQuik network.

    Args:
        hidden: The width of each hidden layer.
        activation: tanh, softplus or sigmoid.
    """

    hidden: Sequence[int] = (64, 64)
    activation: str = "tanh"

    def __post_init__(self) -> None:
        require_choice("activation", self.activation, ACTIVATIONS)
        _require_widths(self.hidden)

    def build(self, inputs: int, outputs: int, schema: Schema | None = None) -> nn.Module:
        widths = [inputs, *self.hidden]
        layers = [_dense(before, after, self.activation) for before, after in pairwise(widths)]
        return _hessquik_network(*layers, _dense(widths[-1], outputs))


@dataclass(frozen=True)
class ResNet(Architecture):
    """A residual hessQuik network.

    Args:
        width: The width of every block.
        depth: The number of residual blocks.
        step: Each block adds `step` times its output to its input.
        activation: tanh, softplus or sigmoid.
    """

    width: int = 32
    depth: int = 2
    step: float = 0.5
    activation: str = "tanh"

    def __post_init__(self) -> None:
        require_choice("activation", self.activation, ACTIVATIONS)
        _require_widths([self.width])
        require_between("depth", self.depth, 0)

    def build(self, inputs: int, outputs: int, schema: Schema | None = None) -> nn.Module:
        activation = ACTIVATIONS[self.activation]
        blocks = [resnetLayer(self.width, self.step, activation()) for _ in range(self.depth)]
        return _hessquik_network(_dense(inputs, self.width, self.activation), *blocks, _dense(self.width, outputs))


@dataclass(frozen=True)
class EmbeddedMLP(Architecture):
    """A ReLU network on piecewise-linear embeddings of the numeric columns: the one to use on your own table.

    Args:
        hidden: The width of each hidden layer.
        dropout: The share of hidden units dropped in training.
    """

    hidden: Sequence[int] = (64,)
    dropout: float = 0.0

    # Held-out accuracy on five tables of 1,000 to 30,000 rows was level for priors from 2 to 5.
    prior = 3.0
    averaged = True

    def __post_init__(self) -> None:
        _require_widths(self.hidden)
        require_between("dropout", self.dropout, 0, 1)

    def build(self, inputs: int, outputs: int, schema: Schema | None = None) -> nn.Module:
        embedding = PiecewiseLinear(inputs, schema)
        widths = [embedding.width, *self.hidden]
        layers: list[nn.Module] = [embedding]
        for before, after in pairwise(widths):
            layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(self.dropout)]
        return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))


def _require_widths(widths: Sequence[int]) -> None:
    for width in widths:
        require_between("A layer's width", width, 1)


def _dense(inputs: int, outputs: int, activation: str | None = None) -> nn.Module:
    # A fresh activation every time, the identity too: hessQuik keeps state in it, and shares its default one.
    fresh = ACTIVATIONS[activation]() if activation else activations.identityActivation()
    return singleLayer(inputs, outputs, act=fresh)


def _hessquik_network(*layers: nn.Module) -> nn.Module:
    network = NN(*layers)
    # hessQuik scales initial weights by fan-out, which makes the first logits about ten times too large.
    for layer in network.modules():
        if isinstance(layer, singleLayer):
            bound = layer.in_features**-0.5
            nn.init.uniform_(layer.K, -bound, bound)
            nn.init.uniform_(layer.b, -bound, bound)
    return network
