"""Fits made as the command line makes them, and the rows that they see."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from lightning_fair import specs
from lightning_fair.callbacks import FairnessReport
from lightning_fair.config import Run
from lightning_fair.datamodules import BaseTabularDataModule

CONFIGS = Path(__file__).parents[2] / "configs"

Kind = TypeVar("Kind")


def make_run(config: str | None, folder: str, settings: Mapping[str, object], report: bool = False) -> Run:
    """A run with default logging and no progress bar. `settings` are dotted arguments, and may hold objects."""
    quiet = {"trainer.enable_progress_bar": False, "report.save": False, "report.verbose": False}
    options = quiet | {"trainer.default_root_dir": folder, "trainer.accelerator": "cpu", **settings}
    arguments = [
        f"--{name}={value if isinstance(value, str) else json.dumps(specs.describe(value))}"
        for name, value in options.items()
    ]
    run = Run([f"--config={CONFIGS / config}", *arguments] if config else arguments)
    if not report:
        run.trainer.callbacks.remove(callback_of(run, FairnessReport))
    return run


def callback_of(run: Run, kind: type[Kind]) -> Kind:
    return next(callback for callback in run.trainer.callbacks if isinstance(callback, kind))


def rows_of(data: BaseTabularDataModule, split: str) -> tuple[Tensor, Tensor, Tensor]:
    """All of a split, as `(x, y, group)`."""
    x, y, group = (torch.cat(part) for part in zip(*data.evaluation_loader(split), strict=True))
    return x, y, group
