"""Several small networks side by side as one, each of which leaves out one fold of the training rows.

Every row then has a member that never saw it, so all rows can tune and judge a decision rule. New rows get the
members' mean logit, which is a plain dense network. Sharing batches follows TabM (Gorishniy et al., 2025).
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_fair.networks.logits import logits_of

# Wider than torch's default: units that start apart reach the same held-out loss in about two thirds of the steps.
INITIAL_SPREAD = 3.0


class MemberLinear(nn.Module):
    """One linear layer of every member. Inputs and outputs hold the members' units in turn.

    Args:
        inputs: The width of one member's input.
        outputs: The width of one member's output.
        members: The number of members.
        is_first: All members read the same input.
        is_last: The output is the members' mean.
        signs: `[outputs, inputs]`: 1 or -1 where a weight must keep that sign, and 0 where it is free.
    """

    signs: Tensor | None

    def __init__(
        self, inputs: int, outputs: int, members: int, is_first: bool, is_last: bool, signs: Tensor | None = None
    ) -> None:
        super().__init__()
        self.members, self.is_first, self.is_last = members, is_first, is_last
        bound = INITIAL_SPREAD * inputs**-0.5
        self.weight = nn.Parameter(torch.empty(members * outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(members * outputs))
        self.register_buffer("signs", None if signs is None else signs.repeat(members, 1), persistent=False)

    def forward(self, x: Tensor, by_member: bool = False) -> Tensor:
        """With `by_member`, the output is `[B, members, outputs]`."""
        if self.is_first or self.is_last:
            if not by_member:
                weight, bias = self.as_dense()
                return functional.linear(x, weight.T, bias)
            if self.is_first:
                return functional.linear(x, self._signed(), self.bias).unflatten(1, (self.members, -1))
        blocks = self._signed().unflatten(0, (self.members, -1))
        if blocks.shape[1] == 1:
            # A batched product with one column is several times slower than this.
            y = (x.unflatten(1, (self.members, -1)) * blocks[:, 0]).sum(-1, keepdim=True)
        else:
            y = torch.einsum("bki,koi->bko", x.unflatten(1, (self.members, -1)), blocks)
        y = y + self.bias.view(self.members, -1)
        return y if by_member else y.flatten(1)

    def as_dense(self) -> tuple[Tensor, Tensor]:
        """The `[in, out]` weight and the bias of one dense layer that computes the same."""
        weight, bias = self._signed(), self.bias
        if not self.is_first:
            own = torch.eye(self.members, dtype=weight.dtype, device=weight.device)[:, None, :, None]
            weight = (weight.unflatten(-2, (self.members, -1)).unsqueeze(-2) * own).flatten(-2).flatten(-3, -2)
        if self.is_last:
            weight = weight.unflatten(-2, (self.members, -1)).mean(-3)
            bias = bias.unflatten(-1, (self.members, -1)).mean(-2)
        return weight.mT, bias

    def _signed(self) -> Tensor:
        if self.signs is None:
            return self.weight
        return torch.where(self.signs == 0, self.weight, self.weight.abs() * self.signs)


class _JoinedLinear(MemberLinear):
    """The members of several layers as those of one. Each layer keeps its weights, and gets their gradients."""

    def __init__(self, layers: Sequence[MemberLinear]) -> None:
        nn.Module.__init__(self)
        self._layers, self.members = layers, sum(layer.members for layer in layers)
        self.is_first, self.is_last = layers[0].is_first, layers[0].is_last

    @property
    def bias(self) -> Tensor:  # type: ignore[override]
        return torch.cat([layer.bias for layer in self._layers])

    def _signed(self) -> Tensor:
        return torch.cat([layer._signed() for layer in self._layers])


def side_by_side(ensembles: Sequence[nn.Module]) -> nn.Module:
    """One ensemble with the members of all, in turn. They must be alike in everything but their weights."""
    depths = zip(*(ensemble.children() for ensemble in ensembles), strict=True)
    return nn.Sequential(*(_JoinedLinear(one) if isinstance(one[0], MemberLinear) else one[0] for one in depths))


def member_count(network: nn.Module) -> int:
    last = network[-1] if isinstance(network, nn.Sequential) and len(network) else None
    return last.members if isinstance(last, MemberLinear) else 1


def member_logits(network: nn.Module, x: Tensor) -> Tensor:
    """`[B, members]` for one logit, or `[B, members, C]`. Any other network is its own only member."""
    if member_count(network) == 1:
        return logits_of(network, x).unsqueeze(1)
    assert isinstance(network, nn.Sequential)
    *body, head = network
    for layer in body:
        x = layer(x)
    return head(x, by_member=True).squeeze(-1)


def of_own_fold(by_member: Tensor, fold: Tensor) -> Tensor:
    """For each row, the output of the member that did not train on it, or the mean if none did."""
    own = by_member[torch.arange(len(fold), device=fold.device), fold.clamp(0, by_member.shape[1] - 1)]
    return torch.where((fold < 0).view(-1, *[1] * (own.ndim - 1)), by_member.mean(1), own)
