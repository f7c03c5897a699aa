"""Reading a plain stack of dense layers out of a torch or hessQuik network."""

from typing import Any, NamedTuple

import torch
from hessQuik import activations
from hessQuik.layers import singleLayer
from hessQuik.networks import NN
from torch import Tensor, nn
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from lightning_fair.adversaries.derivatives.activations import Activation, activation_of
from lightning_fair.networks.embedding import PiecewiseLinear
from lightning_fair.networks.stack import Stack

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
    """All the linear steps between two activations become one layer. In eval mode, BatchNorm is such a step."""
    layers: list[Layer] = []
    open_layer: Layer | None = None
    waiting_norms: list[nn.BatchNorm1d] = []
    for part in parts:
        kind = type(part)
        if kind is nn.Linear or kind is singleLayer or hasattr(kind, "as_dense"):
            weight, bias = _weight_and_bias(part)
            while waiting_norms:
                scale, shift = _scale_and_shift(waiting_norms.pop(), weight)
                weight, bias = scale.mT * weight, shift @ weight + bias
            if open_layer:
                weight, bias = open_layer.weight @ weight, open_layer.bias @ weight + bias
            open_layer = Layer(weight, bias)
        elif kind is nn.BatchNorm1d and part.running_mean is not None:
            if open_layer:
                scale, shift = _scale_and_shift(part, open_layer.weight)
                open_layer = Layer(open_layer.weight * scale, torch.addcmul(shift, open_layer.bias, scale))
            else:
                waiting_norms.append(part)
        elif open_layer and (activation := activation_of(part)):
            layers.append(Layer(open_layer.weight, open_layer.bias, activation))
            open_layer = None
        elif kind not in PASS_THROUGH:
            return None
    return open_layer and [*layers, open_layer]


def _weight_and_bias(part: Any) -> tuple[Tensor, Tensor]:
    if hasattr(part, "as_dense"):
        weight, bias = part.as_dense()
    else:
        weight, bias = (part.weight.mT, part.bias) if type(part) is nn.Linear else (part.K, part.b)
    weight = weight.detach()
    bias = torch.zeros_like(weight[..., 0, :]) if bias is None else bias.detach()
    return weight, bias.unsqueeze(-2) if weight.ndim == 3 else bias


def _scale_and_shift(norm: Any, like: Tensor) -> tuple[Tensor, Tensor]:
    """Each as a row, `[..., 1, width]`."""
    scale = (norm.running_var + norm.eps).rsqrt_()
    if norm.weight is not None:
        scale *= norm.weight.detach()
    shift = -norm.running_mean * scale
    if norm.bias is not None:
        shift += norm.bias.detach()
    return scale.unsqueeze(-2).to(like), shift.unsqueeze(-2).to(like)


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
