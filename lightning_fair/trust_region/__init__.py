"""Batched solvers for `min g.s + s.H.s / 2` over `||s|| <= radius`."""

from lightning_fair.trust_region.exact import Solution, solve_exact
from lightning_fair.trust_region.lanczos import solve_lanczos

__all__ = ["Solution", "solve_exact", "solve_lanczos"]
