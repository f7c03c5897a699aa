import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from lightning_fair.adversaries import PGD, TRS, BlackBox, perturb, trs
from lightning_fair.adversaries.regions import Region
from lightning_fair.errors import InputError
from lightning_fair.networks import MLP, Affine
from lightning_fair.networks.logits import cross_entropy
from tests.adversaries.brute_force import curved, strength
from tests.networks import zoo

close = torch.testing.assert_close
ROUTES = {
    "auto": TRS(),
    "dense": TRS(route="dense"),
    "paper": TRS(route="dense", refine_steps=0),
    "lanczos": TRS(route="lanczos"),
    "lanczos_alone": TRS(route="lanczos", refine_steps=0, derivatives="autodiff"),
}
ON_AFFINE = ROUTES | {"closed_form": TRS(route="closed_form"), "pgd": PGD(), "one_step": PGD(1, adaptive=False)}


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("scales", [[1.0] * 4, [0.5, 0, 2, 1]], ids=["free", "scaled"])
@pytest.mark.parametrize("name", ON_AFFINE)
def test_on_an_affine_model_every_route_gives_the_formula(name, scales, outputs):
    network, (x, y) = Affine().build(4, outputs), zoo.rows(20)
    # Logits far past 17, where the gradient of the cross-entropy is exactly 0.
    x[10:] *= 200
    weight = network[0].K.detach()
    scale = torch.tensor(scales)
    pulled = scale * (weight[:, 0] if outputs == 1 else weight[:, 1] - weight[:, 0])
    expected = x + (1 - 2 * y)[:, None] * 0.3 * scale * pulled / pulled.norm()
    close(perturb(network, x, y, ON_AFFINE[name], 0.3, Region(scale=scales)), expected)


@pytest.mark.parametrize("name", ROUTES)
def test_the_model_of_the_loss_itself_leads_to_the_same_point(name):
    network, (x, y) = Affine().build(4, 1).double(), zoo.rows(50, dtype=torch.float64)
    close(perturb(network, x, y, ROUTES[name], 0.5, loss=cross_entropy), perturb(network, x, y, TRS(), 0.5))


@pytest.mark.parametrize("name", ON_AFFINE)
def test_zero_weights_move_nothing(name):
    network, (x, y) = Affine().build(4, 1), zoo.rows(5)
    nn.init.zeros_(network[0].K)
    assert torch.equal(perturb(network, x, y, ON_AFFINE[name], 0.3), x)


