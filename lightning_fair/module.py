"""The LightningModule that trains against each row's worst perturbation."""

from dataclasses import replace
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from lightning_fair import specs
from lightning_fair.adversaries import TRS, Adversary, perturb
from lightning_fair.adversaries.regions import Region
from lightning_fair.assessment import assess
from lightning_fair.batch import Batch
from lightning_fair.constraints import GapConstraint, GapGoal
from lightning_fair.decisions import Utility
from lightning_fair.errors import InputError, require_between
from lightning_fair.model import Model, checkpoints
from lightning_fair.namespace import cli, pl, warn_if_mixed
from lightning_fair.networks import Architecture, EmbeddedMLP, GivenScore
from lightning_fair.networks.logits import cross_entropy
from lightning_fair.schema import Schema
from lightning_fair.training import defaults, optimizers, storage, weight_callbacks
from lightning_fair.training.course import Course
from lightning_fair.training.evaluation import Evaluation
from lightning_fair.training.loaders import inputs_and_groups, tabular_data
from lightning_fair.training.logging import is_watched, log_figures
from lightning_fair.training.loss import loss_weights, mean_loss, steering_penalty, training_logits
from lightning_fair.training.problem import Problem
from lightning_fair.training.tuning import Tuner, is_cross_fitted


class RobustModule(pl.LightningModule):
    """Train a classifier against each row's worst perturbation, within limits on the gaps between groups.

    Batches are `(x, y, group)`, with row weights as an optional fourth part, or dicts with those keys. Subclasses
    override `build_network` and `row_loss`. The result is `model`.

    Args:
        network: A built-in architecture (Affine, MLP, ResNet, EmbeddedMLP), which is sized from the data, or any
            module that maps rows to logits, which is trained in place. By default EmbeddedMLP on your own table,
            and Affine on the paper's data sets and on plain DataLoaders.
        adversary: TRS, PGD, RandomDirection or BlackBox. None trains on clean rows, whatever the radius.
        radius: How far a row may move, in the units of the network's inputs: about a standard deviation each.
        region: Which columns move, and how far. By default the numeric ones do.
        constraint: A GapConstraint or GapPenalty, or a list of them.
        lr: The learning rate of the default optimizer, Adam. By default 0.01, or 0.02 for EmbeddedMLP.
        weight_decay: The L2 penalty of the default optimizer. By default 0, or for EmbeddedMLP, 3 over the rows.
        optimizer: Makes an optimizer from parameters, in place of Adam.
        lr_scheduler: Makes a scheduler from the optimizer. It steps once an epoch.
        clean_weight: The share of the loss that is taken on clean rows, from 0 to 1.
        warmup_epochs: The radius grows from 0 over this many epochs.
        threshold: What the decision rule may do. `auto` corrects scores as far as the limits need. `fixed` leaves
            them alone, `shared` moves one threshold, and `per_group` one for each group, which then needs the
            sensitive column to predict. A number is the probability from which the positive class is predicted.
        average_weights: Validate and keep a running average of the weights. By default, under a constraint and
            for EmbeddedMLP.
        attack_radius: The radius for robust accuracy in validate and test, if it is not the training radius.
        num_groups: The number of groups in a plain DataLoader's batches.
        num_classes: The number of classes, to size a built-in network for a plain DataLoader.
        maximise: What decisions achieve under the limits: accuracy or balanced_accuracy.
        costs: In place of that, the cost of each error, as in {false_negative: 5, false_positive: 1}.
        approval_rate: The share of people who get the favourable class.
        attack_every: The adversary moves one batch in so many. By default every batch, or for EmbeddedMLP on a
            table with no `region`, one in eight.

    Example:
        >>> from lightning_fair.datamodules import Unfair2DDataModule
        >>> module = RobustModule(radius=0.05, constraint=GapConstraint("independence", 0.1))
        >>> trainer = pl.Trainer(max_epochs=1, barebones=True)
        >>> trainer.fit(module, Unfair2DDataModule())
        >>> module.model.schema.grouping.names
        ('A', 'B')
    """

    network: nn.Module

    def __init__(
        self,
        network: EmbeddedMLP | Architecture | nn.Module | None = None,
        adversary: Adversary | None = TRS(),
        radius: float = 0.1,
        region: Region | None = None,
        constraint: GapConstraint | GapGoal | list[GapConstraint | GapGoal] | None = None,
        lr: float | None = None,
        weight_decay: float | None = None,
        optimizer: cli.OptimizerCallable | None = None,
        lr_scheduler: cli.LRSchedulerCallable | None = None,
        clean_weight: float = 0.0,
        warmup_epochs: float = 0.0,
        threshold: Literal["auto", "fixed", "shared", "per_group"] | float = "auto",
        average_weights: bool | None = None,
        attack_radius: float | None = None,
        num_groups: int = 2,
        num_classes: int = 2,
        maximise: Literal["accuracy", "balanced_accuracy"] = "accuracy",
        costs: dict[str, float] | None = None,
        approval_rate: float | None = None,
        attack_every: int | None = None,
    ) -> None:
        super().__init__()
        warn_if_mixed()
        self.radius, self.attack_radius = radius, radius if attack_radius is None else attack_radius
        self.lr, self.weight_decay, self.optimizer, self.lr_scheduler = lr, weight_decay, optimizer, lr_scheduler
        self.adversary, self.region, self.average_weights = adversary, region, average_weights
        self.clean_weight, self.attack_every, self.warmup_epochs = clean_weight, attack_every, warmup_epochs
        self.goals = (
            list(constraint) if isinstance(constraint, list | tuple) else [] if constraint is None else [constraint]
        )
        for name in ("radius", "attack_radius", "lr", "weight_decay", "warmup_epochs"):
            require_between(name, getattr(self, name) or 0, 0)
        require_between("clean_weight", clean_weight, 0, 1)
        require_between("attack_every", 1 if attack_every is None else attack_every, 1)
        defaults.require_objects(network, adversary, region, self.goals, optimizer, lr_scheduler)
        if isinstance(network, nn.Module):
            self.network = network
        self.problem = Problem(
            network if isinstance(network, Architecture) else None, region, self.goals, num_groups, num_classes
        )
        constraints = [goal for goal in self.goals if isinstance(goal, GapConstraint)]
        self.limits = [constraint.as_limit() for constraint in constraints]
        self.tuner = Tuner(Utility(maximise, costs, approval_rate, threshold), constraints)
        arguments = specs.describe(specs.constructor_arguments(self))
        #: The settings that a checkpoint stores. The command line adds its own sections.
        self.run_config: dict[str, Any] = {
            "model": {"class_path": specs.class_path(type(self)), "init_args": arguments}
        }
        self.save_hyperparameters(arguments)
        self.course = Course()
        self._evaluation: Evaluation | None = None

    def build_network(self, inputs: int, outputs: int) -> nn.Module:
        """Make the network, once the data has given its sizes. `outputs` is 1 for two classes.

        Override this for a new model. It is not called if `network` was a ready-made module.
        """
        assert self.problem.architecture is not None
        return self.problem.architecture.build(inputs, outputs, self.schema)

    def row_loss(self, logits: Tensor, y: Tensor) -> Tensor:
        """One loss per row, which training lowers and the adversary raises. Override this for a new loss."""
        return cross_entropy(logits, y)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        """The mean loss at each row's worst point within the radius."""
        clean = self.problem.checked(batch, self.network)
        worst = replace(clean, x=self.worst_case(clean, batch_idx))
        loss = self.batch_loss(worst)
        if self.clean_weight:
            loss = torch.lerp(loss, self.batch_loss(clean), self.clean_weight)
        self.course.epoch_loss.add(loss)
        steering = self.course.steering
        return loss if steering is None else loss + steering_penalty(steering, *training_logits(self.network, clean))

    def batch_loss(self, batch: Batch) -> Tensor:
        return mean_loss(self.row_loss, *training_logits(self.network, batch), self.problem.balance)

    def attacks(self, batch_idx: int) -> bool:
        """Whether the adversary moves this batch of the present epoch."""
        if self.adversary is None or self.problem.threat.basis is None or self.clean_weight == 1:
            return False
        return (batch_idx + self.current_epoch) % (self.attack_every or self.problem.attack_every) == 0

    @torch.compiler.disable
    def worst_case(self, batch: Batch, batch_idx: int) -> Tensor:
        if not self.attacks(batch_idx):
            return batch.x
        threat = self.problem.threat
        radius = threat.radii(self.radius, batch.group) * self.warmed_up(batch_idx)
        # The margin of cross-entropy is the better thing to attack, and None asks for that.
        loss = self.row_loss if self._overrides("row_loss") else None
        return perturb(self.network, batch.x, batch.y, self.adversary, radius, threat.basis, loss)

    def warmed_up(self, batch_idx: int) -> float:
        """The share of the radius that applies at this step."""
        if not self.warmup_epochs:
            return 1.0
        return min((self.current_epoch + (batch_idx + 1) / self.trainer.num_training_batches) / self.warmup_epochs, 1.0)

    @property
    def model(self) -> Model:
        """The network with its schema, calibration and decision rule."""
        if "network" not in self._modules:
            raise InputError("This module is untrained, and has no network or column schema until it has met its data.")
        return replace(self.problem.model, network=self.network)

    @property
    def schema(self) -> Schema | None:
        return self.problem.model.schema

    @property
    def kept_epoch(self) -> int | None:
        """The epoch whose weights the run keeps, if it chose one."""
        return self.course.keeper.best_epoch

    @property
    def history(self) -> list[dict[str, float]]:
        """The logged figures of each training epoch."""
        return self.course.history

    @property
    def is_fitting(self) -> bool:
        return self._trainer is not None and self._trainer.state.fn == "fit" and not self._trainer.state.stopped

    def forward(self, x: Tensor) -> Tensor:
        """Logits with the rule's shift taken off: `[B]` for two classes, which 0 divides, or `[B, C]`."""
        return self.model.forward(x, x.new_full([len(x)], -1, dtype=torch.long)).logits

    def _overrides(self, name: str) -> bool:
        return getattr(type(self), name) is not getattr(RobustModule, name)

    # Setting up

    def configure_callbacks(self) -> Any:
        weight_callbacks.BuildFirst.add_if_needed(self.trainer)
        return []

    def setup(self, stage: str) -> None:
        storage.use_safe_checkpoints(self.trainer)
        self.course = Course() if stage == "fit" else self.course
        self.prepare(tabular_data(self.trainer))
        if stage == "fit" and isinstance(self.problem.architecture, GivenScore):
            self.trainer.fit_loop.max_epochs = 0

    def prepare(self, data: Any) -> None:
        """Learn the data's columns and sizes, and build the network unless the present one fits."""
        own = self._modules.get("network")
        self.network = self.problem.meet(data, self._trainer, own, self.build_network, self._overrides("build_network"))
        # With neither, a checkpoint is being opened, whose data may yet name the favourable class.
        if data is not None or self._trainer is not None:
            self.tuner.utility.require_fits(self.problem.scope.label)

    def configure_optimizers(self) -> Any:
        trainer, settings = self._trainer, self.problem.optimizer_defaults(tabular_data(self._trainer))
        clips = bool(trainer and trainer.gradient_clip_val)
        optimizer = optimizers.make_optimizer(
            self.parameters(), self.optimizer, clips, settings, lr=self.lr, weight_decay=self.weight_decay
        )
        scheduler = self.lr_scheduler(optimizer) if self.lr_scheduler else None
        self.course.resumer.note(optimizer, scheduler)
        return optimizers.with_scheduler(optimizer, scheduler, (trainer and trainer.check_val_every_n_epoch) or 1)

    # Training

    @property
    def steered_goals(self) -> list[GapGoal]:
        """Where every row can tune a rule that corrects scores, that rule meets a limit better than steering does."""
        rule_suffices = is_cross_fitted(self.model) and self.tuner.utility.threshold not in ("fixed", "shared")
        return [goal for goal in self.goals if not (rule_suffices and isinstance(goal, GapConstraint))]

    def on_fit_start(self) -> None:
        problem, is_resuming = self.problem, self.course.resumer.is_resuming
        # A loaded model is in eval mode, and Lightning would train it so.
        if not self.training:
            self.train()
        problem.start_fit(self.trainer, self.network, is_resuming)
        self.course.steer(self.steered_goals, problem.scope)
        self.tuner.start_fit(self.trainer, self.model, problem, is_resuming)
        if self.adversary is not None:
            radius = 0.0 if self._overrides("row_loss") or self.clean_weight else self.radius
            defaults.point_out_futile_attacks(self.trainer, self.network, self.adversary, problem.threat, radius)

    def on_train_start(self) -> None:
        if self.optimizer is None and not self._overrides("configure_optimizers"):
            optimizers.fuse_on_one_thread(self.trainer.optimizers[0])
        by_default = self.problem.architecture is not None and self.problem.architecture.averaged
        averages = by_default or bool(self.goals) if self.average_weights is None else self.average_weights
        self.problem.model = self.tuner.untuned(self.model)
        self.course.start(self.trainer, averages, may_choose=by_default)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        self.course.end_step(self)

    def on_train_epoch_end(self) -> None:
        self.course.end_epoch(self, self.problem.least_epochs)

    def on_fit_end(self) -> None:
        self.finish()

    def finish(self) -> None:
        """Put the weights that the run keeps in place of those in training, and fit their rule, as `fit` ends."""
        self.course.keeper.load_kept(self)
        self.problem.model = self.tuner.tuned(self.model)

    # Validating, testing and predicting

    def on_validation_epoch_start(self) -> None:
        self._evaluation = Evaluation("val", self.trainer.val_dataloaders)
        if not self.is_fitting:
            self.problem.require_held_out(self.trainer, "val_path")
        elif not self.trainer.sanity_checking:
            self.course.start_validation(self)
            if self.tuner.changes_decisions and is_watched(self.trainer):
                self.problem.model = self.tuner.tuned(self.model)

    def on_test_epoch_start(self) -> None:
        self._evaluation = Evaluation("test", self.trainer.test_dataloaders)
        self.problem.require_held_out(self.trainer, "test_path")

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any] | None:
        """Callbacks get each row's `x`, `y`, `group`, `weight`, `logits`, `prediction`, `loss` and `robust`."""
        return self._evaluate(batch, dataloader_idx)

    # Counting is NumPy work, which `torch.compile` would trace in vain. On the step itself, torch 2.6 loses `self`.
    @torch.compiler.disable
    def _evaluate(self, batch: Any, dataloader_idx: int) -> dict[str, Any] | None:
        assert self._evaluation is not None
        rows = self._evaluation.paddings[dataloader_idx].trim(self.problem.checked(batch, self.network))
        if rows is None:
            return None
        # Attacks and proofs cost many epochs' worth of time, so `fit` leaves them out.
        assessed = assess(self.model, rows, None if self.is_fitting else self.problem.threat, self.attack_radius)
        loss = self.row_loss(assessed.decisions.network_logits, rows.y).float()
        return self._evaluation.add(
            dataloader_idx, self.problem.scope, assessed, loss, loss_weights(rows, self.problem.balance)
        )

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Any] | None:
        return self.validation_step(batch, batch_idx, *[dataloader_idx] * bool(dataloader_idx))

    def on_validation_epoch_end(self) -> None:
        assert self._evaluation is not None
        figures = self._evaluation.figures(self.trainer, self.problem.scope, self.limits)
        if self.is_fitting and not self.trainer.sanity_checking:
            self.course.end_validation(self, figures["val/loss"])
            if self.tuner.changes_decisions and not is_watched(self.trainer):
                # No rule was fitted, so these are not the decisions that the epoch's model would make.
                figures = {"val/loss": figures["val/loss"]}
        log_figures(self, figures)

    def on_test_epoch_end(self) -> None:
        assert self._evaluation is not None
        log_figures(self, self._evaluation.figures(self.trainer, self.problem.scope, self.limits))

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> dict[str, Tensor]:
        """`score` and `probability` are those of class 1, or of each class; `prediction` is the class id."""
        decisions = self.model.decide(*inputs_and_groups(batch))
        calibrated = {} if decisions.probability is None else {"probability": decisions.probability}
        return {"score": decisions.score, "prediction": decisions.prediction, **calibrated}

    # Checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """`state_dict` holds the model that the run keeps, and `training` what resuming needs."""
        with self.course.keeper.saving(self, checkpoint["state_dict"]) as (checkpoint["state_dict"], in_training):
            self.problem.model = self.tuner.tuned(self.model)
        storage.make_plain(checkpoint)
        training = self.course.state_dict(self.trainer) | {"weights": in_training}
        checkpoint[checkpoints.KEY] = self._details() | {"training": training}

    def _details(self) -> dict[str, Any]:
        stored = self.problem.to_dict(is_built_in=not self._overrides("build_network"))
        stored["run"] |= self.tuner.state_dict() | {"history": self.history, "kept_epoch": self.kept_epoch}
        return {"format": checkpoints.FORMAT, "config": storage.config_of(self), **stored}

    def _restore(self, stored: dict[str, Any]) -> None:
        self.problem.restore(stored)
        self.prepare(tabular_data(self._trainer))
        self.tuner.load_state_dict(stored["run"])
        self.course = Course()
        self.course.history, self.course.keeper.best_epoch = stored["run"]["history"], stored["run"]["kept_epoch"]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = checkpoints.own_part(checkpoint)
        self._restore(stored)
        if self.strict_loading:
            checkpoints.require_fitting_weights(self, checkpoint["state_dict"])
        if self.is_fitting:
            self.course.resume(self.trainer, stored["training"], checkpoint)

    def teardown(self, stage: str) -> None:
        """A forked or spawned worker hands only `state_dict()` back, to a module that may have no network yet."""
        self.tuner.fitter = None
        launcher = self.trainer.strategy.launcher
        if stage == "fit" and isinstance(launcher, pl.strategies.launchers._MultiProcessingLauncher):
            self.register_state_dict_post_hook(lambda _, state, *__: state.update({checkpoints.KEY: self._details()}))

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        if checkpoints.KEY in state_dict:
            state_dict = dict(state_dict)
            self._restore(state_dict.pop(checkpoints.KEY))
        return super().load_state_dict(state_dict, strict, assign)

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: Any,
        map_location: Any = None,
        strict: bool = True,
        weights_only: bool = True,
        **arguments: Any,
    ) -> Self:
        """Load the model that a run kept, in eval mode. Keyword arguments replace the stored ones.

        Only plain data is ever read, whatever `weights_only` says. The model is on the CPU unless `map_location`
        names a device.
        """
        checkpoint = checkpoints.read_checkpoint(checkpoint_path)
        stored = checkpoint[checkpoints.KEY]["config"]["model"]
        # A subclass is taken at its word, since one defined in a script has no path to import.
        kind = specs.import_class(stored["class_path"], cls) if cls is RobustModule else cls
        module = kind(**storage.model_arguments(stored["init_args"], arguments))
        module.strict_loading = strict
        module.on_load_checkpoint(checkpoint)
        checkpoints.load_weights(module, checkpoint["state_dict"], strict)
        return module.to(storage.device_for(map_location)).eval()
