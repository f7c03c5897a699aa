"""Judging batches of rows, and summing them into the figures that are logged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_fair.adversaries import Bracket, bracket
from lightning_fair.assessment.threat import Threat
from lightning_fair.batch import Batch
from lightning_fair.constraints import Scope
from lightning_fair.constraints.merit import merit
from lightning_fair.metrics import counts
from lightning_fair.metrics.limits import Limit
from lightning_fair.model import Decisions, Model


class Assessed(NamedTuple):
    batch: Batch
    decisions: Decisions
    robustness: Bracket | None


def robustness_of(model: Model, batch: Batch, threat: Threat, radius: Tensor | float, right: Tensor) -> Bracket:
    """Of the decision that ships. Only rows that are `right` count, since it may have trained on them."""
    network, threshold = model.rule.applied_to(model.network, batch.x, batch.group)
    if threat.basis is None:
        return Bracket(right, right, None)
    proven, withstood, reason = bracket(network, batch.x, batch.y, radius, threat.basis, threshold)
    return Bracket(None if proven is None else proven & right, withstood & right, reason)


@torch.no_grad()
def assess(model: Model, batch: Batch, threat: Threat | None = None, radius: float = 0.0) -> Assessed:
    """Decide on some rows as if they were new, and given a threat, attack those decisions."""
    decisions = model.decide(batch.x, batch.group, batch.fold)
    # Nothing is known of how ids, or another model's scores, would change with a person's details.
    if threat is None or not batch.x.is_floating_point() or (model.schema and model.schema.base_score):
        return Assessed(batch, decisions, None)
    right = decisions.prediction == batch.y
    return Assessed(batch, decisions, robustness_of(model, batch, threat, threat.radii(radius, batch.group), right))


class Totals:
    """The sums of one split."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.counts = scope, scope.new_counts()
        #: As training weighs the rows: their total, those that are right, and their loss.
        self._trained_for = np.zeros(3)
        #: By group slot, the weight of the rows that are proven robust, and that withstood attack.
        self._robust: dict[str, np.ndarray] = {}

    def add(self, assessed: Assessed, loss: Tensor | None = None, loss_weight: Tensor | None = None) -> None:
        batch, decisions, robustness = assessed
        prediction, y, group, weight, level, repeats = (
            None if part is None else part.cpu()
            for part in (decisions.prediction, batch.y, batch.group, batch.weight, batch.level, batch.repeats)
        )
        assert group is not None
        self.counts.add(prediction, y, group, None if weight is None else weight.double(), level, repeats)  # type: ignore[arg-type]
        right = (decisions.prediction == batch.y).float()
        terms = torch.stack([torch.ones_like(right), right, right * np.nan if loss is None else loss.float()])
        self._trained_for += (terms if loss_weight is None else terms * loss_weight.float()).sum(1).cpu().numpy()
        slots = len(self.scope.grouping.names) + 1
        for name, holds in zip(("certified", "robust"), robustness[:2] if robustness else (), strict=False):
            if holds is not None:
                held = np.bincount(group % slots, holds.cpu().double() * (1 if weight is None else weight), slots)
                self._robust[name] = self._robust.get(name, 0) + held

    def merge(self, other: "Totals") -> "Totals":
        self.counts.merge(other.counts)
        self._trained_for += other._trained_for
        for name, held in other._robust.items():
            self._robust[name] = self._robust.get(name, 0) + held
        return self

    @property
    def trained_accuracy(self) -> float:
        """Accuracy with the classes or cells balanced, where training balanced them."""
        return float(counts.ratio(self._trained_for[1], self._trained_for[0]))

    def robust_accuracy(self, kind: str = "robust") -> tuple[float, dict[str, float]] | None:
        """Overall and by group: `robust` under attack, or `certified` by proof. None if it was not found."""
        if kind not in self._robust:
            return None
        held, rows = self._robust[kind], self.counts.table.sum((1, 2))
        by_group = dict(zip(self.scope.grouping.names, counts.ratio(held, rows).tolist(), strict=False))
        return float(counts.ratio(held.sum(), rows.sum())), by_group

    def figures(self, limits: Sequence[Limit]) -> dict[str, float]:
        table = self.counts.table
        figures = counts.figures(table) | {
            "balanced_accuracy": float(counts.balanced_accuracy(table)),
            "loss": float(counts.ratio(self._trained_for[2], self._trained_for[0])),
            "collapsed": float(counts.collapsed(table)),
            "objective": merit(self.counts, list(map(self.scope.compare, limits)), self.trained_accuracy),
        }
        for kind in ("robust", "certified"):
            if found := self.robust_accuracy(kind):
                figures[f"{kind}_accuracy"], by_group = found
                figures |= {f"{kind}_accuracy/{name}": value for name, value in by_group.items()}
        return figures
