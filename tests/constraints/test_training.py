"""Limits under a real Trainer: what is met, and which model the run keeps."""

import json

import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback
from torch import nn

from lightning_fair import InputError, RobustModule
from lightning_fair.adversaries import PGD, BlackBox, RandomDirection
from lightning_fair.callbacks import FairnessReport
from lightning_fair.cli import main
from lightning_fair.config import Run
from lightning_fair.constraints import GapConstraint, GapPenalty
from lightning_fair.datamodules import LSATDataModule
from lightning_fair.model.checkpoints import KEY
from lightning_fair.networks import MLP
from tests.training import cases
from tests.training.cases import loader, rows, table, trainer, weights


def audited(constraint, groups=2, classes=2, train=None, **arguments):
    torch.manual_seed(0)
    model = RobustModule(constraint=constraint, num_groups=groups, num_classes=classes, **{"lr": 0.05} | arguments)
    report = FairnessReport(save=False, verbose=False)
    train = train or loader(rows(1200, groups, classes), 60, shuffle=True)
    trainer(8, callbacks=[report]).fit(model, train, loader(rows(1200, groups, classes, seed=1), 1200))
    return model, report.record


@pytest.mark.parametrize(
    ("limits", "arguments"),
    [
        ({"independence": 0.03}, {}),
        ({"separation": 0.06}, {}),
        ({"equal_opportunity": 0.03}, {}),
        ({"sufficiency": 0.05}, {}),
        ({"independence": 0.15, "equal_opportunity": 0.03}, {}),
        ({"independence": 0.06}, {"groups": 4}),
        ({"independence": 0.08}, {"classes": 3}),
        ({"independence": 0.03}, {"threshold": "fixed"}),
        *(({"independence": 0.05}, {"network": MLP([8]), "adversary": one}) for one in (None, PGD(steps=2))),
        *(({"independence": 0.05}, {"adversary": one}) for one in (RandomDirection(), BlackBox(queries=4))),
    ],
    ids=str,
)
def test_limits_that_plain_training_misses_are_met(limits, arguments):
    _, free = audited(None, **arguments | {"adversary": None})
    _, held = audited([GapConstraint(*limit) for limit in limits.items()], **arguments)
    for criterion, limit in limits.items():
        gap = {"equal_opportunity": "separation_y1"}.get(criterion, criterion)
        assert round(held["gaps"][gap]["value"], 12) <= limit < free["gaps"][gap]["value"]
    assert held["verdict"]["status"] in ("met", "inconclusive")
    assert held["accuracy"] > free["accuracy"] - 0.2


def test_a_limit_is_met_from_batches_of_one_group_each():
    parts = rows(1200)
    batches = torch.arange(1200).view(-1, 30, 2).transpose(1, 2).reshape(-1, 30).tolist()
    assert all(len(parts[2][batch].unique()) == 1 for batch in batches)
    _, record = audited(GapConstraint(limit=0.03), train=loader(parts, 1, batch_sampler=batches))
    assert record["gaps"]["independence"]["value"] <= 0.03
    assert record["accuracy"] > 0.7


def test_a_heavier_penalty_gives_a_smaller_gap_and_promises_nothing():
    records = [audited(GapPenalty(weight=weight))[1] for weight in (0, 0.2, 1)]
    gaps = [record["gaps"]["independence"]["value"] for record in records]
    assert gaps[0] > gaps[1] > gaps[2]
    assert records[2]["verdict"]["status"] == "no limit"


@pytest.mark.parametrize(("weight", "bias", "status"), [(5.0, 0.0, "not met"), (0.0, -5.0, "collapsed")])
def test_the_verdict_when_training_cannot_help(weight, bias, status):
    network = nn.Linear(3, 1)
    network.load_state_dict({"weight": torch.tensor([[0, 0, weight]]), "bias": torch.tensor([bias])})
    _, record = audited(GapConstraint(), network=network, lr=0.0, threshold="fixed")
    assert record["verdict"]["status"] == status


def test_the_ensemble_keeps_its_last_good_epoch_and_not_a_ruined_one():
    class Ruin(Callback):
        def on_train_epoch_start(self, trainer, model):
            if trainer.current_epoch == 4:
                model.network[-1].bias.data += 30

    model, report = RobustModule(constraint=GapConstraint(limit=0.2)), FairnessReport(save=False, verbose=False)
    path = cases.saved(model, table(), max_epochs=6, callbacks=[Ruin(), report])
    assert model.kept_epoch <= 3
    assert model.history[-1]["val/loss"] > 2 * model.history[3]["val/loss"]
    assert report.record["accuracy"] > 0.65
    assert torch.equal(weights(RobustModule.load_from_checkpoint(path)), weights(model))


