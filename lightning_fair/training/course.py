"""The course of one fit: what is averaged, steered, chosen and noted, and when."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from lightning_fair import specs
from lightning_fair.constraints import GapGoal, Scope, Steering
from lightning_fair.namespace import pl
from lightning_fair.training import weight_callbacks
from lightning_fair.training.history import EpochLoss, epoch_figures, has_converged
from lightning_fair.training.keeper import Keeper
from lightning_fair.training.logging import log_figures
from lightning_fair.training.ranks import copy_from_first_rank, sum_ranks
from lightning_fair.training.resuming import Resumer


class Course:
    def __init__(self) -> None:
        self.keeper, self.resumer, self.epoch_loss = Keeper(), Resumer(), EpochLoss()
        #: The logged figures of each epoch.
        self.history: list[dict[str, float]] = []
        self.steering: Steering | None = None
        self._aims: list[Any] = []
        self._steered_before: dict[str, Any] = {}
        self._averages = self._chooses = self._has_validated = False

    def steer(self, goals: Sequence[GapGoal], scope: Scope) -> None:
        self._aims = specs.describe(goals)
        self.steering = Steering(goals, len(scope.grouping.names), len(scope.label.classes), scope) if goals else None
        before = self._steered_before
        # Multipliers mean nothing under other limits.
        if self.steering and before.get("steering") and before["aims"] == self._aims:
            self.steering.load_state_dict(before["steering"])

    def start(self, trainer: pl.Trainer, averages: bool, may_choose: bool) -> None:
        self.resumer.mend(trainer, self.history)
        self._averages = averages and not weight_callbacks.are_in_charge(trainer)
        # Under steering, the lowest loss is not the aim.
        self._chooses = may_choose and not self.steering and not weight_callbacks.choose_the_epoch(trainer)
        self.keeper.start_training(self._chooses)

    def end_step(self, module: pl.LightningModule) -> None:
        if self._averages:
            self.keeper.update_average(module)
        if self.steering and self.steering.is_due:
            self.steering.update(partial(sum_ranks, module.trainer))

    def start_validation(self, module: pl.LightningModule) -> None:
        self.close_steps(module)
        self.keeper.load_average(module)

    def end_validation(self, module: pl.LightningModule, loss: float) -> None:
        if self._chooses:
            self.keeper.offer(module, loss, module.current_epoch)
        self.keeper.load_training_weights(module)
        self._has_validated = True

    def end_epoch(self, module: pl.LightningModule, least_epochs: int) -> None:
        log_figures(module, {"train/loss": self.close_steps(module)})
        module.trainer.should_stop |= self.note_epoch(epoch_figures(module.trainer, self._has_validated), least_epochs)

    def note_epoch(self, figures: dict[str, float], least_epochs: int) -> bool:
        """Returns whether the run should stop."""
        self.history = [*self.history, figures]
        self.epoch_loss, self._has_validated = EpochLoss(), False
        return self._chooses and has_converged(self.history, least_epochs)

    def close_steps(self, module: pl.LightningModule) -> float:
        """Finish the bookkeeping of the steps so far, before anything is validated or saved. Returns their loss."""
        # Each rank has batch statistics of its own, and all must judge the model that the first one saves.
        copy_from_first_rank(module.trainer, [*module.buffers(), *self.keeper.average])
        if self.steering:
            self.steering.update(partial(sum_ranks, module.trainer))
        return self.epoch_loss.mean(module.trainer, module)

    def state_dict(self, trainer: pl.Trainer) -> dict[str, Any]:
        steering = self.steering and self.steering.state_dict()
        return self.resumer.state_dict(trainer) | {
            "keeper": self.keeper.state_dict(),
            "aims": self._aims,
            "steering": steering,
        }

    def resume(self, trainer: pl.Trainer, stored: dict[str, Any], checkpoint: dict[str, Any]) -> None:
        """Lightning goes on to load `state_dict`, so that becomes the weights in training."""
        self.keeper.load_state_dict(stored["keeper"], kept=checkpoint["state_dict"])
        checkpoint["state_dict"] = stored["weights"] or checkpoint["state_dict"]
        self.resumer.load_state_dict(trainer, stored)
        self._steered_before = {name: stored[name] for name in ("aims", "steering")}
