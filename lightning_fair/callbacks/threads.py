"""Training small models on one thread."""

import os

import torch

from lightning_fair.namespace import pl

# Weights times rows per batch, below which a second thread gains next to nothing.
SMALL_STEP = 20_000_000


class OneThreadIfSmall(pl.Callback):
    """Threads wait for each other by spinning, so where runs share the cores a small step takes ten times as long."""

    def __init__(self) -> None:
        self._before: int | None = None

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        rows = getattr(trainer.train_dataloader, "batch_size", None)
        weights = sum(parameter.numel() for parameter in pl_module.parameters())
        if rows and rows * weights < SMALL_STEP and "OMP_NUM_THREADS" not in os.environ:
            self._before = torch.get_num_threads()
            torch.set_num_threads(1)

    def teardown(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if self._before is not None:
            torch.set_num_threads(self._before)
        self._before = None

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")
