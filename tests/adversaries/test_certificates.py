"""No proven row is ever broken, and few robust rows go unproven."""

import pytest
import torch
from torch import nn

from lightning_fair import Region
from lightning_fair.adversaries import NoCertificateError, bracket, certify, withstands_attack
from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.certificates.lines import lines_around
from lightning_fair.adversaries.certificates.margins import Effort, Relaxation
from lightning_fair.adversaries.certificates.reach import Reach
from lightning_fair.adversaries.derivatives.activations import GELU, Normalised, activation_of
from lightning_fair.adversaries.room import Room
from lightning_fair.errors import InputError
from lightning_fair.networks import MLP
from tests.adversaries import people
from tests.networks import zoo

PROVABLE = [*zoo.STACKS, "resnet", "nested", "residual_last", "embedded"]


def worst_lead(network, points, y):
    with torch.no_grad():
        logits = zoo.run(network, points.flatten(0, 1)).unflatten(0, points.shape[:2]).double()
    logits = torch.cat([logits * 0, logits], -1) if logits.shape[-1] == 1 else logits
    true_class = y[:, None, None].expand(-1, logits.shape[1], 1)
    return (logits - logits.gather(2, true_class)).scatter(2, true_class, -torch.inf).amax((1, 2))


def bounds(network, x, y, radius, basis):
    """The bound of each effort by itself. `certify` drops the rows that an attack breaks, which would hide a fault."""
    room = Room.around(x, basis.to(x), torch.full([len(x), 1], radius))
    with torch.no_grad():
        return [Relaxation(network, basis, x).leads(room, y, x[:, 0] * 0, effort) for effort in Effort]


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("region", people.REGIONS)
@pytest.mark.parametrize("name", people.NETWORKS)
def test_bounds_hold_and_are_close_in_every_region(name, region, outputs):
    x = people.rows(60)
    (network, y), basis = people.balanced(people.NETWORKS[name](outputs), x), people.basis(region)
    lead = worst_lead(network, people.points(people.REGIONS[region], x, 0.25, steps=7), y)
    for bound in bounds(network, x, y, 0.25, basis):
        assert (bound >= lead).all()
    proven, withstood, reason = bracket(network, x, y, 0.25, basis)
    assert reason is None
    assert not (proven & ~(withstood & (lead < 0))).any()
    assert (withstood & (lead > 0)).sum() <= 1
    if name != "tanh" and "two_swaps" not in region:
        assert proven.sum() >= (lead < 0).sum() - (2 if name == "affine" else 6)


@pytest.mark.parametrize("name", PROVABLE)
def test_bounds_hold_for_every_layer_and_close_in_as_the_radius_shrinks(name):
    for outputs, radius in [(1, 0.7), (2, 0.01), (3, 2.0)]:
        network, (x, y) = zoo.NETWORKS[name](outputs).eval(), zoo.rows(12, outputs)
        offsets = nn.functional.normalize(torch.randn(600, 4)) * torch.rand(600, 1) ** 0.1 * radius
        lead = worst_lead(network, x[:, None] + offsets, y)
        found = bounds(network, x, y, radius, Basis(4))
        assert all((bound >= lead).all() for bound in found)
        assert radius > 0.01 or (found[-1] - lead).max() < (0.1 if "layer_norm" in name else 0.005)


@pytest.mark.parametrize("box", [False, True])
@pytest.mark.parametrize("touches_knots", [False, True])
def test_bounds_hold_along_a_sensitive_subspace(touches_knots, box):
    x = people.rows(40)
    network, y = people.balanced(people.NETWORKS["corrected"](1), x)
    region = Region(
        between={"job": ["a", "b"]}, learn_sensitive=touches_knots, scale={"age": 0.5}, box=box, bounds=False
    )
    basis = region.basis(people.WIDTH, people.SCHEMA, torch.randn(1, people.WIDTH) if touches_knots else None).to(x)
    z = torch.randn(2000, basis.size)
    z = z.clamp(-1, 1) if box else nn.functional.normalize(z) * torch.rand(2000, 1) ** 0.2
    lead = worst_lead(network, x[:, None] + basis.push(0.2 * z), y)
    assert all((bound >= lead).all() for bound in bounds(network, x, y, 0.2, basis))
    assert certify(network, x, y, 0.2, basis).sum() >= (lead < 0).sum() - 5


@pytest.mark.parametrize(
    "layer",
    [
        nn.ReLU(),
        nn.LeakyReLU(0.1),
        nn.LeakyReLU(-2.0),
        nn.LeakyReLU(3.0),
        nn.Tanh(),
        nn.Sigmoid(),
        nn.Softplus(),
        nn.ELU(),
        nn.GELU(),
        nn.SiLU(),
    ],
    ids=str,
)
def test_lines_enclose_each_activation(layer):
    middle, half = torch.randn(2, 1, 3000, dtype=torch.float64) * 10 ** torch.randint(-9, 3, [2, 1, 3000]).double()
    low, high = middle - half.abs() * (torch.arange(3000) > 50), middle + half.abs() * (torch.arange(3000) > 50)
    lines = lines_around(activation_of(layer), low, high, middle + half * torch.randn(3000))
    x = low.lerp(high, torch.linspace(0, 1, 301, dtype=torch.float64)[:, None])
    assert (lines.low_slope * x + lines.low_offset <= layer(x) + 1e-8).all()
    assert (lines.high_slope * x + lines.high_offset >= layer(x) - 1e-8).all()