@pytest.mark.parametrize("threshold", ["shared", "per_group"])
def test_one_kept_model_is_in_memory_in_the_checkpoint_in_the_report_and_in_test(threshold):
    flags = [*cases.table_flags(), "--model.constraint=GapConstraint", "--model.constraint.limit=0.05"]
    run = Run([*flags, f"--model.threshold={threshold}", "--model.network=Affine", "--trainer.max_epochs=3"])
    run.execute()
    folder = cases.latest_run()
    loaded = RobustModule.load_from_checkpoint(cases.last_checkpoint(folder))
    stored = torch.load(cases.last_checkpoint(folder))
    assert not any(map(torch.equal, stored["state_dict"].values(), stored[KEY]["training"]["weights"].values()))
    assert torch.equal(weights(loaded), weights(run.model))
    rule = loaded.model.rule
    assert rule == run.model.model.rule
    thresholds = rule.offsets[0] + torch.tensor(rule.group_offsets or [0, 0])
    assert rule.needs_groups == (threshold == "per_group")
    logged = pd.read_csv(folder / "metrics.csv")["val/accuracy"][2]
    code, tested = main(["test", f"--ckpt_path={cases.last_checkpoint(folder)}"]), cases.latest_run()
    assert code == (json.loads((tested / "audit.json").read_text())["verdict"]["status"] == "not met")
    for where, split in ((folder, "val"), (tested, "test")):
        x, y, group = next(iter(run.datamodule.evaluation_loader(split)))
        accuracy = ((loaded.network(x)[0][:, 0] > thresholds[group]) == y).float().mean().item()
        assert json.loads((where / "audit.json").read_text())["accuracy"] == pytest.approx(accuracy)
        assert split == "test" or logged == pytest.approx(accuracy)


def test_only_per_group_thresholds_need_the_group_to_predict():
    network = nn.Linear(3, 1)
    network.weight.data = torch.tensor([[1.0, 0.5, 1.0]])
    model, _ = audited(GapConstraint(), network=network, lr=0.0, threshold="per_group")
    with pytest.raises(InputError, match="needs each row's group"):
        model.predict_step(rows()[0])


@pytest.mark.parametrize("plain", [False, True], ids=["datamodule", "loaders"])
def test_a_group_with_no_rows_for_the_criterion_is_named(plain):
    frame, (x, y, group) = cases.people(), rows()
    frame.loc[frame["sex"] == "Female", "hired"] = "no"
    data = loader((x, y * group, group)) if plain else table(frame)
    with pytest.raises(InputError, match=r"Group '(0|Female)' has no training rows for its true positive rate"):
        trainer().fit(RobustModule(constraint=GapConstraint("equal_opportunity")), data)


def test_a_few_batches_are_not_taken_for_all_the_training_rows():
    x, y, group = rows()
    model, order = RobustModule(constraint=GapConstraint()), group.argsort()
    trainer(fast_dev_run=True).fit(model, loader((x[order], y[order], group[order])), loader(rows()))
    assert len(model.history) == 1


def test_the_defaults_give_a_useful_model_within_a_limit_on_lsat(real_data):
    report, data = FairnessReport(save=False, verbose=False), LSATDataModule(data_dir=real_data)
    model, running = RobustModule(constraint=GapConstraint("independence", 0.2)), trainer(4, callbacks=[report])
    running.fit(model, data)
    assert report.record["verdict"]["status"] == "met"
    assert report.record["free"]["gaps"]["independence"] > 0.3
    (figures,) = running.test(model, data, verbose=False)
    assert figures["test/independence"] <= 0.2
    assert figures["test/balanced_accuracy"] > 0.6


def test_a_limit_that_only_a_useless_model_meets_says_so_and_names_the_nearest():
    """The label is the only input's sign, and that input all but gives the group away."""
    x, _, group = rows(4000)
    parts = x[:, 2:], (x[:, 2] + 0.2 * x[:, 0] > 0).long(), group
    model, report = (
        RobustModule(constraint=GapConstraint(limit=0.02), lr=0.05),
        FairnessReport(save=False, verbose=False),
    )
    halves = [loader([part[half] for part in parts], 50) for half in (slice(2000), slice(2000, None))]
    trainer(3, callbacks=[report]).fit(model, *halves)
    assert report.record["verdict"]["status"] == "not met"
    assert 0.02 < model.tuner.nearest_limit <= report.record["gaps"]["independence"]["value"] + 1e-9
    assert "nearest" in report.record["verdict"]["text"]
    assert report.record["balanced_accuracy"] > 0.54
