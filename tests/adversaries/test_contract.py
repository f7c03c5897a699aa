"""What every adversary promises, on any network, in any region, wherever it is called from."""

import copy
import itertools
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

import pytest
import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, TensorDataset

from lightning_fair.adversaries import PGD, TRS, BlackBox, RandomDirection, perturb, withstands_attack
from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives import SOURCES
from lightning_fair.errors import InputError
from lightning_fair.networks import MLP
from lightning_fair.networks.logits import cross_entropy
from tests.networks import zoo

close = torch.testing.assert_close
ADVERSARIES = {
    **{f"TRS-{source}": TRS(derivatives=source) for source in SOURCES},
    **{f"TRS-dense-{source}": TRS("dense", 1, derivatives=source) for source in SOURCES},
    **{f"PGD-{source}": PGD(2, restarts=1, seed=0, derivatives=source) for source in SOURCES},
    "PGD-fixed": PGD(2, adaptive=False),
    "PGD-head-start": PGD(1, adaptive=False, head_start=True),
    "BlackBox": BlackBox(8, seed=0),
    "RandomDirection": RandomDirection(),
}
DEFAULTS = [ADVERSARIES[name] for name in ("TRS-auto", "TRS-dense-auto", "PGD-auto", "BlackBox", "RandomDirection")]
RADII = torch.tensor([0.2, 0.0, 0.4, 0.1, 0.3, 0.2])


class Shape(NamedTuple):
    basis: Basis | None = None
    radius: torch.Tensor | float = 0.2


REGIONS = {
    "ball": Shape(),
    "scaled_with_a_radius_per_row": Shape(Basis.of(torch.tensor([0.5, 0, 2, 1])), RADII),
    "subspace": Shape(Basis.of(torch.tensor([0, 0, 0.5, 0]), torch.tensor([[0.6, 0, 0, -0.8]]))),
}


