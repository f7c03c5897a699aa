"""The one place where a run is built, for the command line, `tune` and studies alike."""

import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any

import torch

from lightning_fair import report, specs
from lightning_fair.audit import exit_code
from lightning_fair.callbacks import EpochTimer, FairnessReport
from lightning_fair.callbacks.progress import RunProgress
from lightning_fair.callbacks.run_folder import LastCheckpoint, RunLogger
from lightning_fair.callbacks.threads import OneThreadIfSmall
from lightning_fair.config import tuning
from lightning_fair.config.parsing import Settings, parse, parse_config, parser_for, settled
from lightning_fair.config.quiet import quiet_lightning
from lightning_fair.config.stored import upgraded
from lightning_fair.errors import InputError, listed
from lightning_fair.files import PathLike
from lightning_fair.model import checkpoints
from lightning_fair.module import RobustModule
from lightning_fair.namespace import cli, pl
from lightning_fair.specs.imports import only_trusted
from lightning_fair.training import storage

#: With these, a fit goes straight to its end, where the rule is fitted.
NO_TRAINING = {"limit_train_batches": 0, "max_epochs": -1, "devices": 1, "enable_model_summary": False}


class Run:
    """The `model`, `datamodule` and `trainer` of a run, ready to `execute`.

    Args:
        source: Command-line arguments, or the settings that `parse_config` made of some.
        verb: fit, validate, test or tune.
        reports: Whether to audit the model.
        made: A ready `model` or `data`, in place of the one that the settings describe.
    """

    def __init__(self, source: Sequence[str] | Settings, verb: str = "fit", reports: bool = True, **made: Any) -> None:
        parser, self.verb, self._reports = parser_for(verb), verb, reports
        if isinstance(source, Mapping):
            wanted = {name: value for name, value in source.items() if name not in made}
            config = parser.parse_object(wanted, defaults=False, _skip_validation=True)
        else:
            config = parse(source, verb)
        if verb != "fit" and not config.ckpt_path:
            raise InputError(f"{verb} needs a trained model: pass --ckpt_path RUN/checkpoints/last.ckpt.")
        if (seed := config.seed_everything) is not False:
            config.seed_everything = pl.seed_everything(None if seed is True else seed, workers=True, verbose=False)
        self.settings: Settings = dict(source) if isinstance(source, Mapping) else settled(config, verb)
        self._parts = parser.instantiate(config)
        self.model: RobustModule = made.get("model") or self._parts.model
        self.datamodule: Any = made.get("data") or self._parts.data
        # The second is what Lightning sends to the loggers as the run's hyperparameters.
        self.model.run_config = self.model._hparams_initial = self.settings
        for name in storage.FACTORIES:
            if spec := self._parts.get(name):
                if getattr(self.model, name) is not None:
                    raise InputError(f"--{name} and --model.{name} are both set. Set one of them to null.")
                setattr(self.model, name, partial(cli.instantiate_class, init=spec))

    @cached_property
    def logger(self) -> RunLogger:
        return RunLogger(self._parts.trainer.default_root_dir or "", self.settings)

    @cached_property
    def trainer(self) -> pl.Trainer:
        options = dict(self._parts.trainer.items())
        if self.verb == "tune":
            options = {name: options[name] for name in tuning.TRAINER} | NO_TRAINING
        callbacks, loggers = (_as_list(options.pop(name, None)) for name in ("callbacks", "logger"))
        defaults = {
            pl.callbacks.ProgressBar: None if options["enable_progress_bar"] is False else RunProgress(),
            OneThreadIfSmall: OneThreadIfSmall(),
            EpochTimer: EpochTimer(),
            FairnessReport: self._parts.report,
            LastCheckpoint: None if options.get("enable_checkpointing") is False else LastCheckpoint(),
        }
        callbacks += [one for kind, one in defaults.items() if one and not any(isinstance(c, kind) for c in callbacks)]
        callbacks = [one for one in callbacks if self._reports or not isinstance(one, FairnessReport)]
        # The bar comes first, so that it has closed when the summary is printed.
        callbacks.sort(key=lambda callback: not isinstance(callback, pl.callbacks.ProgressBar))
        # Ours is first, because the first logger names the run's folder.
        loggers = [self.logger, *(one for one in loggers if isinstance(one, pl.loggers.Logger))]
        return make_trainer(callbacks=callbacks, logger=loggers, **options)

    def callbacks(self, kind: type) -> list[Any]:
        return [one for one in self.trainer.callbacks if isinstance(one, kind)]  # type: ignore[attr-defined]

    def execute(self) -> int:
        """Returns the exit code, which is that of an audit for validate and test. A sweep needs 0 from every fit."""
        path, trainer = self.settings["ckpt_path"], self.trainer
        if path:
            checkpoint = checkpoints.read_checkpoint(path)
            if self.verb in ("fit", "tune") and "optimizer_states" not in checkpoint:
                raise InputError(f"{path} was saved with weights only, and {self.verb} needs the run's last.ckpt.")
            if self.verb == "fit":
                _require_work_left(checkpoint, trainer)
            # Before the Trainer sets the data up, so that no columns are fitted but the stored ones.
            self.model.on_load_checkpoint(checkpoint)
        for reporter in self.callbacks(FairnessReport):
            if reporter.folder and reporter.save:
                report.require_free(reporter.folder, for_run=True)
        is_judged = self.verb in ("validate", "test")
        stage = partial(getattr(trainer, self.verb), verbose=False) if is_judged else trainer.fit
        try:
            with exit_on_signal():
                results = stage(self.model, datamodule=self.datamodule, ckpt_path=path)
        except BaseException as error:
            self.logger.remove_if_unused()
            if isinstance(error, RuntimeError):
                self._require_logged_monitors()
            raise
        if not is_judged or not results:
            return 0
        if record := self.callbacks(FairnessReport)[0].record:
            return exit_code(record)
        # A spawned process keeps its report, and hands back only the figures.
        objective = results[0].get("val/objective", results[0].get("test/objective", 0))
        return int(trainer.is_global_zero and bool(self.model.limits) and objective < 0)

    def _require_logged_monitors(self) -> None:
        logged = self.trainer.callback_metrics
        for stopping in self.trainer.early_stopping_callbacks:
            if logged and stopping.strict and stopping.monitor not in logged:
                nearest = listed(get_close_matches(stopping.monitor, logged, cutoff=0))
                raise InputError(
                    f"EarlyStopping monitors {stopping.monitor!r}, which is not logged. The nearest are {nearest}."
                )