LOSSES = {
    "margin": lambda logits, y: logits * (1 - 2 * y),
    "wavy": lambda logits, y: (5 * logits).sin(),
    "tiny": lambda logits, y: 1e-7 * (5 * logits).sin(),
    "undefined_in_places": lambda logits, y: (5 * logits).sin().add(0.5).sqrt(),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", [*ROUTES, "pgd", "black_box"])
def test_the_loss_never_falls(name, loss):
    adversary = (ROUTES | {"pgd": PGD(restarts=1), "black_box": BlackBox(20)})[name]
    network, (x, y) = curved().double(), zoo.rows(400, shape=(2,), dtype=torch.float64)
    moved = perturb(network, x, y, adversary, 2.0, loss=None if loss == "margin" else LOSSES[loss])
    before, after = (LOSSES[loss](network(rows)[:, 0], y) for rows in (x, moved))
    assert moved.isfinite().all()
    assert (after >= before - 1e-12 * before.abs())[before.isfinite()].all()
    assert (after > before).float().mean() > 0.2


@pytest.mark.parametrize("adversary", [TRS(), PGD()], ids=["TRS", "PGD"])
def test_the_size_of_the_loss_does_not_matter(adversary):
    network, (x, y) = curved(), zoo.rows(100, shape=(2,))
    small = perturb(network, x, y, adversary, 1.0, loss=lambda *row: cross_entropy(*row) / 2**24)
    close(small, perturb(network, x, y, adversary, 1.0, loss=cross_entropy), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ROUTES)
def test_a_quadratic_is_maximised_even_where_its_gradient_is_zero(name):
    saddle = zoo.Apply(lambda x: x[:, 0] ** 2 - 3 * x[:, 1] ** 2)
    moved = perturb(saddle, torch.zeros(2, 2), torch.tensor([0, 1]), ROUTES[name], 0.5)
    close(moved.abs(), torch.eye(2) / 2)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", ["auto", "dense", "lanczos"])
def test_it_is_close_to_brute_force(name, outputs):
    network, (x, y) = curved(outputs), zoo.rows(100, outputs, (2,))
    assert strength(network, x, y, perturb(network, x, y, ROUTES[name], 0.3), 0.3) > 0.98


@pytest.mark.parametrize(
    ("make", "adversary", "solver"),
    [
        (lambda: Affine().build(4, 1), TRS(), None),
        (lambda: Affine().build(4, 1), TRS(route="dense"), "solve_in_eigenbasis"),
        (lambda: Affine().build(4, 3), TRS(), "solve_lanczos"),
        (lambda: MLP((4,)).build(4, 1), TRS(), "solve_in_eigenbasis"),
        (lambda: MLP((4,)).build(4, 1), TRS(route="lanczos"), "solve_lanczos"),
        (lambda: MLP().build(4, 1), TRS(), "solve_lanczos"),
        (lambda: zoo.shared_activation(1), TRS(), "solve_lanczos"),
        (zoo.plain, TRS(), "solve_lanczos"),
    ],
)
def test_the_route_that_is_taken(make, adversary, solver, monkeypatch):
    called = []
    for name in ("solve_in_eigenbasis", "solve_lanczos"):
        real = getattr(trs, name)
        monkeypatch.setattr(
            trs, name, lambda *given, name=name, real=real, **more: called.append(name) or real(*given, **more)
        )
    perturb(make(), *zoo.rows(4), adversary, 0.1)
    assert called == ([solver] if solver else [])


def test_the_closed_form_is_refused_where_it_is_not_exact():
    for network, loss in [(zoo.plain(), None), (nn.Linear(4, 3), None), (nn.Linear(4, 1), cross_entropy)]:
        with pytest.raises(InputError, match="closed_form"):
            perturb(network, *zoo.rows(4), TRS(route="closed_form"), 0.1, loss=loss)


class LargestTensor(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, operation, types, arguments=(), settings=None):
        result = operation(*arguments, **settings or {})
        for part in result if isinstance(result, tuple) else [result]:
            self.numbers = max(self.numbers, part.numel() if isinstance(part, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize("derivatives", ["auto", "autodiff"])
def test_memory_is_linear_in_the_number_of_inputs(derivatives):
    network, (x, y) = MLP((8,)).build(20_000, 1), zoo.rows(8, shape=(20_000,))
    region = Region(scale={0: 0, 1: 2}, default_scale=0.5)
    with LargestTensor() as largest:
        moved = perturb(network, x, y, TRS(derivatives=derivatives), 1.0, region)
    assert largest.numbers == x.numel()
    assert (zoo.margins(network, moved, y) > zoo.margins(network, x, y)).all()


@pytest.mark.parametrize("norm", [torch.nn.LayerNorm, zoo.batch_norm])
def test_normalised_networks_get_steps_by_each_rows_own_radius(norm):
    network, (x, y) = zoo.plain(1, norm(32), torch.nn.GELU(), inputs=20, width=32).eval(), zoo.rows(200, shape=(20,))
    x, radius = x / 8, torch.tensor([0.5, 0.1]).repeat(100)
    moved, longest = (perturb(network, x, y, adversary, radius) for adversary in (TRS(), PGD(60)))
    gain, most = (zoo.margins(network, rows, y) - zoo.margins(network, x, y) for rows in (moved, longest))
    assert gain.sum() > 0.99 * most.sum()
    torch.testing.assert_close(moved[1::2], perturb(network, x[1::2], y[1::2], TRS(), 0.1))
