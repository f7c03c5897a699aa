"""CROWN as Zhang, Weng, Chen, Hsieh and Daniel (2018) state it, for ReLU and tanh, with none of this package's code.

auto_LiRPA's release does not import on NumPy 2, so this stands in for it.
"""

import torch
from torch import Tensor, nn

Line = tuple[Tensor, Tensor]


def _through(x: Tensor, y: Tensor, slope: Tensor) -> Line:
    return slope, y - slope * x


def _tangent(x: Tensor) -> Line:
    return _through(x, x.tanh(), 1 - x.tanh() ** 2)


def _tanh_above(low: Tensor, high: Tensor) -> Line:
    chord = _through(low, low.tanh(), (high.tanh() - low.tanh()) / (high - low))
    short, far = torch.zeros_like(low), torch.full_like(low, 20)
    for _ in range(30):
        middle = (short + far) / 2
        slope, offset = _tangent(middle)
        clears = slope * low + offset >= low.tanh()
        short, far = short.where(clears, middle), middle.where(clears, far)
    touching = _tangent(torch.where(low >= 0, (low + high) / 2, far))
    slope, offset = (torch.where((low < 0) & (high <= far), *pair) for pair in zip(chord, touching, strict=True))
    return slope, offset


def _lines(activation: nn.Module, low: Tensor, high: Tensor) -> tuple[Line, Line]:
    if isinstance(activation, nn.ReLU):
        return ((high > -low).to(low), low * 0), _through(low, low.relu(), (high.relu() - low.relu()) / (high - low))
    slope, offset = _tanh_above(-high, -low)
    return (slope, -offset), _tanh_above(low, high)


@torch.no_grad()
def crown(network: nn.Sequential, x: Tensor, y: Tensor, radius: float) -> Tensor:
    """Which rows are proven right in the ball, for a network of one logit whose layers and activations alternate."""
    layers = [(layer.weight.double(), layer.bias.double()) for layer in network[::2]]
    lines: list[tuple[Line, Line]] = []

    def upper(weight: Tensor, bias: Tensor) -> Tensor:
        weight = weight.expand(len(x), -1, -1)
        for (below, above), (inner_weight, inner_bias) in reversed(list(zip(lines, layers, strict=False))):
            slope, offset = (torch.where(weight > 0, a[:, None], b[:, None]) for a, b in zip(above, below, strict=True))
            bias = bias + (weight * (offset + slope * inner_bias)).sum(2)
            weight = (weight * slope) @ inner_weight
        return (weight * x[:, None]).sum(2) + bias + radius * weight.norm(dim=2)

    for (weight, bias), activation in zip(layers, network[1::2], strict=False):
        lines.append(_lines(activation, -upper(-weight, -bias), upper(weight, bias)))
    weight, bias = layers[-1]
    return torch.where(y == 1, upper(-weight, -bias)[:, 0], upper(weight, bias)[:, 0]) < 0
