"""Derivatives of any network and any loss, from autograd."""

import torch
from torch import Tensor

from lightning_fair.adversaries.derivatives.objective import Expansion, Objective
from lightning_fair.errors import InputError
from lightning_fair.networks.logits import class_count, logits_of, require_labels


class NoGradientError(InputError):
    """Autograd finds no path from the rows to the loss."""


def derivative(output: Tensor, wrt: Tensor, weights: Tensor, create_graph: bool = False) -> Tensor:
    """`weights . d output / d wrt`, which is 0 if they are unrelated. No parameter's `.grad` is touched."""
    if not output.requires_grad:
        return torch.zeros_like(wrt)
    return torch.autograd.grad(
        output, wrt, weights, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )[0]


class AutodiffObjective(Objective):
    _labels_checked = False

    def value(self, z: Tensor | None = None) -> Tensor:
        # A copy, so that a network may change its input in place.
        return self.score(self._logits(self.x.clone() if z is None else self.moved(z)))

    def value_and_gradient(self, z: Tensor | None = None) -> tuple[Tensor, Tensor]:
        _, value, gradient = self._differentiate(z)
        return value, self._in_region(gradient)

    def expand(self) -> Expansion:
        rows, value, gradient = self._differentiate(None, create_graph=True)
        clean_gradient = self._in_region(gradient)

        def hessian_product(vector: Tensor) -> Tensor:
            # Every product goes back through the one forward pass that gave the gradient.
            direction = self.basis.push(vector).reshape(rows.shape)
            try:
                return self._in_region(derivative(gradient, rows, direction))
            except RuntimeError as error:
                if "not implemented" not in str(error) and "differentiate twice" not in str(error):
                    raise
            # Some kernels, such as fused attention, have no second derivative.
            nudge = torch.finfo(vector.dtype).eps ** 0.5 * 10
            return (self.gradient(vector * nudge) - clean_gradient) / nudge

        return Expansion(value, clean_gradient, hessian_product if gradient.requires_grad else None)

    def _logits(self, rows: Tensor) -> Tensor:
        logits = logits_of(self.network, rows)
        self._require_labels_once(logits)
        # A model that only votes may answer in integers.
        return logits if logits.is_floating_point() else logits.to(rows.dtype)

    def _require_labels_once(self, logits: Tensor) -> None:
        if not self._labels_checked:
            require_labels(self.y, len(logits), class_count(logits))
            self._labels_checked = True

    def _differentiate(self, z: Tensor | None, create_graph: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        rows = self.moved(z).detach().requires_grad_()
        with torch.enable_grad():
            value = self.score(self._logits(rows.clone()))
            gradient = None
            if value.requires_grad:
                weights = torch.ones_like(value)
                (gradient,) = torch.autograd.grad(value, rows, weights, create_graph=create_graph, allow_unused=True)
        if gradient is None:
            raise NoGradientError("The network's output has no gradient in its input. Attack it with BlackBox instead.")
        return rows, value.detach(), gradient

    def _in_region(self, gradient: Tensor) -> Tensor:
        # A kink such as sqrt(0) gives a non-finite slope, which must not become the attack.
        return self.basis.pull(gradient.detach().reshape(len(gradient), -1).nan_to_num(0, 0, 0))
