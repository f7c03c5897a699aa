"""A model in two stages: a sum with one term for each column, and the rest, which is again a `Model`.

One-hot and piecewise-linear inputs before a linear layer are look-ups in a table, at a fraction of the cost. The
table is read off the model's own layers, and `Model.forward` still makes every decision.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from hessQuik.layers import singleLayer
from hessQuik.networks import NN
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lightning_fair.networks.embedding import PiecewiseLinear
from lightning_fair.networks.members import MemberLinear
from lightning_fair.schema import NO_GROUP, CategoricalColumn, Schema

if TYPE_CHECKING:
    from lightning_fair.model.model import Model

Layers = Callable[[Tensor], Tensor]
#: Slopes beyond the outer knots are measured over this distance, so that they keep their digits.
_FAR = 2.0**20
#: A table is filled this many lines at a time, as a column may have thousands of categories.
_CHUNK_LINES = 512


class Stages:
    """For any network: the sum is the input vector, and the rest is the whole model. `codes` are `Schema.compact`'s."""

    def __init__(self, rest: "Model", schema: Schema) -> None:
        self.rest, self.schema = rest, schema

    def sums(self, codes: NDArray[np.float32]) -> Tensor:
        """`[rows, width]`: what `rest` decides on."""
        return self.rest.as_input(torch.from_numpy(self.schema.expand(codes)))

    def terms(self, codes: NDArray[np.float32]) -> Tensor:
        """`[columns, rows, width]`, which add up to `sums`."""
        return self.rest.as_input(self._by_column(torch.from_numpy(self.schema.expand(codes))))

    def terms_of(self, inputs: Tensor) -> Tensor:
        """`[columns, width]` for one input vector, which may mix categories."""
        return self.rest.as_input(self._by_column(inputs[None])[:, 0])

    def _by_column(self, x: Tensor) -> Tensor:
        return x * self._owners[:, None]

    @cached_property
    def _owners(self) -> Tensor:
        """`[columns, inputs]`: 1 where the input is the column's."""
        widths = torch.tensor([column.width for column in self.schema.features])
        return torch.eye(len(widths), dtype=torch.float32).repeat_interleave(widths, dim=1)


class LookUps(Stages):
    """For `first` layers that are additive in the columns, and linear between the knots of their `embeddings`.

    Each category, each stretch between knots, and a gap has two lines in the table: a value and a slope.
    """

    def __init__(self, rest: "Model", schema: Schema, first: Layers, embeddings: list[PiecewiseLinear]) -> None:
        super().__init__(rest, schema)
        self._first, self._biases = first, first(torch.zeros(1, schema.width, dtype=torch.float32))
        self._knots = [_knots(embeddings, schema.span(column.name).start) for column in schema.features]
        blocks = [self._lines(index) for index in range(len(schema.features))]
        self._starts = np.cumsum([0, *map(len, blocks)]).tolist()
        self._table = torch.cat(blocks).flatten(0, 1)

    def sums(self, codes: NDArray[np.float32]) -> Tensor:
        return self._add_up(*(part.transpose(0, 1).flatten(1) for part in self._find(codes)))

    def terms(self, codes: NDArray[np.float32]) -> Tensor:
        return self._add_up(*(part.flatten(0, 1) for part in self._find(codes))).unflatten(0, codes.shape[::-1])

    def terms_of(self, inputs: Tensor) -> Tensor:
        terms = self._first(self._by_column(inputs[None])[:, 0])
        return torch.cat([terms[:1], terms[1:] - self._biases])

    def _add_up(self, lines: Tensor, weights: Tensor) -> Tensor:
        return functional.embedding_bag(lines, self._table, per_sample_weights=weights, mode="sum")

    def _find(self, codes: NDArray[np.float32]) -> tuple[Tensor, Tensor]:
        """Each cell's two lines and their weights, `[columns, rows, 2]`."""
        lines, weights = (np.zeros((2, *codes.shape[::-1]), kind) for kind in (np.int32, np.float32))
        for index, (column, cells, knots) in enumerate(zip(self.schema.features, codes.T, self._knots, strict=True)):
            if isinstance(column, CategoricalColumn):
                places = cells + 1
            else:
                # NaN sorts after the last knot, which is infinite, so a gap finds a place of its own.
                places = knots.searchsorted(cells)
                weights[1, index] = np.where(places < len(knots), cells - knots.take(places - 1, mode="clip"), 0)
            lines[0, index] = 2 * (places + self._starts[index])
        lines[1], weights[0] = lines[0] + 1, 1
        return torch.from_numpy(lines).permute(1, 2, 0), torch.from_numpy(weights).permute(1, 2, 0)

    def _lines(self, index: int) -> Tensor:
        """`[places, 2, width]`."""
        column, knots = self.schema.features[index], self._knots[index][:-1]
        if isinstance(column, CategoricalColumn):
            return functional.pad(self._terms_at(index, np.arange(-1, column.width))[:, None], (0, 0, 0, 1))
        far = _FAR * max(1.0, *np.abs(knots).tolist())
        points = np.array([-far, *knots, far, np.nan], np.float32)
        values = self._terms_at(index, points)
        slopes = values[:-1].diff(dim=0) / torch.from_numpy(np.diff(points[:-1]))[:, None]
        # Below the first knot, values count from that knot too.
        starts = values[[1, *range(1, len(knots) + 1), -1]]
        return torch.stack([starts, functional.pad(slopes, (0, 0, 0, 1))], dim=1)

    def _terms_at(self, index: int, codes: NDArray) -> Tensor:
        column, parts = self.schema.features[index], []
        for start in range(0, len(codes), _CHUNK_LINES):
            part = codes[start : start + _CHUNK_LINES]
            x = np.zeros((len(part), self.schema.width), np.float32)
            column.write_inputs(part, x[:, self.schema.span(column.name)])
            parts.append(self._first(torch.from_numpy(x)))
        # The first column's term carries the biases.
        return torch.cat(parts) - self._biases * bool(index)


