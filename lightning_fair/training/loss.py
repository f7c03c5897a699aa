"""The loss of a batch, for a plain network and a cross-fitted ensemble alike."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from lightning_fair.batch import Batch
from lightning_fair.constraints import Steering
from lightning_fair.networks.logits import RowLoss, logits_of, one_logit
from lightning_fair.networks.members import member_count, member_logits


def training_logits(network: nn.Module, batch: Batch) -> tuple[Tensor, Batch]:
    """The logits, and the rows that they belong to."""
    members = member_count(network)
    if members == 1:
        return logits_of(network, batch.x), batch
    return member_logits(network, batch.x).flatten(0, 1), member_rows(batch, members)


def member_rows(batch: Batch, members: int) -> Batch:
    """Each row once for every member of an ensemble, with a weight of 0 for the member whose fold it is in."""
    # Nothing reads the inputs again, so they are not copied.
    rows = replace(batch, x=batch.x[:, :0]).map(lambda part: part.repeat_interleave(members, dim=0))
    if batch.fold is not None:
        trains = (batch.fold[:, None] != torch.arange(members, device=batch.y.device)).flatten() * (
            members / (members - 1)
        )
        rows.weight = trains if rows.weight is None else rows.weight * trains
    return rows


def loss_weights(batch: Batch, balance: Tensor | None) -> Tensor | None:
    """The rows' own weights, times those that balance the classes or cells."""
    if balance is None:
        return batch.weight
    balanced = balance.to(batch.y.device)[batch.group, batch.y]
    return balanced if batch.weight is None else batch.weight * balanced


def mean_loss(row_loss: RowLoss, logits: Tensor, batch: Batch, balance: Tensor | None) -> Tensor:
    """Against the labels, or in expectation over a teacher's probabilities (Hinton, Vinyals and Dean, 2015)."""
    if batch.teacher is None:
        losses = row_loss(logits, batch.y)
    else:
        chances = torch.stack([1 - batch.teacher, batch.teacher]) if batch.teacher.ndim == 1 else batch.teacher.T
        by_class = [row_loss(logits, torch.full_like(batch.y, index)) for index in range(len(chances))]
        losses = (torch.stack(by_class) * chances).sum(0)
    weight = loss_weights(batch, balance)
    return (losses if weight is None else losses * weight).mean()


# Its bookkeeping is NumPy work, which `torch.compile` would trace in vain.
@torch.compiler.disable
def steering_penalty(steering: Steering, logits: Tensor, batch: Batch) -> Tensor:
    """Its gradient alone. Its value is of either sign, and would look like divergence to whatever watches the loss."""
    penalty = steering.penalty(one_logit(logits), batch.y, batch.group, batch.weight, batch.level)
    return penalty - penalty.detach()
