"""One progress bar for a whole run."""

import math
from typing import Any

from rich import progress

from lightning_fair.namespace import pl


def progress_display(enabled: bool = True) -> progress.Progress:
    columns = [progress.TextColumn("{task.description}", markup=False), progress.BarColumn()]
    return progress.Progress(*columns, progress.TaskProgressColumn(), progress.TimeElapsedColumn(), disable=not enabled)


class RunProgress(pl.callbacks.ProgressBar):
    """Lightning's own bars redraw metrics after every step, which takes longer than a small model's step."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._display: progress.Progress | None = None

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        batches, epochs = trainer.num_training_batches, trainer.max_epochs or -1
        known = math.isfinite(batches) and epochs > 0
        self._display = progress_display(self._enabled)
        done = trainer.current_epoch * int(batches) if known else 0
        self._task = self._display.add_task("Training", total=batches * epochs if known else None, completed=done)
        self._display.start()

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any, **__: Any) -> None:
        if self._display:
            self._display.advance(self._task)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        accuracy = trainer.callback_metrics.get("val/accuracy")
        note = "" if accuracy is None else f", validation accuracy {float(accuracy):.3f}"
        if self._display:
            self._display.update(self._task, description=f"Epoch {trainer.current_epoch}{note}")

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self._display:
            self._display.stop()
        self._display = None

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)
