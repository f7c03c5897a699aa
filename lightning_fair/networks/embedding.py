"""Piecewise-linear embeddings of numeric columns."""

import numpy as np
import torch
from torch import Tensor, nn

from lightning_fair.schema import NumericColumn, Schema


class PiecewiseLinear(nn.Module):
    """Append one ramp per bin of each numeric column, which rises from -1/2 to 1/2 across its bin.

    The next layer can then weigh every bin by itself, as a tree does, and the output stays continuous in the
    input, so gradients can attack it. With no schema, every input is taken to be standardised.
    """

    sources: Tensor
    middles: Tensor
    slopes: Tensor

    def __init__(self, inputs: int, schema: Schema | None, bins: int) -> None:
        super().__init__()
        if schema is None:
            knots = dict.fromkeys(range(inputs), np.linspace(-3, 3, 17))
        else:
            numeric = [column for column in schema.features if isinstance(column, NumericColumn)]
            knots = {schema.span(column.name).start: np.array(column.knots) for column in numeric if column.knots}
        sources, middles, slopes = [], [], []
        for position, edges in knots.items():
            chosen = edges[np.linspace(0, len(edges) - 1, bins + 1).round().astype(int)]
            chosen = np.unique(chosen.astype(np.float32))
            sources += [position] * (len(chosen) - 1)
            middles += ((chosen[1:] + chosen[:-1]) / 2).tolist()
            slopes += (1 / np.diff(chosen)).tolist()
        self.register_buffer("sources", torch.tensor(sources, dtype=torch.long))
        self.register_buffer("middles", torch.tensor(middles))
        self.register_buffer("slopes", torch.tensor(slopes))
        self.width = inputs + len(sources)

    def forward(self, x: Tensor) -> Tensor:
        ramps = (x.index_select(1, self.sources) - self.middles) * self.slopes
        return torch.cat([x, ramps.clamp(-0.5, 0.5)], dim=1)
