"""The written-out chain rule in bfloat16, and behind a piecewise-linear embedding."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives.chain import ChainObjective
from lightning_fair.adversaries.derivatives.layers import Layer, Ramps
from lightning_fair.adversaries.derivatives.objective import Objective


class CoarseChainObjective(ChainObjective):
    """The passes in bfloat16, and `z` and its gradient in the rows' own precision."""

    def __init__(self, network: nn.Module, x: Tensor, y: Tensor, basis: Basis, layers: list[Layer]) -> None:
        super().__init__(network, x, y, basis, layers)
        if any(type(part) is nn.BatchNorm1d for part in network.modules()):
            # Such a network may take raw values, such as years, whose differences would be rounded away.
            self._clean_first = super()._first_layer(None).bfloat16()
        self._layers = [
            Layer(weight.bfloat16(), bias.bfloat16(), activation) for weight, bias, activation in self._layers
        ]
        rest = (layer.weight.mT for layer in self._layers[1:])
        is_plain = basis.columns is None
        self._backward_weights = [
            self._layers[0].weight.mT if is_plain else self._backward_weights[0].bfloat16(),
            *rest,
        ]

    def gradient(self, z: Tensor | None = None) -> Tensor:
        return super().gradient(z).to(self.x.dtype)

    def _first_layer(self, z: Tensor | None) -> Tensor:
        if self._clean_first is None:
            self._clean_first = self._apply_layer(0, self._blocks(self.x.bfloat16()))
        return super()._first_layer(None if z is None else z.bfloat16())


class EmbeddedChainObjective(ChainObjective):
    """The first layer has two parts: the plain chain's, on the inputs themselves, and one on their ramps."""

    def __init__(
        self, network: nn.Module, x: Tensor, y: Tensor, basis: Basis, ramps: Ramps, layers: list[Layer]
    ) -> None:
        weight, bias, activation = layers[0]
        inputs = weight.shape[-2] - ramps.sources.shape[-1]
        super().__init__(network, x, y, basis, [Layer(weight[..., :inputs, :], bias, activation), *layers[1:]])
        self._lows, self._highs, self._offsets = (
            part.unsqueeze(-2) for part in (ramps.lows, ramps.highs, ramps.offsets)
        )
        self._ramp_weight = weight[..., inputs:, :] * ramps.slopes.unsqueeze(-1)
        self._sources = ramps.sources.unsqueeze(-2).expand(*self._blocks(x).shape[:-1], -1)
        #: Each ramp's input in the latest pass.
        self._positions = x

    def narrowed(self, passes: int) -> tuple[Objective, Callable[[Tensor], Tensor]]:
        return Objective.narrowed(self, passes)

    def _first_layer(self, z: Tensor | None) -> Tensor:
        self._positions = self._blocks(self.moved(z)).gather(-1, self._sources)
        ramps = torch.maximum(self._positions, self._lows)
        torch.minimum(ramps, self._highs, out=ramps).sub_(self._offsets)
        return self._product(super()._first_layer(z), ramps, self._ramp_weight, alpha=self._gain(0))

    def _rising(self) -> Tensor:
        """Twice the share of each ramp's slope that applies. On a knot, which many rows are, both sides count half."""
        return (self._positions - self._lows).sign_().sub_((self._positions - self._highs).sign_())

    def _to_z(self, slope: Tensor) -> Tensor:
        by_ramp = (slope @ self._ramp_weight.mT).mul_(self._rising())
        by_input = slope.new_zeros(*slope.shape[:-1], self.x.shape[1]).scatter_add_(-1, self._sources, by_ramp)
        return super()._to_z(slope).add_(self.basis.pull(by_input), alpha=0.5)

    def _from_z(self, vector: Tensor) -> Tensor:
        by_ramp = self.basis.push(vector).gather(-1, self._sources).mul_(self._rising())
        return super()._from_z(vector).add_(by_ramp @ self._ramp_weight, alpha=0.5)
