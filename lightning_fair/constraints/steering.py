"""Dual ascent on the gaps: hard decisions move the multipliers, and soft ones carry the gradient.

This is the proxy-Lagrangian of Cotter et al. (2019), linearised at a running count table. That turns it into one cost
per `[group, label, prediction]` cell, and a batch's penalty into a mean over its rows. So a batch needs no row from
any given group, and splitting it across ranks or accumulation steps changes nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_fair.constraints.goals import GapConstraint, GapGoal, GapPenalty
from lightning_fair.constraints.scope import Scope, table_slopes
from lightning_fair.metrics.counts import USEFUL, balanced_accuracy, collapsed, ratio
from lightning_fair.networks.logits import predicted_class, probabilities

STEPS_PER_UPDATE = 4
# The share of the running table that an update keeps, so that a rare group's rate rests on several batches.
MEMORY = 0.7
# The proportional term damps the swings of plain dual ascent. Results on six tables were level from a third of
# these gains up to them.
INTEGRAL_GAIN = 1.0
PROPORTIONAL_GAIN = 2.0
# Training aims this far inside a limit, or at half of a tighter one. The decision rule adds what the data calls for.
MARGIN = 0.03
# A price of 2 already overrules any label. This cap keeps a group that cannot be moved from drowning the loss.
LARGEST_PRICE = 16.0


class Steering:
    """The multipliers of some goals, in any training loop.

    Args:
        goals: Constraints and penalties.
        num_groups: Groups have ids from 0; -1 is a row with no group, which costs nothing.
        num_classes: The number of classes.
        scope: The names of groups and classes, which `ratio`, `over` and `within` need.

    Example:
        >>> steering = Steering([GapConstraint(limit=0.05)], num_groups=2, num_classes=2)
        >>> logits, y, group = torch.tensor([2.0, -2.0]), torch.tensor([1, 0]), torch.tensor([0, 1])
        >>> _ = steering.penalty(logits, y, group); steering.update()
        >>> bool(steering.penalty(logits, y, group) > 0)
        True
    """

    def __init__(self, goals: Sequence[GapGoal], num_groups: int, num_classes: int, scope: Scope | None = None) -> None:
        self._scope = scope or Scope.numbered(num_groups, num_classes)
        self._goals = [(goal, self._scope.compare(goal.as_limit())) for goal in goals]
        empty = self._scope.new_counts().sums[1]
        self.state: dict[str, NDArray] = {"recent": empty.copy(), "costs": empty.copy()}
        for index, (_, comparison) in enumerate(self._goals):
            # Per row of the rate's denominator.
            self.state[f"multipliers {index}"] = comparison.total(comparison.given, empty)
        self._pending: list[tuple[Tensor | None, ...]] = []
        self._costs: Tensor | None = None

    def penalty(
        self, logits: Tensor, y: Tensor, group: Tensor, weight: Tensor | None = None, level: Tensor | None = None
    ) -> Tensor:
        """The term to add to a batch's mean loss, from the logits of its clean rows."""
        self._pending.append((predicted_class(logits.detach()), y, group, weight, level))
        soft = probabilities(logits)
        if self._costs is None:
            costs = self.state["costs"]
            self._costs = torch.tensor(costs[..., 1] - costs[..., 0] if soft.ndim == 1 else costs).to(soft)
        by_row = (soft * self._costs[0 if level is None else level, group, y]).view(len(y), -1).sum(1)
        return (by_row if weight is None else by_row * weight).mean()

    @property
    def is_due(self) -> bool:
        return len(self._pending) >= STEPS_PER_UPDATE

    def update(self, sum_ranks: Callable[[NDArray], NDArray] = np.asarray) -> None:
        """Move the multipliers by the decisions seen since the last call."""
        if not self._pending:
            return
        columns: Any = zip(*self._pending, strict=True)
        rows: Any = [None if parts[0] is None else torch.cat(parts).cpu().double() for parts in columns]
        self._pending = []
        table = self.state["recent"] = MEMORY * self.state["recent"] + sum_ranks(
            self._scope.new_counts().add(*rows).sums[1]
        )
        self.state["costs"], self._costs = np.zeros_like(table), None
        is_useless = collapsed(table.sum(0)) or balanced_accuracy(table.sum(0)) < USEFUL**2 / table.shape[-1]
        for index, (goal, comparison) in enumerate(self._goals):
            if is_useless and isinstance(goal, GapConstraint) and self.state[f"multipliers {index}"].any():
                # Constant decisions meet any limit, so the pressure comes off early. The rule can go further.
                self.state[f"multipliers {index}"] *= MEMORY
                continue
            given = comparison.total(comparison.given, table)
            rates, shares = ratio(comparison.total(comparison.hits, table), given), ratio(given, table.sum())
            prices, multipliers = np.zeros_like(rates), self.state[f"multipliers {index}"]
            for at in np.ndindex(rates.shape[:2]):
                if (known := shares[at] > 0).sum() >= 2:
                    own = (*at, known)
                    prices[own], multipliers[own] = _priced(goal, multipliers[own], rates[own], shares[own])
            self.state["costs"] += table_slopes(comparison, prices, rates)

    def state_dict(self) -> dict[str, Any]:
        return {name: torch.tensor(values) for name, values in self.state.items()}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        self.state = {name: values.cpu().numpy().copy() for name, values in stored.items()}
        self._costs = None


def _priced(goal: GapGoal, multipliers: NDArray, rates: NDArray, shares: NDArray) -> tuple[NDArray, NDArray]:
    """What one more hit costs in each group, for one rate, and the next multipliers."""
    if isinstance(goal, GapPenalty):
        sides = (rates == rates.max()) * 1.0 - (rates == rates.min())
        return (goal.weight * sides / shares).clip(-LARGEST_PRICE, LARGEST_PRICE), multipliers
    assert isinstance(goal, GapConstraint)
    slope, allowance = goal.as_limit().line
    width = allowance + (1 - slope) * rates.max()
    width = max(width / 2, width - MARGIN) if goal.confidence > 0.5 else width
    over, under = rates - width / 2, rates + width / 2
    multipliers = _dual_step(multipliers, over, under, shares, INTEGRAL_GAIN)
    return _dual_step(multipliers, over, under, shares, PROPORTIONAL_GAIN), multipliers


def _dual_step(multipliers: NDArray, over: NDArray, under: NDArray, shares: NDArray, gain: float) -> NDArray:
    """A proximal ascent step. `over` and `under` are the rates less the top and the bottom of their bands.

    The bands' centre is free. It is placed where the multipliers balance, so that they pull the groups
    together without pushing all of them one way.
    """
    positive, negative = multipliers + gain * over, multipliers + gain * under

    def stepped(centre: NDArray) -> NDArray:
        return np.maximum(positive - centre, 0) + np.minimum(negative - centre, 0)

    kinks = np.sort(np.concatenate([positive, negative]))
    centre = np.interp(0, -stepped(kinks[:, None]) @ shares, kinks)
    return stepped(np.asarray(centre)).clip(-LARGEST_PRICE, LARGEST_PRICE)
