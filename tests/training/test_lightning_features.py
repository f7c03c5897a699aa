"""Lightning's own callbacks, tools and kinds of batch, with built-in networks and under limits."""

from functools import partial

import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import (
    EMAWeightAveraging,
    ModelCheckpoint,
    ModelPruning,
    StochasticWeightAveraging,
    WeightAveraging,
)
from pytorch_lightning.tuner import Tuner
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.utils.data import DataLoader

from lightning_fair import InputError, Model, RobustModule
from lightning_fair.adversaries import PGD
from lightning_fair.callbacks import FairnessReport
from lightning_fair.constraints import GapConstraint
from lightning_fair.networks import MLP, Affine, EmbeddedMLP
from tests.training.cases import loader, people, rows, rule_of, saved, table, trainer, weights

LIMIT = GapConstraint(limit=0.1)
each_network = pytest.mark.parametrize("network", [Affine(), EmbeddedMLP([4])], ids=["affine", "ensemble"])


class EachStep(Callback):
    def __init__(self):
        self.weights = []

    def on_train_batch_end(self, trainer, module, *_):
        self.weights.append(weights(module))


@each_network
@pytest.mark.parametrize("kind", ["mean", "ema", "swa"])
def test_weight_averaging_gives_the_model_its_checkpoint_and_its_rule(network, kind):
    make = {
        "mean": WeightAveraging,
        "ema": partial(EMAWeightAveraging, decay=0.9),
        "swa": partial(StochasticWeightAveraging, 0.01, 1),
    }
    module, steps, report = (
        RobustModule(network, constraint=LIMIT),
        EachStep(),
        FairnessReport(save=False, verbose=False),
    )
    path = saved(module, table(), max_epochs=3, callbacks=[report, steps, make[kind]()])
    assert not torch.allclose(weights(module), steps.weights[-1], atol=1e-3)
    if kind == "mean":
        torch.testing.assert_close(weights(module), torch.stack(steps.weights).mean(0), atol=1e-4, rtol=0)
    loaded = RobustModule.load_from_checkpoint(path)
    assert torch.equal(weights(loaded), weights(module))
    torch.testing.assert_close(rule_of(loaded), rule_of(module))
    assert report.record["gaps"]["independence"]["value"] <= 0.1


