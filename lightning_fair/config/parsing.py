"""From arguments, config files and a checkpoint to the settings of a run, with Lightning's own parser."""

import ast
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import jsonargparse
import torch
import yaml
from jsonargparse import Namespace

from lightning_fair import files
from lightning_fair.callbacks import FairnessReport
from lightning_fair.config.messages import short_message
from lightning_fair.config.stored import checkpoint_named_in, stored_config, upgraded
from lightning_fair.config.tuning import require_no_training
from lightning_fair.errors import InputError
from lightning_fair.module import RobustModule
from lightning_fair.namespace import cli, pl, translated
from lightning_fair.specs.imports import only_trusted
from lightning_fair.training.storage import FACTORIES

DEFAULT_CLASSES = {"model": "lightning_fair.RobustModule", "data": "lightning_fair.datamodules.Unfair2DDataModule"}
TRAINER_DEFAULTS = {
    "max_epochs": 20,
    # Lightning would otherwise start a process on every GPU that it finds.
    "devices": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
#: Arguments that name a value of the table, which may well be the word None.
TABLE_VALUES = ("reference", "favourable", "positive", "poison_against")

#: All of a run's settings as plain data, as `config.yaml` holds them.
Settings = dict[str, Any]

# StochasticWeightAveraging has a device as a default, which could not be written to `config.yaml`.
jsonargparse.typing.register_type(torch.device, deserializer_exceptions=(RuntimeError, TypeError))


class _Parser(cli.LightningArgumentParser):
    is_nested = True

    def error(self, message: str, ex: Exception | None = None) -> Any:
        """Raise, so that the command line shows the cause alone and not pages of usage."""
        raise InputError(message) from ex

    def parse_args(self, args: Any = None, *more: Any, **options: Any) -> Namespace:  # type: ignore[override]
        """The parsers of nested classes, which are of this type too, get their values as Python prints them."""
        return super().parse_args(list(map(_from_python, args)) if self.is_nested else args, *more, **options)

    def parse_path(self, path: Any, *args: Any, **options: Any) -> Namespace:
        """Read a config file as UTF-8 whatever the locale, and bring it up to date."""
        if path == "-":
            return super().parse_path(path, *args, **options)
        try:
            config = jsonargparse.get_loader("yaml")(files.read_bytes(path).decode("utf-8-sig"))
        except (yaml.YAMLError, UnicodeError) as error:
            raise InputError(f"{path} is not valid YAML in UTF-8: {error}") from error
        with jsonargparse.Path(path, "fsr").relative_path_context():
            return self.parse_string(yaml.safe_dump(upgraded(config or {}), sort_keys=False), path, *args, **options)


@cache
def parser_for(verb: str) -> cli.LightningArgumentParser:
    """The arguments of a LightningCLI. One with subcommands would build four parsers, and a Trainer with each parse."""
    parser = _Parser(prog=f"lightning-fair {verb}", description="Settings are those of the Trainer, model and data.")
    parser.is_nested, add = False, parser.add_argument
    add("-c", "--config", action="config", help="A YAML file of these settings.")
    add("--seed_everything", type=bool | int, default=0, help="The run's seed, or false to leave it unseeded.")
    parser.add_lightning_class_args(pl.Trainer, "trainer")
    parser.set_defaults({f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()})
    parser.add_lightning_class_args(RobustModule, "model", subclass_mode=True)
    parser.add_lightning_class_args(pl.LightningDataModule, "data", subclass_mode=True, required=False)
    add("--ckpt_path", type=str | None, help="A checkpoint. Its settings become the defaults. See also --trust.")
    parser.add_class_arguments(FairnessReport, "report")
    parser.add_optimizer_args()
    parser.add_lr_scheduler_args()
    return parser


def parse_config(args: Sequence[str]) -> Settings:
    """Check the arguments of a `fit`, and return all its settings, without building anything."""
    return settled(parse(args, "fit"), "fit")


def parse(args: Sequence[str], verb: str) -> Namespace:
    parser, args = parser_for(verb), _as_yaml(args)
    # Not as the parser's defaults: it would fill in these classes' arguments, and hand them on to any other class.
    start = Namespace(**{section: Namespace(class_path=path) for section, path in DEFAULT_CLASSES.items()})
    try:
        if checkpoint := checkpoint_named_in(args):
            stored = {"data": start.data} | stored_config(checkpoint, verb, args)
            with only_trusted(stored):
                # Only the whole is checked, since the arguments may supply what a checkpoint does not hold.
                start = parser.parse_object(stored, defaults=False, _skip_validation=True)
        config = parser.parse_args(args, namespace=start.clone())
    except InputError as error:
        raise InputError(short_message(str(error))) from error
    _keep_the_latest_bound(config, start, args)
    if verb == "tune" and checkpoint:
        before = settled(parser.parse_args([], namespace=start, _skip_validation=True), verb)
        for name in {"network", *FACTORIES} - stored["model"]["init_args"].keys():
            before["model"]["init_args"].pop(name, None)
        require_no_training(before, settled(config, verb))
    return config


def _from_python(arg: str) -> str:
    """An argument whose value is as Python prints it, with null for each None."""
    flag, _, text = arg.partition("=")
    with suppress(ValueError, SyntaxError):
        return f"{flag}={json.dumps(ast.literal_eval(text))}" if re.match(r"None$|[\[{].*\bNone\b", text) else arg
    return arg


def _as_yaml(args: Sequence[str]) -> list[str]:
    """A W&B sweep prints its values with Python. One that a person typed shows no quotes around its words."""
    mended = []
    for flag, arg in zip(["", *args], args, strict=False):
        names_a_value = (flag if arg == "None" else arg.partition("=")[0]).endswith(TABLE_VALUES)
        if "WANDB_SWEEP_ID" in os.environ or "{'" in arg:
            arg = _from_python(arg)
        mended.append(translated(arg if names_a_value else re.sub(r"(^|=)None$", r"\1null", arg)))
    return mended


def _keep_the_latest_bound(config: Namespace, stored: Namespace, args: Sequence[str]) -> None:
    """A ratio replaces a limit from a checkpoint or a config file, and the other way round."""
    flags = [arg.partition("=")[0] for arg in args if arg.startswith("--model.")]
    now, before = (one.get("model.init_args.constraint") or [] for one in (config, stored))
    now, before = (one if isinstance(one, list) else [one] for one in (now, before))
    for goal in (goal["init_args"] for goal in now):
        recency = {
            name: (
                any(flag.endswith(f".{name}") for flag in flags),
                all(old.get(f"init_args.{name}") != goal[name] for old in before),
            )
            for name in ("limit", "ratio")
            if goal.get(name) is not None
        }
        if len(set(recency.values())) == 2:
            goal[min(recency, key=recency.__getitem__)] = None


def settled(config: Namespace, verb: str) -> Settings:
    """Give the data the run's seed unless it has its own, and dump the result."""
    data = config.data.get("init_args", {})
    if "seed" in data and data["seed"] is None and not isinstance(config.seed_everything, bool):
        data["seed"] = config.seed_everything
    return json.loads(parser_for(verb).dump(config, format="json", skip_unset=False, skip_validation=True))


def as_arguments(settings: Mapping[str, Any]) -> list[str]:
    """Settings as command-line arguments. JSON is YAML, so each value arrives as it is."""
    return [f"--{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in settings.items()]
