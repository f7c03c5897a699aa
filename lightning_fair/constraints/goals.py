"""What a user can ask of a gap."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lightning_fair.errors import InputError, require_between, require_choice
from lightning_fair.metrics.counts import CRITERIA, GAPS, RATES, Rate, rate_counts
from lightning_fair.specs import Describable


class GapGoal(Describable):
    criterion: str

    @property
    def rates(self) -> list[Rate]:
        """The rates whose spread between groups makes up the criterion's gap."""
        return [RATES[part] for part in GAPS[CRITERIA[self.criterion]]]

    def require_rows(self, label_counts: NDArray, group_names: Sequence[str]) -> None:
        """Refuse training rows, counted as `[groups + 1, label]`, on which a group's rate could never be defined."""
        if len(group_names) < 2:
            raise InputError(f"The {self.criterion} gap needs at least two groups, and the data has one.")
        any_prediction = np.repeat(label_counts[:, :, None], label_counts.shape[1], axis=2)
        for rate in self.rates:
            for name, rows in zip(group_names, rate_counts(any_prediction, rate)[1].max(0), strict=False):
                if not rows:
                    raise InputError(
                        f"Group {name!r} has no training rows for its {rate.name.replace('_', ' ')}, which "
                        f"{self.criterion} compares. Merge the group with another, or choose another criterion."
                    )


@dataclass(frozen=True)
class GapConstraint(GapGoal):
    """Keep the gap between groups' hard decisions within a limit.

    Args:
        criterion: independence, separation, equal_opportunity or sufficiency.
        limit: The largest gap allowed on validation data, from 0 to 1.
    """

    criterion: str = "independence"
    limit: float = 0.02

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, CRITERIA)
        require_between("limit", self.limit, 0, 1)


@dataclass(frozen=True)
class GapPenalty(GapGoal):
    """Add a fixed multiple of a gap to the loss. It promises no limit.

    Args:
        criterion: independence, separation, equal_opportunity or sufficiency.
        weight: The loss added per unit of gap.
    """

    criterion: str = "independence"
    weight: float = 1.0

    def __post_init__(self) -> None:
        require_choice("criterion", self.criterion, CRITERIA)
        require_between("weight", self.weight, 0)


def limits_of(goals: Iterable[GapGoal]) -> dict[str, float]:
    """The tightest limit on each criterion."""
    limits: dict[str, float] = {}
    for goal in goals:
        if isinstance(goal, GapConstraint):
            limits[goal.criterion] = min(goal.limit, limits.get(goal.criterion, 1.0))
    return limits
