"""Derivatives from hessQuik's closed forms."""

from typing import Any

import torch
from hessQuik.activations import hessQuikActivationFunction
from hessQuik.layers import quadraticLayer, resnetLayer, singleLayer
from hessQuik.networks import NN
from torch import Tensor, nn

from lightning_fair.adversaries.derivatives.autodiff import AutodiffObjective, derivative
from lightning_fair.adversaries.derivatives.layers import is_intercepted
from lightning_fair.adversaries.derivatives.objective import Expansion


def hessquik_is_right(network: nn.Module) -> bool:
    """Whether this is a hessQuik network, and not one of those that hessQuik silently gets wrong."""
    if not isinstance(network, NN | singleLayer | resnetLayer):
        return False
    parts = [part for _, part in network.named_modules(remove_duplicate=False)]
    if not all(map(_is_stock, parts)):
        return False
    activations = [part for part in parts if isinstance(part, hessQuikActivationFunction)]
    return (
        # An activation remembers only its latest input, so two layers cannot share one.
        len(set(activations)) == len(activations)
        # A quadratic layer is right only at the end.
        and not any(isinstance(part, quadraticLayer) for part in parts[:-1])
    )


def _is_stock(part: nn.Module) -> bool:
    """hessQuik's closed forms know nothing of what a subclass or a hook does to the value."""
    kind: Any = type(part)
    if is_intercepted(part):
        return False
    if isinstance(part, NN):
        return kind.forward is NN.forward and kind.backward is NN.backward
    return kind in (singleLayer, resnetLayer, quadraticLayer) or kind.__module__.startswith("hessQuik.activations.")


def hessian_work(network: nn.Module) -> int:
    """The numbers that hessQuik's Hessian builds for each row: `[in, in, out]` for every layer."""
    layers = [part for part in network.modules() if isinstance(part, singleLayer | quadraticLayer)]
    return sum(layer.dim_input() ** 2 * layer.dim_output() for layer in layers)


class HessQuikObjective(AutodiffObjective):
    """hessQuik differentiates the network, and autograd the few operations from logits to loss."""

    def value_and_gradient(self, z: Tensor | None = None) -> tuple[Tensor, Tensor]:
        logits, jacobian, _ = self._network_derivatives(z, hessian=False)
        value, slope = self._score_derivatives(logits)
        return value, self.basis.pull((jacobian @ slope.detach()[:, :, None])[:, :, 0])

    def dense(self) -> tuple[Tensor, Tensor, Tensor]:
        logits, jacobian, second = self._network_derivatives(None, hessian=True)
        value, slope = self._score_derivatives(logits)
        axes = torch.eye(logits.shape[1], dtype=logits.dtype, device=logits.device)
        bend = torch.stack([derivative(slope, logits, axis.expand_as(slope)) for axis in axes], dim=1)
        slope = slope.detach()
        hessian = (second * slope[:, None, None]).sum(3) + jacobian @ bend @ jacobian.mT
        # The region is applied here, because hessQuik's own `dudx` argument is wrong in backward mode.
        pull = self.basis.pull
        return value, pull((jacobian @ slope[:, :, None])[:, :, 0]), pull(pull(hessian).mT)

    def expand(self) -> Expansion:
        value, gradient, hessian = self.dense()
        return Expansion(value, gradient, lambda vector: (hessian @ vector[:, :, None])[:, :, 0])

    def _network_derivatives(self, z: Tensor | None, hessian: bool) -> tuple[Tensor, Tensor, Tensor]:
        try:
            # Backward mode, because forward mode drops the batch axis in some layers.
            logits, jacobian, second = self.network(
                self.moved(z), do_gradient=True, do_Hessian=hessian, forward_mode=False
            )
        finally:
            # Tensors left in `ctx` break deepcopy and grow pickles.
            for part in self.network.modules():
                if "ctx" in vars(part):
                    vars(part)["ctx"] = None
        self._require_labels_once(logits.squeeze(1))
        return logits.requires_grad_(), jacobian, second

    def _score_derivatives(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            value = self.score(logits.squeeze(1))
            return value.detach(), derivative(value, logits, torch.ones_like(value), create_graph=True)
