"""Upper bounds on each wrong class's lead, by passing linear bounds back through the layers.

The method is CROWN (Zhang, Weng, Chen, Hsieh and Daniel, 2018). It runs in float64, and allows in every layer for
the rounding of the network's own arithmetic.
"""

from enum import IntEnum

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.certificates.lines import Lines, lines_around, output_range
from lightning_fair.adversaries.certificates.reach import BLOCK, FirstLayer, Reach, weighted
from lightning_fair.adversaries.derivatives.layers import Chain, Ramps, read_chain, with_one_logit
from lightning_fair.adversaries.room import Room

#: Each time, the lines move towards those that are tight where the last bound was reached.
REFINEMENTS = 8


class Effort(IntEnum):
    #: Intervals for hidden layers, and coarse bounds on the first.
    LEAST = 0
    #: The margin is followed column by column, and later hidden layers are bounded as it is.
    USUAL = 1
    #: The first layer's units are followed column by column too, and the lines are refined.
    MOST = 2


class Relaxation:
    """A network in float64 on `like`'s device, with how much its own arithmetic can round each layer."""

    def __init__(self, network: nn.Module, basis: Basis, like: Tensor) -> None:
        def precise(values: Tensor) -> Tensor:
            return values.detach().to(like.device).double()

        def size(values: Tensor) -> Tensor:
            return precise(values).abs()

        layers, ramps = read_chain(network, precise)
        ramps = ramps and Ramps(ramps.sources.to(like.device), *map(precise, ramps[1:]))
        self.chain = Chain(with_one_logit(layers), ramps)
        self.layers, self.first = self.chain.layers, FirstLayer(self.chain, basis.to(like.double()))
        self.classes = max(self.layers[-1].weight.shape[1], 2)
        self.eps = max(
            torch.finfo(part.dtype).eps for part in (like, *network.parameters()) if part.is_floating_point()
        )
        # Where layers were multiplied together, what cancels in their product is still rounded.
        sizes = with_one_logit(read_chain(network, size).layers, size)
        self.errors = [
            (weight * (share := self._error_share(len(weight))), bias.flatten() * share) for weight, bias, _ in sizes
        ]
        if ramps:
            (weight, bias), inputs = self.errors[0], self.chain.inputs
            heights = torch.maximum(ramps.highs - ramps.offsets, ramps.offsets - ramps.lows) * ramps.slopes.abs()
            # A moved input is itself rounded, and a narrow bin magnifies that.
            edges = torch.maximum(ramps.lows.abs(), ramps.highs.abs()) * ramps.slopes.abs() * self.eps
            self.errors[0] = weight[:inputs], bias + heights @ weight[inputs:] + edges @ sizes[0].weight[inputs:]

    def _error_share(self, terms: int) -> float:
        """The most that a sum is off by, as a share of the sum of its terms' sizes.

        Up to 64 terms that is the worst case. Longer sums follow the root of their length, with eight times the
        usual error (Higham and Mary, 2019). Types shorter than float32 are summed in it, and rounded afterwards.
        """
        return 4 * self.eps + min(terms, 8 * terms**0.5) * min(self.eps, torch.finfo(torch.float32).eps) / 2

    @property
    def work(self) -> int:
        """The multiplications that bounding every later hidden unit takes, for one row."""
        sizes = [layer.weight.numel() for layer in self.layers]
        return sum(2 * self.layers[index].weight.shape[1] * sum(sizes[:index]) for index in range(1, len(sizes) - 1))

    def block_rows(self, effort: Effort) -> int:
        widths = [layer.weight.shape[1] for layer in self.layers]
        widest = max(*widths, len(self.layers[0].weight))
        queries = 2 * max(widths[1:-1], default=0) if effort > Effort.LEAST else 0
        queries = max(queries, 1 if self.classes == 2 else self.classes)
        swapped = 0 if self.first.basis.swaps is None else widths[0] * self.first.basis.swaps.columns
        return max(BLOCK // max(widest * queries, swapped), 32)

    def _widened(self, room: Room) -> Room:
        """The room in float64. An attack that works in the rows' own precision ends a rounding error outside it."""
        gain = 1 + 4 * self.eps
        low, high = (None if end is None else end.double() * gain for end in (room.low, room.high))
        return Room(self.first.basis, room.x.double(), room.radius.double() * gain, low, high)

    def leads(self, room: Room, y: Tensor, threshold: Tensor, effort: Effort) -> Tensor:
        """`[B]`: no wrong class is ahead of the true one by more than this, anywhere in the room."""
        room, threshold = self._widened(room), threshold.double()
        if self.classes == 2:
            sign = 1 - 2 * y.to(room.x)
            slope, bar = sign[:, None, None], (sign * threshold - threshold.abs() * self.eps)[:, None]
        else:
            is_true = functional.one_hot(y, self.classes).to(room.x)
            slope, bar = torch.eye(self.classes).to(room.x) - is_true[:, None], is_true.where(is_true == 0, torch.inf)
        bounds = _Bounds(self, room, effort)
        if effort is Effort.LEAST:
            return (bounds.coarsely(slope) - bar).amax(1)
        leads, z = bounds.closely(slope)
        for done in range(REFINEMENTS if effort is Effort.MOST and bounds.lines else 0):
            if not (leads >= bar).any():
                break
            worst = z[torch.arange(len(z)), (leads - bar).argmax(1)]
            bounds.refine(room.moved(worst), 1 / (done + 2))
            again, z = bounds.closely(slope)
            leads = torch.minimum(leads, again)
        return (leads - bar).amax(1)


class _Bounds:
    """The range of every hidden unit for one block of rows, and the lines that follow from it."""

    def __init__(self, relaxation: Relaxation, room: Room, effort: Effort) -> None:
        self._layers, self._first = relaxation.layers, relaxation.first
        self._reach = reach = Reach(relaxation.first, room)
        self.lines: list[Lines] = []
        self._ranges: list[tuple[Tensor, Tensor]] = []
        self._errors: list[Tensor] = []
        least, most = reach.input_range
        for index, (weight, bias, activation) in enumerate(self._layers):
            # The 1 covers a swapped category, and an activation whose error does not shrink with its output.
            sizes = torch.maximum(-least, most) + (1 if index or room.basis.swaps else 0)
            weight_error, bias_error = relaxation.errors[index]
            self._errors.append(error := torch.addmm(bias_error, sizes, weight_error))
            if activation is None:
                break
            if index:
                middle, half = (most + least) / 2 @ weight + bias, (most - least) / 2 @ weight.abs() + error
                low, high = middle - half, middle + half
                if effort > Effort.LEAST:
                    units = torch.eye(weight.shape[1]).to(weight)[None]
                    fall, rise = self.coarsely(torch.cat([-units, units], 1)).chunk(2, 1)
                    low, high = torch.maximum(low, -fall), torch.minimum(high, rise)
            else:
                fall, rise = reach.of_units()
                low, high = reach.clean - fall - error, reach.clean + rise + error
                if effort is Effort.MOST and (self._first.ramps or not room.basis.is_round):
                    lines = lines_around(activation, low, high, reach.clean)
                    loose = ((lines.high_offset - lines.low_offset).abs() > error / 2).nonzero(as_tuple=True)
                    if len(loose[0]):
                        closer_fall, closer_rise = reach.of_some_units(*loose)
                        low[loose] += (fall[loose] - closer_fall).clamp_min_(0)
                        high[loose] -= (rise[loose] - closer_rise).clamp_min_(0)
            self._ranges.append((low, high))
            self.lines.append(lines_around(activation, low, high, (low + high) / 2))
            least, most = output_range(low, high, self.lines[-1])

    def coarsely(self, slope: Tensor) -> Tensor:
        """The most that each of `[B or 1, Q, H]` linear functions of the first layer that has no lines can be."""
        slope, constant = self._at_first_layer(slope)
        return constant + self._reach.coarsely(slope)

    def closely(self, slope: Tensor) -> tuple[Tensor, Tensor]:
        slope, constant = self._at_first_layer(slope)
        rise, z = self._reach.closely(slope)
        return constant + torch.minimum(rise, self._reach.coarsely(slope)), z

    def refine(self, x: Tensor, share: float) -> None:
        values = self._first.at(x)
        for index, (low, high) in enumerate(self._ranges):
            activation, (weight, bias, _) = self._layers[index].activation, self._layers[index + 1]
            assert activation
            self.lines[index] = self.lines[index].towards(lines_around(activation, low, high, values), share)
            values = activation.run(values)[0] @ weight + bias

    def _at_first_layer(self, slope: Tensor) -> tuple[Tensor, Tensor]:
        constant = slope.new_zeros(())
        for index in reversed(range(len(self.lines))):
            (weight, bias, _), lines = self._layers[index + 1], self.lines[index]
            constant = constant + slope @ bias.flatten() + weighted(slope.abs(), self._errors[index + 1])
            slope = slope @ weight.T
            up, down = slope.clamp_min(0), slope.clamp_max(0)
            constant = constant + weighted(up, lines.high_offset) + weighted(down, lines.low_offset)
            slope = (up * lines.high_slope[:, None]).addcmul_(down, lines.low_slope[:, None])
        return slope, constant + weighted(slope, self._reach.clean) + weighted(slope.abs(), self._errors[0])
