import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize._trustregion_exact import IterativeSubproblem

from lightning_fair.errors import InputError
from lightning_fair.trust_region import solve_exact
from lightning_fair.trust_region.ball import radius_column
from lightning_fair.trust_region.exact import solve_in_eigenbasis
from tests.trust_region.problems import REGIMES, assert_optimal, easy, hard, model_value, problems

both_precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def check(gradient, hessian, radius, dtype):
    gradient, hessian = gradient.to(dtype), hessian.to(dtype)
    assert_optimal(gradient, hessian, radius, solve_exact(gradient, hessian, radius))
    # As the adversaries call it, in the precision of their rows.
    assert_optimal(gradient, hessian, radius, solve_in_eigenbasis(gradient, hessian, radius_column(radius, gradient)))


@both_precisions
@pytest.mark.parametrize("name", REGIMES)
def test_each_regime_is_solved_at_every_size(name, dtype):
    for size in (1, 2, 3, 5, 20, 200):
        for rotate in (True, False):
            check(*problems(REGIMES[name], size, rows=12 if size < 200 else 1, rotate=rotate), 1.0, dtype)


@both_precisions
@pytest.mark.parametrize("rest", [0, 0.5, 1 - 1e-3, 1 - 1e-7, 1 - 1e-14, 1, 1 + 1e-14, 1 + 1e-7, 1 + 1e-3, 2])
def test_nearly_hard_problems(rest, dtype):
    for size, rotate in [(2, False), (5, False), (5, True)]:
        distances = [0, *(10.0**-power for power in (*range(1, 20), 25, 31, 38, 44, 160, 300))]
        batch = [problems(hard, size, rows=4, rotate=rotate, rest=rest, along_lowest=d) for d in distances]
        check(*map(torch.cat, zip(*batch, strict=True)), 1.0, dtype)


@both_precisions
@pytest.mark.parametrize("name", ["easy", "hard", "interior", "zero_gradient", "zero_hessian"])
def test_badly_scaled_problems(name, dtype):
    gradient, hessian = problems(REGIMES[name], 5)
    for gradient_scale in (1e-20, 1, 1e20):
        for hessian_scale in (1e-20, 1, 1e20):
            for radius in (1e-8, 1, 1e8):
                check(gradient * gradient_scale, hessian * hessian_scale, radius, dtype)


