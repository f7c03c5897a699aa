"""The LightningModule that trains against each row's worst perturbation."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lightning_fair import specs
from lightning_fair.adversaries import TRS, Adversary, RandomDirection, is_exact_for, perturb, radius_ceiling
from lightning_fair.adversaries.regions import Region
from lightning_fair.constraints import GapGoal, Steering
from lightning_fair.constraints.goals import limits_of
from lightning_fair.constraints.keeper import Keeper
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.errors import InputError, require_between, require_choice
from lightning_fair.namespace import cli, pl
from lightning_fair.networks import Affine, Architecture
from lightning_fair.networks.logits import RowLoss, logits_of, one_logit
from lightning_fair.training import checkpoints, resuming
from lightning_fair.training.batches import Batch, require_batch
from lightning_fair.training.layout import sample_rows, tabular_data
from lightning_fair.training.optimizers import fuse_on_one_thread, make_optimizer, monitored_by, with_scheduler
from lightning_fair.training.pile import Pile
from lightning_fair.training.ranks import copy_from_first_rank, from_all_ranks, sum_ranks
from lightning_fair.training.selection import choose
from lightning_fair.training.storable import StorableClassifier
from lightning_fair.training.totals import Totals, require_groups

THRESHOLDS = ("auto", "fixed", "shared", "per_group")


class RobustModule(StorableClassifier):
    """Train a classifier against each row's worst perturbation, within limits on the gaps between groups.

    Batches are `(x, y, group)`, with row weights as an optional fourth part. Subclasses override `build_network`
    and `row_loss`.

    Args:
        network: A built-in architecture (Affine, MLP, ResNet, EmbeddedMLP), which is sized from the data, or any
            module that maps rows to logits, which is trained in place.
        adversary: TRS, PGD, RandomDirection or BlackBox. None trains on clean rows, whatever the radius.
        radius: How far a row may move, in the units of the network's inputs: standard deviations, on most tables.
        region: Which columns move, and how far. By default the numeric ones do.
        constraint: A GapConstraint or GapPenalty, or a list of them.
        lr: The learning rate of the default optimizer, Adam.
        weight_decay: The L2 penalty of the default optimizer. By default 0, or for EmbeddedMLP, 3 over the rows.
        optimizer: Makes an optimizer from parameters, in place of Adam.
        lr_scheduler: Makes a scheduler from the optimizer. It steps once an epoch.
        clean_weight: The share of the loss that is taken on clean rows, from 0 to 1.
        warmup_epochs: The radius grows from 0 over this many epochs.
        threshold: How two classes are told apart: at a `fixed` score of one half, at one `shared` threshold tuned
            on validation data, or at one `per_group`, which needs the sensitive column to predict. `auto` is
            shared under a GapConstraint, and otherwise fixed.
        average_weights: Validate and keep a running average of the weights. By default, under a constraint and
            for EmbeddedMLP.
        attack_radius: The radius for robust accuracy in validate and test, if it is not the training radius.
        num_groups: The number of groups in a plain DataLoader's batches.
        num_classes: The number of classes, to size a built-in network for a plain DataLoader.
    """

    def __init__(
        self,
        network: Architecture | nn.Module = Affine(),
        adversary: Adversary | None = TRS(),
        radius: float = 0.1,
        region: Region | None = None,
        constraint: GapGoal | list[GapGoal] | None = None,
        lr: float = 0.01,
        weight_decay: float | None = None,
        optimizer: cli.OptimizerCallable | None = None,
        lr_scheduler: cli.LRSchedulerCallable | None = None,
        clean_weight: float = 0.0,
        warmup_epochs: float = 0.0,
        threshold: Literal["auto", "fixed", "shared", "per_group"] = "auto",
        average_weights: bool | None = None,
        attack_radius: float | None = None,
        num_groups: int = 2,
        num_classes: int = 2,
    ) -> None:
        super().__init__(network, radius, region, attack_radius, num_groups, num_classes)
        for name, value in {"lr": lr, "weight_decay": weight_decay or 0, "warmup_epochs": warmup_epochs}.items():
            require_between(name, value, 0)
        require_between("clean_weight", clean_weight, 0, 1)
        require_choice("threshold", threshold, THRESHOLDS)
        if not isinstance(adversary, Adversary | None):
            raise InputError(f"adversary must be an object such as TRS(), or None, not {adversary!r}.")
        self.adversary = adversary
        given = [] if constraint is None else constraint
        self.goals = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(goal, GapGoal) for goal in self.goals):
            raise InputError(f"constraint must be an object such as GapConstraint(), or a list, not {constraint!r}.")
        for name, factory in {"optimizer": optimizer, "lr_scheduler": lr_scheduler}.items():
            if factory is not None and not callable(factory):
                raise InputError(f"{name} must be a class or a function that makes one, not {factory!r}.")
        self.limits = limits_of(self.goals)
        self.lr = lr
        self.weight_decay = weight_decay
        self.optimizer = optimizer
        self.lr_scheduler = lr_scheduler
        self.clean_weight = clean_weight
        self.warmup_epochs = warmup_epochs
        self.threshold = threshold
        if average_weights is None:
            average_weights = bool(self.goals) or (self.architecture is not None and self.architecture.averaged)
        self.average_weights = average_weights
        self._keeper = Keeper()
        self._steering: Steering | None = None
        #: How the optimizer and the scheduler were made: in this fit, and in the one that it resumes, if any.
        self._made: resuming.Made = {}
        self._made_before: resuming.Made | None = None
        self._validated_epoch: int | None = None
        self._losses = Pile()

    @property
    def threshold_rule(self) -> str:
        if self.threshold == "auto":
            return "shared" if self.limits and self.layout.classes == 2 else "fixed"
        if self.threshold != "fixed" and (self.layout.classes or 2) > 2:
            raise InputError(f"threshold={self.threshold} needs two classes, and there are {self.layout.classes}.")
        return self.threshold

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._made_before = self._validated_epoch = None

    def weight_decay_for(self, data: BaseTabularDataModule | None) -> float:
        if self.weight_decay is None and self.optimizer is None and self.architecture and data:
            return self.architecture.prior / int(data.training_counts.sum())
        return self.weight_decay or 0.0

    def configure_optimizers(self) -> Any:
        decay = self.weight_decay_for(tabular_data(self._trainer))
        clips = bool(self._trainer and self._trainer.gradient_clip_val)
        optimizer = make_optimizer(self.parameters(), self.optimizer, clips, lr=self.lr, weight_decay=decay)
        scheduler = self.lr_scheduler(optimizer) if self.lr_scheduler else None
        self._made = resuming.as_made(optimizer, scheduler)
        resuming.require_same_classes(self._made_before or {}, self._made)
        return with_scheduler(optimizer, scheduler)

    def on_fit_start(self) -> None:
        resumed = self._made_before is not None
        if not resumed:
            self._keeper, self._steering, self.kept_epoch = Keeper(), None, None
            self.thresholds, self.history = [0.0], []
        # A loaded model is in eval mode, and Lightning would train it so.
        if not self.training:
            self.train()
        self._losses = Pile()
        if data := tabular_data(self.trainer):
            if resumed:
                self.layout.require_same_split(data, None)
            self.layout.note_split(data)
            self._require_rows_for_goals(data.training_counts)
            self._point_out_ceiling()
        if self.adversary is not None and self.layout.inputs is not None and self.basis is None:
            pl.utilities.rank_zero_warn(
                "No column is numeric, so nothing is perturbed. A region can let categories move."
            )

    def on_train_start(self) -> None:
        trainer = self.trainer
        validates = trainer.enable_validation and (trainer.val_dataloaders is None or any(trainer.num_val_batches))
        if (self.threshold_rule != "fixed" or self.limits) and not validates:
            pl.utilities.rank_zero_warn("With no validation data, limits are not checked and thresholds are not tuned.")
        if self.optimizer is None and type(self).configure_optimizers is RobustModule.configure_optimizers:
            fuse_on_one_thread(trainer.optimizers[0])
        if self._made_before:
            scheduler = next((config.scheduler for config in trainer.lr_scheduler_configs), None)
            resuming.apply_new_settings(trainer.optimizers[0], scheduler, self._made_before, self._made)
            resuming.catch_up_plateau(scheduler, monitored_by(scheduler), self.history)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if not batch_idx:
            require_batch(batch)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        x, y, group, weight = self.unpack(batch)
        adversary = self.adversary if self.basis is not None and self.clean_weight < 1 else None
        attacked = x if adversary is None else self._perturbed(x, y, group, adversary, batch_idx)
        logits = logits_of(self.network, attacked)
        losses = self.checked_loss(logits, y)
        if adversary is not None and (self.clean_weight or self.goals):
            # Gaps are those of clean rows.
            logits = logits_of(self.network, x)
            if self.clean_weight:
                losses = torch.lerp(losses, self.checked_loss(logits, y), self.clean_weight)
        loss = (losses if weight is None else losses * weight).mean()
        self._note_loss(loss)
        return loss + self._penalty(logits, y, group) if self.goals else loss

    # Here and below: `torch.compile` would compile the step again for every epoch number and length of a list.
    @torch.compiler.disable
    def _note_loss(self, loss: Tensor) -> None:
        # Logged once an epoch: a `self.log` call costs more than half of a small model's step.
        self._losses.add(loss.detach())

    def _perturbed(self, x: Tensor, y: Tensor, group: Tensor, adversary: Adversary, batch_idx: int) -> Tensor:
        radius = self._warming_radius(group, batch_idx) if self.warmup_epochs else self.row_radius(self.radius, group)
        return perturb(self.network, x, y, adversary, radius, self.basis, self._attacked_loss)

    @torch.compiler.disable
    def _warming_radius(self, group: Tensor, batch_idx: int) -> Tensor:
        epochs_done = self.current_epoch + (batch_idx + 1) / self.trainer.num_training_batches
        radius = self.row_radius(self.radius, group) * min(epochs_done / self.warmup_epochs, 1.0)
        return torch.as_tensor(radius, dtype=None if isinstance(radius, Tensor) else torch.float64)

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Optimizer) -> None:
        # What `zero_grad` does, without the profiling around it, which shows on a small model's step.
        if type(optimizer).zero_grad is not Optimizer.zero_grad:
            optimizer.zero_grad()
            return
        for parameters in optimizer.param_groups:
            for parameter in parameters["params"]:
                parameter.grad = None

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        if self.average_weights:
            self._keeper.update_average(self)
        if self._steering is not None and self._steering.is_due:
            self._steering.update(sum_ranks)

    def on_train_epoch_end(self) -> None:
        self.log_figures({"train/loss": self._close_steps()})
        self._losses = Pile()
        # Lightning still holds an earlier epoch's validation figures if this one had none.
        fresh = ("train/", "time/", "val/") if self._validated_epoch == self.current_epoch else ("train/", "time/")
        logged = {name: float(value) for name, value in self.trainer.callback_metrics.items() if name.startswith(fresh)}
        self.history = [*self.history, {"epoch": self.current_epoch, **logged}]

    def on_train_end(self) -> None:
        self.load_kept_model()

    def on_fit_end(self) -> None:
        # A resumed fit with no epoch left gets no `on_train_end`.
        self.load_kept_model()

    def load_kept_model(self) -> None:
        """Put the model that the run keeps in place of the weights in training. `fit` ends with this."""
        self._keeper.load_kept(self)
        self.thresholds, self.kept_epoch = self._kept_details()

    def on_validation_epoch_start(self) -> None:
        if self.is_choosing:
            self._close_steps()
            self._keeper.load_average(self)
            self.thresholds = [0.0]
        super().on_validation_epoch_start()

    def new_totals(self) -> Totals:
        return Totals(self.layout.groups, self.layout.classes or 2, self.is_choosing and self.threshold_rule != "fixed")

    def conclude(self, totals: Totals) -> dict[str, float]:
        """After a validation pass in `fit`: steer by it, tune thresholds on it, and keep the model if it is best."""
        if not self.is_choosing:
            return super().conclude(totals)
        self._validated_epoch = self.current_epoch
        if self._steering is not None:
            self._steering.learn_from_validation(totals.table)
        totals = choose(self, self._keeper, totals, self.threshold_rule)
        self._keeper.load_training_weights(self)
        return super().conclude(totals)

    @property
    def is_choosing(self) -> bool:
        return self.is_fitting and not self.trainer.sanity_checking

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """`state_dict` holds the model that the run keeps, and `training` what resuming needs."""
        super().on_save_checkpoint(checkpoint)
        stored = checkpoint[checkpoints.KEY]
        stored["thresholds"], stored["kept_epoch"] = self._kept_details()
        kept, in_training = self._keeper.kept_and_training_weights(self)
        checkpoint["state_dict"] = kept
        stored["training"] = {
            "weights": in_training,
            "made": self._made,
            "aims": self._aims(),
            "keeper": self._keeper.state_dict(),
            "steering": None if self._steering is None else self._steering.state_dict(),
            "random": from_all_ranks(checkpoints.random_state(self.device)),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._keeper, self._steering = Keeper(), None
        if self.is_fitting:
            training = checkpoint[checkpoints.KEY]["training"]
            checkpoint["state_dict"] = training["weights"]
            self._keeper.load_state_dict(training["keeper"])
            self._made_before = training["made"]
            if training["aims"] != self._aims():
                # Neither the multipliers nor the best model's rank mean anything under other limits.
                self._keeper.best, self.thresholds, self.kept_epoch = None, [0.0], None
            elif training["steering"]:
                self._steering = self._new_steering()
                self._steering.load_state_dict(training["steering"])
            states = training["random"]
            checkpoints.restore_random_state(states[self.global_rank % len(states)], self.trainer.strategy.root_device)

    @property
    def _attacked_loss(self) -> RowLoss | None:
        """None for cross-entropy, whose margin is the better thing to attack."""
        return None if type(self).row_loss is RobustModule.row_loss else self.row_loss

    def _aims(self) -> list[Any]:
        return specs.describe([self.goals, self.threshold_rule])

    def _kept_details(self) -> tuple[list[float], int | None]:
        if self._keeper.best is not None:
            return self._keeper.best["thresholds"], self._keeper.best["epoch"]
        return self.thresholds, self.kept_epoch

    def _new_steering(self) -> Steering:
        return Steering(self.goals, self.layout.groups, self.layout.classes or 2)

    @torch.compiler.disable
    def _penalty(self, logits: Tensor, y: Tensor, group: Tensor) -> Tensor:
        require_groups(group, self.layout.groups)
        self._steering = self._steering or self._new_steering()
        return self._steering.penalty(one_logit(logits), y, group)

    def _close_steps(self) -> float:
        """Finish the bookkeeping of the steps so far, before anything is validated or saved. Returns their loss."""
        # Each rank has batch statistics of its own, and all must judge the model that the first one saves.
        copy_from_first_rank([*self.buffers(), *self._keeper.average])
        if self._steering is not None:
            self._steering.update(sum_ranks)
            trainer = self.trainer
            # The float 1.0 is every batch, and the int 1 is one.
            reads_all = trainer.limit_train_batches == 1 and isinstance(trainer.limit_train_batches, float)
            if reads_all and trainer.is_last_batch and self.current_epoch == 0 and not tabular_data(trainer):
                self._require_rows_for_goals(self._steering.label_counts)
        loss = float(self._losses.columns()[0].float().mean()) if self._losses else 0.0
        weights_hold = all(parameter.isfinite().all() for parameter in self.parameters())
        loss = float(np.mean(from_all_ranks(loss if weights_hold else np.nan)))
        if not np.isfinite(loss):
            raise InputError(
                f"The loss became NaN or infinite in epoch {self.current_epoch}. Check for non-finite features, "
                "or lower the learning rate. Checkpoints from earlier epochs are untouched."
            )
        return loss

    def _require_rows_for_goals(self, label_counts: np.ndarray) -> None:
        for goal in self.goals:
            goal.require_rows(label_counts, self.layout.grouping.names)

    def _point_out_ceiling(self) -> None:
        every_input_free = self.basis is not None and self.basis.columns is None and self.group_radii is None
        maximises = self.adversary is not None and not isinstance(self.adversary, RandomDirection)
        plain_loss = self._attacked_loss is None and not self.clean_weight
        if every_input_free and maximises and plain_loss and self.layout.classes == 2 and is_exact_for(self.network):
            x, y, _, weight = self.unpack(sample_rows(self.trainer))
            ceiling = radius_ceiling(x, y, torch.ones(len(y)) if weight is None else weight)
            if self.radius >= ceiling:
                pl.utilities.rank_zero_warn(
                    f"The radius {self.radius:g} is past the ceiling of {ceiling:.3f} for this data (half the "
                    "distance between the class means). The best robust affine model there gives everyone the "
                    "same answer, so expect a collapse."
                )
