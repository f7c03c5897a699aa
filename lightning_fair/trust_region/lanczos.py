"""A trust-region step from Hessian-vector products alone, in memory linear in the size."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from lightning_fair.errors import require_between
from lightning_fair.trust_region.ball import project_in_place, radius_column, to_length
from lightning_fair.trust_region.exact import require_gradient, solve_in_eigenbasis

# The small problem is itself only a model of the large one, so its root need not be polished.
NEWTON_STEPS = 3


def solve_lanczos(
    gradient: Tensor,
    hessian_product: Callable[[Tensor], Tensor],
    radius: Tensor | float,
    steps: int = 2,
    maximise: bool = False,
) -> Tensor:
    """Minimise `g.s + s.H.s / 2` over the part of the ball that `g, Hg, ...` span.

    Args:
        gradient: `[B, D]`.
        hessian_product: Maps `[B, D]` vectors to each row's `H v`.
        radius: One value, or one per row.
        steps: The number of products, which is the size of the subspace.
        maximise: Maximise instead, which is cheaper than negating every product.

    Returns:
        The step, `[B, D]`.
    """
    require_gradient(gradient)
    require_between("steps", steps, 1)
    rows, size = gradient.shape
    steps = min(steps, size)
    radius = radius_column(radius, gradient)
    slope = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
    # A row with no gradient may still have curvature to use. Any fixed, generic start will find it.
    stationary = slope == 0
    vector = (gradient / (slope + stationary)).addcmul_(stationary.to(slope.dtype), _generic_direction(size).to(slope))

    noise = torch.finfo(slope.dtype).eps ** 0.5
    basis = [vector]
    tridiagonal = gradient.new_zeros(rows, steps, steps)
    for index in range(steps):
        product = hessian_product(vector)
        diagonal = (product * vector).sum(1, keepdim=True)
        tridiagonal[:, index, index] = diagonal[:, 0]
        if index + 1 == steps:
            break
        residual = torch.addcmul(product, vector, diagonal, value=-1)
        # Against every vector so far, since rounding errors along them grow with each step.
        for earlier in reversed(basis) if index else ():
            residual.addcmul_(earlier, (residual * earlier).sum(1, keepdim=True), value=-1)
        # What is left of an exhausted subspace is rounding error, and no new direction. An infinite length makes
        # its vector 0 here, and its matrix entry 0 below.
        length = torch.linalg.vector_norm(residual, dim=1, keepdim=True)
        length.masked_fill_(length <= torch.linalg.vector_norm(product, dim=1, keepdim=True).mul_(noise), torch.inf)
        # `eigh` reads the lower triangle only.
        tridiagonal[:, index + 1, index] = length[:, 0]
        vector = residual.div_(length)
        basis.append(vector)

    small_gradient = torch.nn.functional.pad(slope, (0, steps - 1))
    for part in (small_gradient, tridiagonal):
        (part.neg_() if maximise else part).nan_to_num_(0, 0, 0)
    weights = solve_in_eigenbasis(
        small_gradient, tridiagonal, radius, NEWTON_STEPS if steps <= 3 else 4 * NEWTON_STEPS
    ).step
    step = basis[0] * weights[:, :1]
    for index in range(1, steps):
        step.addcmul_(basis[index], weights[:, index : index + 1])
    return project_in_place(step, radius)


@lru_cache(maxsize=8)
def _generic_direction(size: int) -> Tensor:
    return to_length(torch.arange(1, size + 1, dtype=torch.float64, device="cpu").sin(), 1.0).float()
