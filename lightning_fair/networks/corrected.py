"""The function that a model's decisions are made with."""

import torch
from torch import Tensor, nn

from lightning_fair.networks.logits import logits_of, one_logit


class Corrected(nn.Module):
    """A network's logits less a decision rule's correction: `[B]` for two classes, and `[B, C]` for more.

    The correction is an `nn.Sequential` of an optional `PiecewiseLinear`, then Linear, Sigmoid and Linear.
    """

    def __init__(self, network: nn.Module, correction: nn.Sequential) -> None:
        super().__init__()
        self.network, self.correction = network, correction

    def forward(self, x: Tensor) -> Tensor:
        # First, since a network may change its input in place.
        correction = logits_of(self.correction, x.flatten(1).to(next(self.correction.parameters()).dtype))
        logits = logits_of(self.network, x)
        return one_logit(logits.to(torch.promote_types(logits.dtype, torch.float32))) - correction