def test_lines_enclose_a_normalisation():
    low = torch.randn(50, 3, dtype=torch.float64)
    high = low + torch.rand(50, 3) ** 3
    scale, shift = torch.tensor([[[1.5, -2, 0.3]], [[0.1, 0.4, -1]]], dtype=torch.float64)
    lines = lines_around(Normalised(1e-5, scale, shift, GELU), low, high, low)
    x = low.lerp(high, torch.rand(500, 50, 3, dtype=torch.float64))
    output = nn.functional.gelu(nn.functional.rms_norm(x, [3], eps=1e-5) * scale + shift)
    assert (lines.low_slope * x + lines.low_offset <= output + 1e-9).all()
    assert (lines.high_slope * x + lines.high_offset >= output - 1e-9).all()


@pytest.mark.parametrize(("dtype", "large"), [(torch.float32, 1e7), (torch.bfloat16, 200)])
def test_rounding_does_not_make_a_proof_false(dtype, large):
    """In exact arithmetic the two layers are the identity. As they run, they round the input to whole numbers."""
    network = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)).requires_grad_(False)
    for part, value in zip(network.parameters(), (1, large, 1, -large), strict=True):
        part.fill_(value)
    x, y = torch.linspace(0.3, 3, 100, dtype=dtype)[:, None], torch.ones(100)
    is_broken = network.to(dtype)(x - 0.25)[:, 0] <= 0
    assert is_broken.any()
    assert not (certify(network, x, y, 0.25) & is_broken).any()
    assert certify(network.double(), x.double(), y, 0.25).all()


def test_radii_and_thresholds_per_row_and_any_batching():
    x = people.rows(200)
    network, y = people.balanced(people.NETWORKS["corrected"](2), x)
    radius, threshold, basis = torch.rand(200) / 3, torch.randn(200) / 5, people.basis("seen")
    radius[:20], x[20, 0] = 0, torch.nan
    proven = certify(network, x, y, radius, basis, threshold)
    withstood = withstands_attack(network, x, y, radius, basis, threshold)
    assert 50 < withstood.sum() - 8 <= proven.sum()
    assert not (proven & ~withstood).any()
    assert not proven[20]
    assert torch.equal(proven[:20], withstood[:20])
    batches = zip(*(part.split([1, 60, 139]) for part in (x, y, radius, threshold)), strict=True)
    assert torch.equal(torch.cat([certify(network, *rows, basis, bar) for *rows, bar in batches]), proven)
    assert certify(network, x[:0], y[:0], 0.1).shape == (0,)


def test_it_works_in_any_mode_and_leaves_the_network_as_it_was():
    network, (x, y) = zoo.STACKS["batch_norm"](3), zoo.rows(40, 3)
    expected = certify(network, x, y, 0.1)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert torch.equal(certify(torch.compile(network, backend="aot_eager"), x.clone(), y, 0.1), expected)
    assert network.training
    assert expected.any()


@pytest.mark.parametrize("name", [*zoo.LOOKALIKES, "gru", "layer_norm_before_mish", "quadratic_last"])
def test_a_network_that_cannot_be_read_gets_the_reason_and_is_still_attacked(name):
    network, (x, y) = zoo.NETWORKS[name](1), zoo.rows(5)
    with pytest.raises(NoCertificateError, match=r"not a layer whose|a hook"):
        certify(network, x, y, 0.1)
    proven, withstood, reason = bracket(network, x, y, 0.1)
    assert proven is None
    assert reason.startswith("No proof")
    assert torch.equal(withstood, withstands_attack(network, x, y, 0.1))


@pytest.mark.parametrize("judge", [certify, bracket, withstands_attack])
@pytest.mark.parametrize(
    ("network", "step"),
    [
        (zoo.plain().append(nn.Sigmoid()), "Sigmoid"),
        (zoo.plain(3).append(nn.Softmax(1)), "Softmax"),
        (zoo.plain().append(zoo.Apply(lambda x: x.sigmoid().squeeze())).requires_grad_(False), "Sigmoid"),
    ],
)
def test_probabilities_are_not_taken_for_logits(judge, network, step):
    with torch.inference_mode(), pytest.raises(InputError, match=f"ends in {step}"):
        judge(network, *zoo.rows(4), 0.1)


def test_log_probabilities_are_logits():
    network, (x, y) = MLP((3,)).build(4, 3), zoo.rows(30, 3)
    logged = nn.Sequential(network, zoo.Apply(lambda output: output[0].log_softmax(1)))
    assert torch.equal(withstands_attack(logged, x, y, 0.1), withstands_attack(network, x, y, 0.1))


def test_a_large_network_is_proven_only_on_request():
    network, (x, y) = MLP((512, 512, 16)).build(104, 1), zoo.rows(2, shape=(104,))
    assert "only `certify`" in bracket(network, x, y, 1e-3).reason
    assert torch.equal(certify(network, x, y, 1e-3), withstands_attack(network, x, y, 1e-3))


@pytest.mark.parametrize("name", ["ball", "bounds", "box", "one_swap"])
def test_every_first_layer_unit_stays_in_its_range(name):
    network, x, basis = people.NETWORKS["corrected"](1), people.rows(30), people.basis(name)
    layer = Relaxation(network, basis, x).first
    reach = Reach(layer, Room.around(x.double(), layer.basis, torch.full([30, 1], 0.25).double()))
    points = people.points(people.REGIONS[name], x, 0.25).double()
    moves = layer.at(points.flatten(0, 1)).unflatten(0, points.shape[:2]) - reach.clean[:, None]
    close_bounds = reach.of_some_units(*torch.ones_like(reach.clean).nonzero(as_tuple=True))
    for coarse, close, most in zip(reach.of_units(), close_bounds, ((-moves).amax(1), moves.amax(1)), strict=True):
        assert (torch.minimum(coarse, close.view_as(most)) >= most - 1e-5).all()
        assert close.sum() < 1.2 * most.sum()
