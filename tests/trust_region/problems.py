"""Trust-region problems of each regime, built from their eigenvalues, and the test of a solution."""

import torch

REGIMES = {}


def regime(shape):
    REGIMES[shape.__name__] = shape
    return shape


@regime
def easy(values, parts):
    return values, parts


@regime
def hard(values, parts, rest=0.5, along_lowest=0.0, repeats=1):
    """Without the lowest eigenvectors, the step at the pole has length `rest`."""
    values = values - values[:, :1] - 1
    values[:, :repeats] = -1
    values[:, repeats:] += 0.1
    parts[:, :repeats] = 0
    parts = torch.nn.functional.normalize(parts) * rest * (values + 1)
    parts[:, 0] = along_lowest
    return values, parts


@regime
def repeated_lowest(values, parts):
    values[:, :3] = values[:, :1].clone()
    return values, parts


@regime
def repeated_lowest_and_hard(values, parts):
    return hard(values, parts, repeats=3)


@regime
def interior(values, parts):
    return values.abs() + 1, torch.nn.functional.normalize(parts) / 2


@regime
def singular(values, parts):
    return values - values[:, :1], parts


@regime
def singular_and_interior(values, parts):
    values = values - values[:, :1]
    return values, torch.nn.functional.normalize(parts) * values / 2


@regime
def zero_gradient(values, parts):
    return values, parts * 0


@regime
def zero_hessian(values, parts):
    return values * 0, parts


@regime
def all_zero(values, parts):
    return values * 0, parts * 0


@regime
def ill_conditioned(values, parts):
    return values * 10 ** (4 * parts.flip(1)).clamp(-8, 8), parts


def problems(shape, size, rows=12, seed=0, rotate=True, **settings):
    """A float64 gradient and Hessian whose regime holds at radius 1."""
    generator = torch.Generator().manual_seed(seed)
    values, parts = torch.randn(2, rows, size, generator=generator, dtype=torch.float64)
    values, parts = shape(values.sort().values, parts, **settings)
    if not rotate:
        return parts, torch.diag_embed(values)
    axes = torch.linalg.qr(torch.randn(rows, size, size, generator=generator, dtype=torch.float64)).Q
    hessian = axes * values[:, None] @ axes.mT
    return times(axes, parts), (hessian + hessian.mT) / 2


def times(matrices, vectors):
    return (matrices @ vectors[:, :, None])[:, :, 0]


def model_value(gradient, hessian, step):
    gradient, hessian, step = gradient.double(), hessian.double(), step.double()
    return (step * (gradient + times(hessian, step) / 2)).sum(1)


def assert_optimal(gradient, hessian, radius, solution):
    """The four conditions that make a step the global minimiser, each to rounding error of the problem's size."""
    assert solution.step.dtype == solution.multiplier.dtype == gradient.dtype
    tolerance = torch.finfo(gradient.dtype).eps * (40 + 2 * gradient.shape[1])
    gradient, hessian, step, multiplier = (part.double() for part in (gradient, hessian, *solution))
    radius = torch.as_tensor(radius, dtype=torch.float64)
    eigenvalues = torch.linalg.eigvalsh(hessian)
    scale = eigenvalues.abs().amax(1) + gradient.norm(dim=1) / radius
    reach = step.norm(dim=1) / radius
    residual = (times(hessian, step) + multiplier[:, None] * step + gradient).norm(dim=1)

    assert (multiplier >= 0).all()
    assert (residual <= tolerance * scale * radius).all(), "not stationary"
    assert (eigenvalues[:, 0] + multiplier >= -tolerance * scale).all(), "not positive semidefinite"
    assert (reach <= 1 + tolerance).all(), "outside the ball"
    assert (multiplier * (1 - reach) <= tolerance * scale).all(), "not complementary"
