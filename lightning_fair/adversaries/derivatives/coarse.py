"""The written-out chain rule in bfloat16."""

from dataclasses import replace

from torch import Tensor, nn

from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives.activations import Normalised
from lightning_fair.adversaries.derivatives.chain import ChainObjective
from lightning_fair.adversaries.derivatives.layers import Layer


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
        self._activations = [
            replace(part, scale=part.scale.bfloat16(), shift=part.shift.bfloat16())
            if isinstance(part, Normalised)
            else part
            for part in self._activations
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
