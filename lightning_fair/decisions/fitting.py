"""From a network's held-out logits to its calibration and its decision rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_fair.batch import Batch
from lightning_fair.constraints import GapConstraint, Scope
from lightning_fair.decisions.calibration import Calibration
from lightning_fair.decisions.proxies import Proxies
from lightning_fair.decisions.proxy_fitting import Head, are_telling, fit_proxies, heads_for, targets_of
from lightning_fair.decisions.rule import Rule
from lightning_fair.decisions.search import RuleSearch, ScoredRows, Solution, decisions_of
from lightning_fair.decisions.utility import Utility
from lightning_fair.schema import Schema

# Rows with more inputs, such as images, are not searched for signs of the group.
MOST_PROXY_INPUTS = 20_000
# Copies of each proxy, shifted along its logit, let the correction bend. For many or small groups it would fit noise.
BENDS, MOST_BENT_HEADS, LEAST_ROWS_TO_BEND = (-2.0, 0.0, 2.0), 2, 500
THRESHOLDS_ALONE = ("fixed", "shared", "per_group")


class Fitted(NamedTuple):
    calibration: Calibration
    rule: Rule
    #: If no useful rule was within a limit, the nearest value that one reached.
    nearest_limit: float | None


@dataclass
class RuleFitter:
    """Holds the rows, and the proxies, which do not depend on the network. Fitting again is then cheap.

    Args:
        rows: Rows that the network has not trained on, or whose `fold` names a member that has not.
        training: The rows that the proxies learn from, with the same folds.
        scope: Whom the limits cover.
        schema: What the inputs mean, if they have names.
        utility: What to maximise.
        constraints: The limits.
        balance: Training's weights by `[group slot, class]`, which accuracy is then weighed by too.
        barred: `[inputs]`: those that the proxies must not use.
        trusts_cut_off: Whether a logit of 0 means an even chance, as it does for a trained network.
    """

    rows: Batch
    training: Batch
    scope: Scope
    schema: Schema | None
    utility: Utility
    constraints: Sequence[GapConstraint]
    balance: Tensor | None
    barred: Tensor
    trusts_cut_off: bool = True
    #: By how much the network that ships approves more of these rows than the members that held them out.
    approval_drift: float = 0.0

    @cached_property
    def weight(self) -> NDArray:
        return np.ones(len(self.rows.y)) if self.rows.weight is None else self.rows.weight.double().numpy()

    @cached_property
    def heads(self) -> list[Head]:
        """With no limit, those for independence, which the frontier then shows."""
        can_learn = self.training.x.is_floating_point() and len(self.barred) <= MOST_PROXY_INPUTS
        if self.utility.threshold in THRESHOLDS_ALONE or not can_learn:
            return []
        rows = self.training
        counts = self.scope.new_counts().add(rows.y, rows.y, rows.group, levels=rows.level).sums[0].sum(-1)
        return heads_for([self.scope.compare(one.as_limit()) for one in self.constraints or [GapConstraint()]], counts)

    @cached_property
    def proxies(self) -> Proxies | None:
        folds = 1 if self.training.fold is None else int(self.training.fold.max()) + 1
        return fit_proxies(self.heads, self.training, self.schema, max(folds, 1), self.barred) if self.heads else None

    @cached_property
    def chances(self) -> Tensor:
        """`[N, heads]`: what the proxies say of the held-out rows."""
        assert self.proxies is not None
        return torch.cat([self.proxies(part.x, part.fold) for part in self.rows.chunks()])

    @cached_property
    def features(self) -> NDArray:
        """What the rule may lean on: the proxies, or the groups themselves."""
        if self.utility.threshold == "per_group":
            covered = [name not in self.scope.uncovered for name in self.scope.grouping.names]
            return (self.rows.group.numpy()[:, None] == np.arange(len(covered))) * np.array(covered, np.float32)
        if self.proxies is None:
            return np.zeros((len(self.weight), 0), np.float32)
        bent = torch.cat([(self.chances.logit() + step).sigmoid() for step in self._bends], dim=1)
        return (bent * are_telling(self.heads, self.chances, self.rows).repeat(len(self._bends))).numpy()

    @cached_property
    def _fewest_rows(self) -> int:
        """On either side of any proxy."""
        inside, counted = targets_of(self.heads, self.rows)
        return min(torch.cat([inside & counted, ~inside & counted], 1).sum(0).tolist(), default=len(self.weight))

    @property
    def _bends(self) -> Sequence[float]:
        return BENDS if len(self.heads) <= MOST_BENT_HEADS and self._fewest_rows >= LEAST_ROWS_TO_BEND else (0.0,)

    def fit(self, logits: NDArray) -> Fitted:
        """`logits` are `[N, outputs]`."""
        calibration, offsets = self.without_limits(logits)
        is_per_group = self.utility.threshold == "per_group"
        description = f"The rule {self.utility.describe(self.scope.label)}"
        if self.utility.threshold == "fixed" or not (self.constraints or is_per_group):
            return Fitted(calibration, Rule(tuple(offsets.tolist()), description=f"{description}."), None)

        solution = self.search(logits, calibration, offsets).solve(self.constraints, always=is_per_group)
        constant = tuple((offsets + solution.weights[0]).tolist())
        slopes = solution.weights[1:] * np.any(self.features, axis=0).reshape(-1, 1)
        description += " under the limits" * bool(self.constraints)
        if not solution.weights.any():
            rule = Rule(constant, description=f"{description}, which hold with no correction.")
        elif is_per_group:
            rule = Rule(
                constant, tuple(slopes[:, 0].tolist()), description=f"{description}, with a threshold per group."
            )
        elif not self.features.any():
            rule = Rule(constant, description=f"{description}, with one threshold for everyone.")
        else:
            description += ", and corrects scores by what the inputs reveal about the group."
            assert self.proxies is not None
            proxies = self.proxies.shifted(self._bends)
            rule = Rule(constant, (), proxies, torch.tensor(slopes, dtype=torch.float32), description)
        free_offsets = tuple(offsets.tolist()) if self.constraints else None
        return Fitted(calibration, replace(rule, free_offsets=free_offsets), self._nearest_limit(solution))

    def without_limits(self, logits: NDArray) -> tuple[Calibration, NDArray]:
        """The calibration, and what the best rule takes off the logits if there is no limit."""
        calibration = Calibration.fit(logits, self.rows.y.numpy(), self.weight)
        if self.trusts_cut_off and not self.utility.moves_cut_off:
            return calibration, np.zeros(logits.shape[1])
        stakes, utility = np.average(self._stakes, axis=0, weights=self.weight), self.utility
        if utility.approval_rate is not None:
            rate = np.clip(utility.approval_rate - self.approval_drift, 1e-6, 1 - 1e-6)
            utility = replace(utility, approval_rate=float(rate))
        return calibration, utility.offsets(logits, self.weight, stakes, calibration, self.scope.label.favourable_id)

    def allow_for_averaging(self, logits: NDArray, shipped: NDArray) -> None:
        """The members' mean is less spread than one member's logits, so the same cut-off approves another share."""
        self.approval_drift = 0.0
        offsets = self.without_limits(logits)[1]
        held_out, averaged = (
            np.average(decisions_of(one - offsets) == self.scope.label.favourable_id, weights=self.weight)
            for one in (logits, shipped)
        )
        self.approval_drift = float(averaged - held_out)

    def search(self, logits: NDArray, calibration: Calibration, offsets: NDArray) -> RuleSearch:
        rows = self.rows
        y, group = rows.y.numpy(), rows.group.numpy()
        # Probabilities are far less noisy than labels, but know nothing of the groups' own thresholds.
        is_per_group = self.utility.threshold == "per_group"
        chances = np.eye(len(self.scope.label.classes))[y] if is_per_group else calibration.of_each_class(logits)
        level = np.zeros_like(y) if rows.level is None else rows.level.numpy()
        repeats = None if rows.repeats is None else rows.repeats.numpy()
        scored = ScoredRows(
            logits - offsets, self.features, chances * self._stakes, y, group, self.weight, level, repeats
        )
        return RuleSearch(scored, self.scope, self.utility.approval_rate, self._fewest_rows)

    @cached_property
    def _stakes(self) -> NDArray:
        """`[N, C]`: what is lost by getting a row wrong, for each label that it might have."""
        stakes = self.utility.stakes(np.bincount(self.rows.y, self.weight, len(self.scope.label.classes)))
        if self.balance is not None and (stakes == 1).all() and not self.utility.costs:
            return self.balance.cpu()[self.rows.group].numpy()
        return np.broadcast_to(stakes, (len(self.weight), len(stakes)))

    def _nearest_limit(self, solution: Solution) -> float | None:
        """Of the first limit that is missed."""
        for limit in (constraint.as_limit() for constraint in self.constraints):
            shipped, nearest = map(
                self.scope.compare(limit).measure, (solution.counts, solution.nearest or solution.counts)
            )
            if (shipped.excess(limit) > 1e-12).any():
                values = [one.interval(limit, chosen=False).value for one in (shipped, nearest)]
                # With several limits, this one may have been met only at the cost of another.
                values = values[:1] if not (nearest.excess(limit) > 1e-12).any() else values
                return float(min(values) if limit.ratio is None else max(values))
        return None
