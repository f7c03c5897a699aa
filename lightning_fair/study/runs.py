"""A study's runs, which print nothing, make no report of their own, and share their data or a Trainer."""

import json
from collections import OrderedDict
from functools import cache
from pathlib import Path
from typing import Any

from lightning_fair.callbacks.threads import OneThreadIfSmall
from lightning_fair.config import Run, Settings, parse_config
from lightning_fair.config.run import make_trainer
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.errors import InputError
from lightning_fair.namespace import pl

#: The Trainer settings that mean the same for runs that share a Trainer as for each of them. Clipping does not.
SHARED_SETTINGS = (
    "accelerator",
    "devices",
    "precision",
    "max_epochs",
    "max_steps",
    "limit_train_batches",
    "accumulate_grad_batches",
)
IDLE_SETTINGS = ("default_root_dir", "enable_progress_bar", "enable_checkpointing", "log_every_n_steps")
MOST_DATA_SETS = 16
_data_sets: OrderedDict[str, Any] = OrderedDict()
forget_data = _data_sets.clear


def quiet_run(settings: Settings, root: Path | None = None, verb: str = "fit", shares_data: bool = True) -> Run:
    trainer = settings["trainer"] | {"default_root_dir": root and str(root), "enable_progress_bar": False}
    model = settings["model"]["init_args"]
    # A datamodule keeps the columns that a model names, and the levels of its limits.
    goals = model.get("constraint") or []
    within = sorted({str(goal["init_args"].get("within")) for goal in (goals if isinstance(goals, list) else [goals])})
    key = json.dumps([settings["data"], model.get("network"), model.get("region"), within or ["None"]])
    shared = {"data": _data_sets[key]} if shares_data and key in _data_sets else {}
    run = Run(settings | {"trainer": trainer}, verb, reports=False, **shared)
    if not isinstance(run.datamodule, BaseTabularDataModule):
        raise InputError("A study needs a datamodule that is built on BaseTabularDataModule.")
    run.datamodule.verbose = False
    if shares_data and not shared:
        run.datamodule.prepare_data()
        _data_sets[key] = run.datamodule
        if len(_data_sets) > MOST_DATA_SETS:
            _data_sets.popitem(last=False)
    return run


def prepared_run(settings: Settings) -> Run:
    """Its model has met its data, and has the weights that `fit` would start from."""
    run = quiet_run(settings)
    run.model.prepare(run.datamodule)
    return run


def can_share_a_trainer(run: Run) -> bool:
    """It has plain Trainer settings, and no adversary of the user's own."""
    own = {name for name, value in run.settings["trainer"].items() if value != _trainer_defaults()[name]}
    adversary = run.model.adversary
    is_ours = adversary is None or type(adversary).__module__.startswith("lightning_fair.")
    return is_ours and own <= {*SHARED_SETTINGS, *IDLE_SETTINGS}


@cache
def _trainer_defaults() -> dict[str, Any]:
    return parse_config([])["trainer"]


def shared_trainer(settings: Settings, **more: Any) -> pl.Trainer:
    """For several runs with these plain Trainer settings. It shows, logs and saves nothing."""
    return make_trainer(
        **{name: settings["trainer"][name] for name in SHARED_SETTINGS},
        **more,
        callbacks=OneThreadIfSmall(),
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
