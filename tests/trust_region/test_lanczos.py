from functools import partial

import pytest
import torch

from lightning_fair.errors import InputError
from lightning_fair.trust_region import solve_exact, solve_lanczos
from tests.trust_region.problems import REGIMES, easy, hard, model_value, problems, times, zero_gradient

both_precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def lanczos_value(gradient, hessian, radius, steps, dtype=torch.float64):
    step = solve_lanczos(gradient.to(dtype), partial(times, hessian.to(dtype)), radius, steps)
    assert (step.norm(dim=1) <= radius * (1 + 1e-6)).all()
    return model_value(gradient, hessian, step)


def exact_value(gradient, hessian, radius):
    return model_value(gradient, hessian, solve_exact(gradient, hessian, radius).step)


def krylov_value(gradient, hessian, radius, steps):
    """The least value over the span of `g, Hg, ...`."""
    powers = [gradient]
    for _ in range(steps - 1):
        powers.append(times(hessian, powers[-1]))
    axes = torch.linalg.qr(torch.stack(powers, dim=2)).Q
    return exact_value(times(axes.mT, gradient), axes.mT @ hessian @ axes, radius)


@both_precisions
@pytest.mark.parametrize("name", ["easy", "interior", "singular", "zero_gradient", "zero_hessian", "all_zero"])
@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_with_a_step_per_dimension_it_is_exact(name, size, dtype):
    problem = (*problems(REGIMES[name], size, rows=100), 1.0)
    torch.testing.assert_close(lanczos_value(*problem, 20, dtype), exact_value(*problem), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("steps", [1, 2, 3, 5])
@pytest.mark.parametrize("radius", [0.1, 1.0, 30.0])
def test_it_finds_the_best_step_in_its_subspace(steps, radius):
    problem = (*problems(easy, 12, rows=100), radius, steps)
    torch.testing.assert_close(lanczos_value(*problem), krylov_value(*problem), rtol=1e-3, atol=0)


@both_precisions
@pytest.mark.parametrize("rotate", [True, False])
@pytest.mark.parametrize("steps", [2, 3, 4, 8])
@pytest.mark.parametrize("eigenvalues", [(3, 3), (-3, -3), (0.3, 0.3), (-1, 2), (5, 7), (0, 4), (0, -4)], ids=str)
def test_steps_after_the_subspace_is_exhausted_do_no_harm(eigenvalues, steps, rotate, dtype):
    def two_eigenvalues(values, parts):
        return values.new_tensor(eigenvalues).repeat(len(values), 4), parts

    for radius in (1.0, 10.0):
        problem = (*problems(two_eigenvalues, 8, rows=200, rotate=rotate), radius)
        torch.testing.assert_close(lanczos_value(*problem, steps, dtype), exact_value(*problem), rtol=1e-3, atol=0)


@both_precisions
@pytest.mark.parametrize("steps", [2, 3, 6])
@pytest.mark.parametrize("rotate", [True, False])
def test_a_gradient_that_is_an_eigenvector(steps, rotate, dtype):
    def along_one_axis(values, parts):
        return values, parts * (torch.arange(6) == 3)

    problem = (*problems(along_one_axis, 6, rows=200, rotate=rotate), 1.0)
    assert (lanczos_value(*problem, steps, dtype) <= krylov_value(*problem, 1) + 1e-5).all()


@pytest.mark.parametrize("rest", [0.5, 1, 2])
@pytest.mark.parametrize("along_lowest", [1e-1, 1e-3, 1e-5])
def test_few_newton_steps_are_enough_beside_the_hard_case(along_lowest, rest):
    problem = (*problems(hard, 2, rows=100, rest=rest, along_lowest=along_lowest), 1.0)
    torch.testing.assert_close(lanczos_value(*problem, 2), exact_value(*problem), rtol=1e-3, atol=0)


def test_with_no_gradient_it_still_uses_negative_curvature():
    gradient, hessian = problems(zero_gradient, 30)
    assert (lanczos_value(gradient, hessian, 1.0, 4) < 0.4 * exact_value(gradient, hessian, 1.0)).all()


def test_it_takes_one_product_per_step_and_leaves_its_input():
    gradient, hessian = problems(easy, 9)
    copy, seen = gradient.clone(), []
    radius = torch.tensor([0.0, 1.0] * 6)
    step = solve_lanczos(gradient, lambda vector: seen.append(vector) or times(hessian, vector), radius, 3)
    assert len(seen) == 3
    assert torch.equal(gradient, copy)
    assert torch.equal(step.any(1), radius > 0)


def test_an_empty_batch_and_no_steps():
    assert solve_lanczos(torch.zeros(0, 3), torch.neg, 1.0).shape == (0, 3)
    with pytest.raises(InputError, match="steps must be"):
        solve_lanczos(torch.ones(2, 3), torch.neg, 1.0, steps=0)


def test_a_gradient_with_no_batch_axis_is_named():
    with pytest.raises(InputError, match=r"gradient must be \[B, D\]"):
        solve_lanczos(torch.ones(3), torch.neg, 1.0)
