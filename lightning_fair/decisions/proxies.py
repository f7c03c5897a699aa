"""What a row's inputs reveal about its group, which a rule can lean on in place of the sensitive column."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_fair.networks.embedding import PiecewiseLinear
from lightning_fair.networks.members import of_own_fold
from lightning_fair.schema import Schema

#: Coarser than a network's: the bins' number is squared in the cost of fitting.
MAX_RAMPS = 96


class Proxies(nn.Module):
    """Logistic models, additive in the columns, each of the chance that a row is in one group.

    They are cross-fitted as the network is. New rows get the mean of the folds' weights.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, inputs: int, schema: Schema | None, folds: int, heads: int) -> None:
        super().__init__()
        self.embedding = PiecewiseLinear(inputs, schema, MAX_RAMPS)
        self.register_buffer("weight", torch.zeros(folds, heads, self.embedding.width))
        self.register_buffer("bias", torch.zeros(folds, heads))

    def forward(self, x: Tensor, fold: Tensor | None = None) -> Tensor:
        """`[B, heads]`. A row with a `fold` gets the model that was fitted without it."""
        if fold is None:
            return self.logits(x).sigmoid()
        features = self.embedding(x.flatten(1).to(self.weight))
        by_fold = nn.functional.linear(features, self.weight.flatten(0, 1), self.bias.flatten())
        return of_own_fold(by_fold.unflatten(1, self.bias.shape), fold).sigmoid()

    def logits(self, x: Tensor) -> Tensor:
        """Those of new rows."""
        features = self.embedding(x.flatten(1).to(self.weight))
        return nn.functional.linear(features, self.weight.mean(0), self.bias.mean(0))

    def shifted(self, steps: Sequence[float]) -> "Proxies":
        """All heads once for each step, which is added to their logits. Their weighted sum can then bend."""
        shifted = copy.deepcopy(self)
        shifted.weight = self.weight.repeat(1, len(steps), 1)
        shifted.bias = torch.cat([self.bias + step for step in steps], dim=1)
        return shifted
