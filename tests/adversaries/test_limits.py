"""Every adversary keeps to every kind of region, and uses all of it."""

import numpy as np
import pytest
import torch
from scipy import optimize
from torch import nn

from lightning_fair import Region
from lightning_fair.adversaries import (
    PGD,
    TRS,
    Adversary,
    BlackBox,
    RandomDirection,
    is_exact_for,
    perturb,
    withstands_attack,
)
from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives import open_objective
from lightning_fair.errors import InputError
from lightning_fair.networks.stack import Stack
from lightning_fair.trust_region.ball import to_length_within
from tests.adversaries import people
from tests.networks import zoo


class Heedless(Adversary):
    def attack(self, objective, radius):
        return objective.gradient().sign() * radius * 3


ADVERSARIES = [
    TRS(),
    PGD(),
    TRS("dense"),
    PGD(2, adaptive=False),
    PGD(1, head_start=True),
    BlackBox(40, seed=0),
    RandomDirection(),
    Heedless(),
]


@pytest.mark.parametrize("region", people.REGIONS)
@pytest.mark.parametrize(("name", "outputs"), [("affine", 1), ("tanh", 3), ("corrected", 1)])
def test_every_adversary_stays_inside_and_the_searches_come_close_to_brute_force(name, outputs, region):
    x, basis, region = people.rows(80), people.basis(region), people.REGIONS[region]
    network, y = people.balanced(people.NETWORKS[name](outputs), x)
    points, clean = people.points(region, x, 0.25, steps=7), zoo.margins(network, x, y)
    best = zoo.margins(network, points.flatten(0, 1), y.repeat_interleave(points.shape[1])).view(80, -1).amax(1)
    for adversary in ADVERSARIES:
        moved = perturb(network, x, y, adversary, 0.25, basis)
        assert people.allows(region, x, moved[:, None], 0.25, slack=1e-6).all(), adversary
        assert (moved != x).any()
        if adversary in (TRS(), PGD(), BlackBox(40, seed=0)):
            gains = zoo.margins(network, moved, y) - clean
            assert gains.min() > -1e-5
            assert gains.sum() > (0.9 if adversary == TRS() else 0.75) * (best - clean).sum(), adversary


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", ["tanh", "embedded", "corrected"])
@pytest.mark.parametrize("swaps", [1, 2])
def test_swaps_find_every_break_that_an_exhaustive_search_does(swaps, name, outputs):
    x, region = people.rows(300), Region(swaps=swaps, default_scale=0)
    network, y = people.balanced(people.NETWORKS[name](outputs), x)
    expected = (people.decisions(network, people.points(region, x, 1)) == y[:, None]).all(1)
    assert 0 < expected.sum() < 270
    assert torch.equal(withstands_attack(network, x, y, 0, region.basis(people.WIDTH, people.SCHEMA)), expected)


def test_columns_with_no_names_are_swapped_by_position():
    network, x = nn.Linear(4, 1).requires_grad_(False), torch.tensor([[0.0, 0, 1, 0]])
    network.weight.copy_(torch.tensor([[1.0, 2, 0, 3]]))
    moved = perturb(network, x, torch.zeros(1), TRS(), 0.5, Region(swaps=1, swappable=[[1, 2, 3]]))
    assert moved.tolist() == [[0.5, 0, 0, 1]]


@pytest.mark.parametrize("adversary", ADVERSARIES[:2] + ADVERSARIES[3:], ids=lambda part: type(part).__name__)
def test_images_move_in_a_box_within_0_and_1(adversary):
    network = nn.Sequential(nn.Conv2d(1, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(18, 3))
    x, y = (torch.rand(8, 1, 4, 4) * 1.4 - 0.2).clamp(0, 1), torch.arange(8) % 3
    moved = perturb(network, x, y, adversary, 0.1, Region(box=True, bounds=[0, 1]))
    assert (moved.min(), moved.max()) == (0, 1)
    assert (moved - x).abs().max() == pytest.approx(0.1, abs=1e-6)
    assert (moved - x).flatten(1).norm(dim=1).max() > 0.25


def test_the_furthest_point_in_a_ball_with_limits_is_scipys():
    rows, length = torch.randn(20, 6, dtype=torch.float64) ** 3, torch.rand(20, 1, dtype=torch.float64) * 2
    low, high = (sign * (torch.rand_like(rows) - 0.2).clamp_min(0) for sign in (-1, 1))
    found = to_length_within(rows, length, low, high, rounds=6)
    for row, radius, *ends, point in zip(*(part.numpy() for part in (rows, length, low, high, found)), strict=True):
        ball = optimize.NonlinearConstraint(lambda z: z @ z, 0, radius[0] ** 2)
        best = optimize.minimize(
            lambda z, row=row: -row @ z, row * 0, bounds=optimize.Bounds(*ends), constraints=ball, tol=1e-10
        )
        assert row @ point == pytest.approx(-best.fun, abs=1e-4)
        assert np.linalg.norm(point) <= radius[0] + 1e-12


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize("name", [name for name in people.NETWORKS if name.startswith("corrected")])
def test_a_corrected_network_has_autograds_derivatives_by_the_chain_rule(name, outputs):
    network, x, y = people.NETWORKS[name](outputs).double(), people.rows(30).double(), zoo.rows(30, outputs)[1]
    z, found = torch.randn(30, people.WIDTH, dtype=torch.float64), []
    for source in ("auto", "autodiff"):
        with open_objective(network, x, y, Basis(people.WIDTH), source=source) as objective:
            assert objective.uses_autograd == (source == "autodiff")
            found.append([*objective.dense(), *objective.value_and_gradient(z)])
    torch.testing.assert_close(*found)


def test_each_member_of_a_stack_keeps_its_own_bounds_and_radius():
    members, x, y = [people.NETWORKS["tanh"](1) for _ in range(2)], people.rows(40), zoo.rows(40)[1]
    bases = [Region(bounds={"age": ends}, swaps=1).basis(people.WIDTH, people.SCHEMA) for ends in ([30, 41], [39, 50])]
    radii = torch.tensor([0.1, 0.4]).repeat_interleave(20)
    blocks = zip(members, x.chunk(2), y.chunk(2), radii.chunk(2), bases, strict=True)
    expected = torch.cat([perturb(member, rows, labels, TRS(), *region) for member, rows, labels, *region in blocks])
    torch.testing.assert_close(perturb(Stack(members), x, y, TRS(), radii, Basis.stacked(bases)), expected)
    with pytest.raises(InputError, match="bounds alone"):
        Basis.stacked([bases[0], people.basis("box")])


def test_an_affine_model_is_exact_in_every_region_but_whole_numbers_in_a_ball():
    assert [name for name in people.REGIONS if not is_exact_for(nn.Linear(8, 1), people.basis(name))] == ["whole"]


def test_a_column_with_limits_of_its_own_stays_out_of_the_subspace():
    region = Region(learn_sensitive=True, only_up=["age"], default_scale=1)
    x, basis = people.rows(50), region.basis(people.WIDTH, people.SCHEMA, torch.ones(1, people.WIDTH))
    moved = perturb(people.embedded(1), x, zoo.rows(50)[1], TRS(), 0.5, basis)
    assert (moved[:, 0] >= x[:, 0]).all()
    assert (moved != x).any(0).all()


def test_integer_rows_pass_when_nothing_attacks_them():
    x = torch.arange(6).view(3, 2)
    assert torch.equal(perturb(nn.Embedding(6, 1), x, torch.zeros(3), None, 0.1), x)
