"""PGD, RandomDirection and BlackBox."""

import pytest
import torch
from scipy import stats
from torch import nn

from lightning_fair.adversaries import PGD, TRS, BlackBox, RandomDirection, perturb
from lightning_fair.errors import InputError
from tests.adversaries.brute_force import curved, strength
from tests.networks import zoo


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(
    ("adversary", "activation", "radius", "least"),
    [
        (PGD(), nn.Tanh, 0.3, 0.97),
        (PGD(adaptive=False), nn.Tanh, 0.3, 0.95),
        (PGD(head_start=True), nn.Tanh, 0.3, 0.97),
        # Kinks make local maxima, which only restarts get away from.
        (PGD(), nn.ReLU, 0.3, 0.95),
        (PGD(restarts=4), nn.ReLU, 0.3, 0.99),
        (PGD(restarts=8), nn.Tanh, 1.5, 0.98),
        (PGD(restarts=8), nn.ReLU, 1.5, 0.98),
        (BlackBox(), nn.Tanh, 0.3, 0.98),
        (BlackBox(), nn.ReLU, 0.3, 0.98),
    ],
)
def test_they_are_close_to_brute_force(adversary, activation, radius, least, outputs):
    network, (x, y) = curved(outputs, activation), zoo.rows(60, outputs, (2,))
    assert strength(network, x, y, perturb(network, x, y, adversary, radius), radius) > least


def test_restarts_gain_on_some_rows_and_lose_on_none():
    network, (x, y) = curved(), zoo.rows(200, shape=(2,))
    once, restarted = (zoo.margins(network, perturb(network, x, y, PGD(restarts=n), 2.0), y) for n in (0, 4))
    assert (restarted >= once - 1e-3).all()
    assert (restarted > once + 0.1).any()


@pytest.mark.parametrize("outputs", [1, 2, 3])
def test_a_head_start_follows_the_network_without_its_activations(outputs):
    layers = [nn.Linear(4, 6), nn.Linear(6, 5), nn.Linear(5, outputs)]
    network = nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.GELU(), layers[2])
    x, y = zoo.rows(20, outputs)
    logits = nn.Sequential(*layers)(x.requires_grad_())
    lead = logits[:, 0] * (1 - 2 * y) if outputs == 1 else logits.mean(1) - logits[range(20), y]
    start = 0.3 * nn.functional.normalize(torch.autograd.grad(lead.sum(), x)[0])
    torch.testing.assert_close(perturb(network, x, y, PGD(1, 0, adaptive=False, head_start=True), 0.3), x + start)

    (gradient,) = torch.autograd.grad(zoo.true_margin(zoo.run(network, x + start), y).sum(), x)
    expected = x + (start + 0.6 * nn.functional.normalize(gradient)).renorm(2, 0, 0.3)
    torch.testing.assert_close(perturb(network, x, y, PGD(1, adaptive=False, head_start=True), 0.3), expected)


@pytest.mark.parametrize("name", ["embedded", "opaque"])
def test_with_no_weights_to_follow_a_head_start_changes_nothing(name):
    network = zoo.NETWORKS[name](1) if name == "embedded" else zoo.Apply(lambda x: x.sin().sum(1))
    x, y = zoo.rows(20)
    assert torch.equal(*(perturb(network, x, y, PGD(2, head_start=start), 0.3) for start in (True, False)))


def test_the_adaptive_step_finds_a_maximum_inside_the_ball():
    peak = zoo.Apply(lambda x: -(x - 0.2).square().sum(1))
    moved = perturb(peak, torch.zeros(1, 2), torch.zeros(1), PGD(steps=30), 1.0)
    torch.testing.assert_close(moved, torch.full((1, 2), 0.2), atol=0.01, rtol=0)


@pytest.mark.parametrize("adversary", [PGD(restarts=2, seed=1), BlackBox(20, seed=1)], ids=["PGD", "BlackBox"])
def test_a_seed_repeats_the_search_and_spares_the_global_generator(adversary):
    network, (x, y) = curved(), zoo.rows(30, shape=(2,))
    state = torch.get_rng_state()
    assert torch.equal(perturb(network, x, y, adversary, 2.0), perturb(network, x, y, adversary, 2.0))
    assert torch.equal(torch.get_rng_state(), state)


def test_random_directions_have_full_length_and_are_uniform():
    radius = torch.rand(4000) + 0.1
    moved = perturb(nn.Linear(3, 1), torch.zeros(4000, 3), torch.zeros(4000), RandomDirection(), radius)
    torch.testing.assert_close(moved.norm(dim=1), radius)
    # On a sphere in three dimensions, the height along any axis is uniform.
    for axis in [*torch.eye(3), torch.ones(3) / 3**0.5]:
        assert stats.kstest(moved @ axis / radius, stats.uniform(-1, 2).cdf).pvalue > 0.005


class Sealed(nn.Module):
    """A model that can only be queried."""

    def __init__(self, function):
        super().__init__()
        self.answer, self.queries = lambda x: function(x), []

    def forward(self, x):
        self.queries.append(len(x))
        with torch.no_grad():
            return torch.from_numpy(self.answer(x).numpy())


@pytest.mark.parametrize("inputs", [1, 4, 50])
@pytest.mark.parametrize("queries", [2, 3, 6, 7, 11, 60])
def test_black_box_keeps_its_budget(queries, inputs):
    model = Sealed(nn.Linear(inputs, 1))
    perturb(model, *zoo.rows(5, shape=(inputs,)), BlackBox(queries), 0.1)
    assert model.queries == [5] * queries


def test_black_box_needs_nothing_but_outputs():
    network, (x, y) = zoo.plain(), zoo.rows(20)
    adversary = BlackBox(40, seed=0)
    assert torch.equal(perturb(Sealed(network), x, y, adversary, 0.3), perturb(network, x, y, adversary, 0.3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.long])
@pytest.mark.parametrize("classes", [2, 3])
def test_black_box_crosses_the_steps_of_a_piecewise_constant_model(classes, dtype):
    def votes(x):
        return nn.functional.one_hot((x.sum(1) > 0.5).long(), classes).to(dtype)

    # The step is 0.35 away, and is reached along neither axis.
    moved = perturb(Sealed(votes), torch.zeros(3, 2), torch.zeros(3), BlackBox(), 0.4)
    assert (moved.sum(1) > 0.5).all()


@pytest.mark.parametrize("adversary", [TRS(), PGD()], ids=["TRS", "PGD"])
def test_without_a_gradient_the_others_point_to_black_box(adversary):
    for network in (Sealed(zoo.plain()), nn.Sequential(zoo.Apply(torch.detach), zoo.plain())):
        with pytest.raises(InputError, match=r"no gradient.*BlackBox"):
            perturb(network, *zoo.rows(4), adversary, 0.1)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (TRS, {"route": "fast"}),
        (TRS, {"refine_steps": -1}),
        (TRS, {"lanczos_steps": 0}),
        (PGD, {"steps": 0}),
        (PGD, {"restarts": -1}),
        (PGD, {"derivatives": "jax"}),
        (BlackBox, {"queries": 1}),
    ],
)
def test_a_bad_setting_is_named(kind, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        kind(**settings)
