"""A model's `audit.json` record, from a pass over held-out rows in bounded memory."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_fair.adversaries import certify_unchanged, is_exact_for
from lightning_fair.assessment import explanations
from lightning_fair.assessment.threat import Threat
from lightning_fair.assessment.totals import Assessed, Totals, robustness_of
from lightning_fair.audit import Tally, find_subgroups, summarise
from lightning_fair.audit.stored import Record, plain
from lightning_fair.batch import Batch
from lightning_fair.constraints import Scope
from lightning_fair.decisions import Utility
from lightning_fair.metrics import counts
from lightning_fair.metrics.limits import Limit
from lightning_fair.model import Model
from lightning_fair.networks.logits import one_logit, predicted_class, probabilities
from lightning_fair.schema import CategoricalColumn, index_of

# The rows that are attacked again at every radius of the curve, unless that is exact and so cheap.
CURVE_ROWS = 2_000
# The curve's radii, as multiples of the model's.
CURVE_STEPS = (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0)
#: The most rows that are kept, and the most input values among them.
SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 10_000_000
#: Small tensors that outlive their batch pin the heap around them, and each then costs a whole batch of memory.
MOST_LOOSE_PARTS = 64

#: Columns, each with the values to set it to, or None for any value.
Flips = Mapping[str, Sequence[Any] | None]


def unchanged_by(model: Model, x: Tensor, group: Tensor, columns: Flips) -> Tensor:
    """`[B]` booleans: whether a decision is proven to be the same for every value of the columns."""
    network, threshold = model.rule.applied_to(model.network, x, group)
    return certify_unchanged(
        network, x, dict(columns.items()), model.schema, threshold, with_own=not any(columns.values())
    )


class ModelAudit:
    """One rank's rows so far. It holds no model, so that ranks can send it to each other and `merge`."""

    def __init__(self, scope: Scope, flips: Sequence[Flips], binned: bool) -> None:
        self.scope, self._flips = scope, flips
        self.tally, self._free = (Tally(scope.label, scope.grouping, binned, scope.levels) for _ in range(2))
        self.totals = Totals(scope)
        #: The rows that keep their decision under each flip, and last, those that the limits left alone.
        self._unmoved = np.zeros(len(flips) + 1)
        self._sample: list[Batch] = []
        self._stride = 1
        self._unproven_because: str | None = None

    def add(
        self, model: Model, assessed: Assessed, loss: Tensor | None = None, loss_weight: Tensor | None = None
    ) -> None:
        batch, decisions, robustness = assessed
        self._keep(batch)
        self.totals.add(assessed, loss, loss_weight)
        self._unproven_because = robustness and robustness.reason
        # Nearness between images or token ids says nothing about people, and keeping them all would fill the memory.
        features = batch.x.float() if batch.x.ndim == 2 and batch.x.is_floating_point() else None
        y, group, weights, levels, repeats = _arrays(batch.y, batch.group, batch.weight, batch.level, batch.repeats)
        prediction, score, features, stated = _arrays(
            decisions.prediction, decisions.score, features, decisions.probability
        )
        about_rows = {"weights": weights, "levels": levels, "repeats": repeats}
        self.tally.add(prediction, y, group, score, features, probabilities=stated, **about_rows)
        for index, columns in enumerate(self._flips):
            self._unmoved[index] += int(unchanged_by(model, batch.x, batch.group, columns).sum())
        if model.rule.free_offsets is not None:
            logits = one_logit(decisions.network_logits.float())
            logits = logits - logits.new_tensor(model.rule.free_offsets)
            free, free_score = _arrays(predicted_class(logits), probabilities(logits))
            self._free.add(free, y, group, free_score, **about_rows)
            self._unmoved[-1] += (free == prediction).sum()

    def _keep(self, batch: Batch) -> None:
        """Rows spread evenly over the pass, however long it is."""
        rows = torch.arange(len(batch.y))[-self.tally.rows % self._stride :: self._stride]
        self._sample.append(batch.take(rows).to("cpu"))
        if len(self._sample) > MOST_LOOSE_PARTS:
            self._sample = [self.sample]
        while (held := sum(len(part.y) for part in self._sample)) > max(
            1, min(SAMPLE_ROWS, SAMPLE_CELLS // batch.x[0].numel())
        ):
            self._sample, self._stride = [self.sample.take(torch.arange(0, held, 2))], 2 * self._stride

    @property
    def sample(self) -> Batch:
        return Batch.joined(self._sample)

    def merge(self, other: "ModelAudit") -> "ModelAudit":
        self.tally.merge(other.tally)
        self._free.merge(other._free)
        self.totals.merge(other.totals)
        self._unmoved += other._unmoved
        self._sample += other._sample
        return self

    def record(
        self, model: Model, threat: Threat, radius: float, limits: Sequence[Limit], utility: Utility, **options: Any
    ) -> Record:
        """`options` are those of `summarise`."""
        record = summarise(self.tally, limits=limits, uncovered=self.scope.uncovered, **options)
        rows, sample = self.tally.rows, self.sample
        sample = sample.to(model.as_input(sample.x).device)
        sample.x = model.as_input(sample.x)
        flips = [
            _flip_entry(model, columns, unmoved / rows, rows)
            for columns, unmoved in zip(self._flips, self._unmoved, strict=False)
        ]
        is_given_score = bool(model.schema and model.schema.base_score)
        additions = {
            "robustness": self.totals.robust_accuracy() and self._robustness(model, threat, radius, sample),
            "flips": flips,
            "cost": utility.cost(self.tally.counts.table),
            "importance": explanations.importance(model, sample),
            "uncertainty": explanations.uncertainty(model, sample, self.scope.grouping.names),
            "subgroups": self._subgroups(model, sample),
        }
        if self._free.rows:
            additions["free"] = self._free_figures(utility) | {"name": "base score" if is_given_score else "no limit"}
            revealing = explanations.revealing_columns(model.rule.proxies, model.schema, sample.spread(CURVE_ROWS))
            additions["reliance"] = {"changed": 1 - self._unmoved[-1] / rows, "group_auc": {}, "columns": revealing}
        return record | plain(additions)

    def _subgroups(self, model: Model, sample: Batch) -> dict[str, Any] | None:
        # Without knowing whose each row is, the rows that confirm a find could be the same people's as found it.
        is_once = torch.ones_like(sample.y, dtype=torch.bool) if sample.repeats is None else sample.repeats <= 1
        if model.schema is None or is_once.float().mean() < 0.5:
            return None
        sample = sample.take(is_once)
        wrong = torch.cat(
            [model.decide(part.x, part.group, part.fold).prediction != part.y for part in sample.chunks()]
        )
        x, group, wrong, weights = _arrays(sample.x.float(), sample.group, wrong, sample.weight)
        frame, grouping = model.schema.decode(x), self.scope.grouping
        for column, values in zip(grouping.columns, zip(*grouping.members, strict=True), strict=True):
            frame[column] = np.array([*values, None], dtype=object)[group]
        return find_subgroups(frame, wrong, weights=weights)

    def _free_figures(self, utility: Utility) -> dict[str, Any]:
        free = summarise(self._free, uncovered=self.scope.uncovered)
        return {
            **{name: free.get(name) for name in ("accuracy", "balanced_accuracy", "auc")},
            "cost": utility.cost(self._free.counts.table),
            "gaps": {name: gap["value"] for name, gap in free["gaps"].items()},
            "selection_rates": {name: group["selection_rate"] for name, group in free["groups"].items()},
        }

    def _robustness(self, model: Model, threat: Threat, radius: float, sample: Batch) -> dict[str, Any]:
        names, unit = self.scope.grouping.names, radius or 0.1
        is_exact = is_exact_for(model.rule.applied_to(model.network, sample.x, sample.group)[0], threat.basis)
        sample = sample if is_exact else sample.spread(CURVE_ROWS)
        slots = (sample.group % (len(names) + 1)).cpu().numpy()
        weight = np.ones(len(slots)) if sample.weight is None else sample.weight.cpu().numpy()
        holds = model.decide(sample.x, sample.group, sample.fold).prediction == sample.y
        held = []
        for step in CURVE_STEPS:
            # A row that fell at a smaller radius falls at every larger one.
            if (step or (threat.basis and not threat.basis.needs_radius)) and len(standing := holds.nonzero()[:, 0]):
                rows = sample.take(standing)
                radii = threat.radii(unit, rows.group) * step
                holds[standing] = robustness_of(model, rows, threat, radii, holds[standing]).withstood
            held.append(np.bincount(slots, holds.cpu().numpy() * weight, len(names) + 1))
        by_slot = counts.ratio(np.array(held), np.bincount(slots, weight, len(names) + 1))
        overall, by_group = self.totals.robust_accuracy() or (math.nan, {})
        certified, certified_by_group = self.totals.robust_accuracy("certified") or (None, None)
        return {
            "radius": radius,
            "exact": is_exact,
            "accuracy": overall,
            "groups": by_group,
            "certified_accuracy": certified,
            "certified_groups": certified_by_group,
            "uncertified_reason": self._unproven_because,
            "curve": {
                "rows": len(slots),
                "radii": [unit * step for step in CURVE_STEPS],
                "accuracy": np.sum(held, axis=1) / weight.sum(),
                "groups": dict(zip(names, by_slot.T, strict=False)),
            },
        }


def _flip_entry(model: Model, columns: Flips, share: float, rows: int) -> dict[str, Any]:
    name, values = next(iter(columns.items()))
    if values and isinstance(column := model.schema and model.schema.column(name), CategoricalColumn):
        # YAML has made True of a yes.
        values = [
            value if (at := index_of(value, column.categories)) is None else column.categories[at] for value in values
        ]
    entry = {"column": ", ".join(columns), "values": list(map(str, values or ["any value"])), "rows": rows}
    return entry | {"consistency": share} | ({} if values else {"proven": share})


def _arrays(*tensors: Tensor | None) -> list[Any]:
    """NumPy has no bfloat16."""
    return [None if one is None else (one.float() if one.dtype.itemsize == 2 else one).cpu().numpy() for one in tensors]
