"""Timing the training part of each epoch."""

from collections.abc import Mapping
from typing import Any

from lightning_fair.adversaries.stopwatch import Stopwatch, listening
from lightning_fair.batch import Batch
from lightning_fair.namespace import pl
from lightning_fair.training.ranks import from_all_ranks


class EpochTimer(pl.Callback):
    """Log `time/epoch_seconds`, `time/adversary_share` and `time/rows_per_second`, validation left out.

    The adversary's share is the time inside `perturb`, so it works with any LightningModule. With several
    processes the time is the slowest one's, and the rows are those of all.
    """

    def __init__(self) -> None:
        #: What was logged, one entry per epoch.
        self.epochs: list[dict[str, float]] = []
        self._watches: tuple[Stopwatch, Stopwatch] | None = None
        self._rows = 0

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.epochs = []
        # A run that resumes in mid-epoch gets no `on_train_epoch_start`.
        self.on_train_epoch_start(trainer, pl_module)

    def on_train_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._watches, self._rows = (Stopwatch(pl_module.device), Stopwatch(pl_module.device)), 0
        self._run(True)

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        while isinstance(batch, list | tuple | Mapping | Batch):
            batch = next(iter(batch.values())) if isinstance(batch, Mapping) else batch[0]
        self._rows += len(batch)

    def on_validation_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._run(False)

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._run(True)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self._watches is None:
            return
        self._run(False)
        (epoch, adversary), self._watches = self._watches, None
        by_rank = from_all_ranks(trainer, (epoch.seconds, adversary.seconds, self._rows))
        seconds, adversary_seconds, _ = max(by_rank)
        figures = {
            "time/epoch_seconds": seconds,
            "time/adversary_share": adversary_seconds / seconds,
            "time/rows_per_second": sum(rows for _, _, rows in by_rank) / seconds,
        }
        self.epochs.append(figures)
        pl_module.log_dict(figures, sync_dist=trainer.world_size > 1, batch_size=1)

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._watches = None
        listening.set(None)

    def _run(self, running: bool) -> None:
        if self._watches is not None:
            epoch, adversary = self._watches
            epoch.mark()
            listening.set(adversary if running else None)
