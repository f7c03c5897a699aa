"""Every source of derivatives against torch.func."""

import copy
import pickle

import pytest
import torch
from torch import nn

from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives import SOURCES, open_objective
from lightning_fair.adversaries.derivatives.autodiff import AutodiffObjective
from lightning_fair.adversaries.derivatives.chain import ChainObjective
from lightning_fair.adversaries.derivatives.embedded import EmbeddedChainObjective
from lightning_fair.adversaries.derivatives.hessquik import HessQuikObjective
from lightning_fair.networks import MLP
from lightning_fair.networks.logits import cross_entropy
from lightning_fair.networks.stack import Stack
from tests.networks import zoo

close = torch.testing.assert_close
DIRECTION = torch.tensor([[0.6, 0.0, 0.0, -0.8]], dtype=torch.float64)
SCALES = torch.tensor([0.5, 0, 2, 1], dtype=torch.float64)
#: Each basis, and its matrix written out.
REGIONS = {
    "free": (Basis(4), torch.eye(4, dtype=torch.float64)),
    "scaled": (Basis.of(SCALES), SCALES.diag()[:, [0, 2, 3]]),
    "subspace": (Basis.of(SCALES * 0, DIRECTION), DIRECTION.T),
    "both": (Basis.of(SCALES, DIRECTION), torch.cat([SCALES.diag()[:, [0, 2, 3]], DIRECTION.T], dim=1)),
}


def focal(logits, y):
    loss = cross_entropy(logits, y)
    return loss * torch.expm1(-loss).square()


def oracle(network, x, y, matrix, z, loss=None):
    """The value and gradient at `z`, and the Hessian there."""

    def total(z):
        logits = zoo.run(network, x + z @ matrix.T)
        values = zoo.true_margin(logits, y) if loss is None else loss(logits.squeeze(1), y)
        return values.sum(), values

    gradient, value = torch.func.grad(total, has_aux=True)(z)
    hessian = torch.func.jacrev(lambda z: torch.func.grad(total, has_aux=True)(z)[0].sum(0))(z)
    return value.detach(), gradient.detach(), hessian.transpose(0, 1).detach()


def check(network, outputs, region="both", count=4, loss=None):
    """Compare each source with the oracle, and return the kind of objective that each gave."""
    basis, matrix = REGIONS[region]
    x, y = zoo.rows(count, outputs, dtype=torch.float64)
    z = torch.randn(count, basis.size, dtype=torch.float64) / 3
    network.double().eval()
    clean, moved = (oracle(network, x, y, matrix, at, loss) for at in (z * 0, z))
    # In training mode, which the objective must leave by itself.
    network.train()
    kinds = {}
    for source in SOURCES:
        with open_objective(network, x, y, basis, loss, source) as objective:
            kinds[source] = type(objective)
            for at, expected in [(None, clean), (z, moved)]:
                close(objective.value(at), expected[0])
                close(objective.gradient(at), expected[1])
                close(objective.value_and_gradient(at), expected[:2])
            close(objective.dense(), clean)
            value, gradient, product = objective.expand()
            close((value, gradient), clean[:2])
            close(z * 0 if product is None else product(z), (clean[2] @ z[:, :, None])[:, :, 0])
    return kinds


@pytest.mark.parametrize("outputs", [1, 2, 4])
@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_derivatives_of_any_network(name, outputs):
    kinds = check(zoo.NETWORKS[name](outputs), outputs)
    written_out = dict.fromkeys(
        [*zoo.STACKS, "resnet", "fully_connected", "nested", "residual_last"], ChainObjective
    ) | {"embedded": EmbeddedChainObjective}
    assert kinds["auto"] is written_out.get(name, AutodiffObjective)
    if name == "quadratic_last" and outputs > 1:
        assert kinds["hessquik"] is AutodiffObjective
    elif name in zoo.HESSQUIK or name.startswith("mlp"):
        assert kinds["hessquik"] is HessQuikObjective


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("region", ["free", "scaled", "subspace"])
@pytest.mark.parametrize("name", ["affine", "mlp_tanh"])
def test_derivatives_in_each_region(name, region, outputs):
    check(zoo.NETWORKS[name](outputs), outputs, region)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(
    "name", ["affine", "mlp_softplus", "resnet", "quadratic_last", "squeezed", "batch_norm", "batch_norm_before_mish"]
)
def test_a_batch_of_one_row(name, outputs):
    check(zoo.NETWORKS[name](outputs), outputs, count=1)


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize("name", ["affine", "mlp_sigmoid", "ReLU"])
def test_a_loss_of_ones_own_is_taken_as_it_is(name, outputs):
    check(zoo.NETWORKS[name](outputs), outputs, loss=focal)


