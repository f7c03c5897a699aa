"""Row-wise geometry of the Euclidean ball."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from lightning_fair.errors import InputError, require_between


def lengths(rows: Tensor) -> Tensor:
    """`[B, 1]` norms, kept just above 0 so that dividing a zero row by its length leaves it zero."""
    return torch.linalg.vector_norm(rows, 2, -1, True).clamp_min_(_least_length(rows.dtype))


@cache
def _least_length(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).tiny ** 0.5)


def to_length(rows: Tensor, length: Tensor | float) -> Tensor:
    return rows * (length / lengths(rows))


def to_length_within(
    rows: Tensor, length: Tensor, low: Tensor, high: Tensor, rounds: int, most_gain: float | None = None
) -> Tensor:
    """`clamp(gain * rows, low, high)`, with the gain that brings it to the length, as far as `low <= 0 <= high` let it.

    The squared length is concave and piecewise linear in the squared gain. So Newton's method from 0 never
    overshoots, and passes at least one kink in each round.
    """
    sizes, signs = rows.abs(), rows.sign()
    caps = torch.maximum(signs * low, signs * high)
    gain = length / lengths(sizes * caps.sign())
    for remaining in reversed(range(rounds)):
        reached = torch.minimum(sizes * (gain if most_gain is None else gain.clamp_max(most_gain)), caps)
        if remaining:
            spare = (length.square() - lengths(reached).square_()).clamp_min_(0).sqrt_()
            gain = torch.hypot(gain, spare / lengths((caps - reached).sign_().mul_(sizes)))
    return reached.mul_(signs)


def project_in_place(rows: Tensor, radius: Tensor) -> Tensor:
    return rows.mul_((radius / lengths(rows)).clamp_max_(1.0))


def radius_column(radius: Tensor | float, like: Tensor) -> Tensor:
    """One checked radius per row of `like`, as `[B, 1]`."""
    if not like.is_floating_point():
        raise InputError(f"Rows must be floating point to be moved within a radius, not {like.dtype}.")
    rows = like.shape[0]
    if not isinstance(radius, Tensor):
        if isinstance(radius, (np.ndarray, list, tuple)):
            return radius_column(torch.from_numpy(np.array(radius, dtype=np.float64)), like)
        require_between("radius", radius, 0)
        return like.new_full((rows, 1), float(radius))
    if radius.numel() not in (1, rows):
        raise InputError(f"radius has {radius.numel()} values for {rows} rows. Give one, or one per row.")
    # Looking at values that are on an accelerator would stall it on every batch.
    if radius.is_cpu and radius.numel():
        for extreme in torch.aminmax(radius.detach()):
            require_between("radius", extreme.item(), 0)
    return radius.detach().to(like).reshape(-1, 1).expand(rows, 1)
