"""A callback of your own: log the accuracy of the group that the model serves worst.

`RobustModule.validation_step` returns each row's `x`, `logits`, `prediction`, `y`, `group`, `weight` and `loss`,
so a callback can measure anything without running the network again.
"""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer


class WorstGroupAccuracy(Callback):
    """Log `val/worst_group_accuracy`, which EarlyStopping and ModelCheckpoint can then monitor.

    Args:
        min_rows: Groups with fewer validation rows are too noisy to count.
    """

    def __init__(self, min_rows: int = 20) -> None:
        self.min_rows = min_rows

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        # Wrong and right decisions per group. The last slot takes id -1, the rows with no group.
        self.counts = torch.zeros(len(pl_module.problem.scope.grouping.names) + 1, 2, device=pl_module.device)

    def on_validation_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        # With several processes, a batch that held only padding has no outputs.
        if outputs:
            right = (outputs["prediction"] == outputs["y"]).long()
            self.counts.index_put_((outputs["group"], right), self.counts.new_ones(()), accumulate=True)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        counts = trainer.strategy.reduce(self.counts, reduce_op="sum")[:-1]
        counts = counts[counts.sum(1) >= self.min_rows]
        worst = (counts[:, 1] / counts.sum(1)).min() if len(counts) else torch.nan
        pl_module.log("val/worst_group_accuracy", worst, sync_dist=True)
