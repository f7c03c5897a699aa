"""Reading a plain stack of dense layers out of a torch or hessQuik network."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from hessQuik import activations
from hessQuik.layers import singleLayer
from hessQuik.networks import NN
from torch import Tensor, nn
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from lightning_fair.networks.embedding import PiecewiseLinear
from lightning_fair.networks.stack import Stack

aten = torch.ops.aten


class Activation(NamedTuple):
    """A function `f`, with its derivatives in terms of its output."""

    apply_in_place: Callable[[Tensor], Tensor]
    #: `(v, output) -> v f'`
    times_slope: Callable[[Tensor, Tensor], Tensor]
    #: `output -> f'' / f'`, or None if `f` is piecewise linear
    bend: Callable[[Tensor], Tensor] | None


TANH = Activation(torch.tanh_, aten.tanh_backward.default, lambda output: output * -2)
SIGMOID = Activation(torch.sigmoid_, aten.sigmoid_backward.default, lambda output: torch.rsub(output, 1, alpha=2))
RELU = Activation(torch.relu_, lambda v, output: aten.threshold_backward.default(v, output, 0), None)
SOFTPLUS = Activation(
    nn.functional.softplus, lambda v, output: -v * torch.expm1(-output), lambda output: torch.exp(-output)
)

ACTIVATIONS: dict[type, Activation] = {
    nn.Tanh: TANH,
    nn.Sigmoid: SIGMOID,
    nn.ReLU: RELU,
    nn.Softplus: SOFTPLUS,
    activations.tanhActivation: TANH,
    activations.sigmoidActivation: SIGMOID,
    activations.softplusActivation: SOFTPLUS,
}
# Attacks see a network in eval mode, where dropout does nothing.
PASS_THROUGH = (nn.Identity, nn.Dropout, activations.identityActivation)


class Layer(NamedTuple):
    """`activation(x @ weight + bias)`, detached. In a `Stack`, weight is `[K, in, out]` and bias `[K, 1, out]`."""

    weight: Tensor
    bias: Tensor
    activation: Activation | None = None


def dense_layers(network: nn.Module) -> list[Layer] | None:
    """The network as layers, every one but the last with an activation; None if it is anything else.

    Only exact types count, with no hooks: a subclass, a hook or a parametrisation may compute anything.
    """
    return _layers_of(_network_parts(network))


def embedded_layers(network: nn.Module) -> tuple[PiecewiseLinear, list[Layer]] | None:
    """The embedding and the layers of a network such as `EmbeddedMLP` makes, if it has a hidden layer."""
    embedding, *rest = _network_parts(network) or [None]
    layers = _layers_of(rest) if type(embedding) is PiecewiseLinear else None
    return (embedding, layers) if layers and len(layers) > 1 else None


def _network_parts(network: nn.Module) -> list[Any]:
    return _parts(network.template if type(network) is Stack and not is_intercepted(network) else network)


def _layers_of(parts: list[Any]) -> list[Layer] | None:
    layers: list[Layer] = []
    for part in parts:
        kind = type(part)
        if kind is nn.Linear or kind is singleLayer:
            weight, bias = (part.weight.detach().mT, part.bias) if kind is nn.Linear else (part.K.detach(), part.b)
            bias = torch.zeros_like(weight[..., 0, :]) if bias is None else bias.detach()
            bias = bias.unsqueeze(-2) if weight.ndim == 3 else bias
            if layers and layers[-1].activation is None:
                before = layers.pop()
                weight, bias = before.weight @ weight, before.bias @ weight + bias
            layers.append(Layer(weight, bias))
        elif kind in ACTIVATIONS and layers and layers[-1].activation is None and _has_default_shape(part):
            layers[-1] = Layer(layers[-1].weight, layers[-1].bias, ACTIVATIONS[kind])
        elif kind not in PASS_THROUGH:
            return None
    return layers if layers and layers[-1].activation is None else None


def is_intercepted(module: nn.Module) -> bool:
    """Whether calling the module may do anything but run its class's `forward`."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or _global_forward_hooks
        or _global_forward_pre_hooks
        or "forward" in vars(module)
        or type(module).__call__ is not nn.Module.__call__
    )


def _parts(module: Any) -> list[Any]:
    """The steps of a network in order, with None for one that cannot be read."""
    if is_intercepted(module):
        return [None]
    kind = type(module)
    if kind.forward is nn.Sequential.forward or kind.forward is NN.forward:
        return [part for child in module for part in _parts(child)]
    return [module, *_parts(module.act)] if kind is singleLayer else [module]


def _has_default_shape(activation: nn.Module) -> bool:
    settings = vars(activation)
    return settings.get("beta", 1) == 1 and settings.get("threshold", 20) == 20