def test_a_hook_on_all_modules_is_honoured():
    with nn.modules.module.register_module_forward_hook(zoo.bend_output):
        check(zoo.quik(), 1)


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize(
    "name",
    ["affine", "mlp_softplus", "two_linear_layers", "linear_without_bias", "resnet", "batch_norm_first_and_last"],
)
def test_a_stack_has_the_derivatives_of_its_members(name, outputs):
    members = [zoo.NETWORKS[name](outputs).double().eval() for _ in range(3)]
    basis, matrix = REGIONS["both"]
    x, y = zoo.rows(6, outputs, dtype=torch.float64)
    at = torch.zeros(2, 4, dtype=torch.float64)
    expected = [oracle(*block, matrix, at) for block in zip(members, x.chunk(3), y.chunk(3), strict=True)]
    for source in SOURCES:
        with open_objective(Stack(members), x, y, basis, source=source) as objective:
            close(objective.dense(), tuple(map(torch.cat, zip(*expected, strict=True))))


def test_a_hook_on_a_stack_is_honoured():
    stack = Stack([zoo.plain(), zoo.plain()])
    stack.register_forward_hook(zoo.bend_output)
    x, y = zoo.rows(4)
    with open_objective(stack, x, y, Basis(4)) as objective:
        close(objective.value(), zoo.margins(stack, x, y))


@pytest.mark.parametrize("copies", [None, 2])
@pytest.mark.parametrize("outputs", [1, 3])
def test_narrowing_keeps_lengths_values_and_derivatives(outputs, copies):
    members = [zoo.plain(outputs, inputs=30, width=4).double() for _ in range(2)]
    x, y = zoo.rows(6, outputs, (30,), torch.float64)
    basis = Basis.of(torch.rand(30, dtype=torch.float64))
    with open_objective(Stack(members) if copies else members[0], x, y, basis) as objective:
        narrow, widen = objective.narrowed(passes=5)
        assert narrow.size == 4
        z = narrow.zeros().normal_()
        close(widen(z).norm(dim=1), z.norm(dim=1))
        close(narrow.value(z), objective.value(widen(z)))
        close(widen(narrow.gradient(z)), objective.gradient(widen(z)))
        close(widen(narrow.expand().hessian_product(z)), objective.expand().hessian_product(widen(z)))


def test_the_float32_form_of_tanh_agrees_with_autodiff():
    network, (x, y) = zoo.plain(), zoo.rows(50)
    found = []
    for source in ("auto", "autodiff"):
        with open_objective(network, x * torch.logspace(-3, 3, 50)[:, None], y, Basis(4), source=source) as objective:
            found.append(objective.dense())
    close(*found)


def test_fused_attention_gets_its_curvature_from_differences():
    network = zoo.transformer(1).double().eval()
    x, y = zoo.rows(3, dtype=torch.float64)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        expected = oracle(network, x, y, REGIONS["free"][1], x * 0)
    with open_objective(network, x, y, Basis(4)) as objective:
        close(objective.dense(), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("hidden", "loss"), [((), cross_entropy), ((6, 6), cross_entropy), ((6, 6), None)])
def test_the_quadratic_models_error_shrinks_with_the_cube_of_the_radius(hidden, loss, source):
    x, y = zoo.rows(100, dtype=torch.float64)
    direction = nn.functional.normalize(torch.randn_like(x))
    errors = []
    with open_objective(MLP(hidden).build(4, 1).double(), x, y, Basis(4), loss, source) as objective:
        value, gradient, product = objective.expand()
        for radius in (0.1, 0.01, 0.001):
            z = direction * radius
            errors.append((objective.value(z) - value - (z * (gradient + product(z) / 2)).sum(1)).abs().mean())
    assert (-torch.stack(errors).log10().diff()).tolist() == pytest.approx([3, 3], abs=0.05)


@pytest.mark.parametrize("source", SOURCES)
def test_second_derivatives_survive_inference_mode(source):
    network, (x, y) = zoo.quik().double(), zoo.rows(3, dtype=torch.float64)
    expected = oracle(network, x, y, REGIONS["free"][1], x * 0)
    with torch.inference_mode(), open_objective(network, x.clone(), y.clone(), Basis(4), source=source) as objective:
        close(objective.dense(), expected)


@pytest.mark.parametrize("name", ["mlp_tanh", "resnet", "quadratic_last"])
def test_hessquik_keeps_no_rows_afterwards(name):
    network = zoo.NETWORKS[name](1)
    size = len(pickle.dumps(network))
    with open_objective(network, *zoo.rows(500), Basis(4), source="hessquik") as objective:
        objective.dense()
    assert len(pickle.dumps(copy.deepcopy(network))) < size + 500