@contextmanager
def untouched(network, *tensors):
    def state():
        values = [*tensors, *network.parameters(), *network.buffers(), *(p.grad for p in network.parameters())]
        flags = [
            [part.training for part in network.modules()],
            [tensor.requires_grad for tensor in (*tensors, *network.parameters())],
            [torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")],
        ]
        return [None if tensor is None else tensor.tolist() for tensor in values], flags

    before = state()
    yield
    assert state() == before


def assert_contract(network, x, y, adversary, shape=REGIONS["ball"], tolerance=1e-5):
    with untouched(network, x, y):
        moved = perturb(network, x, y, adversary, shape.radius, shape.basis)
    assert (moved.shape, moved.dtype, moved.requires_grad) == (x.shape, x.dtype, False)

    delta = (moved.double() - x.double()).reshape(len(x), -1)
    axes = torch.eye(delta.shape[1]) if shape.basis is None else shape.basis.push(torch.eye(shape.basis.size))
    z = delta @ axes.double().pinverse()
    close(z @ axes.double(), delta, atol=tolerance, rtol=0)
    assert not delta[:, ~axes.any(0)].any()
    assert (z.norm(dim=1) <= shape.radius + tolerance).all()
    assert delta.any()

    if not isinstance(adversary, RandomDirection):
        others_changed = torch.cat([x[:3], x[3:] * 2 + 1]), torch.cat([y[:3], y[3:] * 0])
        again = perturb(network, *others_changed, adversary, shape.radius, shape.basis)
        close(again[:3], moved[:3], atol=tolerance, rtol=0)
    return moved


class Host(pl.LightningModule):
    """Runs the whole table once, from inside one stage of a Trainer."""

    def __init__(self, stage):
        super().__init__()
        self.stage, self.checked = stage, 0
        self.networks = nn.ModuleList(zoo.NETWORKS[name](1) for name in ("mlp_tanh", "batch_norm_before_mish"))

    def check(self, stage, batch):
        if stage == self.stage and not self.checked:
            for network, name, region in itertools.product(self.networks, ADVERSARIES, REGIONS):
                try:
                    assert_contract(network, *batch, ADVERSARIES[name], REGIONS[region])
                except Exception as error:
                    error.add_note(f"{name} in {region} on {type(network).__name__}")
                    raise
                self.checked += 1

    def training_step(self, batch, index):
        # From the second step, when there are gradients to disturb.
        if index:
            self.check("fit", batch)
        return sum(zoo.true_margin(zoo.run(network, batch[0]), batch[1]).mean() for network in self.networks)

    def validation_step(self, batch):
        self.check("validate", batch)

    def test_step(self, batch):
        self.check("test", batch)

    def predict_step(self, batch):
        self.check("predict", batch)
        return batch[1]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class FromCallback(pl.Callback):
    def on_test_batch_end(self, trainer, module, outputs, batch, index):
        module.check("callback", batch)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("stage", ["fit", "validate", "test", "predict", "callback"])
def test_every_adversary_region_and_source_in_each_stage(stage):
    host = Host(stage)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pl.Trainer(accelerator="cpu", max_epochs=1, callbacks=[FromCallback()], **quiet)
    loader = DataLoader(TensorDataset(*zoo.rows(12)), batch_size=6)
    getattr(trainer, "test" if stage == "callback" else stage)(host, loader)
    assert host.checked == 2 * len(ADVERSARIES) * len(REGIONS)


def scripted(outputs):
    return zoo.changed([], lambda made: made.append(torch.jit.script(zoo.STACKS["batch_norm"](outputs))))[0]


def compiled(network):
    return torch.compile(network, backend="aot_eager")


ANY_NETWORK = zoo.NETWORKS | {
    "transformer": zoo.transformer,
    "scripted": scripted,
    "compiled": lambda n: compiled(zoo.OTHERS["layer_norm_before_mish"](n)),
    "compiled_stack": lambda n: compiled(zoo.plain(n)),
    "compiled_part": lambda n: zoo.plain(n, compiled(nn.Sequential(nn.Linear(6, 6), nn.GELU()))),
    "compiled_in_place": lambda n: zoo.changed(zoo.plain(n, nn.GELU()), lambda net: net.compile(backend="aot_eager")),
    "all_frozen": lambda n: zoo.plain(n, nn.ELU()).requires_grad_(False),
}


@pytest.mark.parametrize("name", ANY_NETWORK)
def test_any_network(name):
    for outputs, inference in [(1, False), (3, True)]:
        network = ANY_NETWORK[name](outputs)
        # Mixed modes, which a plain `train()` afterwards would not restore.
        [*network.modules()][-1].eval()
        with torch.inference_mode(inference):
            x, y = zoo.rows(6, outputs)
            found = [assert_contract(network, x, y, adversary) for adversary in DEFAULTS]
        with torch.compiler.set_stance("force_eager"):
            clean, *attacked, _ = (zoo.margins(network.eval(), rows, y) for rows in (x, *found))
        assert all((margin > clean - 1e-6).all() and margin.sum() > clean.sum() for margin in attacked)


@pytest.mark.parametrize("shape", [(), (2, 5), (2, 4, 3), (1, 3, 2, 2)], ids=str)
def test_inputs_of_any_shape(shape):
    first = [nn.Unflatten(0, (-1, 1))]
    if shape:
        first = [getattr(nn, f"Conv{len(shape) - 1}d")(shape[0], 2, 2), nn.Tanh(), nn.Flatten()]
    x, y = zoo.rows(6, shape=shape)
    network = nn.Sequential(*first, nn.Linear(nn.Sequential(*first)(x).shape[1], 1))
    region = Shape(Basis.of(torch.rand(x[0].numel()) + 0.5), RADII)
    for adversary in DEFAULTS:
        assert_contract(network, x, y, adversary, region)


@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("name", ["affine", "mlp_softplus", "layer_norm", "layer_norm_before_mish"])
def test_other_precisions(name, adversary):
    adversary, region = ADVERSARIES[adversary], REGIONS["subspace"]
    network, (x, y) = zoo.NETWORKS[name](3), zoo.rows(6, 3)
    torch.manual_seed(1)
    expected = perturb(network, x, y, adversary, region.radius, region.basis)
    with torch.autocast("cpu", torch.bfloat16):
        torch.manual_seed(1)
        assert torch.equal(perturb(network, x, y, adversary, region.radius, region.basis), expected)
        # An earlier layer under autocast hands on bfloat16 rows.
        moved = perturb(network, x.bfloat16(), y, adversary, region.radius, region.basis)
        assert 0 < (moved - x.bfloat16()).norm(dim=1).max() <= 0.2001
        assert zoo.run(network, moved).requires_grad
    assert_contract(network.double(), x.double(), y, adversary, Shape(), tolerance=1e-12)
    assert_contract(network.bfloat16(), (x / 4).bfloat16(), y, adversary, region, tolerance=0.01)


@pytest.mark.parametrize("name", [name for name in ADVERSARIES if name != "RandomDirection"])
def test_a_row_is_moved_alike_alone_and_beside_a_nan_row(name):
    network, (x, y) = zoo.quik().double(), zoo.rows(3, dtype=torch.float64)
    x[1, 0] = torch.nan
    close(perturb(network, x, y, ADVERSARIES[name], 0.3)[:1], perturb(network, x[:1], y[:1], ADVERSARIES[name], 0.3))


def test_inside_a_compiled_step():
    network, (x, y) = zoo.OTHERS["layer_norm_before_mish"](1), zoo.rows(6)

    def step(x):
        return network(perturb(network, x * 2, y, TRS(), 0.2))

    close(compiled(step)(x), step(x))


def test_no_rows_or_no_adversary_change_nothing():
    network, (x, y) = zoo.plain(), zoo.rows(3)
    assert perturb(network, x[:0], y[:0], TRS(), 0.1).shape == (0, 4)
    moved = perturb(network, x.requires_grad_(), y, None, 0.1)
    assert torch.equal(moved, x)
    assert not moved.requires_grad


X, Y = torch.zeros(6, 4), torch.zeros(6)


@pytest.mark.parametrize(
    ("network", "x", "y", "loss", "cause"),
    [
        (nn.Sequential(nn.Dropout(), nn.Unflatten(1, (2, 2))), X, Y, None, r"shape \[6, 2, 2\]"),
        (nn.Linear(4, 1), X, Y + 2, None, "labels run from 2 to 2"),
        (nn.Linear(4, 3), X, Y - 1, cross_entropy, "labels run from -1"),
        (nn.Linear(4, 1), X, Y[:, None], None, r"labels have shape \[6, 1\]"),
        (nn.Linear(5, 1), X, Y, None, "takes 5 inputs"),
        (nn.Linear(4, 1), X.double(), Y, None, "rows are torch.float64 and the network's weights torch.float32"),
        (nn.Linear(4, 1), X, Y + 0.9, None, "labels must be whole numbers"),
        (nn.Linear(4, 1), X.long(), Y, None, "floating point"),
        (nn.Linear(4, 1), X, Y, lambda *row: cross_entropy(*row).mean(), "one loss per row"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_network_as_it_was(network, x, y, loss, cause):
    with untouched(network), pytest.raises(InputError, match=cause):
        perturb(network, x, y, TRS(), 0.1, loss=loss)


class HostReads(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), settings=None):
        self.count += operation.overloadpacket in (torch.ops.aten._local_scalar_dense, torch.ops.aten.nonzero)
        return operation(*arguments, **settings or {})


@pytest.mark.parametrize("name", ["affine", "Tanh", "layer_norm", "layer_norm_before_mish"])
def test_no_value_is_read_on_the_host_off_the_dense_route(name):
    # Meta tensors have no values, so any read would raise.
    network = zoo.NETWORKS[name](3).to("meta")
    x, y, radii = (part.to("meta") for part in (*zoo.rows(6, 3), RADII))
    for adversary in (TRS(), PGD(2, restarts=1), BlackBox(8), RandomDirection()):
        assert perturb(network, x, y, adversary, radii, REGIONS["subspace"].basis).is_meta


def test_the_dense_route_reads_a_few_values_however_many_rows_and_steps():
    for count, steps in [(2, 0), (500, 20)]:
        network, batch = zoo.quik(), zoo.rows(count)
        with HostReads() as reads:
            perturb(network, *batch, TRS("dense", steps), 0.2)
        # Two to check the labels, and one after each block of Newton steps.
        assert 0 < reads.count <= 4


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("make", [lambda: MLP((5, 3)).build(4, 3), lambda: zoo.Recurrent(3)], ids=["mlp", "gru"])
def test_a_gpu_gives_the_answers_of_the_cpu(make):
    network, (x, y) = make().double(), zoo.rows(6, 3, dtype=torch.float64)
    on_gpu, basis = (copy.deepcopy(network).cuda(), x.cuda(), y.cuda()), REGIONS["subspace"].basis
    for adversary in DEFAULTS[:-1]:
        close(perturb(*on_gpu, adversary, RADII, basis).cpu(), perturb(network, x, y, adversary, RADII, basis))
    assert torch.equal(withstands_attack(*on_gpu, 0.2).cpu(), withstands_attack(network, x, y, 0.2))


class Overshoots:
    def attack(self, objective, radius):
        return objective.zeros() + 5


@pytest.mark.parametrize(
    "kind",
    [type("Subclass", (PGD,), {"attack": Overshoots.attack}), type("Mixed", (Overshoots, PGD), {})],
    ids=["subclass", "mixin"],
)
def test_an_attack_that_replaces_a_built_in_one_is_projected(kind):
    moved = perturb(nn.Linear(3, 1), torch.zeros(4, 3), torch.tensor([0, 1, 0, 1]), kind(), 0.1)
    close(moved.norm(dim=1), torch.full([4], 0.1))


def test_importing_the_adversaries_loads_no_compiler_and_no_scientific_stack():
    code = "import sys, lightning_fair.adversaries; print({'torch._dynamo', 'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
