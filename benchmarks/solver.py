"""`solve_exact` on a batch of trust-region problems, beside SciPy's exact solver in a loop."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

# The solver behind `minimize(method="trust-exact")`, which has no public name.
from scipy.optimize._trustregion_exact import IterativeSubproblem

from benchmarks.support.tables import Table, at_least, holds, targets
from benchmarks.support.timing import median_seconds
from lightning_fair.trust_region import solve_exact

RADIUS = 1.0
#: The number of problems of each size.
PROBLEMS = {2: 1000, 5: 1000, 50: 200}
TIGHT, AGREEMENT = 1e-8, 1e-6


def _scipy_steps(gradients: NDArray, hessians: NDArray, **options: float) -> NDArray:
    origin, steps = np.zeros(gradients.shape[1]), []
    for gradient, hessian in zip(gradients, hessians, strict=True):
        problem = IterativeSubproblem(origin, lambda _: 0.0, lambda _, g=gradient: g, lambda _, h=hessian: h, **options)
        steps.append(problem.solve(RADIUS)[0])
    return np.array(steps)


def _values(gradients: NDArray, hessians: NDArray, steps: NDArray) -> NDArray:
    return np.einsum("bi,bi->b", gradients, steps) + np.einsum("bi,bij,bj->b", steps, hessians, steps) / 2


def run(quick: bool) -> Iterator[Table]:
    rng, rows, speeds, differences = np.random.default_rng(0), [], {}, []
    scipy_worse = 0
    for size, count in PROBLEMS.items():
        count = 20 if quick else count
        gradients, squares = rng.normal(size=(count, size)), rng.normal(size=(count, size, size))
        hessians = (squares + squares.transpose(0, 2, 1)) / 2
        solve = partial(solve_exact, torch.from_numpy(gradients), torch.from_numpy(hessians), RADIUS)
        jobs = {"ours": solve, "scipy": partial(_scipy_steps, gradients, hessians)}
        seconds = median_seconds(jobs, 1 if quick else 11)
        exact = _scipy_steps(gradients, hessians, k_easy=TIGHT, k_hard=TIGHT, maxiter=1000)
        ratios = _values(gradients, hessians, solve().step.numpy()) / _values(gradients, hessians, exact)
        # Minima are negative, so a ratio under 1 is a row where SciPy found the lower one.
        outside = np.linalg.norm(solve().step.numpy(), axis=1).max() / RADIUS - 1
        differences.append(float(max(1 - ratios.min(), outside)))
        scipy_worse += int((ratios > 1 + AGREEMENT).sum())
        speeds[size] = seconds["scipy"] / seconds["ours"]
        rows.append([size, count, 1e3 * seconds["ours"], 1e3 * seconds["scipy"], speeds[size]])
    yield Table(
        "Random indefinite problems, in float64",
        ["Size", "Problems", "`solve_exact`, ms", "SciPy, ms", "Ratio"],
        rows,
        "SciPy is timed at its default tolerances, which stop within 10% of the radius. The answers are compared at "
        f"tolerances of {TIGHT:g}, where SciPy stops short of our minimum on {scipy_worse} problems.",
    )
    worst = float(np.max(differences))
    yield targets(
        [
            at_least("Speed over SciPy at size 5", speeds[5], 25),
            holds(
                "Most by which SciPy's minimum is lower, or our step too long",
                f"{worst:.1e}",
                f"at most {AGREEMENT:g}",
                worst <= AGREEMENT,
            ),
        ]
    )
