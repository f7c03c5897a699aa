"""Reading a torch or hessQuik network as one plain chain of dense layers.

Only exact types count, with no hooks: a subclass, a hook or a parametrisation may compute anything.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from hessQuik import activations
from hessQuik.layers import resnetLayer, singleLayer
from hessQuik.networks import NN
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from lightning_fair.adversaries.derivatives.activations import IDENTITY, Activation, Beside, Normalised, activation_of
from lightning_fair.errors import InputError
from lightning_fair.networks.corrected import Corrected
from lightning_fair.networks.embedding import PiecewiseLinear
from lightning_fair.networks.stack import Stack

# Attacks see a network in eval mode, where dropout does nothing.
PASS_THROUGH = (nn.Identity, nn.Dropout, activations.identityActivation)
#: What is done to each weight and bias before layers are multiplied together.
Cast = Callable[[Tensor], Tensor]


class UnknownLayerError(InputError):
    """A part of the network is not one whose function can be read."""


class Layer(NamedTuple):
    """`activation(x @ weight + bias)`, detached. In a `Stack`, weight is `[K, in, out]` and bias `[K, 1, out]`."""

    weight: Tensor
    bias: Tensor
    activation: Activation | None = None


class Ramps(NamedTuple):
    """Further inputs `(clamp(x[sources], lows, highs) - offsets) * slopes`, as in `PiecewiseLinear`."""

    sources: Tensor
    lows: Tensor
    highs: Tensor
    offsets: Tensor
    slopes: Tensor


class Chain(NamedTuple):
    """Every layer but the last has an activation. The first takes the inputs, then their ramps."""

    layers: list[Layer]
    ramps: Ramps | None = None

    @property
    def inputs(self) -> int:
        return self.layers[0].weight.shape[-2] - (self.ramps.sources.shape[-1] if self.ramps else 0)


class _Scaling(NamedTuple):
    """A linear step with a diagonal weight. Both parts are rows, `[..., 1, width]`."""

    scale: Tensor
    shift: Tensor


_Step = Layer | _Scaling | Activation


def read_chain(network: nn.Module, cast: Cast = Tensor.detach) -> Chain:
    """The network's function in eval mode, or an `UnknownLayerError` that names the part in the way."""
    if type(network) is Stack and not is_intercepted(network):
        network = network.template
    if type(network) is Corrected and not is_intercepted(network):
        return _difference(read_chain(network.network, cast), read_chain(network.correction, cast), cast)
    parts, ramps = _parts(network), None
    if parts and type(embedding := parts[0]) is PiecewiseLinear:
        parts = parts[1:]
        if embedding.sources.shape[-1]:
            ramps = Ramps(*(getattr(embedding, name) for name in Ramps._fields))
    layers = _layers([step for part in parts for step in _steps(part, cast)])
    return Chain(_deepened(layers, 2) if ramps else layers, ramps)


def chain_of(network: nn.Module) -> Chain | None:
    with suppress(UnknownLayerError):
        return read_chain(network)
    return None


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
    kind = type(module)
    if is_intercepted(module):
        raise UnknownLayerError(f"a hook or a replaced forward may change what {kind.__name__} computes")
    if kind.forward is nn.Sequential.forward or kind.forward is NN.forward:
        return [part for child in module for part in _parts(child)]
    return [module, *_parts(module.act)] if kind is singleLayer else [module]


def _steps(part: Any, cast: Cast) -> Iterator[_Step]:
    kind = type(part)
    if kind is nn.Linear:
        yield _dense(part.weight.mT, part.bias, cast)
    elif kind is singleLayer:
        yield _dense(part.K, part.b, cast)
    elif activation := activation_of(part):
        yield activation
    elif hasattr(kind, "as_dense"):
        weight, bias = part.as_dense()
        yield _dense(weight, bias, cast)
    elif kind is nn.BatchNorm1d and part.running_mean is not None:
        scale = cast((part.running_var + part.eps).rsqrt_()).unsqueeze(-2)
        yield _Scaling(scale, cast(-part.running_mean).unsqueeze(-2) * scale)
        yield from _own_scaling(part, cast)
    elif kind is nn.LayerNorm and len(part.normalized_shape) == 1 and part.weight is not None:
        yield _dense(*_centring(part.weight.shape, part.weight.dtype, part.weight.device), cast)
        yield Normalised(part.eps, *next(_own_scaling(part, cast)), IDENTITY)
    elif kind is resnetLayer:
        yield from _residual_steps(part, cast)
    elif kind not in PASS_THROUGH:
        known = f"{kind.__name__}({part.extra_repr()})" if isinstance(part, nn.Module) else kind.__name__
        raise UnknownLayerError(f"{known} is not a layer whose function is known here")


def _dense(weight: Tensor, bias: Tensor | None, cast: Cast) -> Layer:
    weight = cast(weight)
    bias = torch.zeros_like(weight[..., 0, :]) if bias is None else cast(bias)
    return Layer(weight, bias.unsqueeze(-2) if weight.ndim == 3 else bias)


