import time

import pytest
import torch
from pytorch_lightning import LightningModule
from torch import nn

from lightning_fair import RobustModule
from lightning_fair.adversaries import Adversary, perturb
from lightning_fair.adversaries.stopwatch import listening
from lightning_fair.callbacks import EpochTimer
from tests.training.cases import loader, rows, trainer

ATTACK, REST, VALIDATION = 0.03, 0.02, 0.3


class Sleepy(Adversary):
    def attack(self, objective, radius):
        time.sleep(ATTACK)
        return torch.zeros(len(radius), objective.size)


class Own(LightningModule):
    def __init__(self):
        super().__init__()
        self.network = nn.Linear(3, 1)

    def training_step(self, batch, batch_idx):
        time.sleep(REST)
        return self.network(perturb(self.network, *batch[:2], Sleepy(), 0.1)).mean()

    def validation_step(self, batch, batch_idx):
        perturb(self.network, *batch[:2], Sleepy(), 0.1)
        time.sleep(VALIDATION)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.fixture
def steady_clock(monkeypatch):
    """Only sleeping moves this clock, so a busy machine cannot."""
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "perf_counter", lambda: sum(slept))


@pytest.mark.usefixtures("steady_clock")
@pytest.mark.parametrize("validate_every", [1.0, 0.5])
def test_known_sleeps_are_counted_and_validation_is_not(validate_every):
    timer = EpochTimer()
    running = trainer(callbacks=[timer], val_check_interval=validate_every)
    running.fit(Own(), loader(rows(150)), loader(rows(40)))
    seconds = 4 * (ATTACK + REST)
    expected = {"time/epoch_seconds": seconds, "time/adversary_share": 0.6, "time/rows_per_second": 150 / seconds}
    assert timer.epochs == [pytest.approx(expected)] * 2
    assert running.callback_metrics["time/epoch_seconds"] == pytest.approx(seconds)
    assert listening.get() is None


def test_the_real_clock_reaches_the_models_history():
    model = RobustModule(adversary=Sleepy())
    trainer(1, callbacks=[EpochTimer()]).fit(model, loader(rows(80)))
    (epoch,) = model.history
    assert epoch["time/epoch_seconds"] > epoch["time/epoch_seconds"] * epoch["time/adversary_share"] >= 2 * ATTACK