def test_a_checkpoint_saved_while_a_callback_averages_holds_the_average():
    steps, each_epoch = EachStep(), ModelCheckpoint(".", "{epoch}", save_top_k=-1)
    trainer(3, callbacks=[steps, WeightAveraging(), each_epoch], enable_checkpointing=True).fit(
        RobustModule(Affine()), table()
    )
    first_epoch = torch.stack(steps.weights[: len(steps.weights) // 3]).mean(0)
    torch.testing.assert_close(
        weights(RobustModule.load_from_checkpoint("epoch=0.ckpt")), first_epoch, atol=1e-5, rtol=0
    )


@each_network
def test_a_monitored_checkpoint_holds_the_model_that_scored(network):
    worst = ModelCheckpoint(".", monitor="val/accuracy", mode="min")
    module = RobustModule(network, constraint=LIMIT, lr=0.05)
    trainer(5, callbacks=[worst], enable_checkpointing=True).fit(module, table())
    (figures,) = trainer().validate(RobustModule.load_from_checkpoint(worst.best_model_path), table(), verbose=False)
    assert figures["val/accuracy"] == pytest.approx(worst.best_model_score.item())
    assert figures["val/accuracy"] < max(epoch["val/accuracy"] for epoch in module.history)


@pytest.mark.parametrize(("network", "name"), [(EmbeddedMLP([8]), "weight"), (MLP([8]), "K")])
def test_pruning_leaves_zeros_in_the_model_and_its_checkpoint(network, name):
    module = RobustModule(network, constraint=LIMIT)
    if name == "K":
        module.prepare(table())
    layers = {"parameters_to_prune": [(module.network[0], name)]} if name == "K" else {"parameter_names": [name]}
    path = saved(module, table(), callbacks=[ModelPruning("l1_unstructured", amount=0.3, **layers)])
    pruned = getattr(Model.load(path).network[name == "weight"], name)
    assert (pruned == 0).float().mean() > 0.4
    assert torch.equal(
        *(model.decide(torch.ones(3, module.model.inputs)).logits for model in (Model.load(path), module.model))
    )


@pytest.mark.parametrize("network", [None, Affine()])
def test_the_rate_that_the_finder_suggests_is_used_and_stored(network):
    module, running, data = RobustModule(network, constraint=LIMIT), trainer(6), table()
    suggestion = Tuner(running).lr_find(module, datamodule=data, num_training=30).suggestion()
    running.fit(module, data)
    running.save_checkpoint("model.ckpt")
    assert (
        running.optimizers[0].param_groups[0]["lr"] == suggestion == RobustModule.load_from_checkpoint("model.ckpt").lr
    )
    assert [epoch["epoch"] for epoch in module.history] == list(range(6))


def test_a_plateau_scheduler_steps_when_there_is_a_validation():
    scheduler = partial(ReduceLROnPlateau, patience=0, factor=0.5, threshold=0.99)
    running = trainer(6, check_val_every_n_epoch=2)
    running.fit(RobustModule(Affine(), lr_scheduler=scheduler), table())
    assert running.optimizers[0].param_groups[0]["lr"] == pytest.approx(0.01 / 4)


def test_an_optimizer_class_gets_a_weight_decay_of_zero():
    running = trainer(1)
    running.fit(RobustModule(optimizer=torch.optim.AdamW, weight_decay=0.0), loader(rows()))
    assert running.optimizers[0].param_groups[0]["weight_decay"] == 0


def test_several_loaders_are_each_judged_and_predicted():
    module, loaders = RobustModule(constraint=LIMIT), [loader(rows(200, seed=1)), loader(rows(90, seed=2))]
    trainer().fit(module, loader(rows()), loaders)
    together = trainer().validate(module, loaders, verbose=False)[0]
    for prefix, one in zip(("val", "val_1"), loaders, strict=True):
        assert together[f"{prefix}/loss"] == trainer().validate(module, one, verbose=False)[0]["val/loss"]
    assert [sum(len(batch["score"]) for batch in own) for own in trainer().predict(module, loaders)] == [200, 90]


@pytest.mark.parametrize("where", [{"cuda:0": "cpu"}, lambda storage, _: storage, torch.device("cpu")])
def test_map_location_takes_what_torch_takes(where):
    path = saved(RobustModule(), loader(rows(40)), max_epochs=1)
    assert RobustModule.load_from_checkpoint(path, map_location=where).device.type == "cpu"


def as_dicts(parts):
    return DataLoader([dict(zip(("x", "y", "group"), row, strict=True)) for row in zip(*parts, strict=True)], 40)


def tokens(parts):
    return loader(((parts[0] * 2 + 5).clamp(0, 9).long(), *parts[1:]))


def images(parts):
    return loader((parts[0][:, :, None, None].expand(-1, -1, 4, 4).sigmoid(), *parts[1:]))


@pytest.mark.parametrize(
    ("make_loader", "make_network", "adversary"),
    [
        (as_dicts, Affine, PGD(steps=2)),
        (tokens, lambda: nn.Sequential(nn.Embedding(10, 4), nn.Flatten(), nn.Linear(12, 1)), None),
        (images, lambda: nn.Sequential(nn.Conv2d(3, 2, 4), nn.Flatten()), PGD(steps=2)),
    ],
    ids=["dicts", "tokens", "images"],
)
def test_other_kinds_of_batch_train_test_and_report(make_loader, make_network, adversary):
    module, report = (
        RobustModule(make_network(), adversary, 0.02, constraint=GapConstraint(limit=0.3), lr=0.05),
        FairnessReport(verbose=False),
    )
    running = trainer(6, callbacks=[report])
    running.fit(module, make_loader(rows(400)), make_loader(rows(400, seed=1)))
    assert report.record["gaps"]["independence"]["value"] <= 0.3
    (figures,) = running.test(module, make_loader(rows(300, seed=2)), verbose=False)
    assert report.record["accuracy"] == pytest.approx(figures["test/accuracy"])
    assert figures["test/accuracy"] > 0.7


def test_a_network_that_ends_in_a_sigmoid_is_named():
    with pytest.raises(InputError, match="Sigmoid"):
        trainer().fit(RobustModule(nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())), loader(rows()))


def test_checkpoints_go_to_and_come_from_fsspec_addresses():
    module = RobustModule(constraint=LIMIT)
    path = saved(module, table(), path="memory://runs/model.ckpt")
    assert Model.load(path).predict(people()).equals(module.model.predict(people()))