@lru_cache(maxsize=8)
def _centring(shape: torch.Size, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """The weight and the bias that take each row's mean off it."""
    with torch.inference_mode(False):
        zeros = torch.zeros(shape, dtype=dtype, device=device)
        return (zeros + 1).diag_embed() - 1 / shape[-1], zeros


def _own_scaling(norm: Any, cast: Cast) -> Iterator[_Scaling]:
    if norm.weight is not None:
        scale = cast(norm.weight).unsqueeze(-2)
        yield _Scaling(scale, torch.zeros_like(scale) if norm.bias is None else cast(norm.bias).unsqueeze(-2))


def _residual_steps(block: Any, cast: Cast) -> Iterator[_Step]:
    """The block's input is carried beside its layer, and added afterwards."""
    inner, *rest = (step for part in _parts(block.layer) for step in _steps(part, cast))
    if not isinstance(inner, Layer) or not isinstance(activation := rest[0] if rest else IDENTITY, Activation):
        raise UnknownLayerError("a residual block holds something other than one dense layer")
    carried = _identity_after(inner)
    yield Layer(torch.cat([carried.weight, inner.weight], -1), torch.cat([carried.bias, inner.bias], -1))
    yield Beside(IDENTITY, activation, block.width)
    yield Layer(torch.cat([carried.weight, cast(carried.weight * block.h)], -2), carried.bias)


def _layers(steps: list[_Step]) -> list[Layer]:
    """All the linear steps between two activations become one layer."""
    layers: list[Layer] = []
    pending: Layer | _Scaling | None = None
    for step in steps:
        if not isinstance(step, Activation):
            pending = step if pending is None else _followed_by(pending, step)
            continue
        last = layers[-1].activation if layers and pending is None else None
        if isinstance(last, Normalised) and last.then is IDENTITY:
            layers[-1] = layers[-1]._replace(activation=replace(last, then=step))
            continue
        weight, bias, _ = _as_layer(pending, layers, steps)
        layers.append(Layer(weight, bias, step))
        pending = None
    return [*layers, _as_layer(pending, layers, steps)]


def _as_layer(pending: Layer | _Scaling | None, earlier: list[Layer], steps: list[_Step]) -> Layer:
    if isinstance(pending, _Scaling):
        return Layer(pending.scale[..., 0, :].diag_embed(), pending.shift)
    if pending or earlier:
        return pending or _identity_after(earlier[-1])
    # The network starts with an activation, so its width is that of the first linear step.
    for step in steps:
        if not isinstance(step, Activation):
            first = _as_layer(step, earlier, steps)
            return _identity_after(Layer(first.weight.mT, first.bias))
    raise UnknownLayerError("the network has no linear layer")


def _followed_by(first: Layer | _Scaling, second: Layer | _Scaling) -> Layer | _Scaling:
    # A norm may be kept in more precision than the layers around it.
    if isinstance(second, _Scaling):
        scale, shift = (part.to(first[0]) for part in second)
        return type(first)(first[0] * scale, torch.addcmul(shift, first[1], scale))
    if isinstance(first, _Scaling):
        scale, shift = (part.to(second.weight) for part in first)
        return Layer(scale.mT * second.weight, shift @ second.weight + second.bias)
    return Layer(first.weight @ second.weight, first.bias @ second.weight + second.bias)


def _identity_after(layer: Layer) -> Layer:
    return _dense(torch.ones_like(layer.weight[..., 0, :]).diag_embed(), None, Tensor.detach)


def _deepened(layers: list[Layer], depth: int) -> list[Layer]:
    while len(layers) < depth:
        layers = [*layers[:-1], layers[-1]._replace(activation=IDENTITY), _identity_after(layers[-1])]
    return layers


def with_one_logit(layers: list[Layer], cast: Cast = Tensor.detach) -> list[Layer]:
    """Two logits as their difference. Any other number stays."""
    if layers[-1].weight.shape[-1] != 2:
        return layers
    weight, bias = (part[..., 1:] + cast(-part[..., :1]) for part in layers[-1][:2])
    return [*layers[:-1], Layer(weight, bias)]


def _difference(ours: Chain, theirs: Chain, cast: Cast) -> Chain:
    """One chain for `ours(x) - theirs(x)`, with the units of both side by side in every layer."""
    if ours.inputs != theirs.inputs or ours.layers[0].weight.ndim == 3:
        raise UnknownLayerError("the network and its correction do not take the same rows")
    depth, inputs = max(len(ours.layers), len(theirs.layers), 2), ours.inputs
    layers = []
    for left, right in zip(
        *(_deepened(with_one_logit(chain.layers, cast), depth) for chain in (ours, theirs)), strict=True
    ):
        split, right_weight = left.weight.shape[1], right.weight.to(left.weight)
        left_bias, right_bias = left.bias.flatten(), right.bias.flatten().to(left.bias)
        if left.activation is None or right.activation is None:
            layers.append(Layer(torch.cat([left.weight, cast(-right_weight)]), left_bias + cast(-right_bias)))
            continue
        shared = 0 if layers else inputs
        weight = torch.cat(
            [functional.pad(left.weight, (0, right_weight.shape[1])), functional.pad(right_weight[shared:], (split, 0))]
        )
        weight[:shared, split:] = right_weight[:shared]
        layers.append(
            Layer(weight, torch.cat([left_bias, right_bias]), Beside(left.activation, right.activation, split))
        )
    ramps = [chain.ramps for chain in (ours, theirs) if chain.ramps]
    return Chain(layers, Ramps(*map(torch.cat, zip(*ramps, strict=True))) if ramps else None)
