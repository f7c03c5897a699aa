"""The Trainer's own options, with every adversary and with a constraint."""

import copy
from functools import partial

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from lightning_fair import RobustModule
from lightning_fair.adversaries import PGD, TRS, BlackBox, RandomDirection
from lightning_fair.callbacks import EpochTimer, FairnessReport
from lightning_fair.constraints import GapConstraint
from lightning_fair.networks import MLP
from tests.training.cases import loader, rows, saved, small_network, table, trainer, weights

each_adversary = pytest.mark.parametrize(
    "adversary", [TRS(), PGD(steps=2), RandomDirection(), BlackBox(queries=4)], ids=lambda one: type(one).__name__
)


def fitted(adversary, **options):
    torch.manual_seed(0)
    model = RobustModule(MLP([8]), adversary, constraint=GapConstraint(limit=0.3), lr=0.05)
    report, data = FairnessReport(save=False, verbose=False), table()
    saved(model, data, callbacks=[report, EpochTimer()], **{"max_epochs": 4} | options)
    assert report.record["gaps"]["independence"]["value"] <= 0.3
    assert report.record["accuracy"] > 0.7
    return model, data


@each_adversary
@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
def test_other_precisions_with_clipping_and_accumulation(adversary, precision):
    model, data = fitted(adversary, precision=precision, gradient_clip_val=0.5, accumulate_grad_batches=2)
    loaded = RobustModule.load_from_checkpoint("model.ckpt")
    assert loaded.dtype == (torch.float64 if precision == "64-true" else torch.float32)
    assert torch.equal(weights(loaded), weights(model))
    here, there = (trainer(precision=precision).test(one, data, verbose=False) for one in (model, loaded))
    assert here == there


@pytest.mark.parametrize("adversary", [TRS(), PGD(steps=3)])
def test_accumulated_halves_equal_whole_batches(adversary):
    networks = [small_network()]
    networks.append(copy.deepcopy(networks[0]))
    for network, parts in zip(networks, (1, 2), strict=True):
        model = RobustModule(network, adversary, radius=0.3, optimizer=torch.optim.SGD, lr=0.5)
        trainer(accumulate_grad_batches=parts).fit(model, loader(rows(), 40 // parts))
    torch.testing.assert_close(*map(weights, networks), atol=1e-5, rtol=0)


def test_clipping_bounds_the_step():
    model = RobustModule(small_network(), optimizer=torch.optim.SGD, lr=1.0)
    before = weights(model)
    trainer(1, gradient_clip_val=0.01).fit(model, loader(rows(40)))
    assert (weights(model) - before).norm().item() == pytest.approx(0.01, rel=1e-3)


@each_adversary
@pytest.mark.parametrize("whole_model", [False, True], ids=["network", "model"])
def test_compiling_changes_nothing_and_is_not_repeated_every_step(adversary, whole_model):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled, results = partial(torch.compile, backend=counter), []
    for compiles in (False, True):
        torch.manual_seed(0)
        network, report = small_network(), FairnessReport(save=False, verbose=False)
        network = compiled(network) if compiles and not whole_model else network
        model = RobustModule(network, adversary, constraint=GapConstraint(limit=0.3), warmup_epochs=1, lr=0.05)
        given = compiled(model) if compiles and whole_model else model
        trainer(callbacks=[report]).fit(given, loader(rows(480)), loader(rows(80, seed=1)))
        results.append((weights(model), report.record["accuracy"]))
    assert 0 < counter.frame_count < 12
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@each_adversary
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_a_model_from_a_gpu_gives_the_same_figures_on_a_cpu(adversary, precision):
    model, data = fitted(adversary, accelerator="cuda", precision=precision)
    (on_gpu,) = trainer(accelerator="cuda").test(model, data, verbose=False)
    (on_cpu,) = trainer().test(RobustModule.load_from_checkpoint("model.ckpt"), data, verbose=False)
    assert on_gpu["test/loss"] == pytest.approx(on_cpu["test/loss"], rel=1e-4)
    assert 0 < model.history[-1]["time/adversary_share"] < 1
