"""The margin's derivatives through plain dense layers, by the chain rule written out.

An attack needs no graph and no weight gradients, and the clean rows pass the first layer only once. On
tabular networks that makes these passes a few times cheaper than autograd's.
"""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_fair.derivatives.layers import Layer
from lightning_fair.derivatives.objective import Expansion, Objective
from lightning_fair.errors import InputError
from lightning_fair.networks.logits import require_labels, rival_logits
from lightning_fair.networks.stack import split_rows
from lightning_fair.regions import Basis

# Narrowing costs about as much as one pass of the first layer, and must save more than that.
NARROW_FROM_RATIO = 3


class _Pass(NamedTuple):
    """A forward pass: each hidden layer's output, and the margin with its slope in the logits."""

    outputs: list[Tensor]
    value: Tensor
    slope: Tensor
    rival_shares: Tensor | None


def _affine(bias: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    return torch.addmm(bias, rows, weight) if weight.ndim == 2 else torch.baddbmm(bias, rows, weight)


class ChainObjective(Objective):
    def __init__(self, network: nn.Module, x: Tensor, y: Tensor, basis: Basis, layers: list[Layer]) -> None:
        super().__init__(network, x, y, basis, loss=None)
        first, last = layers[0], layers[-1]
        if x.shape[1] != first.weight.shape[-2]:
            raise InputError(f"The network takes {first.weight.shape[-2]} inputs, but rows have {x.shape[1]}.")
        outputs = last.weight.shape[-1]
        require_labels(y, len(x), max(outputs, 2))
        if outputs == 2:
            layers = [*layers[:-1], Layer(last.weight.diff(dim=-1), last.bias.diff(dim=-1))]
        self.layers = layers
        self.is_linear = len(layers) == 1 and outputs <= 2
        self._copies = first.weight.shape[:-2]
        self._sign = self._blocks(torch.rsub(y.to(x.dtype), 1, alpha=2)[:, None]) if outputs <= 2 else None
        #: Each layer's weight, with the first taking `z` in place of `x`.
        self.weights = [basis.pull(layers[0].weight.mT).mT, *(layer.weight for layer in layers[1:])]
        self._activations = [layer.activation for layer in layers if layer.activation]
        self._clean_first: Tensor | None = None

    def value(self, z: Tensor | None = None) -> Tensor:
        return self._forward(z).value

    def gradient(self, z: Tensor | None = None) -> Tensor:
        if self.is_linear and self._sign is not None:
            return self._backward([], self._sign)[0]
        return self.value_and_gradient(z)[1]

    def value_and_gradient(self, z: Tensor | None = None) -> tuple[Tensor, Tensor]:
        forward = self._forward(z)
        return forward.value, self._backward(forward.outputs, forward.slope)[0]

    def expand(self) -> Expansion:
        outputs, value, slope, shares = self._forward(None)
        gradient, slopes = self._backward(outputs, slope)
        bends = [
            activation.bend(output).mul_(layer_slope) if activation.bend else None
            for activation, output, layer_slope in zip(self._activations, outputs, slopes, strict=True)
        ]

        def hessian_product(vector: Tensor) -> Tensor:
            # The change of the backward pass along `vector`: each bend adds a term on the way back.
            tangent = self._blocks(vector) @ self.weights[0]
            terms = []
            for index, (activation, bend) in enumerate(zip(self._activations, bends, strict=True)):
                terms.append(None if bend is None else bend * tangent)
                if index + 1 < len(bends) or shares is not None:
                    tangent = activation.times_slope(tangent, outputs[index]) @ self.weights[index + 1]
            change = None if shares is None else shares * (tangent - (shares * tangent).sum(-1, keepdim=True))
            for index, term in reversed(list(enumerate(terms))):
                if change is not None:
                    change = self._through_layer(index, change, outputs[index])
                    term = change if term is None else change.add_(term)
                change = term
            assert change is not None
            return (change @ self.weights[0].mT).flatten(0, -2)

        curved = shares is not None or any(bend is not None for bend in bends)
        return Expansion(value, gradient, hessian_product if curved else None)

    def narrowed(self, passes: int) -> tuple[Objective, Callable[[Tensor], Tensor]]:
        """Only the directions that the first layer sees can matter, and it may be far narrower than `z`."""
        weight = self.weights[0]
        width = weight.shape[-1]
        if self.size < NARROW_FROM_RATIO * width or passes < 2 or self.is_linear or weight.dtype.itemsize < 4:
            return super().narrowed(passes)
        axes, triangle = torch.linalg.qr(weight)
        narrow = copy.copy(self)
        narrow.weights, narrow.size = [triangle, *self.weights[1:]], width
        return narrow, lambda z: (self._blocks(z) @ axes.mT).flatten(0, -2)

    def _blocks(self, rows: Tensor) -> Tensor:
        return split_rows(rows, self._copies[0]) if self._copies else rows

    def _forward(self, z: Tensor | None) -> _Pass:
        if self._clean_first is None:
            self._clean_first = _affine(self.layers[0].bias, self._blocks(self.x), self.layers[0].weight)
        clean = self._clean_first
        values = clean.clone() if z is None else _affine(clean, self._blocks(z), self.weights[0])
        outputs = []
        for activation, layer in zip(self._activations, self.layers[1:], strict=True):
            outputs.append(activation.apply_in_place(values))
            values = _affine(layer.bias, outputs[-1], layer.weight)
        if self._sign is not None:
            return _Pass(outputs, values.mul_(self._sign).view(-1), self._sign, None)
        rivals = rival_logits(values.flatten(0, -2), self.y)
        shares = rivals.softmax(1)
        value = rivals.amax(1) - shares.amax(1).log_()
        return _Pass(outputs, value, self._blocks(shares.scatter(1, self.y[:, None], -1.0)), self._blocks(shares))

    def _backward(self, outputs: list[Tensor], slope: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The gradient in `z`, and the slope at each hidden layer before its activation."""
        slopes = []
        for index in reversed(range(len(outputs))):
            slope = self._through_layer(index, slope, outputs[index])
            slopes.append(slope)
        return _times_transposed(slope, self.weights[0]).flatten(0, -2), slopes[::-1]

    def _through_layer(self, index: int, slope: Tensor, output: Tensor) -> Tensor:
        return self._activations[index].times_slope(_times_transposed(slope, self.weights[index + 1]), output)


def _times_transposed(rows: Tensor, weight: Tensor) -> Tensor:
    # With one output the product is an outer one, which broadcasting does faster.
    return rows * weight.mT if weight.shape[-1] == 1 else rows @ weight.mT
