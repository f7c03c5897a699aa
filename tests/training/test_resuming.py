from functools import partial

import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

from lightning_fair import InputError, RobustModule
from lightning_fair.adversaries import RandomDirection
from lightning_fair.callbacks import FairnessReport
from lightning_fair.constraints import GapConstraint, GapPenalty
from lightning_fair.networks import EmbeddedMLP
from tests.training.cases import loader, people, rows, rule_of, saved, table, trainer, weights

# No epoch improves on the first by this much, so the rate falls every second epoch.
PLATEAU = partial(ReduceLROnPlateau, patience=1, factor=0.5, threshold=0.9)
SETTINGS = {
    "plain": {"average_weights": False},
    "averaged and scheduled": {"lr_scheduler": partial(StepLR, step_size=1, gamma=0.7), "warmup_epochs": 3},
    "plateau": {"lr_scheduler": PLATEAU},
    "constrained": {"constraint": [GapConstraint("independence", 0.05), GapPenalty("separation", 0.1)]},
}


def fit(epochs, arguments, plain=False, resume=None, seed=0, callbacks=()):
    torch.manual_seed(seed)
    model = RobustModule(EmbeddedMLP([8], dropout=0.3), RandomDirection(), **arguments)
    data = (loader(rows(), shuffle=True), loader(rows(seed=1))) if plain else (table(),)
    each_epoch = ModelCheckpoint(f"seed{seed}", "{epoch}", save_top_k=-1)
    running = trainer(epochs, callbacks=[each_epoch, *callbacks], enable_checkpointing=True)
    running.fit(model, *data, ckpt_path=resume)
    return model


@pytest.mark.parametrize("plain", [False, True], ids=["datamodule", "loaders"])
@pytest.mark.parametrize("name", SETTINGS)
def test_a_resumed_fit_equals_an_uninterrupted_one(name, plain):
    whole = fit(5, SETTINGS[name], plain)
    for epoch in (0, 2):
        resumed = fit(5, SETTINGS[name], plain, f"seed0/epoch={epoch}.ckpt", seed=epoch + 1)
        assert torch.equal(weights(resumed), weights(whole))
        assert resumed.kept_epoch == whole.kept_epoch
        torch.testing.assert_close(rule_of(resumed), rule_of(whole), rtol=0, atol=0)
        torch.testing.assert_close(resumed.history, whole.history, rtol=0, atol=0, equal_nan=True)


def test_resuming_a_finished_fit_gives_the_kept_model():
    whole = fit(3, SETTINGS["constrained"])
    resumed = fit(3, SETTINGS["constrained"], resume="seed0/epoch=2.ckpt", seed=1)
    assert torch.equal(weights(resumed), weights(whole))


@pytest.mark.parametrize(("scheduler", "factor"), [(None, 1), (partial(StepLR, step_size=1, gamma=0.5), 0.5**3)])
def test_a_new_learning_rate_beats_the_stored_one(scheduler, factor):
    fit(2, {"lr_scheduler": scheduler})
    resumed = fit(3, {"lr_scheduler": scheduler, "lr": 0.5, "weight_decay": 0.25}, resume="seed0/epoch=1.ckpt", seed=1)
    (group,) = resumed.trainer.optimizers[0].param_groups
    assert (group["lr"], group["weight_decay"]) == pytest.approx((0.5 * factor, 0.25))


def test_another_optimizer_cannot_take_over_the_stored_state():
    fit(1, {})
    with pytest.raises(InputError, match=r"Adam.*SGD"):
        fit(2, {"optimizer": torch.optim.SGD}, resume="seed0/epoch=0.ckpt", seed=1)


@pytest.mark.parametrize("criterion", ["independence", "separation"])
def test_a_fit_that_resumes_under_other_limits_gets_a_rule_for_those(criterion):
    fit(6, {"constraint": GapConstraint("independence", 0.5), "lr": 0.05})
    report = FairnessReport(save=False, verbose=False)
    arguments = {"constraint": GapConstraint(criterion, 0.1), "lr": 0.05}
    resumed = fit(14, arguments, resume="seed0/epoch=5.ckpt", seed=1, callbacks=[report])
    (limit,) = report.record["verdict"]["limits"]
    assert (limit["criterion"], limit["limit"]) == (criterion, 0.1)
    assert limit["value"] <= 0.1
    assert resumed.model.rule.offsets != resumed.model.rule.free_offsets


def test_a_changed_table_is_not_resumed():
    people().to_csv("people.csv", index=False)
    path = saved(RobustModule(), table("people.csv"))
    people(seed=1).to_csv("people.csv", index=False)
    with pytest.raises(InputError, match="table has changed"):
        trainer(3).fit(RobustModule(), table("people.csv"), ckpt_path=path)
