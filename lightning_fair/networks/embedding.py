"""Piecewise-linear embeddings of numeric columns."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lightning_fair.schema import NumericColumn, Schema


class PiecewiseLinear(nn.Module):
    """Append one ramp per bin of each numeric column, which rises across its bin and is flat outside it.

    The next layer can then weigh every bin by itself, as a tree does, and the output stays continuous in the
    input, so gradients can attack it. With no schema, every input is taken to be standard normal. The
    columns share `max_ramps` equally.
    """

    sources: Tensor
    lows: Tensor
    highs: Tensor
    slopes: Tensor
    offsets: Tensor

    def __init__(self, inputs: int, schema: Schema | None, max_ramps: int | None = None) -> None:
        super().__init__()
        edges = np.linspace(-3, 3, 17)
        columns = dict.fromkeys(range(inputs), (edges, torch.special.ndtr(torch.from_numpy(edges)).numpy()))
        if schema is not None:
            columns = {
                schema.span(column.name).start: (np.array(column.knots), np.array(column.knot_ranks))
                for column in schema.features
                if isinstance(column, NumericColumn) and column.knots
            }
        most = None if max_ramps is None else max_ramps // max(len(columns), 1)
        parts = [_ramps(source, *_thinned(*bins, most)) for source, bins in columns.items() if most != 0]
        ramps = np.concatenate([np.empty((5, 0)), *parts], axis=1)
        self.register_buffer("sources", torch.tensor(ramps[0], dtype=torch.long))
        for name, values in zip(("lows", "highs", "slopes", "offsets"), ramps[1:], strict=True):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        self.width = inputs + ramps.shape[1]

    def forward(self, x: Tensor) -> Tensor:
        within = torch.minimum(torch.maximum(x.index_select(1, self.sources), self.lows), self.highs)
        return torch.cat([x, (within - self.offsets) * self.slopes], dim=1)


def _thinned(knots: NDArray, shares: NDArray, most_bins: int | None) -> tuple[NDArray, NDArray]:
    kept = np.linspace(0, len(knots) - 1, min(len(knots), (most_bins or len(knots)) + 1)).round().astype(int)
    return knots[kept], shares[kept]


def _ramps(source: int, knots: NDArray, shares: NDArray) -> NDArray:
    lows, highs = knots[:-1], knots[1:]
    # A column's ramps rise together. Scaled to a joint variance of 1, they weigh no more than any other input.
    below = (shares[:-1] + shares[1:]) / 2
    height = min(1.0, float((below * (1 - below)).sum()) ** -0.5)
    # Every ramp is 0 at the median, so that most rows leave the weights of a rare bin alone.
    median = knots[min(int(np.searchsorted(shares, 0.5)), len(knots) - 1)]
    return np.stack([np.full(len(lows), source), lows, highs, height / (highs - lows), np.clip(median, lows, highs)])
