"""The activations whose first and second derivatives are written out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from hessQuik import activations
from torch import Tensor, nn
from torch.nn import functional

aten = torch.ops.aten


#: Maps a tangent at an activation's input to the change that it makes in the slope there.
Bend = Callable[[Tensor], Tensor]


class Activation(ABC):
    """A function `f` between two dense layers."""

    @abstractmethod
    def run(self, x: Tensor, needs_output: bool = True) -> tuple[Tensor, Any]:
        """The output, and what the derivatives need kept. It may overwrite `x`, and an output not needed is void."""

    @abstractmethod
    def times_slope(self, v: Tensor, kept: Any) -> Tensor:
        """`v f'`: a slope at the output, passed back."""

    def tangent(self, t: Tensor, kept: Any) -> Tensor:
        """`f' t`: a change of the input, passed forward."""
        return self.times_slope(t, kept)

    @abstractmethod
    def bend(self, v: Tensor, kept: Any) -> Bend | None:
        """The derivative of `v f'`, or None if `f` is piecewise linear."""


@dataclass(frozen=True)
class Elementwise(Activation):
    """Its derivatives take the output, or if it must be, the input."""

    #: May overwrite its input, unless that is kept.
    apply: Callable[[Tensor], Tensor]
    #: `(v, kept) -> v f'`
    slope: Callable[[Tensor, Tensor], Tensor]
    #: `(v, kept) -> v f''`, or None if `f` is linear on each side of 0
    curve: Callable[[Tensor, Tensor], Tensor] | None = None
    keeps_input: bool = False

    def run(self, x: Tensor, needs_output: bool = True) -> tuple[Tensor, Tensor]:
        output = self.apply(x) if needs_output or not self.keeps_input else x
        return output, x if self.keeps_input else output

    def times_slope(self, v: Tensor, kept: Tensor) -> Tensor:
        return self.slope(v, kept)

    def bend(self, v: Tensor, kept: Tensor) -> Bend | None:
        return self.curve(v, kept).mul if self.curve else None


@dataclass(frozen=True)
class Normalised(Activation):
    """LayerNorm, on rows that the layer before has centred, and the activation that follows it."""

    eps: float
    #: Each is a row, `[..., 1, width]`.
    scale: Tensor
    shift: Tensor
    then: Activation

    def run(self, x: Tensor, needs_output: bool = True) -> tuple[Tensor, Any]:
        # Centred rows need only their length, which takes a fraction of the time of torch's own kernel.
        length = torch.linalg.vector_norm(x, 2, -1, True, dtype=torch.promote_types(x.dtype, torch.float32))
        gain = length.square_().div_(x.shape[-1]).add_(self.eps).rsqrt_().to(x.dtype)
        unit = x.mul_(gain)
        output, inner = self.then.run(torch.addcmul(self.shift, unit, self.scale), needs_output)
        return output, _Normalisation(unit, gain, inner)

    def times_slope(self, v: Tensor, kept: "_Normalisation") -> Tensor:
        return kept.times_slope(self.then.times_slope(v, kept.inner).mul_(self.scale))

    def tangent(self, t: Tensor, kept: "_Normalisation") -> Tensor:
        return self.then.tangent(kept.times_slope(t).mul_(self.scale), kept.inner)

    def bend(self, v: Tensor, kept: "_Normalisation") -> Bend:
        inner_bend, v = self.then.bend(v, kept.inner), self.then.times_slope(v, kept.inner).mul_(self.scale)
        v_along = (v * kept.unit).mean(-1, keepdim=True)

        def change(t: Tensor) -> Tensor:
            along = (t * kept.unit).mean(-1, keepdim=True)
            radial = (t * v).mean(-1, keepdim=True).addcmul_(along, v_along, value=-3)
            own = (kept.unit * radial).addcmul_(v, along).addcmul_(t, v_along).mul_(-kept.gain.square())
            if inner_bend is None:
                return own
            return own.add_(kept.times_slope(inner_bend(kept.times_slope(t).mul_(self.scale)).mul_(self.scale)))

        return change


class _Normalisation(NamedTuple):
    unit: Tensor
    gain: Tensor
    inner: Any

    def times_slope(self, v: Tensor) -> Tensor:
        """With the Jacobian of `unit` in centred rows, which is symmetric."""
        along = (v * self.unit).sum(-1, keepdim=True)
        return torch.addcmul(v, self.unit, along, value=-1 / v.shape[-1]).mul_(self.gain)


@dataclass(frozen=True)
class Beside(Activation):
    """One function on the units before `split`, and another on the rest."""

    left: Activation
    right: Activation
    split: int

    def halves(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return rows[..., : self.split], rows[..., self.split :]

    def run(self, x: Tensor, needs_output: bool = True) -> tuple[Tensor, Any]:
        first, second = self.halves(x)
        outputs, kept = zip(self.left.run(first.contiguous()), self.right.run(second.contiguous()), strict=True)
        return torch.cat(outputs, -1), kept

    def times_slope(self, v: Tensor, kept: Any) -> Tensor:
        first, second = self.halves(v)
        return torch.cat([self.left.times_slope(first, kept[0]), self.right.times_slope(second, kept[1])], -1)

    def tangent(self, t: Tensor, kept: Any) -> Tensor:
        first, second = self.halves(t)
        return torch.cat([self.left.tangent(first, kept[0]), self.right.tangent(second, kept[1])], -1)

    def bend(self, v: Tensor, kept: Any) -> Bend | None:
        first, second = self.halves(v)
        bends = self.left.bend(first, kept[0]), self.right.bend(second, kept[1])

        def change(tangent: Tensor) -> Tensor:
            pairs = zip(bends, self.halves(tangent), strict=True)
            return torch.cat([(bend or torch.zeros_like)(half) for bend, half in pairs], -1)

        return change if any(bends) else None


def _silu_curve(v: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return aten.sigmoid_backward.default(v, gate).mul_(torch.rsub(gate, 1, alpha=2).mul_(x).add_(2))


def _gelu_curve(v: Tensor, x: Tensor) -> Tensor:
    square = x.square()
    return square.mul(-0.5).exp_().mul_(2 - square).mul_(v).div_(math.sqrt(math.tau))


IDENTITY = Elementwise(lambda x: x, lambda v, _: v.clone())
TANH = Elementwise(
    torch.tanh_,
    aten.tanh_backward.default,
    lambda v, output: aten.tanh_backward.default(v, output).mul_(output).mul_(-2),
)
SIGMOID = Elementwise(
    torch.sigmoid_,
    aten.sigmoid_backward.default,
    lambda v, output: aten.sigmoid_backward.default(v, output).mul_(torch.rsub(output, 1, alpha=2)),
)
SOFTPLUS = Elementwise(
    functional.softplus,
    lambda v, output: -v * torch.expm1(-output),
    lambda v, output: -v * torch.expm1(-output) * torch.exp(-output),
)
RELU = Elementwise(torch.relu_, lambda v, output: aten.threshold_backward.default(v, output, 0))
ELU = Elementwise(
    functional.elu_,
    lambda v, output: output.clamp_max(0).add_(1).mul_(v),
    lambda v, output: (output + 1).mul_(output <= 0).mul_(v),
)
GELU = Elementwise(functional.gelu, aten.gelu_backward.default, _gelu_curve, keeps_input=True)
SILU = Elementwise(functional.silu, aten.silu_backward.default, _silu_curve, keeps_input=True)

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
    return Elementwise(
        lambda x: functional.leaky_relu(x, slope),
        lambda v, x: aten.leaky_relu_backward.default(v, x, slope, False),
        keeps_input=True,
    )
