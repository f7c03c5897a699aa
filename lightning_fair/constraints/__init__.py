"""Limits on the gaps between groups, and steering training towards them."""

from lightning_fair.constraints.goals import GapConstraint, GapGoal, GapPenalty
from lightning_fair.constraints.scope import Scope
from lightning_fair.constraints.steering import Steering

__all__ = ["GapConstraint", "GapGoal", "GapPenalty", "Scope", "Steering"]
