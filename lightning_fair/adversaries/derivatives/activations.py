"""The activations whose first and second derivatives are written out."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from hessQuik import activations
from torch import Tensor, nn
from torch.nn import functional

aten = torch.ops.aten


class Activation(NamedTuple):
    """A function `f`. Its derivatives take what the forward pass kept: the output, or if it must be, the input."""

    #: May overwrite its input, unless that is kept.
    apply: Callable[[Tensor], Tensor]
    #: `(v, kept) -> v f'`
    times_slope: Callable[[Tensor, Tensor], Tensor]
    #: `(v, kept) -> v f''`, or None if `f` is piecewise linear
    times_curve: Callable[[Tensor, Tensor], Tensor] | None = None
    keeps_input: bool = False


def _silu_curve(v: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return aten.sigmoid_backward.default(v, gate).mul_(torch.rsub(gate, 1, alpha=2).mul_(x).add_(2))


def _gelu_curve(v: Tensor, x: Tensor) -> Tensor:
    square = x.square()
    return square.mul(-0.5).exp_().mul_(2 - square).mul_(v).div_(math.sqrt(math.tau))


TANH = Activation(
    torch.tanh_,
    aten.tanh_backward.default,
    lambda v, output: aten.tanh_backward.default(v, output).mul_(output).mul_(-2),
)
SIGMOID = Activation(
    torch.sigmoid_,
    aten.sigmoid_backward.default,
    lambda v, output: aten.sigmoid_backward.default(v, output).mul_(torch.rsub(output, 1, alpha=2)),
)
SOFTPLUS = Activation(
    functional.softplus,
    lambda v, output: -v * torch.expm1(-output),
    lambda v, output: -v * torch.expm1(-output) * torch.exp(-output),
)
RELU = Activation(torch.relu_, lambda v, output: aten.threshold_backward.default(v, output, 0))
ELU = Activation(
    functional.elu_,
    lambda v, output: output.clamp_max(0).add_(1).mul_(v),
    lambda v, output: (output + 1).mul_(output <= 0).mul_(v),
)
GELU = Activation(functional.gelu, aten.gelu_backward.default, _gelu_curve, keeps_input=True)
SILU = Activation(functional.silu, aten.silu_backward.default, _silu_curve, keeps_input=True)

_USUAL_SOFTPLUS = {"beta": 1, "threshold": 20}
#: Each class's function, and the settings at which it computes that one.
_KNOWN: dict[type, tuple[Activation, dict[str, Any]]] = {
    nn.Tanh: (TANH, {}),
    nn.Sigmoid: (SIGMOID, {}),
    nn.Softplus: (SOFTPLUS, _USUAL_SOFTPLUS),
    nn.ReLU: (RELU, {}),
    nn.ELU: (ELU, {"alpha": 1}),
    nn.GELU: (GELU, {"approximate": "none"}),
    nn.SiLU: (SILU, {}),
    activations.tanhActivation: (TANH, {}),
    activations.sigmoidActivation: (SIGMOID, {}),
    activations.softplusActivation: (SOFTPLUS, _USUAL_SOFTPLUS),
}


def activation_of(part: object) -> Activation | None:
    """The function that a module computes, if it is of exactly one of the known classes."""
    if type(part) is nn.LeakyReLU:
        return _leaky_relu(part.negative_slope)
    activation, settings = _KNOWN.get(type(part), (None, {}))
    return activation if not settings or settings.items() <= vars(part).items() else None


def _leaky_relu(slope: float) -> Activation:
    return Activation(
        lambda x: functional.leaky_relu(x, slope),
        lambda v, x: aten.leaky_relu_backward.default(v, x, slope, False),
        keeps_input=True,
    )
