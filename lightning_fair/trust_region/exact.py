"""The global minimiser of a quadratic over a ball, for a whole batch at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_fair.errors import InputError
from lightning_fair.trust_region.ball import radius_column

# Ordinary problems converge within one block of Newton steps. Beside the hard case the shift can grow by as
# little as 1.5x a step, for about 45 steps in float64.
BLOCK_STEPS = 6
MOST_BLOCKS = 12


class Solution(NamedTuple):
    step: Tensor
    multiplier: Tensor


def solve_exact(gradient: Tensor, hessian: Tensor, radius: Tensor | float) -> Solution:
    """Minimise `g.s + s.H.s / 2` over `||s|| <= radius` for each row, the hard case included.

    The answer satisfies `(H + multiplier I) s = -g`, with `H + multiplier I` positive semidefinite and
    `multiplier (radius - ||s||) = 0`. At radius 0 the step is 0; no finite multiplier can then cancel a
    gradient, so the smallest one that meets the other conditions is given. The work is done in float64, and the
    answer has the gradient's type.

    Args:
        gradient: `[B, D]`.
        hessian: `[B, D, D]`. `H` is its symmetric part, which is all that `s.H.s` depends on.
        radius: One value, or one per row.

    Returns:
        `step [B, D]` and `multiplier [B]`.
    """
    require_gradient(gradient)
    _require_tensor("Hessian", hessian)
    if hessian.shape != (*gradient.shape, gradient.shape[1]):
        shapes = f"{list(gradient.shape)} and {list(hessian.shape)}"
        raise InputError(f"The gradient must be [B, D] and the Hessian [B, D, D], not {shapes}.")
    if not all(part.sum().isfinite() or part.isfinite().all() for part in (gradient, hessian)):
        raise InputError("The gradient or the Hessian holds a non-finite value (NaN or infinity).")
    # The gradient over the radius can leave the range of float32 while the step lies well within it.
    wide, hessian = (off_mps(part).double() for part in (gradient, hessian))
    step, multiplier = solve_in_eigenbasis(
        wide,
        hessian.lerp(hessian.mT, 0.5),
        radius_column(off_mps(radius) if isinstance(radius, Tensor) else radius, wide),
    )
    return Solution(*(part.to(gradient.dtype).to(gradient.device) for part in (step, multiplier)))


def off_mps(values: Tensor) -> Tensor:
    """Apple's GPUs have no float64 and few factorisations, so such work goes to the CPU."""
    return values.cpu() if values.is_mps else values


def require_gradient(gradient: Tensor) -> None:
    _require_tensor("gradient", gradient)
    if gradient.ndim != 2 or not gradient.shape[1]:
        raise InputError(f"The gradient must be [B, D] with D at least 1, not {list(gradient.shape)}.")
    if not gradient.is_floating_point():
        raise InputError(f"The gradient must be floating point, not {gradient.dtype}.")


def _require_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise InputError(f"The {name} must be a tensor, not {type(value).__name__}. Convert it with torch.as_tensor.")


@torch.no_grad()
def solve_in_eigenbasis(gradient: Tensor, hessian: Tensor, radius: Tensor, steps: int | None = None) -> Solution:
    """`solve_exact` on checked, symmetric input, in its own precision or float32 if that is higher.

    With `steps`, take just that many Newton steps and never look at a value.
    """
    dtype = torch.promote_types(gradient.dtype, torch.float32)
    precision = torch.finfo(dtype)
    tiny = precision.tiny / precision.eps
    eigenvalues, eigenvectors = _eigen(hessian.to(dtype))

    # Rows run along the last axis from here on, since sums over a short last axis are slow.
    radius = radius.to(dtype).T
    eigenvalues = eigenvalues.T.contiguous()
    pull = (eigenvectors * gradient.to(dtype)[:, :, None]).sum(1).T.contiguous()
    pull *= radius.reciprocal().nan_to_num_(posinf=0, neginf=0).neg_()

    # On a unit ball, with coefficients of at most 1, no square can overflow however the problem is scaled.
    scale = torch.maximum(pull.abs(), eigenvalues.abs()).amax(0).clamp_min_(tiny)
    pull /= scale
    eigenvalues /= scale

    # The unknown is the shift `lowest + multiplier`: unlike the multiplier, it keeps its digits near the pole.
    lowest = eigenvalues[0]
    spacing = eigenvalues - lowest
    floor = lowest.clamp_min(tiny)
    # No one coordinate may leave the ball. That bounds the root from the left, whence Newton never overshoots.
    shift = torch.maximum((pull.abs() - spacing).amax(0), floor)
    shift = _newton(pull, spacing, shift, steps) if steps else _converge(pull, spacing, shift)

    step = pull / (spacing + shift)
    squared = step.square().sum(0)
    # The hard case: the curvature is negative, yet the step stops short. The lowest eigenvector fills it up.
    short = (1 - squared).mul_((lowest < 0) & (shift == floor)).clamp_min_(0)
    step[0] = torch.hypot(step[0], short.sqrt_()).copysign_(step[0])
    step *= radius * squared.clamp_min_(1).rsqrt_()
    multiplier = (shift - floor - lowest.clamp_max(0)) * scale
    return Solution((eigenvectors * step.T[:, None]).sum(2).to(gradient.dtype), multiplier.to(gradient.dtype))


def _eigen(hessian: Tensor) -> tuple[Tensor, Tensor]:
    """`eigh`, which reads the lower triangle. For size 2, one rotation of all rows beats a LAPACK call for each."""
    if hessian.shape[1] != 2:
        values, vectors = torch.linalg.eigh(off_mps(hessian))
        return values.to(hessian.device), vectors.to(hessian.device)
    first, _, off, second = hessian.flatten(1).unbind(1)
    mean = torch.lerp(first, second, 0.5)
    half_difference = first - mean
    reach, angle = torch.hypot(half_difference, off), torch.atan2(off, half_difference).mul_(0.5)
    cosine, sine = angle.cos(), angle.sin()
    return torch.stack([mean - reach, mean + reach]).T, torch.stack([-sine, cosine, cosine, sine], 1).view(-1, 2, 2)


def _newton(pull: Tensor, spacing: Tensor, shift: Tensor, steps: int) -> Tensor:
    """Newton's method on `1 / ||step|| - 1`, which is concave and nearly linear in the shift."""
    tiny = torch.finfo(pull.dtype).tiny
    for _ in range(steps):
        shifted = spacing + shift
        squares = (pull / shifted).square_()
        squared = squares.sum(0)
        slope = squares.div_(shifted).sum(0).clamp_min_(tiny)
        # A step that is inside the ball already is the answer, so the shift never falls.
        shift = torch.addcdiv(shift, squared.sqrt().sub_(1).clamp_min_(0).mul_(squared), slope)
    return shift


def _converge(pull: Tensor, spacing: Tensor, shift: Tensor, blocks: int = MOST_BLOCKS) -> Tensor:
    shift = _newton(pull, spacing, shift, BLOCK_STEPS)
    outside = (pull / (spacing + shift)).square_().sum(0) > 1 + 8 * torch.finfo(pull.dtype).eps
    slow = outside.nonzero()[:, 0]
    if blocks > 1 and len(slow):
        shift[slow] = _converge(pull[:, slow], spacing[:, slow], shift[slow], blocks - 1)
    return shift
