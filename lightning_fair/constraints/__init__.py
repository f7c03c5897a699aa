"""Limits on the gaps between groups: steering training towards them, and choosing a model that meets them."""

from lightning_fair.constraints.goals import GapConstraint, GapGoal, GapPenalty
from lightning_fair.constraints.steering import Steering

__all__ = ["GapConstraint", "GapGoal", "GapPenalty", "Steering"]
