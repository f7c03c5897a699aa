"""A trust-region step from Hessian-vector products alone, in memory linear in the size."""

from collections.abc import Callable

import torch
from torch import Tensor

from lightning_fair.errors import require_between
from lightning_fair.trust_region.ball import lengths, project, radius_column
from lightning_fair.trust_region.exact import solve_in_eigenbasis

# The small problem is itself only a model of the large one, so its root need not be polished.
NEWTON_STEPS = 3


def solve_lanczos(
    gradient: Tensor, hessian_product: Callable[[Tensor], Tensor], radius: Tensor | float, steps: int = 2
) -> Tensor:
    """Minimise `g.s + s.H.s / 2` over the part of the ball that `g, Hg, ...` span.

    Args:
        gradient: `[B, D]`.
        hessian_product: Maps `[B, D]` vectors to each row's `H v`.
        radius: One value, or one per row.
        steps: The number of products, which is the size of the subspace.

    Returns:
        The step, `[B, D]`.
    """
    require_between("steps", steps, 1)
    rows, size = gradient.shape
    steps = min(steps, size)
    radius = radius_column(radius, gradient)
    slope = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
    # A row with no gradient may still have curvature to use. Any fixed, generic start will find it.
    stationary = slope == 0
    generic = torch.arange(1, size + 1, device=slope.device).sin().to(slope.dtype)
    vector = gradient / (slope + stationary)
    vector.addcmul_(stationary.to(slope.dtype), generic / lengths(generic))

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

    small_gradient = torch.nn.functional.pad(slope, (0, steps - 1)).nan_to_num_(0, 0, 0)
    newton_steps = NEWTON_STEPS if steps <= 3 else 4 * NEWTON_STEPS
    weights = solve_in_eigenbasis(small_gradient, tridiagonal.nan_to_num_(0, 0, 0), radius, newton_steps).step
    step = basis[0] * weights[:, :1]
    for index in range(1, steps):
        step.addcmul_(basis[index], weights[:, index : index + 1])
    return project(step, radius)
