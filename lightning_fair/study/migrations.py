"""Resuming a study of format 1, whose runs are named by digests of their settings as the first release spelt them.

Its remaining runs get that release's defaults, so that they can stand beside the finished ones.
"""

import copy
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from lightning_fair.config import Settings
from lightning_fair.config.stored import upgraded
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.files import PathLike
from lightning_fair.module import RobustModule
from lightning_fair.networks import EmbeddedMLP
from lightning_fair.study.plan import Plan, digest, plan_study

_DEFAULTS = {
    "trainer.max_epochs": 20,
    "model": {"network": "Affine", "radius": 0.1, "lr": 0.01, "clean_weight": 0.0, "warmup_epochs": 0.0},
}
_ARGUMENTS = """
    activation adaptive adversary alpha attack_radius average_weights b_shares balance balance_by batch_size between
    categorical clean_weight constraint criterion cuts data_dir decimal default_scale depth derivatives direction
    dropout encoding eval_batch_size exclude features fixed group_radius hidden label lanczos_steps learn_sensitive
    limit lr lr_scheduler network num_classes num_groups num_workers optimizer path positive queries race_groups radius
    refine_steps region restarts route scale seed sensitive sensitive_as_input sensitive_scale sheet shift standardise
    step step_size steps test_path test_rows test_share threshold train_rows val_path val_rows val_share verbose
    warmup_epochs weight weight_decay width
""".split()  # noqa: SIM905
_INHERITED = {name for base in (RobustModule, BaseTabularDataModule) for name in inspect.signature(base).parameters}
_REPORT = ("flips", "favourable", "reference", "folder", "save", "verbose")
_MOVES = ("scale", "fixed", "default_scale", "group_radius", "between", "learn_sensitive")
_PLAIN_BALL = {"class_path": "lightning_fair.Region", "init_args": {"bounds": False}}


def format_1_plans(config: PathLike | Mapping[str, Any]) -> Iterator[Plan]:
    """The plans that such a study may have had. Only its digest tells whether a width was given or the default."""
    plan = plan_study(config, _DEFAULTS)
    for hidden in ([64], list(EmbeddedMLP.hidden)):
        trials = []
        for trial in plan.trials:
            old = _as_released(trial.settings, hidden)
            old["report"] = {name: old["report"][name] for name in _REPORT}
            old["model"]["init_args"]["attack_radius"] = trial.given_attack_radius
            trials.append(replace(trial, settings=_as_now(old, trial.settings), stored_id=digest(old)))
        yield replace(plan, trials=trials)


def _as_released(value: Any, hidden: list[int]) -> Any:
    if isinstance(value, list):
        return [_as_released(item, hidden) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _as_released(item, hidden) for key, item in value.items()}
    if "init_args" not in value:
        return value
    path, given = value["class_path"], value["init_args"]
    is_ours = path.startswith("lightning_fair.")
    kept = {name: given[name] for name in given if name in _ARGUMENTS or not (is_ours or name in _INHERITED)}
    # The paper's configs have since had to name what was then the only choice.
    if path.endswith(".Region") and given.get("bounds") is False and not any(kept[name] for name in _MOVES):
        return None
    spellings: list[Any] = [("standardise", "plain", True), ("val_share", None, 0.2), ("limit", None, 0.02)]
    spellings += [("hidden", list(EmbeddedMLP.hidden), hidden)] * path.endswith(".EmbeddedMLP")
    return value | {"init_args": kept | {name: old for name, new, old in spellings if kept.get(name, ...) == new}}


def _as_now(old: Settings, new: Settings) -> Settings:
    """The settings that now mean what `old` did."""
    settings = copy.deepcopy(new)
    model, data, old_model = settings["model"]["init_args"], settings["data"].get("init_args", {}), old["model"]
    model["lr"] = upgraded(copy.deepcopy(old))["model"]["init_args"]["lr"]
    model["region"] = model["region"] or copy.deepcopy(_PLAIN_BALL)
    model["region"]["init_args"]["bounds"] = False
    if model["network"] and model["network"]["class_path"].endswith(".EmbeddedMLP"):
        model["network"]["init_args"] |= old_model["init_args"]["network"]["init_args"]
        model["network"]["init_args"] |= {"members": 1, "max_ramps": None}
        model["attack_every"] = 1
    data |= {name: then for name, then in {"standardise": "plain", "person": False}.items() if data.get(name) is True}
    return settings
