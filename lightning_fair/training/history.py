"""Each epoch's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lightning_fair.errors import InputError
from lightning_fair.namespace import pl
from lightning_fair.training.ranks import from_all_ranks

#: A run has converged when this many validations have not lowered the loss by this share.
PATIENCE, LEAST_GAIN = 3, 0.001


class EpochLoss:
    """The mean of an epoch's losses. It is logged once, since a `self.log` call costs half of a small model's step."""

    def __init__(self) -> None:
        self._total: Tensor | float = 0.0
        self._steps = 0

    # `torch.compile` would compile the step again for every count.
    @torch.compiler.disable
    def add(self, loss: Tensor) -> None:
        self._total, self._steps = self._total + loss.detach().float(), self._steps + 1

    def mean(self, trainer: pl.Trainer, module: nn.Module) -> float:
        """Over all ranks. It stops a run that has diverged, before anything is validated or saved."""
        weights_hold = all(parameter.isfinite().all() for parameter in module.parameters())
        own = float(self._total) / max(self._steps, 1) if weights_hold else np.nan
        if not np.isfinite(loss := float(np.mean(from_all_ranks(trainer, own)))):
            raise InputError(
                f"The loss became NaN or infinite in epoch {trainer.current_epoch}. Check for non-finite features, "
                "or lower the learning rate. Checkpoints from earlier epochs are untouched."
            )
        return loss


def has_converged(history: Sequence[Mapping[str, float]], least_epochs: int) -> bool:
    losses = [epoch["val/loss"] for epoch in history if "val/loss" in epoch]
    is_long_enough = len(history) >= least_epochs and len(losses) > PATIENCE
    return is_long_enough and min(losses[-PATIENCE:]) > (1 - LEAST_GAIN) * min(losses[:-PATIENCE])


def epoch_figures(trainer: pl.Trainer, validated: bool) -> dict[str, float]:
    """Lightning still holds an earlier epoch's validation figures if this one had none."""
    fresh = ("train/", "time/", "val") if validated else ("train/", "time/")
    logged = {name: float(value) for name, value in trainer.callback_metrics.items() if name.startswith(fresh)}
    return {"epoch": trainer.current_epoch, **logged}
