"""The margin's derivatives through plain dense layers, by the chain rule written out.

An attack needs no graph and no weight gradients, and the clean rows pass the first layer only once. On
tabular networks that makes these passes a few times cheaper than autograd's.
"""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives.activations import SIGMOID, TANH, Activation, Normalised
from lightning_fair.adversaries.derivatives.layers import Layer, with_one_logit
from lightning_fair.adversaries.derivatives.objective import Expansion, Objective
from lightning_fair.errors import InputError
from lightning_fair.networks.logits import require_labels, rival_logits
from lightning_fair.networks.stack import split_rows
from lightning_fair.trust_region.exact import off_mps

# Narrowing costs about as much as this many products with the first layer's weights.
NARROWING_COST = 3
# CPU kernels vectorise along the last axis. If it is shorter than this, they are several times faster transposed.
SHORT_AXIS = 16


class _Pass(NamedTuple):
    """A forward pass: what each activation kept, the margin, and with over two classes each rival's share of it."""

    kept: list[Any]
    value: Tensor
    rival_shares: Tensor | None


@cache
def _label_signs(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The margin's slope in the logit for labels 0 and 1, times `size`. A look-up is cheaper than `1 - 2 y`."""
    return torch.tensor([[size], [-size]], dtype=dtype, device=device)


class ChainObjective(Objective):
    """On the CPU, torch's sigmoid is eight times faster than its tanh. So `tanh(p) = 2 sigmoid(2 p) - 1` is used,
    and the twos become gains on the layers, which a matrix product applies for free. Slopes are passed back, and
    tangents forward, without them: all the gains are in the slope that the backward pass starts from.
    """

    uses_autograd = False

    def __init__(self, network: nn.Module, x: Tensor, y: Tensor, basis: Basis, layers: list[Layer]) -> None:
        super().__init__(network, x, y, basis, loss=None)
        first, last = layers[0], layers[-1]
        if x.shape[1] != first.weight.shape[-2]:
            raise InputError(f"The network takes {first.weight.shape[-2]} inputs, but rows have {x.shape[1]}.")
        if x.dtype != first.weight.dtype and x.is_floating_point():
            raise InputError(f"The rows are {x.dtype} and the network's weights {first.weight.dtype}. Convert one.")
        classes = last.weight.shape[-1]
        require_labels(y, x.shape[0], max(classes, 2))
        layers = with_one_logit(layers)
        self.is_linear = len(layers) == 1 and classes <= 2
        self._layers = layers
        self._copies = first.weight.shape[0] if first.weight.ndim == 3 else 0
        self._product = torch.baddbmm if self._copies else torch.addmm
        self._is_binary = classes <= 2
        #: Each layer's weight as `[out, in]`, with the first taking `z` in place of `x`.
        self._backward_weights = [layer.weight.mT for layer in layers]
        self._backward_weights[0] = basis.pull(self._backward_weights[0])

        self._is_swapped = [False] * len(layers)
        self._activations: list[Activation] = []
        for index, (_, _, activation) in enumerate(layers):
            if activation is not None:
                self._is_swapped[index] = activation is TANH and x.is_cpu and x.dtype == torch.float32
                self._activations.append(SIGMOID if self._is_swapped[index] else activation)
        self._biases: dict[int, Tensor] = {}
        self._clean_first: Tensor | None = None
        self._sign: Tensor | None = None
        self._last_slope: Tensor | None = None

    def value(self, z: Tensor | None = None) -> Tensor:
        return self._forward(z).value

    def gradient(self, z: Tensor | None = None) -> Tensor:
        if self.is_linear:
            return self._rows(self._signs() * self._backward_weights[0])
        # With two classes the margin's slope in the logit is known without the logit.
        if self._is_binary:
            return self._backward(self._hidden(z, needs_output=False)[0], None)[0]
        kept, rows = self._hidden(z)
        # With more, the rivals' shares are known without the true class's logit.
        rivals = self._rows(self._logits(rows)).scatter_(1, self.y.unsqueeze(1), -torch.inf)
        return self._backward(kept, self._shares(rivals))[0]

    def guess(self) -> Tensor | None:
        """The gradient if every activation were a straight line, which depends on the label alone."""
        if self.is_linear:
            return None
        slopes = self._backward_weights[-1]
        for weight, activation in zip(self._backward_weights[-2::-1], reversed(self._activations), strict=True):
            slopes = (slopes * activation.scale if isinstance(activation, Normalised) else slopes) @ weight
        if self._is_binary:
            return self._rows(self._signs() * slopes).to(self.x.dtype)
        by_label = slopes.mean(-2, keepdim=True) - slopes
        return self._rows(by_label.take_along_dim(self._blocks(self.y[:, None]), -2)).to(self.x.dtype)

    def value_and_gradient(self, z: Tensor | None = None) -> tuple[Tensor, Tensor]:
        kept, value, shares = self._forward(z)
        return value, self._backward(kept, shares)[0]

    def expand(self) -> Expansion:
        kept, value, shares = self._forward(None)
        gradient, slopes = self._backward(kept, shares)
        weights, activations = self._backward_weights, self._activations
        bends = [activation.bend(slopes[index], kept[index]) for index, activation in enumerate(activations)]
        # Later passes must not move the point at which the products are taken.
        at_clean = copy.copy(self)
        head_gain = self._gain_through(len(activations)) ** 2

        def hessian_product(vector: Tensor) -> Tensor:
            # The change of the backward pass along `vector`: each bend adds a term on the way back.
            tangents = [at_clean._from_z(self._blocks(vector))]
            for index in range(len(activations) - (shares is None)):
                tangents.append(activations[index].tangent(tangents[-1], kept[index]) @ weights[index + 1].mT)
            change = None
            if shares is not None:
                change = (tangents[-1] - (shares * tangents[-1]).sum(-1, keepdim=True)).mul_(shares).mul_(head_gain)
            for index in reversed(range(len(activations))):
                if change is not None:
                    change = activations[index].times_slope(change @ weights[index + 1], kept[index])
                if (bend := bends[index]) is not None:
                    bent, gain = bend(tangents[index]), self._gain_through(index)
                    change = bent.mul_(gain) if change is None else change.add_(bent, alpha=gain)
            assert change is not None
            return self._rows(at_clean._to_z(change))

        curved = shares is not None or any(bend is not None for bend in bends)
        return Expansion(value, gradient, hessian_product if curved else None)

    def narrowed(self, passes: int) -> tuple[Objective, Callable[[Tensor], Tensor]]:
        """Only the directions that the first layer sees can matter, and it may be far narrower than `z`."""
        weight = self._backward_weights[0]
        width = weight.shape[-2]
        pays = 2 * passes * (self.size - width) > NARROWING_COST * self.size
        if not pays or self.is_linear or not self.basis.is_round or weight.dtype.itemsize < 4:
            return super().narrowed(passes)
        axes, triangle = (part.to(weight.device) for part in torch.linalg.qr(off_mps(weight.mT)))
        narrow = copy.copy(self)
        narrow._backward_weights, narrow.size = [triangle.mT, *self._backward_weights[1:]], width
        return narrow, lambda z: self._rows(self._blocks(z) @ axes.mT)

    def _blocks(self, rows: Tensor) -> Tensor:
        return split_rows(rows, self._copies) if self._copies else rows

    def _rows(self, blocks: Tensor) -> Tensor:
        return blocks.flatten(0, 1) if self._copies else blocks

    def _gain(self, index: int) -> int:
        return 2 ** sum(self._is_swapped[max(index - 1, 0) : index + 1])

    def _gain_through(self, index: int) -> int:
        return 2 ** (2 * sum(self._is_swapped[:index]) + self._is_swapped[index])

    def _apply_layer(self, index: int, rows: Tensor) -> Tensor:
        weight, bias, _ = self._layers[index]
        if index and self._is_swapped[index - 1]:
            if index not in self._biases:
                self._biases[index] = bias - weight.sum(-2, keepdim=True)
            bias = self._biases[index]
        return self._product(bias, rows, weight, alpha=self._gain(index), beta=1 + self._is_swapped[index])

    def _first_layer(self, z: Tensor | None) -> Tensor:
        if self._clean_first is None:
            # If the clean rows have had no pass, and all their inputs move, one product does for two.
            if z is not None and self.basis.columns is None and self.size == self.basis.width:
                return self._apply_layer(0, self._blocks(self.x + z))
            self._clean_first = self._apply_layer(0, self._blocks(self.x))
        if z is None:
            return self._clean_first.clone()
        return self._product(self._clean_first, self._blocks(z), self._backward_weights[0].mT, alpha=self._gain(0))

    def _to_z(self, slope: Tensor) -> Tensor:
        """A slope at the first layer as one in `z`, at the point of the latest pass."""
        weight = self._backward_weights[0]
        return (weight.mT @ slope.mT).mT.contiguous() if self.size < SHORT_AXIS else slope @ weight

    def _from_z(self, vector: Tensor) -> Tensor:
        return vector @ self._backward_weights[0].mT

    def _hidden(self, z: Tensor | None, needs_output: bool = True) -> tuple[list[Any], Tensor]:
        """What each activation keeps, and the last one's output. With no activation, that is the logits."""
        kept, rows = [], self._first_layer(z)
        for index, activation in enumerate(self._activations):
            is_needed = needs_output or index + 1 < len(self._activations)
            rows, needed = activation.run(self._apply_layer(index, rows) if index else rows, is_needed)
            kept.append(needed)
        return kept, rows

    def _forward(self, z: Tensor | None) -> _Pass:
        kept, rows = self._hidden(z)
        logits = self._logits(rows)
        if self._is_binary:
            if self._sign is None:
                self._sign = self._signs()
            return _Pass(kept, (logits * self._sign).view(-1), None)
        rivals = rival_logits(self._rows(logits), self.y)
        shares = self._shares(rivals)
        return _Pass(kept, rivals.amax(1) - self._rows(shares).amax(1).log_(), shares)

    def _logits(self, last_hidden: Tensor) -> Tensor:
        return self._apply_layer(len(self._activations), last_hidden) if self._activations else last_hidden

    def _signs(self, size: int = 1) -> Tensor:
        signs = _label_signs(size, self._backward_weights[0].dtype, self.x.device)
        return self._blocks(signs.index_select(0, self.y))

    def _shares(self, rivals: Tensor) -> Tensor:
        return self._blocks(rivals.T.softmax(0).T if rivals.shape[1] < SHORT_AXIS else rivals.softmax(1))

    def _backward(self, kept: list[Any], shares: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """The gradient in `z`, and the slope at each activation's output."""
        slope, slopes = self._to_first_layer(kept, shares)
        return self._rows(self._to_z(slope) if kept else slope), slopes

    def _to_first_layer(self, kept: list[Any], shares: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        slope = self._slope_before_last_layer(shares)
        slopes: list[Tensor] = []
        for index in reversed(range(len(kept))):
            slopes.append(slope)
            slope = self._activations[index].times_slope(slope, kept[index])
            slope = slope @ self._backward_weights[index] if index else slope
        return slope, slopes[::-1]

    def _slope_before_last_layer(self, shares: Tensor | None) -> Tensor:
        weight, gain = self._backward_weights[-1], self._gain_through(len(self._activations))
        if shares is not None:
            slope = self._blocks(self._rows(shares).scatter(1, self.y.unsqueeze(1), -1.0))
            return slope @ (weight * gain)
        if self._last_slope is None:
            self._last_slope = self._signs(gain) * weight
        return self._last_slope
