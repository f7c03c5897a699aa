"""Small seeded problems, and the ways to run them, for the tests of the Lightning layer."""

import logging
import os
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from pytorch_lightning import Trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lightning_fair import RobustModule
from lightning_fair.cli import main
from lightning_fair.datamodules import TabularDataModule
from lightning_fair.decisions import Rule

ROOT = Path(__file__).parents[2]
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
#: One short epoch of Unfair2D, for tests that are about something else.
BRIEF = ("--trainer.max_epochs=1", "--data.batch_size=50")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """A seeded test in a folder of its own, which leaves the process as it found it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    environment, logger = dict(os.environ), logging.getLogger("pytorch_lightning")
    level = logger.level
    logger.setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", ".*(logging interval|no `val_dataloader`|Skipping val loop)")
    torch.manual_seed(0)
    yield
    logger.setLevel(level)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]


def rows(count=240, groups=2, classes=2, seed=0):
    """`(x, y, group)`, where higher groups tend to have higher labels and the last input gives the group away."""
    generator = torch.Generator().manual_seed(seed)
    group = torch.arange(count) % groups
    x = torch.randn(count, 3, generator=generator)
    x[:, 2] = 0.3 * x[:, 2] + 2 * group / (groups - 1) - 1
    merit = x[:, 0] + 0.5 * x[:, 1] + 0.6 * x[:, 2] + 0.4 * torch.randn(count, generator=generator)
    return x, torch.bucketize(merit, merit.quantile(torch.linspace(0, 1, classes + 1)[1:-1])), group


def loader(parts, batch_size=40, **options):
    return DataLoader(TensorDataset(*parts), batch_size=batch_size, **options)


def people(count=400, seed=0):
    x, y, group = (part.numpy() for part in rows(count, seed=seed))
    columns = {"income": (50 + 10 * x[:, 0]).round(3), "years": (20 + 4 * x[:, 1]).round(3), "zone": x[:, 2].round(3)}
    return pd.DataFrame(
        columns
        | {
            "region": np.random.default_rng(seed).choice(["N. Hills", "St. Ives"], count),
            "sex": np.array(["Female", "Male"])[group],
            "hired": np.array(["no", "yes"])[y],
        }
    )


def table(source=None, **options):
    source = people() if source is None else source
    return TabularDataModule(source, "hired", "sex", **{"verbose": False, "batch_size": 40} | options)


def table_flags(path="people.csv"):
    people().to_csv(path, index=False)
    return ["--data=TabularDataModule", f"--data.path={path}", "--data.label=hired", "--data.sensitive=sex"]


def small_network(outputs=1, dropout=0.0):
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, outputs))


def trainer(max_epochs=2, **options):
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return Trainer(max_epochs=max_epochs, **quiet | {"accelerator": "cpu", "devices": 1} | options)


def saved(model, *data, path="model.ckpt", **options):
    fitted = trainer(**options)
    fitted.fit(model, *data)
    fitted.save_checkpoint(path)
    return path


def set_thresholds(module, thresholds):
    """On the logit: one for each group, if any, and then the shared one."""
    *by_group, shared = thresholds
    rule = Rule((shared,), tuple(own - shared for own in by_group))
    module.problem.model = replace(module.problem.model, rule=rule)


def rule_of(module):
    """As numbers that can be compared."""
    stored = module.model.rule.to_dict()
    return {name: value for name, value in stored.items() if name != "description"}


def weights(model):
    return torch.cat([values.flatten().double() for values in model.state_dict().values()])


def latest_run(root="."):
    return max(Path(root, "lightning_logs").iterdir(), key=lambda path: int(path.name.split("_")[1])).absolute()


def command(*args):
    """Run a command that must succeed, and return the folder of its run."""
    assert main([str(arg) for arg in args]) == 0
    return latest_run()


def refusal(capsys, *args):
    """Run a command that must be refused, and return its short message."""
    capsys.readouterr()
    assert main([str(arg) for arg in args]) == 2
    message = capsys.readouterr().err.partition("Error: ")[2]
    assert 0 < len(message) < 500, message
    return message


def last_checkpoint(run):
    return run / "checkpoints" / "last.ckpt"


def settings(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def python(*args, **options):
    """A fresh interpreter, which can import these tests."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": LOOPBACK}
    done = subprocess.run(
        [sys.executable, *map(str, args)], env=environment, capture_output=True, text=True, timeout=240, **options
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


class Wide(RobustModule):
    """A subclass as a user would write one."""

    def __init__(self, width: int = 5, power: float = 2.0, **kwargs):
        super().__init__(**kwargs)
        self.save_hyperparameters()
        self.width, self.power = width, power

    def build_network(self, inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, self.width), nn.Tanh(), nn.Linear(self.width, outputs))

    def row_loss(self, logits, y):
        return (logits.sigmoid() - y).abs() ** self.power
