import numpy as np
import pytest
import torch
from scipy import optimize
from torch import nn

from lightning_fair.adversaries import is_exact_for, radius_ceiling, withstands_attack
from lightning_fair.adversaries.regions import Region
from lightning_fair.errors import InputError
from lightning_fair.networks import Affine
from tests.adversaries.brute_force import curved, logits_on_disc
from tests.networks import zoo


def decisions(logits, threshold=0.0):
    if logits.shape[-1] > 2:
        return logits.argmax(-1)
    lead = logits[..., 0] if logits.shape[-1] == 1 else logits[..., 1] - logits[..., 0]
    return (lead > torch.as_tensor(threshold).reshape(-1, 1)).long()


def labelled(network, count):
    """Rows, of which the network gets nine in ten right."""
    x = torch.randn(count, 2)
    y = decisions(zoo.run(network, x)[:, None])[:, 0]
    y[::10] = (y[::10] == 0).long()
    return x, y


@pytest.mark.parametrize("outputs", [1, 2, 5])
@pytest.mark.parametrize("scales", [(1.0, 1.0), (2.0, 0.5), (0.0, 1.0)], ids=str)
@pytest.mark.parametrize("per_row", [False, True])
def test_affine_models_are_judged_exactly(outputs, scales, per_row):
    network = Affine().build(2, outputs)
    x, y = labelled(network, 300)
    radius, threshold = (torch.rand(300), torch.randn(300) / 5) if per_row else (0.5, 0.1)
    logits = logits_on_disc(network, x, radius, scales, rings=2, spokes=1000)
    expected = (decisions(logits, threshold) == y[:, None]).all(1)
    assert 0 < expected.sum() < 270
    assert torch.equal(withstands_attack(network, x, y, radius, Region(scale=scales), threshold), expected)


@pytest.mark.parametrize("outputs", [1, 2, 5])
@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU])
def test_curved_networks_are_close_to_brute_force_for_any_batching(activation, outputs):
    network = curved(outputs, activation)
    x, y = labelled(network, 200)
    expected = (decisions(logits_on_disc(network, x, 0.5), 0.1) == y[:, None]).all(1)
    found = withstands_attack(network, x, y, 0.5, threshold=0.1)
    assert 0 < expected.sum() < 180
    assert (found != expected).sum() <= 2
    batches = zip(x.split([1, 60, 139]), y.split([1, 60, 139]), strict=True)
    assert torch.equal(torch.cat([withstands_attack(network, *batch, 0.5, threshold=0.1) for batch in batches]), found)


@pytest.mark.parametrize("name", ["affine", "Tanh", "changes_its_input"])
def test_at_radius_zero_it_is_accuracy_and_the_rows_are_left_alone(name):
    network, (x, y) = zoo.NETWORKS[name](3), zoo.rows(30, 3)
    copy = x.clone()
    assert torch.equal(withstands_attack(network, x, y, 0), zoo.run(network, copy).argmax(1) == y)
    assert torch.equal(x, copy)
    assert withstands_attack(network, x[:0], y[:0], 0.1).shape == (0,)


@pytest.mark.parametrize("mask", [torch.detach, torch.sign])
def test_a_network_that_hides_its_gradient_is_still_attacked(mask):
    network = zoo.Apply(lambda x: mask(x[:, 0]))
    x = torch.tensor([[0.1, 0], [0.9, 0], [-0.1, 0]])
    assert withstands_attack(network, x, torch.tensor([1, 1, 0]), 0.3).tolist() == [False, True, False]


@pytest.mark.parametrize("outputs", [1, 3])
def test_bfloat16_weights(outputs):
    network = Affine().build(2, outputs).bfloat16()
    x, y = labelled(Affine().build(2, outputs), 200)
    found = withstands_attack(network, x.bfloat16(), y, 0.3)
    assert (found != withstands_attack(network.float(), x.bfloat16().float(), y, 0.3)).sum() <= 3


def test_only_affine_networks_are_called_exact():
    exact = {name for name, make in zoo.NETWORKS.items() if is_exact_for(make(1))}
    one_layer = {"affine", "linear_without_bias"}
    assert exact == one_layer | {
        "two_linear_layers",
        "hessquik_default_activations",
        "batch_norm_and_affine",
    }
    assert is_exact_for(torch.compile(nn.Linear(4, 1), backend="aot_eager"))


@pytest.mark.parametrize("y", [torch.tensor([0, 1, 2]), torch.zeros(3, 1)])
def test_labels_that_do_not_fit_are_refused(y):
    with pytest.raises(InputError, match="labels"):
        withstands_attack(nn.Linear(4, 1), torch.zeros(3, 4), y, 0.1)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_best_robust_model_turns_constant_at_the_ceiling(weighted):
    y = (torch.arange(200) % 4 == 0).long()
    x = torch.randn(200, 2) + y[:, None] * torch.tensor([1.0, 0.5])
    weights = (x[:, 0].exp() if weighted else torch.ones(200)).double()
    ceiling = radius_ceiling(x, y, weights)
    rows, sign = x.double().numpy(), 1 - 2 * y.numpy()

    def best_slope(radius):
        def loss(model):
            margin = sign * (rows @ model[:2] + model[2]) + radius * np.linalg.norm(model[:2])
            return np.average(np.logaddexp(0, margin), weights=weights.numpy())

        found = optimize.minimize(loss, [1, 1, 0], method="Powell", options={"xtol": 1e-9, "ftol": 1e-14})
        return np.linalg.norm(found.x[:2])

    assert best_slope(0.97 * ceiling) > 0.01
    assert best_slope(1.03 * ceiling) < 1e-4
