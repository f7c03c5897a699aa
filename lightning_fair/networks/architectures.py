"""Built-in networks, which are sized from the data when a run starts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
from hessQuik import activations
from hessQuik.layers import resnetLayer, singleLayer
from hessQuik.networks import NN
from torch import Tensor, nn

from lightning_fair.errors import InputError, require_between, require_choice
from lightning_fair.networks.base_score import BaseScore
from lightning_fair.networks.embedding import PiecewiseLinear
from lightning_fair.networks.members import MemberLinear
from lightning_fair.schema import NumericColumn, Schema
from lightning_fair.specs import Describable

ACTIVATIONS = {
    "tanh": activations.tanhActivation,
    "softplus": activations.softplusActivation,
    "sigmoid": activations.sigmoidActivation,
}
DIRECTIONS = {"increasing": 1.0, "decreasing": -1.0}


class Architecture(Describable, ABC):
    """The settings of a network whose input and output sizes are not known yet."""

    #: The default weight decay, times the number of training rows: more rows need less of it.
    prior: ClassVar[float] = 0.0
    #: Whether a run keeps a running average of the weights by default, from the epoch that validates best.
    averaged: ClassVar[bool] = False
    #: The default learning rate.
    lr: ClassVar[float] = 0.01

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns that the settings name, which must therefore be inputs."""
        return ()

    def directions(self, inputs: int, schema: Schema | None) -> Tensor:
        """For each input, 1 or -1 if the score must rise or fall with it, and otherwise 0."""
        return torch.zeros(inputs)

    def batch_size(self, rows: int) -> int | None:
        """The default for so many training rows, if it is not the datamodule's."""
        return None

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
    """Cross-fitted ReLU networks on piecewise-linear embeddings of the numeric columns: the default on your own table.

    The embeddings are those of Gorishniy, Rubachev and Babenko (2022).

    Args:
        hidden: The width of each of a member's hidden layers.
        dropout: The share of hidden units dropped in training.
        members: The number of networks. Each leaves out one fold of the rows, so that all rows can judge a limit.
        monotone: Numeric columns in which the positive class's score is `increasing` or `decreasing`.
        max_ramps: The most bins over all columns. A wider table gets fewer for each.

    Example:
        >>> EmbeddedMLP(hidden=[8], members=3).build(inputs=4, outputs=1)(torch.zeros(2, 4)).shape
        torch.Size([2, 1])
    """

    hidden: Sequence[int] = (24,)
    dropout: float = 0.0
    members: int = 5
    monotone: Mapping[str, str] | None = None
    max_ramps: int | None = 1024

    # Held-out AUC on seven tables of 500 to 15,000 rows was level for priors from 1 to 6, and rates from 0.02 to 0.04.
    prior = 3.0
    averaged = True
    lr = 0.02

    def __post_init__(self) -> None:
        _require_widths(self.hidden)
        require_between("dropout", self.dropout, 0, 1)
        require_between("members", self.members, 1)
        require_between("max_ramps", self.max_ramps or 0, 0)
        for name, direction in (self.monotone or {}).items():
            require_choice(f"direction of {name!r}", direction, DIRECTIONS)

    @property
    def named_columns(self) -> tuple[str, ...]:
        return tuple(self.monotone or ())

    def batch_size(self, rows: int) -> int:
        """The power of two from 32 to 2,048 that is nearest to giving 30 steps an epoch."""
        return 2 ** min(max(round(math.log2(rows / 30)), 5), 11)

    def build(self, inputs: int, outputs: int, schema: Schema | None = None) -> nn.Module:
        embedding = PiecewiseLinear(inputs, schema, self.max_ramps)
        widths = [embedding.width, *self.hidden, outputs]
        directions = self.directions(inputs, schema)
        if self.monotone and outputs > 1:
            raise InputError(f"monotone needs two classes, and there are {outputs}.")
        # Each hidden unit either rises or falls with the score, and every weight on a path from a monotone column
        # keeps the sign which that calls for.
        trends = [torch.cat([directions, directions[embedding.sources]])]
        trends += [1 - 2 * (torch.arange(width) % 2).float() for width in widths[1:]]
        layers: list[nn.Module] = [embedding]
        for index, (before, after) in enumerate(pairwise(widths)):
            signs = trends[index + 1].outer(trends[index]) if self.monotone else None
            is_last = index == len(self.hidden)
            layers.append(MemberLinear(before, after, self.members, index == 0, is_last, signs))
            layers += [] if is_last else [nn.ReLU(), nn.Dropout(self.dropout)]
        return nn.Sequential(*layers)

    def directions(self, inputs: int, schema: Schema | None) -> Tensor:
        directions = torch.zeros(inputs)
        for name, direction in (self.monotone or {}).items():
            if schema is None or not isinstance(schema.column(name), NumericColumn):
                raise InputError(f"monotone names {name!r}, which is not a numeric column of a table.")
            directions[schema.span(name).start] = DIRECTIONS[direction]
        return directions


@dataclass(frozen=True)
class GivenScore(Architecture):
    """No network: the scores are in the table's `base_score` column, and a run learns only their correction."""

    def build(self, inputs: int, outputs: int, schema: Schema | None = None) -> nn.Module:
        if schema is None or schema.base_score is None:
            raise InputError("GivenScore needs a table with a `base_score` column.")
        return BaseScore(schema)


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
