"""Stored configs: brought up to date, and for a checkpoint's, made safe to apply beneath the user's arguments."""

import argparse
import contextlib
from collections.abc import Sequence
from typing import Any

import yaml

from lightning_fair import files, specs
from lightning_fair.errors import InputError
from lightning_fair.model import checkpoints
from lightning_fair.model.migrations import with_present_paths
from lightning_fair.module import RobustModule
from lightning_fair.namespace import pl, translated
from lightning_fair.training import storage

#: The base of the class that each key may name. Any other key may name only the parts of a model.
EXPECTED: dict[str, type | tuple[type, ...]] = {
    "model": RobustModule,
    "data": pl.LightningDataModule,
    "callbacks": pl.Callback,
    "logger": pl.loggers.Logger,
    "strategy": pl.strategies.Strategy,
    "accelerator": pl.accelerators.Accelerator,
    "profiler": pl.profilers.Profiler,
    "plugins": (pl.plugins.Precision, pl.plugins.CheckpointIO, pl.plugins.ClusterEnvironment),
    **storage.FACTORIES,
}
#: Arguments whose own keys are columns, which may well be called `region` or `model`.
KEYED_BY_COLUMN = ("between", "flips", "merge", "cuts", "monotone")


def _scout(args: Sequence[str]) -> argparse.Namespace:
    """A look at a few arguments before the real parse, which needs the checkpoint's classes for the rest."""
    scout = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    scout.add_argument("--ckpt_path", nargs="?")
    scout.add_argument("--data", nargs="?")
    scout.add_argument("-c", "--config", action="append", default=[])
    return scout.parse_known_args(args)[0]


def _named_in(args: Sequence[str], key: str) -> str | None:
    """The path or the class that the arguments, or the files that they name, give for a top-level key."""
    found = _scout(args)
    named = None
    for config in found.config:
        # The real parse reports a file that is not YAML.
        with contextlib.suppress(yaml.YAMLError, AttributeError, ValueError, OSError):
            value = yaml.safe_load(files.read_bytes(config)).get(key, named)
            named = value.get("class_path", named) if isinstance(value, dict) else value
    named = getattr(found, key) or named
    return named if isinstance(named, str) and named != "null" else None


def checkpoint_named_in(args: Sequence[str]) -> str | None:
    return _named_in(args, "ckpt_path")


def _in_this_namespace(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_this_namespace(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_in_this_namespace, value))
    return translated(value) if isinstance(value, str) else value


def upgraded(config: Any) -> Any:
    """A config of an earlier release, or of Lightning's other namespace, as it is now spelt."""
    config = _in_this_namespace(with_present_paths(config))
    match config:
        # The first release wrote its default rate, which would now contradict an optimizer's own.
        case {"model": {"init_args": {"lr": 0.01, "num_classes": _} as model}} if "maximise" not in model:
            if model.get("optimizer") or config.get("optimizer"):
                model["lr"] = None
    return config


def stored_config(path: str, verb: str, args: Sequence[str]) -> dict[str, Any]:
    """The settings of the run that wrote a checkpoint, less those that do not carry over to `verb`."""
    config = upgraded(checkpoints.read_checkpoint(path)[checkpoints.KEY]["config"])
    config.pop("ckpt_path", None)
    trainer = config.pop("trainer", {})
    # A checkpoint does not get to choose where a run writes.
    config.get("report", {}).pop("folder", None)
    resumes = verb in ("fit", "tune")
    carried = trainer.keys() - {"default_root_dir"} if resumes else trainer.keys() & {"precision"}
    config["trainer"] = {name: trainer[name] for name in carried}

    def is_given(section: str, name: str = "") -> bool:
        flags = [arg.partition("=")[0].replace(".init_args", "") for arg in args]
        return any(
            flag in ("-c", "--config", f"--{section}") or flag.startswith(f"--{section}.{name}") for flag in flags
        )

    # The parser would hand one datamodule's settings to another wherever their names agree.
    named = _named_in(args, "data")
    if named and not config.get("data", {}).get("class_path", "").endswith("." + named.rpartition(".")[2]):
        config.pop("data", None)
    if "data" not in config and not is_given("data"):
        raise InputError("This run was given DataLoaders, which a checkpoint does not hold. Name the data with --data.")
    for section in config.keys() & {"model", "data"}:
        arguments = config[section].get("init_args", {})
        for name in [name for name, value in arguments.items() if not specs.is_stored(value)]:
            del arguments[name]
            needed = resumes or name not in storage.FACTORIES
            if needed and not is_given(section, name):
                raise InputError(storage.not_stored_message(f"--{section}.{name}"))
    _require_expected_classes("", config)
    return config


def _require_expected_classes(key: str, value: Any) -> None:
    expected = EXPECTED.get(key, storage.MODEL_PARTS)
    if isinstance(value, list):
        for item in value:
            _require_expected_classes(key, item)
    elif isinstance(value, dict):
        if "class_path" in value:
            specs.import_class(value["class_path"], expected)
        for name, item in value.items():
            argument = "" if key in KEYED_BY_COLUMN else str(name).rpartition(".")[2].removesuffix("+")
            _require_expected_classes(argument, item)
    # The parser also takes a bare import path where it expects an object.
    elif isinstance(value, str) and "." in value and key in (*EXPECTED, "network", "adversary", "region", "constraint"):
        specs.import_class(value, expected)
