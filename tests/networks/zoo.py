"""Networks of every kind that an attack must handle. Each takes 4 inputs, and a number of outputs."""

import warnings

import pytest
import torch
from hessQuik import activations as act
from hessQuik.layers import quadraticLayer, resnetLayer, singleLayer
from hessQuik.networks import NN, fullyConnectedNN, resnetNN
from torch import nn
from torch.nn.utils import parametrizations, prune

from lightning_fair.networks import MLP, Affine, EmbeddedMLP, ResNet


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plain(outputs=1, *middle, inputs=4, width=6):
    return nn.Sequential(nn.Linear(inputs, width), *(middle or [nn.Tanh()]), nn.Linear(width, outputs))


def layer(inputs, outputs, activation=act.identityActivation, **settings):
    return singleLayer(inputs, outputs, act=activation(), **settings)


def quik(outputs=1, activation=act.tanhActivation):
    return NN(layer(4, 3, activation), layer(3, outputs))


def changed(network, change):
    with warnings.catch_warnings():
        # Old weight_norm and TorchScript are deprecated, but people's networks still use them.
        warnings.simplefilter("ignore")
        change(network)
    return network


def bend_output(module, inputs, output):
    return (output[0].sin(), *output[1:]) if isinstance(output, tuple) else output.sin()


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class BentLinear(nn.Linear):
    def forward(self, x):
        return super().forward(x).sin()


class BentSequential(nn.Sequential):
    def forward(self, x):
        return super().forward(x.sin())


class BentCall(nn.Sequential):
    def __call__(self, x):
        return super().__call__(x.sin())


class BentNN(NN):
    def forward(self, x, **settings):
        return super().forward(x.sin(), **settings)


class BentTanh(act.tanhActivation):
    def forward(self, x, **settings):
        return super().forward(2 * x, **settings)


class Recurrent(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.cell, self.head = nn.GRU(2, 5, batch_first=True), nn.Linear(5, outputs)

    def forward(self, x):
        return self.head(self.cell(x.reshape(-1, 2, 2))[0][:, -1])


def transformer(outputs):
    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True, activation="gelu")
    return nn.Sequential(nn.Linear(4, 12), nn.Unflatten(1, (3, 4)), encoder, nn.Flatten(), nn.Linear(12, outputs))


def shared_layer(outputs):
    twice, tanh = nn.Linear(6, 6), nn.Tanh()
    return plain(outputs, tanh, twice, tanh, twice, tanh)


def tied_weights(outputs):
    network = plain(outputs, nn.Tanh(), nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 6), nn.Tanh())
    network[4].weight = network[2].weight
    return network


def shared_activation(outputs):
    tanh = act.tanhActivation()
    return NN(singleLayer(4, 3, act=tanh), singleLayer(3, 3, act=tanh), layer(3, outputs))


def quadratic_last(outputs):
    """A quadratic layer has one output, so for more another layer must follow it."""
    head = [layer(1, outputs)] if outputs > 1 else []
    return NN(layer(4, 3, act.tanhActivation), quadraticLayer(3, 2), *head)


def batch_norm(width, **settings):
    return unlike_new(nn.BatchNorm1d(width, **settings))


def unlike_new(norm):
    """With the statistics and weights of one that has trained, since a new one does nothing."""
    for values in norm.state_dict().values():
        if values.is_floating_point():
            values.uniform_(0.5, 2)
    return norm


def hook_on(index):
    return lambda network: network[index].register_forward_hook(bend_output)