class _OnPart(nn.Module):
    """Layers that read their own part of the sums, as a network or as a rule's proxies."""

    def __init__(self, part: slice, layers: Any) -> None:
        super().__init__()
        self.part, self.layers = part, layers

    def forward(self, sums: Tensor, fold: None = None) -> Tensor:
        return self.layers(sums[:, self.part])


def _knots(embeddings: list[PiecewiseLinear], position: int) -> NDArray[np.float32]:
    ends = [edges[one.sources == position].numpy() for one in embeddings for edges in (one.lows, one.highs)]
    return np.unique(np.concatenate([np.array([0, np.inf], np.float32), *ends]))


def _split(network: Any) -> tuple[Layers, Any, list[PiecewiseLinear]] | None:
    """The layers up to the first linear one, those after it, and the embedding. None for any other kind of network."""
    if type(network) is NN and type(network[0]) is singleLayer:
        first, *others = network

        def after(sums: Tensor) -> Tensor:
            x = first.act(sums)[0]
            for layer in others:
                x = layer(x)[0]
            return x

        return lambda x: x @ first.K + first.b, after, []
    if type(network) is nn.Sequential and len(network):
        embeddings = [network[0]] if type(network[0]) is PiecewiseLinear else []
        if len(network) > len(embeddings) and type(network[len(embeddings)]) in (nn.Linear, MemberLinear):
            return network[: len(embeddings) + 1], network[len(embeddings) + 1 :], embeddings
    return None


def _look_ups(model: "Model", schema: Schema, first: Layers, after: Any, embeddings: list[PiecewiseLinear]) -> LookUps:
    width, proxies = first(torch.zeros(1, schema.width, dtype=torch.float32)).shape[1], model.rule.proxies
    rest = replace(model, network=_OnPart(slice(width), after))
    if proxies is None:
        return LookUps(rest, schema, first, embeddings)
    chances: Any = _OnPart(slice(width, None), torch.sigmoid)
    rest, proxies = replace(rest, rule=replace(model.rule, proxies=chances)), proxies.cpu()
    return LookUps(
        rest, schema, lambda x: torch.cat([first(x), proxies.logits(x)], 1), [*embeddings, proxies.embedding]
    )


@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def in_stages(model: "Model", schema: Schema) -> Stages:
    """The stages of the model's weights as they are now."""
    whole, split = Stages(model, schema), _split(model.network)
    probe, group = np.zeros((1, len(schema.features)), np.float32), torch.tensor([NO_GROUP])
    if split is None or whole.sums(probe).dtype != torch.float32 or not whole.sums(probe).is_cpu:
        return whole
    expected = model.decide(whole.sums(probe), group).logits
    look_ups = _look_ups(model, schema, *split)
    # A hook can make a network more than its layers.
    found = look_ups.rest.decide(look_ups.sums(probe), group).logits
    return look_ups if found.allclose(expected, rtol=1e-4, atol=1e-4) else whole
