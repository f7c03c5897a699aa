"""What a fit needs to go on exactly where it stopped, beyond what Lightning restores."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from lightning_fair import specs
from lightning_fair.errors import InputError
from lightning_fair.namespace import pl
from lightning_fair.training.optimizers import monitored_by
from lightning_fair.training.ranks import from_all_ranks

#: For "optimizer" and "lr_scheduler", the `class` and the numeric settings with which each was made.
OptimizerSettings = Mapping[str, Mapping[str, Any]]


class Resumer:
    """Knows how the optimizer and the scheduler were made: in this fit, and in the one that it resumes, if any."""

    def __init__(self) -> None:
        self._now: dict[str, dict[str, Any]] = {}
        self._before: OptimizerSettings | None = None

    @property
    def is_resuming(self) -> bool:
        return self._before is not None

    def note(self, optimizer: Optimizer, scheduler: LRScheduler | None) -> None:
        self._now = {"optimizer": {"class": type(optimizer).__name__, **_numeric(optimizer.defaults)}}
        if scheduler is not None:
            self._now["lr_scheduler"] = {"class": type(scheduler).__name__, **_numeric(vars(scheduler))}
        for name, before in (self._before or {}).items():
            if (now := self._now.get(name, before)["class"]) != before["class"]:
                raise InputError(
                    f"This run's {name} was {before['class']}, whose state {now} cannot take over. "
                    "Keep it, or start a new run."
                )

    def mend(self, trainer: pl.Trainer, history: Sequence[Mapping[str, float]]) -> None:
        """Call it once Lightning has restored the optimizer and the scheduler."""
        if self._before:
            scheduler = next((config.scheduler for config in trainer.lr_scheduler_configs), None)
            _apply_new_settings(trainer.optimizers[0], scheduler, self._before, self._now)
            _catch_up_plateau(scheduler, history)

    def state_dict(self, trainer: pl.Trainer) -> dict[str, Any]:
        return {"made": self._now, "random": from_all_ranks(trainer, _random_state(trainer.strategy.root_device))}

    def load_state_dict(self, trainer: pl.Trainer, stored: Mapping[str, Any]) -> None:
        self._before, states = stored["made"], stored["random"]
        _restore_random_state(states[trainer.global_rank % len(states)], trainer.strategy.root_device)


def _numeric(settings: Mapping[str, Any]) -> dict[str, Any]:
    def is_numeric(value: Any) -> bool:
        return all(map(is_numeric, value)) if type(value) in (list, tuple) else type(value) in (int, float)

    return {name: value[:] if type(value) is list else value for name, value in settings.items() if is_numeric(value)}


def _apply_new_settings(
    optimizer: Optimizer, scheduler: LRScheduler | None, before: OptimizerSettings, now: OptimizerSettings
) -> None:
    """Restored state holds the old settings too, which would silently beat those that the user has changed."""

    def changed(part: str) -> dict[str, Any]:
        old = before.get(part, {})
        return {name: value for name, value in now.get(part, {}).items() if old.get(name, value) != value}

    for name, value in changed("optimizer").items():
        old = before["optimizer"][name]
        for group in optimizer.param_groups:
            # A schedule keeps its progress.
            group[name] = group[name] / old * value if name == "lr" and old else value
    if scheduler is not None:
        vars(scheduler).update(changed("lr_scheduler"))


def _catch_up_plateau(scheduler: LRScheduler | None, history: Sequence[Mapping[str, float]]) -> None:
    """Lightning saves an epoch's checkpoint before it steps a plateau scheduler, and never makes that step up."""
    if isinstance(scheduler, ReduceLROnPlateau):
        monitor = monitored_by(scheduler)
        values = [epoch[monitor] for epoch in history if monitor in epoch]
        if scheduler.last_epoch < len(values) and monitor in history[-1]:
            scheduler.step(values[-1])


def _random_state(device: torch.device) -> dict[str, Any]:
    """Lightning does not save this, and without it a resumed run draws other numbers."""
    return {
        "python": random.getstate(),
        "numpy": specs.describe(np.random.get_state()),  # noqa: NPY002
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
    }


def _restore_random_state(state: Mapping[str, Any], device: torch.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(tuple(state["numpy"]))  # noqa: NPY002
    torch.set_rng_state(state["torch"].cpu())
    if device.type == "cuda" and state["cuda"] is not None:
        torch.cuda.set_rng_state(state["cuda"].cpu(), device)
