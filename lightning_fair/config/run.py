"""LightningCLI, with this package's defaults."""

import json
import re
from collections.abc import Sequence
from contextlib import nullcontext
from difflib import get_close_matches
from functools import cache, partial
from typing import Any

from jsonargparse import Namespace

from lightning_fair.callbacks import EpochTimer, FairnessReport
from lightning_fair.callbacks.progress import RunProgress
from lightning_fair.callbacks.run_folder import LastCheckpoint, RunLogger
from lightning_fair.callbacks.threads import OneThreadIfSmall
from lightning_fair.config.messages import short_message
from lightning_fair.config.stored import checkpoint_named_in, stored_config
from lightning_fair.errors import InputError, listed
from lightning_fair.module import RobustModule
from lightning_fair.namespace import cli, pl

DEFAULT_CLASSES = {"model": "lightning_fair.RobustModule", "data": "lightning_fair.datamodules.Unfair2DDataModule"}
TRAINER_DEFAULTS = {
    "max_epochs": 20,
    # Lightning would otherwise start a process on every GPU that it finds.
    "devices": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
_NOTHING = nullcontext()


class _Parser(cli.LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> Any:
        """Raise, so that the command line shows the cause alone and not pages of usage."""
        raise InputError(message) from ex


class _NoProfiler(pl.profilers.PassThroughProfiler):
    """Lightning enters some thirty profiled blocks a step, and its idle profiler makes a generator for each."""

    def profile(self, action_name: str) -> Any:
        return _NOTHING


class _Settings(cli.LightningCLI):
    """The parser and the parse. Subcommands are not used, since each would build a parser of its own."""

    def __init__(self, args: Sequence[str], verb: str = "fit") -> None:
        self.verb = verb
        self._args = list(args)
        super().__init__(
            RobustModule,
            pl.LightningDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            seed_everything_default=0,
            trainer_defaults=TRAINER_DEFAULTS,
            save_config_callback=None,
            parser_class=_Parser,
            parser_kwargs={
                "prog": f"lightning-fair {verb}",
                "description": getattr(pl.Trainer, verb).__doc__.split("\n")[0],
            },
            run=False,
            # Lightning would make the optimizer at once, before the data has sized the network.
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: cli.LightningArgumentParser) -> None:
        parser.add_argument(
            "--ckpt_path", type=str | None, help="A checkpoint. Its run's settings become the defaults."
        )
        parser.add_class_arguments(FairnessReport, "report")
        parser.add_optimizer_args()
        parser.add_lr_scheduler_args()

    def parse_arguments(self, parser: cli.LightningArgumentParser, args: Any) -> None:
        self.config = _parse(parser, self._args, self.verb)

    def _set_seed(self) -> None:
        """A parse alone must not reseed the process."""

    def instantiate_classes(self) -> None:
        """A parse alone builds nothing."""


class Run(_Settings):
    """The `model`, `datamodule` and `trainer` that some command-line arguments describe, ready to `execute`."""

    def _set_seed(self) -> None:
        cli.LightningCLI._set_seed(self)

    def instantiate_classes(self) -> None:
        if self.verb != "fit" and not self.config.ckpt_path:
            raise InputError(f"{self.verb} needs a trained model: pass --ckpt_path RUN/checkpoints/last.ckpt.")
        self.settings = _settled(self.parser, self.config)
        self.config_init = self.parser.instantiate(self.config)
        self.model, self.datamodule = self.config_init.model, self.config_init.data
        self.model.run_config = self.settings
        # What Lightning sends to the loggers as the run's hyperparameters.
        self.model._hparams_initial = self.settings
        for name in ("optimizer", "lr_scheduler"):
            if spec := self.config_init.get(name):
                if getattr(self.model, name) is not None:
                    raise InputError(f"--{name} and --model.{name} are both set. Set one of them to null.")
                setattr(self.model, name, partial(cli.instantiate_class, init=spec))
        self.trainer = self._make_trainer(dict(self.config_init.trainer.items()))

    def _make_trainer(self, options: dict[str, Any]) -> pl.Trainer:
        callbacks, loggers = (_as_list(options.pop(name)) for name in ("callbacks", "logger"))
        defaults = {
            pl.callbacks.ProgressBar: RunProgress(),
            OneThreadIfSmall: OneThreadIfSmall(),
            EpochTimer: EpochTimer(),
            FairnessReport: self.config_init.report,
        }
        if options["enable_progress_bar"] is False:
            del defaults[pl.callbacks.ProgressBar]
        callbacks += [one for kind, one in defaults.items() if not any(isinstance(own, kind) for own in callbacks)]
        # The bar comes first, so that it has closed when the summary is printed.
        callbacks.sort(key=lambda callback: not isinstance(callback, pl.callbacks.ProgressBar))
        if options["enable_checkpointing"] is not False:
            callbacks.append(LastCheckpoint())
        options["profiler"] = options["profiler"] or _NoProfiler()
        # Ours is first, because the first logger names the run's folder.
        self._logger = RunLogger(options["default_root_dir"] or "", self.settings)
        loggers = [self._logger, *(one for one in loggers if isinstance(one, pl.loggers.Logger))]
        try:
            return pl.Trainer(callbacks=callbacks, logger=loggers, **options)
        except ValueError as error:
            raise InputError(str(error)) from error

    def execute(self) -> Any:
        options = {} if self.verb == "fit" else {"verbose": False}
        stage = getattr(self.trainer, self.verb)
        try:
            result = stage(self.model, datamodule=self.datamodule, ckpt_path=self.config.ckpt_path, **options)
            if self.verb == "fit" and self.config.ckpt_path and not self.trainer.callback_metrics:
                raise InputError(
                    f"This run has finished its {len(self.model.history)} epochs. Raise --trainer.max_epochs to go "
                    "on, or use validate for its report."
                )
        except Exception as error:
            self._logger.remove_if_unused()
            # Lightning gives this mistake no type of its own.
            if unlogged := re.match("Early stopping conditioned on metric `(.*?)` which", str(error)):
                nearest = get_close_matches(unlogged[1], self.trainer.callback_metrics, cutoff=0)
                raise InputError(
                    f"EarlyStopping monitors {unlogged[1]!r}, which is not logged. The nearest are {listed(nearest)}."
                ) from error
            raise
        return result


def parse_config(args: Sequence[str]) -> dict[str, Any]:
    """Check the arguments of a `fit`, and return all its settings as plain data, without building anything."""
    parser = _shared_parser()
    return _settled(parser, _parse(parser, args, "fit"))


@cache
def _shared_parser() -> cli.LightningArgumentParser:
    return _Settings([]).parser


def _parse(parser: cli.LightningArgumentParser, args: Sequence[str], verb: str) -> Any:
    # A W&B sweep writes null as Python does.
    args = [re.sub(r"(^|=)None$", r"\1null", arg) for arg in args]
    # Not as the parser's defaults: it would fill in these classes' arguments, and hand them on to any other class.
    start = Namespace(**{section: Namespace(class_path=path) for section, path in DEFAULT_CLASSES.items()})
    try:
        if checkpoint := checkpoint_named_in(args):
            stored = {"data": start.data} | stored_config(checkpoint, verb, args)
            # Only the whole is checked, since the arguments may supply what a checkpoint does not hold.
            start = parser.parse_object(stored, defaults=False, _skip_validation=True)
        return parser.parse_args(args, namespace=start)
    except InputError as error:
        raise InputError(short_message(str(error))) from error


def _settled(parser: cli.LightningArgumentParser, config: Any) -> dict[str, Any]:
    """Give the data the run's seed unless it has its own, and dump the result."""
    data = config.data.get("init_args", {})
    if "seed" in data and data["seed"] is None and not isinstance(config.seed_everything, bool):
        data["seed"] = config.seed_everything
    return json.loads(parser.dump(config, format="json", skip_unset=False))


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] * (value is not None)