@pytest.mark.parametrize(
    ("slope", "curvature", "radius", "length"),
    [(1e20, 1, 1e-20, 1e-20), (1, 1, 1e-40, 1e-40), (1e-30, 0, 1e20, 1e20), (1e-10, 1, 1e38, 1e-10), (1, 1, 1e39, 1)],
)
def test_the_gradient_over_the_radius_may_lie_outside_float32(slope, curvature, radius, length):
    direction = torch.tensor([[0.6, 0, -0.8]])
    step = solve_exact(direction * slope, torch.eye(3)[None] * curvature, radius).step
    torch.testing.assert_close(step.double() / length, -direction.double(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("size", [2, 5])
def test_both_triangles_of_the_hessian_count(size):
    gradient, hessian = problems(easy, size)
    assert_optimal(gradient, hessian, 1.0, solve_exact(gradient, hessian + hessian.triu() - hessian.tril(), 1.0))


@both_precisions
def test_each_row_has_its_own_radius(dtype):
    check(*problems(easy, 4), torch.logspace(-3, 3, 12), dtype)


@pytest.mark.parametrize("name", REGIMES)
def test_radius_zero_gives_no_step_and_spares_other_rows(name):
    gradient, hessian = problems(REGIMES[name], 4)
    step, multiplier = solve_exact(gradient, hessian, torch.tensor([0.0, 1.0] * 6))
    assert not step[::2].any()
    torch.testing.assert_close(multiplier[::2], (-torch.linalg.eigvalsh(hessian[::2])[:, 0]).clamp_min(0))
    torch.testing.assert_close(step[1::2], solve_exact(gradient, hessian, 1).step[1::2])


def test_minus_zero_is_a_radius_of_zero():
    gradient, hessian = problems(easy, 4)
    assert all(map(torch.equal, solve_exact(gradient, hessian, -0.0), solve_exact(gradient, hessian, 0.0)))


def test_an_empty_batch():
    step, multiplier = solve_exact(torch.zeros(0, 3), torch.zeros(0, 3, 3), 1.0)
    assert (step.shape, multiplier.shape) == ((0, 3), (0,))


@pytest.mark.parametrize("name", ["easy", "hard", "interior", "repeated_lowest", "singular"])
def test_objective_values_match_scipy(name):
    gradient, hessian = problems(REGIMES[name], 6)
    steps = []
    for g, h in zip(gradient.numpy(), hessian.numpy(), strict=True):
        problem = IterativeSubproblem(
            np.zeros(6), lambda _: 0, lambda _, g=g: g, lambda _, h=h: h, k_easy=1e-9, k_hard=1e-9
        )
        problem.maxiter = 500
        steps.append(problem.solve(1.0)[0])
    ours = model_value(gradient, hessian, solve_exact(gradient, hessian, 1.0).step)
    torch.testing.assert_close(ours, model_value(gradient, hessian, torch.tensor(np.array(steps))), rtol=1e-6, atol=0)


@pytest.mark.parametrize(("rows", "size"), [(1, 1), (1, 4), (4, 1), (4, 4)])
def test_inputs_are_not_changed(rows, size):
    inputs = (*problems(easy, size, rows), torch.full([rows], 0.5, dtype=torch.float64))
    copies = [part.clone() for part in inputs]
    solve_exact(*inputs)
    assert all(map(torch.equal, inputs, copies))


def test_bfloat16_and_autocast_lose_no_digits_on_the_way():
    gradient, hessian = (part.bfloat16() for part in problems(easy, 4))
    with torch.autocast("cpu", torch.bfloat16):
        step = solve_exact(gradient, hessian, 1.0).step
    assert torch.equal(step, solve_exact(gradient.float(), hessian.float(), 1.0).step.bfloat16())


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.data(), st.integers(1, 5), st.floats(1e-4, 1e4), st.sampled_from([torch.float32, torch.float64]))
def test_any_problem_is_solved(data, size, radius, dtype):
    entries = st.sampled_from([0.0, 1.0, -1.0]) | st.floats(1e-9, 1e6) | st.floats(-1e6, -1e-9)
    values = torch.from_numpy(data.draw(arrays(np.float64, (1, size + 1, size), elements=entries)))
    check(values[:, 0], values[:, 1:] + values[:, 1:].mT, radius, dtype)


@pytest.mark.parametrize(
    ("gradient", "hessian", "radius", "cause"),
    [
        (torch.ones(2, 3), torch.ones(2, 3, 3), -1.0, "radius must be"),
        (torch.ones(2, 3), torch.ones(2, 3, 3), math.nan, "radius must be"),
        (torch.ones(2, 3), torch.ones(2, 3, 3), torch.tensor([1, math.nan]), "radius must be"),
        (torch.ones(2, 3), torch.ones(2, 3, 3), torch.ones(3), "3 values for 2 rows"),
        (torch.ones(2, 3), torch.ones(2, 3, 2), 1.0, "Hessian"),
        (torch.ones(3), torch.ones(3, 3), 1.0, "gradient"),
        (torch.ones(2, 3), torch.full((2, 3, 3), math.inf), 1.0, "non-finite"),
        (torch.ones(2, 3, dtype=torch.long), torch.ones(2, 3, 3), 0.5, "floating point"),
        (torch.ones(2, 0), torch.ones(2, 0, 0), 1.0, "D at least 1"),
        (np.ones((2, 3)), torch.ones(2, 3, 3), 1.0, "gradient must be a tensor"),
        (torch.ones(2, 3), np.ones((2, 3, 3)), 1.0, "Hessian must be a tensor"),
    ],
)
def test_bad_input_names_its_cause(gradient, hessian, radius, cause):
    with pytest.raises(InputError, match=cause):
        solve_exact(gradient, hessian, radius)
