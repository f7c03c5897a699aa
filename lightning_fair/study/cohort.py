"""Training ensembles that read the same batches in one loop, as one wider ensemble wherever no row is attacked."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lightning_fair.assessment import assess
from lightning_fair.batch import Batch
from lightning_fair.callbacks.run_folder import LastCheckpoint
from lightning_fair.config import Run
from lightning_fair.namespace import pl
from lightning_fair.networks import EmbeddedMLP
from lightning_fair.networks.members import member_count, member_logits, side_by_side
from lightning_fair.study.runs import can_share_a_trainer, shared_trainer
from lightning_fair.training.evaluation import Evaluation
from lightning_fair.training.loss import loss_weights, mean_loss, member_rows

#: The model's arguments in which the runs of a cohort may differ.
OWN_ARGUMENTS = ("adversary", "radius", "attack_every", "clean_weight", "warmup_epochs", "lr", "weight_decay")


def can_join_a_cohort(run: Run) -> bool:
    """For a run that nothing watches or steers. Dropout would draw random numbers in the steps that are shared."""
    module, architecture = run.model, run.model.problem.architecture
    return (
        type(architecture) is EmbeddedMLP
        and not architecture.dropout
        and module.optimizer is None
        and run.settings["trainer"]["enable_checkpointing"] is not False
        and can_share_a_trainer(run)
    )


class Trainee:
    """One run of a cohort. Make it straight after the run, whose seed then decides its weights and its draws."""

    def __init__(self, run: Run) -> None:
        self.run, self.module = run, run.model
        self.module.prepare(run.datamodule)
        self.optimizer: Any = None
        self.checkpoint: str | None = None
        self.validation: Evaluation | None = None
        self._random_state = torch.get_rng_state()

    def call(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        """With the run's own random numbers."""
        torch.set_rng_state(self._random_state)
        result = hook(*arguments)
        self._random_state = torch.get_rng_state()
        return result


def train_cohort(trainees: Sequence[Trainee], on_end: Callable[[Trainee], None]) -> None:
    """Leave each run's module, folder and checkpoint as its own fit would, and hand it on as soon as it ends."""
    first = trainees[0].run
    shared_trainer(first.settings).fit(Cohort(trainees, on_end), datamodule=first.datamodule)


class Cohort(pl.LightningModule):
    """It takes each module through the steps of its own fit. Each averages, chooses its epoch and stops by itself."""

    def __init__(self, trainees: Sequence[Trainee], on_end: Callable[[Trainee], None]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(trainee.module for trainee in trainees)
        self._training = list(trainees)
        self._ending, self._on_end = trainees[0], on_end
        self._last_steps: list[int] = []

    def setup(self, stage: str) -> None:
        for trainee in self._training:
            trainee.module.trainer = self.trainer
            trainee.call(trainee.module.setup, stage)

    def configure_optimizers(self) -> torch.optim.Adam:
        for trainee in self._training:
            trainee.optimizer = trainee.module.configure_optimizers()
        return torch.optim.Adam([group for trainee in self._training for group in trainee.optimizer.param_groups])

    def on_fit_start(self) -> None:
        for trainee in self._training:
            trainee.call(trainee.module.on_fit_start)
            # Its copy of the rows and its proxies are the same for all, and are far larger than a network.
            trainee.module.tuner.fitter = self._training[0].module.tuner.fitter

    def on_train_start(self) -> None:
        for trainee in self._training:
            trainee.call(trainee.module.on_train_start)

    def on_train_epoch_start(self) -> None:
        # In a tuple, since its weights are the modules' own.
        self._joined = (side_by_side([trainee.module.network for trainee in self._training]),)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        modules = [trainee.module for trainee in self._training]
        if any(module.attacks(batch_idx) for module in modules):
            return torch.stack([one.call(one.module.training_step, batch, batch_idx) for one in self._training]).sum()
        first, members = modules[0], member_count(modules[0].network)
        by_run = member_logits(*self._joined, batch.x).unflatten(1, (-1, members)).transpose(0, 1).flatten(1, 2)
        rows = member_rows(batch, members)
        losses = [mean_loss(first.row_loss, logits, rows, first.problem.balance) for logits in by_run]
        for module, loss in zip(modules, losses, strict=True):
            module.course.epoch_loss.add(loss)
        return torch.stack(losses).sum()

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        for trainee in self._training:
            trainee.module.on_train_batch_end(outputs, batch, batch_idx)

    def on_validation_epoch_start(self) -> None:
        for trainee in self._training:
            trainee.module.course.start_validation(trainee.module)
            trainee.validation = Evaluation("val", self.trainer.val_dataloaders)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        for trainee in self._training:
            assert trainee.validation is not None
            module, assessed = trainee.module, assess(trainee.module.model, batch)
            loss = module.row_loss(assessed.decisions.network_logits, batch.y)
            trainee.validation.add(0, module.problem.scope, assessed, loss, loss_weights(batch, module.problem.balance))

    def on_train_epoch_end(self) -> None:
        self._last_steps.append(self.global_step - 1)
        for trainee in list(self._training):
            module, course = trainee.module, trainee.module.course
            figures: dict[str, float] = {"epoch": self.current_epoch}
            if trainee.validation is not None:
                found = trainee.validation.figures(self.trainer, module.problem.scope, module.limits)
                course.end_validation(module, found["val/loss"])
                # The rule is fitted at the end alone, so until then only the loss is known.
                figures |= {"val/loss": found["val/loss"]} if module.tuner.changes_decisions else found
            figures["train/loss"], trainee.validation = course.close_steps(module), None
            if course.note_epoch(figures, module.problem.least_epochs):
                self._end(trainee, stops_short=True)
        self.trainer.should_stop |= not self._training

    def on_fit_end(self) -> None:
        for trainee in list(self._training):
            self._end(trainee, stops_short=False)

    def _end(self, trainee: Trainee, stops_short: bool) -> None:
        self._training.remove(trainee)
        self._ending, logger = trainee, trainee.run.logger
        self._saver = LastCheckpoint.ended(self.trainer.max_epochs if stops_short else None)
        for figures, step in zip(trainee.module.history, self._last_steps, strict=True):
            logger.log_metrics(figures, step)
        path = LastCheckpoint.path_in(logger.log_dir)
        trainee.call(self.trainer.save_checkpoint, path, False)
        trainee.module.finish()
        trainee.module.teardown("fit")
        trainee.checkpoint = path
        trainee.module.cpu()
        self._on_end(trainee)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """It becomes that of the run which is ending."""
        module, optimizer = self._ending.module, self._ending.optimizer
        shared = self.trainer.optimizers[0].state
        optimizer.state.update({weights: shared[weights] for weights in module.parameters() if weights in shared})
        checkpoint["state_dict"], checkpoint["optimizer_states"] = module.state_dict(), [optimizer.state_dict()]
        checkpoint["hyper_parameters"] = dict(module.hparams)
        checkpoint["callbacks"] = {self._saver.state_key: self._saver.state_dict()}
        module.on_save_checkpoint(checkpoint)
