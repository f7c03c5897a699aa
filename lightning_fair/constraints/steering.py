"""Dual ascent on the gaps: hard decisions move the multipliers, and soft ones carry the gradient.

The Lagrangian is linearised at a running count table. That turns it into one cost per `[group, label,
prediction]` cell, and a batch's penalty into a mean over its rows. So a batch needs no row from any given group,
and splitting it across ranks or accumulation steps changes nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_fair.constraints.goals import GapConstraint, GapGoal, GapPenalty
from lightning_fair.metrics.counts import count_table, rate_counts, ratio
from lightning_fair.networks.logits import predicted_class, probabilities

STEPS_PER_UPDATE = 4
# The share of the running table that an update keeps, so that a rare group's rate rests on several batches.
MEMORY = 0.7
# The proportional term damps the swings of plain dual ascent. Results on six tables were level from a third of
# these gains up to them.
INTEGRAL_GAIN = 1.0
PROPORTIONAL_GAIN = 2.0
# Shares of a limit: the most that the validation rows are steered to, and the least that the training rows are.
VALIDATION_SHARE = 0.8
LEAST_AIM = 0.5
# A price of 2 already overrules any label. This cap keeps a group that cannot be moved from drowning the loss.
LARGEST_PRICE = 16.0


class Steering:
    """The multipliers of some goals, in any training loop.

    Args:
        goals: Constraints and penalties.
        num_groups: Groups have ids from 0; -1 is a row with no group, which costs nothing.
        num_classes: The number of classes.
    """

    def __init__(self, goals: Sequence[GapGoal], num_groups: int, num_classes: int) -> None:
        self._parts = [(goal, rate) for goal in goals for rate in goal.rates]
        self._sizes = (num_groups, num_classes)
        # What each cell adds to each rate's numerator and denominator, read off the metrics' own definitions.
        cells = np.eye(num_classes**2).reshape(num_classes, num_classes, 1, num_classes, num_classes)
        masks = np.array([rate_counts(cells, rate) for _, rate in self._parts])[..., 0]
        self._hits, self._given = np.moveaxis(masks, (1, 4), (0, 2))
        shape = (*self._hits.shape[:2], num_groups)
        table = np.zeros((num_groups + 1, num_classes, num_classes))
        self.state: dict[str, NDArray] = {
            "recent": table,  # decisions, fading
            "since_validation": table.copy(),
            "costs": table.copy(),
            "multipliers": np.zeros(shape),  # per row of the rate's denominator
            "offsets": np.zeros(shape),  # validation rate minus training rate
            "noise": np.ones(shape),  # standard error of the validation rate
        }
        self._pending: list[tuple[Tensor, Tensor, Tensor]] = []
        self._costs: Tensor | None = None
        #: The rows seen, by `[group, label]`.
        self.label_counts = table.sum(2)

    def penalty(self, logits: Tensor, y: Tensor, group: Tensor) -> Tensor:
        """The term to add to a batch's mean loss, from the logits of its clean rows."""
        self._pending.append((logits.detach(), y, group))
        soft = probabilities(logits)
        if self._costs is None:
            costs = self.state["costs"]
            self._costs = torch.tensor(costs[..., 1] - costs[..., 0] if soft.ndim == 1 else costs).to(soft)
        return (soft * self._costs[group, y]).sum() / len(y)

    @property
    def is_due(self) -> bool:
        return len(self._pending) >= STEPS_PER_UPDATE

    def update(self, sum_ranks: Callable[[NDArray], NDArray] = np.asarray) -> None:
        """Move the multipliers by the decisions seen since the last call."""
        if not self._pending:
            return
        logits, y, group = (torch.cat(column) for column in zip(*self._pending, strict=True))
        self._pending.clear()
        seen = sum_ranks(count_table(predicted_class(logits).cpu(), y.cpu(), group.cpu(), *self._sizes))
        self.label_counts = self.label_counts + seen.sum(2)
        state = self.state
        state["recent"] = MEMORY * state["recent"] + seen
        state["since_validation"] = state["since_validation"] + seen
        rates, totals = self._rates(state["recent"])
        shares = totals / state["recent"].sum()
        prices = np.zeros_like(rates)
        for index, (goal, _) in enumerate(self._parts):
            for one in np.ndindex(rates.shape[1]):
                at = (index, *one)
                prices[at] = self._price(goal, at, rates[at], shares[at])
        slopes = self._hits[:, :, None] - np.nan_to_num(rates)[..., None, None] * self._given[:, :, None]
        state["costs"][:-1] = (prices[..., None, None] * slopes).sum((0, 1))
        self._costs = None

    def learn_from_validation(self, table: NDArray) -> None:
        """Note how the rates of held-out decisions differ from those of the training rows just seen."""
        held_out, totals = self._rates(table)
        offsets = np.nan_to_num(held_out - self._rates(self.state["since_validation"])[0])
        self.state["offsets"] = (self.state["offsets"] + offsets) / 2
        self.state["noise"] = np.nan_to_num(np.sqrt(ratio(held_out * (1 - held_out), totals)), nan=1.0)
        self.state["since_validation"] = np.zeros(table.shape)

    def state_dict(self) -> dict[str, Any]:
        return {name: torch.tensor(values) for name, values in self.state.items()}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        self.state = {name: values.cpu().numpy().copy() for name, values in stored.items()}
        self._costs = None

    def _rates(self, table: NDArray) -> tuple[NDArray, NDArray]:
        """Each part's rates and their denominators, `[parts, K, groups]`."""
        hits, totals = (np.einsum("pkyc,gyc->pkg", mask, table[:-1]) for mask in (self._hits, self._given))
        return ratio(hits, totals), totals

    def _price(self, goal: GapGoal, at: tuple[int, ...], rates: NDArray, shares: NDArray) -> NDArray:
        """What one more hit costs in each group, for one rate."""
        prices = np.zeros_like(rates)
        known = shares > 0
        if known.sum() < 2:
            return prices
        rates, shares = rates[known], shares[known]
        if isinstance(goal, GapPenalty):
            sides = (rates == rates.max()) * 1.0 - (rates == rates.min())
            prices[known] = goal.weight * sides / shares
            return prices.clip(-LARGEST_PRICE, LARGEST_PRICE)
        assert isinstance(goal, GapConstraint)
        low, high = _band(goal.limit, self.state["noise"][at][known], self.state["offsets"][at][known])
        multipliers = self.state["multipliers"][at]
        multipliers[known] = _dual_step(multipliers[known], rates - high, rates - low, shares, INTEGRAL_GAIN)
        prices[known] = _dual_step(multipliers[known], rates - high, rates - low, shares, PROPORTIONAL_GAIN)
        return prices


def _band(limit: float, noise: NDArray, offsets: NDArray) -> tuple[NDArray, NDArray]:
    """How far each group's training rate may lie below and above a common centre.

    Training aims inside the limit by about a standard error, so that the limit also holds on new rows. Where
    that would still miss the limit on the validation rows, the band moves just far enough to meet it.
    """
    aim = np.maximum(limit / 2 - noise, limit / 2 * LEAST_AIM)
    offsets = offsets - (offsets.max() + offsets.min()) / 2
    allowed = limit / 2 * VALIDATION_SHARE
    return np.clip(-aim, -allowed - offsets, allowed - offsets), np.clip(aim, -allowed - offsets, allowed - offsets)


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
