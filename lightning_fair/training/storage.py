"""Writing checkpoints, and making a module's arguments again from one."""

import functools
import io
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lightning_fair import files, specs
from lightning_fair.errors import InputError
from lightning_fair.model.checkpoints import KEY, read_checkpoint
from lightning_fair.namespace import pl
from lightning_fair.specs.imports import remember
from lightning_fair.training.loaders import tabular_data
from lightning_fair.training.splits import stored_arguments

#: Model arguments that are factories, with the class that each must make.
FACTORIES: dict[str, type] = {"optimizer": Optimizer, "lr_scheduler": LRScheduler}
#: What any other model argument may be built from.
MODEL_PARTS = (specs.Describable, nn.Module)


class SafeCheckpointIO(pl.plugins.TorchCheckpointIO):
    """Lightning's own writer copies from the temp folder, which a kill can interrupt, and hides permission errors."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        # Through memory, because torch's writer reports a full disk as an obscure RuntimeError.
        content = io.BytesIO()
        torch.save(checkpoint, content)
        files.write_bytes(path, content.getvalue())
        remember(checkpoint.get(KEY, {}).get("config"))

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return read_checkpoint(path)


def use_safe_checkpoints(trainer: pl.Trainer) -> None:
    if type(trainer.strategy.checkpoint_io) is pl.plugins.TorchCheckpointIO:
        trainer.strategy.checkpoint_io = SafeCheckpointIO()


def config_of(module: Any) -> dict[str, Any]:
    """The run's settings, with its datamodule's, and with the rate that Lightning's finder may have set since."""
    config = dict(module.run_config)
    if (data := tabular_data(module._trainer)) and ("data" not in config or specs.is_stored(data.arguments)):
        config["data"] = {"class_path": specs.class_path(type(data)), "init_args": stored_arguments(data)}
    if "lr" in (arguments := config["model"]["init_args"]):
        config["model"] = config["model"] | {"init_args": arguments | {"lr": specs.describe(module.lr)}}
    return config


def make_plain(checkpoint: dict[str, Any]) -> None:
    """A subclass may have saved objects as hyperparameters, which would not load with `weights_only`."""
    for key in ("hyper_parameters", "datamodule_hyper_parameters"):
        if key in checkpoint:
            checkpoint[key] = specs.describe(checkpoint[key])
    # In torch 2.6 the state of weight averaging's scheduler holds a method, which a new scheduler has anyway.
    of_callbacks = [
        state.get("scheduler_state") for state in checkpoint.get("callbacks", {}).values() if isinstance(state, dict)
    ]
    for state in filter(None, [*checkpoint.get("lr_schedulers", ()), *of_callbacks]):
        state.pop("anneal_func", None)


def device_for(map_location: Any) -> Any:
    """Where `torch.load` would put tensors that were saved from the CPU, given a device, a dict or a function."""
    if isinstance(map_location, Mapping):
        return map_location.get("cpu", next(iter(map_location.values()), "cpu"))
    if callable(map_location):
        moved = map_location(torch.empty(1).untyped_storage(), "cpu")
        return "cpu" if moved is None else moved.device
    return map_location or "cpu"


def model_arguments(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Rebuild a model's constructor arguments. Those that are given again win."""
    arguments = dict(given)
    for name, described in stored.items():
        if name in given:
            continue
        if name in FACTORIES and described is not None:
            arguments[name] = _factory(name, described)
        elif specs.is_stored(described):
            arguments[name] = specs.build(described, MODEL_PARTS)
        else:
            how = f" In Python, that is Model.load(path, {name}=...), or the same with load_from_checkpoint."
            raise InputError(not_stored_message(name) + how * (name == "network"))
    return arguments


def not_stored_message(name: str) -> str:
    return f"This run was given `{name}` as a ready-made object, which a checkpoint does not hold. Pass `{name}` again."


def _factory(name: str, described: Any) -> Callable[..., Any]:
    if isinstance(described, str):
        return specs.import_class(described, FACTORIES[name])
    if specs.is_stored(described):
        return functools.partial(specs.import_class(described["class_path"], FACTORIES[name]), **described["init_args"])

    # Only training needs it, so a model that is loaded to predict should not have to supply it.
    def ask_again(_: object) -> None:
        raise InputError(not_stored_message(name))

    return ask_again
