"""Summing a pass over held-out rows into the figures that are logged."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_fair.constraints.merit import objective
from lightning_fair.constraints.thresholds import tune_thresholds
from lightning_fair.errors import InputError
from lightning_fair.metrics import counts
from lightning_fair.training.pile import Pile
from lightning_fair.training.ranks import from_all_ranks, sum_ranks


class Assessed(NamedTuple):
    """One batch of clean rows, judged. `logits` have the shared threshold taken off."""

    x: Tensor
    logits: Tensor
    prediction: Tensor
    y: Tensor
    group: Tensor
    weight: Tensor
    loss: Tensor
    #: Whether each row stayed right under attack, if it was attacked.
    robust: Tensor | None


def require_groups(group: Tensor, groups: int) -> None:
    """Values are read only on the CPU, where that is free."""
    if group.is_cpu and len(group):
        lowest, highest = (extreme.item() for extreme in torch.aminmax(group))
        if lowest < -1 or highest >= groups:
            raise InputError(
                f"Group ids run from {lowest} to {highest}, but the model has {groups} groups. Ids start at 0, "
                "with -1 for no group; set num_groups for more."
            )


class Totals:
    """Count tables of one split. With `keep_rows`, the logits too, so that thresholds can be tuned."""

    def __init__(self, groups: int, classes: int, keep_rows: bool = False) -> None:
        self._sizes = (groups, classes)
        self.table = np.zeros((groups + 1, classes, classes))
        self.weighted = np.zeros_like(self.table)
        self.robust = np.zeros_like(self.table)
        self._loss_and_attacked = np.zeros(2)
        self._keeps_rows, self._rows = keep_rows, Pile()

    def add(self, batch: Assessed) -> None:
        y, group, weight = batch.y.cpu(), batch.group.cpu(), batch.weight.cpu()
        require_groups(group, self._sizes[0])
        ids = (batch.prediction.cpu().numpy(), y.numpy(), group.numpy())
        self.table += counts.count_table(*ids, *self._sizes)
        self.weighted += counts.count_table(*ids, *self._sizes, weight.numpy())
        self._loss_and_attacked += (float((batch.loss * batch.weight).sum()), batch.robust is not None)
        if batch.robust is not None:
            self.robust += counts.count_table(*ids, *self._sizes, batch.robust.cpu().numpy())
        if self._keeps_rows:
            self._rows.add(batch.logits.cpu(), y.int(), group.int(), weight)

    def sum_ranks(self) -> None:
        self.table, self.weighted, self.robust = sum_ranks(np.stack([self.table, self.weighted, self.robust]))
        self._loss_and_attacked = sum_ranks(self._loss_and_attacked)

    def retune(self, limits: Mapping[str, float], per_group: bool) -> list[float]:
        """Find the best thresholds for all ranks' rows, and count those rows again under them."""
        logits, y, group, weight = (column.numpy() for column in Pile.of(from_all_ranks(self._rows)).columns())
        thresholds = tune_thresholds(logits, y, group, weight, self._sizes[0], limits, per_group)
        ids = (logits > thresholds[group], y, group)
        self.table, self.weighted = (counts.count_table(*ids, *self._sizes, w) for w in (None, weight))
        return thresholds.tolist()

    def robust_accuracy(self, group_names: Sequence[str]) -> tuple[float, dict[str, float]]:
        """Overall, and for each group."""
        held, rows = self.robust.sum((1, 2)), self.table.sum((1, 2))
        by_group = dict(zip(group_names, counts.ratio(held, rows).tolist(), strict=False))
        return float(counts.ratio(held.sum(), rows.sum())), by_group

    def figures(self, group_names: Sequence[str], limits: Mapping[str, float]) -> dict[str, float]:
        loss, attacked = self._loss_and_attacked
        figures = counts.figures(self.table) | {
            "balanced_accuracy": float(counts.balanced_accuracy(self.table)),
            "loss": float(counts.ratio(loss, self.weighted.sum())),
            "collapsed": float(counts.collapsed(self.table)),
            "objective": objective(self.table, limits, self.weighted),
        }
        if attacked:
            figures["robust_accuracy"], by_group = self.robust_accuracy(group_names)
            figures |= {f"robust_accuracy/{name}": value for name, value in by_group.items()}
        return figures