#: Plain stacks of dense layers, whose derivatives are written out.
STACKS = {
    "affine": lambda n: Affine().build(4, n),
    "linear_without_bias": lambda n: nn.Linear(4, n, bias=False),
    "two_linear_layers": lambda n: plain(n, nn.Identity()),
    **{f"mlp_{name}": lambda n, a=name: MLP((5, 3), a).build(4, n) for name in ("tanh", "softplus", "sigmoid")},
    **{kind.__name__: lambda n, k=kind: plain(n, k()) for kind in (nn.Tanh, nn.Sigmoid, nn.Softplus, nn.ReLU)},
    **{kind.__name__: lambda n, k=kind: plain(n, k(), nn.Linear(6, 6), k()) for kind in (nn.ELU, nn.GELU, nn.SiLU)},
    "leaky_relu_then_tanh": lambda n: plain(n, nn.LeakyReLU(0.2, inplace=True), nn.Linear(6, 6), nn.Tanh()),
    "tanh_then_gelu": lambda n: plain(n, nn.Tanh(), nn.Linear(6, 6), nn.GELU()),
    "batch_norm": lambda n: plain(n, batch_norm(6), nn.GELU(), nn.Dropout()),
    "batch_norm_after_tanh": lambda n: plain(n, nn.Tanh(), batch_norm(6), batch_norm(6, affine=False)),
    "batch_norm_first_and_last": lambda n: nn.Sequential(batch_norm(4), plain(n), batch_norm(n)),
    "batch_norm_and_affine": lambda n: nn.Sequential(batch_norm(4), nn.Linear(4, n)),
    "relu_in_place_and_dropout": lambda n: plain(n, nn.ReLU(inplace=True), nn.Dropout()),
    "relu_then_tanh": lambda n: plain(n, nn.ReLU(), nn.Linear(6, 6), nn.Tanh()),
    "tanh_then_relu": lambda n: plain(n, nn.Tanh(), nn.Sequential(nn.Linear(6, 6), nn.ReLU())),
    "one_hidden_unit": lambda n: plain(n, width=1),
    "frozen_layer": lambda n: changed(plain(n), lambda network: network[0].requires_grad_(False)),
    "batch_norm_between_activations": lambda n: plain(n, nn.Tanh(), batch_norm(6), nn.Tanh()),
    "two_activations": lambda n: plain(n, nn.Tanh(), nn.Sigmoid()),
    "activation_last": lambda n: plain(n).append(nn.Tanh()),
    "changes_its_input": lambda n: nn.Sequential(nn.LeakyReLU(0.5, inplace=True), plain(n)),
    "layer_norm": lambda n: plain(n, unlike_new(nn.LayerNorm(6)), nn.SiLU()),
    "layer_norm_after_tanh": lambda n: plain(n, nn.Tanh(), unlike_new(nn.LayerNorm(6, bias=False))),
    "shared_layer": shared_layer,
    "tied_weights": tied_weights,
    "hessquik_shared_activation": shared_activation,
    "hessquik_default_activations": lambda n: NN(singleLayer(4, 3), singleLayer(3, n, bias=False)),
}
#: Those that hessQuik differentiates rightly, beyond the plain stacks.
HESSQUIK = {
    "resnet": lambda n: ResNet(3, 2).build(4, n),
    "fully_connected": lambda n: fullyConnectedNN([4, 3, n]),
    "nested": lambda n: NN(resnetNN(4, 2, h=0.3), layer(4, n)),
    "residual_last": lambda n: NN(layer(4, n, act.tanhActivation), resnetLayer(n, act=act.tanhActivation())),
    "anti_tanh": lambda n: quik(n, act.antiTanhActivation),
    "quadratic_activation": lambda n: quik(n, act.quadraticActivation),
    "sharp_softplus": lambda n: quik(n, lambda: act.softplusActivation(beta=3)),
    "quadratic_last": quadratic_last,
}
#: They have the layers of a plain stack, and compute something else.
LOOKALIKES = {
    "linear_subclass": lambda n: nn.Sequential(BentLinear(4, n)),
    "sequential_subclass": lambda n: BentSequential(*plain(n)),
    "own_call": lambda n: BentCall(*plain(n)),
    "own_forward": lambda n: changed(plain(n), lambda network: setattr(network[1], "forward", torch.sin)),
    "hook": lambda n: changed(plain(n), hook_on(0)),
    "pre_hook": lambda n: changed(plain(n), lambda net: net.register_forward_pre_hook(lambda _, x: x[0].sin())),
    "parametrised": lambda n: changed(plain(n), lambda network: parametrizations.weight_norm(network[0])),
    "spectral_norm": lambda n: changed(plain(n), lambda network: parametrizations.spectral_norm(network[0])),
    "weight_norm": lambda n: changed(plain(n), lambda network: nn.utils.weight_norm(network[0])),
    "pruned": lambda n: changed(plain(n), lambda network: prune.l1_unstructured(network[0], "weight", 0.3)),
    "softplus_beta": lambda n: plain(n, nn.Softplus(beta=3)),
    "elu_alpha": lambda n: plain(n, nn.ELU(0.5)),
    "gelu_by_tanh": lambda n: plain(n, nn.GELU("tanh")),
    "hessquik_hook": lambda n: changed(quik(n), hook_on(0)),
    "hessquik_subclass_inside": lambda n: NN(layer(4, 4, act.tanhActivation), BentNN(*quik(n))),
    "hessquik_activation_subclass": lambda n: quik(n, BentTanh),
}
OTHERS = {
    "embedded": lambda n: EmbeddedMLP(hidden=(6,), dropout=0.2).build(4, n),
    "batch_norm_before_mish": lambda n: plain(n, batch_norm(6), nn.Mish(), nn.Dropout()),
    "layer_norm_before_mish": lambda n: plain(n, nn.LayerNorm(6), nn.Mish()),
    "changes_its_input_then_mish": lambda n: nn.Sequential(nn.LeakyReLU(0.5, inplace=True), plain(n, nn.Mish())),
    "squeezed": lambda n: plain(n).append(Apply(torch.squeeze)),
    "gru": Recurrent,
}
NETWORKS = STACKS | HESSQUIK | LOOKALIKES | OTHERS


def rows(count, outputs=1, shape=(4,), dtype=torch.float32):
    return torch.randn(count, *shape, dtype=dtype), torch.arange(count) % max(outputs, 2)


def run(network, x):
    """Logits as `[B, outputs]`, without the package's help."""
    output = network(x.clone())
    return (output[0] if isinstance(output, tuple) else output).reshape(len(x), -1)


def true_margin(logits, y):
    """The log-odds against the true class."""
    if logits.shape[1] == 1:
        logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
    is_true = torch.arange(logits.shape[1]) == y[:, None]
    return logits.masked_fill(is_true, -torch.inf).logsumexp(1) - (logits * is_true).sum(1)


def margins(network, x, y):
    with torch.no_grad():
        return true_margin(run(network, x), y)
