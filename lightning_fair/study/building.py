"""Making a run's objects straight from its settings, which is far quicker than parsing them for every run."""

import json
from functools import lru_cache
from typing import Any

import torch

from lightning_fair import specs
from lightning_fair.module import RobustModule
from lightning_fair.namespace import pl
from lightning_fair.study.plan import SEED, Settings
from lightning_fair.training import storage


def data_for(settings: Settings) -> Any:
    """The run's datamodule, set up. Runs that differ only in their model share one."""
    return _data(json.dumps(settings["data"]))


def show_columns(settings: Settings) -> None:
    """Have the run's datamodule print how it reads each column, if it would in a `fit`."""
    if settings["data"].get("init_args", {}).get("verbose"):
        _set_up(settings["data"], quiet=False)


@lru_cache(maxsize=16)
def _data(spec: str) -> Any:
    return _set_up(json.loads(spec), quiet=True)


def _set_up(spec: dict[str, Any], quiet: bool) -> Any:
    data: Any = specs.build(spec, pl.LightningDataModule)
    if quiet and hasattr(data, "verbose"):
        data.verbose = False
    data.prepare_data()
    data.setup("fit")
    return data


forget_data = _data.cache_clear


def model_arguments(settings: Settings) -> dict[str, Any]:
    # The command line's own `--optimizer` and `--lr_scheduler` stand in for the model's.
    own = {name: settings[name] for name in storage.FACTORIES if settings.get(name)}
    return storage.model_arguments(settings["model"]["init_args"] | own, {})


def model_for(settings: Settings, data: Any) -> RobustModule:
    """The run's model, with the weights that `fit` would start from."""
    torch.manual_seed(settings[SEED])
    model = specs.import_class(settings["model"]["class_path"], RobustModule)(**model_arguments(settings))
    model.prepare(data)
    return model
