"""Another model's scores, standing in for a network."""

import torch
from torch import Tensor, nn

from lightning_fair.schema import NumericColumn, Schema

_SUREST = 1e-6


class BaseScore(nn.Module):
    """The logit of the schema's `base_score` column if that holds probabilities, and else the column, centred."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        assert schema.base_score is not None
        column = schema.column(schema.base_score)
        assert isinstance(column, NumericColumn)
        self.position = schema.span(column.name).start
        low, high = column.seen or (0.0, 1.0)
        self.holds_probabilities = low >= 0 and high <= 1
        # Parameters, though nothing trains them, since Lightning's strategies refuse a model that has none.
        self.centre = nn.Parameter(torch.tensor(0.0 if self.holds_probabilities else column.fill))
        self.spread = nn.Parameter(torch.tensor(1.0 if self.holds_probabilities else (high - low) / 10 or 1.0))

    def forward(self, x: Tensor) -> Tensor:
        score = x[:, self.position]
        if self.holds_probabilities:
            score = score.clamp(_SUREST, 1 - _SUREST)
            score = score.log() - (1 - score).log()
        return (score - self.centre) / self.spread