def make_trainer(accelerator: Any = "auto", **options: Any) -> pl.Trainer:
    # MPS lacks float64 and eigh, and is slower than the CPU for models of this size.
    if accelerator == "auto" and torch.backends.mps.is_available():
        accelerator = "cpu"
    try:
        return pl.Trainer(accelerator=accelerator, **options)
    except ValueError as error:
        raise InputError(str(error)) from error


@contextmanager
def exit_on_signal() -> Iterator[None]:
    """Lightning exits with 0 on SIGTERM, as if the run had finished, and with 1 on Ctrl-C, as if a limit had failed."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except pl.utilities.exceptions.SIGTERMException:
        raise SystemExit(143) from None
    except SystemExit as error:
        if not isinstance(error.__context__, KeyboardInterrupt):
            raise
        # Lightning also leaves Ctrl-C switched off.
        signal.signal(signal.SIGINT, on_interrupt)
        raise error.__context__ from None


def _require_work_left(checkpoint: Mapping[str, Any], trainer: pl.Trainer) -> None:
    epochs = len(checkpoint[checkpoints.KEY]["run"]["history"])
    if (spent := LastCheckpoint.epochs_spent(checkpoint, epochs)) is None:
        return
    limits = {"epochs": (trainer.max_epochs, spent), "steps": (trainer.max_steps, checkpoint["global_step"])}
    for unit, (most, done) in limits.items():
        if most is not None and 0 <= most <= done:
            raise InputError(
                f"This run has finished, after {epochs} epochs. Raise --trainer.max_{unit} above {done} to go on, use "
                "tune for another decision rule, or validate for its report."
            )


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] * (value is not None)


def tune(
    ckpt_path: PathLike,
    data: pl.LightningDataModule | None = None,
    *,
    default_root_dir: PathLike | None = None,
    verbose: bool = True,
    **settings: Any,
) -> RobustModule:
    """Give a trained network another decision rule, in a run folder of its own, as `lightning-fair tune` does.

    Args:
        ckpt_path: The trained run's checkpoint.
        data: The run's datamodule again, if the checkpoint cannot name it, as with a DataFrame.
        default_root_dir: Where `lightning_logs` goes. By default, the working folder.
        verbose: Print the summary of the report.
        settings: `constraint`, `threshold`, `costs`, `approval_rate` or `maximise`, as for `RobustModule`, and any
            argument that the run was given as a ready-made object.

    Returns:
        The module, whose `model` has the new rule, and whose `trainer.log_dir` is the folder.
    """
    stored = upgraded(checkpoints.read_checkpoint(ckpt_path)[checkpoints.KEY]["config"])
    old = {name: value for name, value in stored["model"]["init_args"].items() if specs.is_stored(value)}
    model = stored["model"] | {"init_args": stored["model"]["init_args"] | specs.describe(settings)}
    tuning.require_no_training({"model": stored["model"] | {"init_args": old}}, {"model": model})
    if data is None:
        if not specs.is_stored(stored.get("data", {specs.NOT_STORED: None})):
            raise InputError(storage.not_stored_message("data"))
        data = specs.build(stored["data"], pl.LightningDataModule)
    module = RobustModule.load_from_checkpoint(ckpt_path, **settings)
    defaults = parse_config([])
    trainer = {"default_root_dir": default_root_dir, "precision": stored.get("trainer", {}).get("precision")}
    own = {
        "model": model,
        "ckpt_path": ckpt_path,
        "trainer": defaults["trainer"] | trainer,
        "report": stored.get("report", defaults["report"]) | {"folder": None, "verbose": verbose},
    }
    with quiet_lightning():
        with only_trusted(stored):
            run = Run(defaults | stored | specs.describe(own), "tune", model=module, data=data)
        run.execute()
    return module
