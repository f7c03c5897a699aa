"""What a user can ask of a gap."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from lightning_fair.errors import InputError, require_between
from lightning_fair.metrics.limits import Limit, refuse_ratio_as_gap
from lightning_fair.specs import Describable

DEFAULT_LIMIT = 0.02


class GapGoal(Describable, ABC):
    @abstractmethod
    def as_limit(self) -> Limit:
        """The rates and the groups that the goal compares."""


@dataclass(frozen=True)
class GapConstraint(GapGoal):
    """Keep the gap between groups' decisions within a limit, on people that the model has never seen.

    Args:
        criterion: independence, separation, equal_opportunity or sufficiency.
        limit: The largest gap allowed between two groups' rates. 0.02 unless `ratio` is given.
        ratio: In place of `limit`, the least that a group's rate of the favourable outcome may be, as a share of
            the highest group's. The four-fifths rule is 0.8.
        over: One of the sensitive columns, whose values are compared. By default, their intersections are.
        within: A column, such as a department, within each of whose values the limit holds.
        confidence: How sure the run aims to be that the limit holds on new rows. A verdict of `met` needs
            0.975 or more, and 0.5 aims at the limit itself.

    Example:
        >>> GapConstraint("independence", ratio=0.8, over="sex").as_limit().line
        (0.8, 0.0)
    """

    criterion: str = "independence"
    limit: float | None = None
    ratio: float | None = None
    over: str | None = None
    within: str | None = None
    confidence: float = 0.997

    def __post_init__(self) -> None:
        if self.limit is not None and self.ratio is not None:
            raise InputError("A constraint has a limit or a ratio. For both, give a list of two constraints.")
        require_between("confidence", self.confidence, 0.5, 0.9999)
        refuse_ratio_as_gap(self.as_limit().gap or 0, "--model.constraint.ratio")

    def as_limit(self) -> Limit:
        gap = DEFAULT_LIMIT if self.limit is None and self.ratio is None else self.limit
        return Limit(self.criterion, gap, self.ratio, self.over, self.within)


@dataclass(frozen=True)
class GapPenalty(GapGoal):
    """Add a fixed multiple of a gap to the loss. It promises no limit.

    Args:
        criterion: independence, separation, equal_opportunity or sufficiency.
        weight: The loss added per unit of gap.

    Example:
        >>> GapPenalty("separation", weight=0.5).as_limit().criterion
        'separation'
    """

    criterion: str = "independence"
    weight: float = 1.0

    def __post_init__(self) -> None:
        require_between("weight", self.weight, 0)
        self.as_limit()

    def as_limit(self) -> Limit:
        return Limit(self.criterion, 0.0)
