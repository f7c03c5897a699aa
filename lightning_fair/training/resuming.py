"""Mending what Lightning's own restoring of an optimizer and a scheduler leaves wrong."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from lightning_fair.errors import InputError

#: For "optimizer" and "lr_scheduler", the `class` and the numeric settings with which each was made.
Made = Mapping[str, Mapping[str, Any]]


def as_made(optimizer: Optimizer, scheduler: LRScheduler | None) -> Made:
    made = {"optimizer": {"class": type(optimizer).__name__, **_numeric(optimizer.defaults)}}
    if scheduler is not None:
        made["lr_scheduler"] = {"class": type(scheduler).__name__, **_numeric(vars(scheduler))}
    return made


def _numeric(settings: Mapping[str, Any]) -> dict[str, Any]:
    def is_numeric(value: Any) -> bool:
        return all(map(is_numeric, value)) if type(value) in (list, tuple) else type(value) in (int, float)

    return {name: value[:] if type(value) is list else value for name, value in settings.items() if is_numeric(value)}


def require_same_classes(before: Made, now: Made) -> None:
    for name in before.keys() & now.keys():
        if before[name]["class"] != now[name]["class"]:
            raise InputError(
                f"This run's {name} was {before[name]['class']}, whose state {now[name]['class']} cannot take over. "
                "Keep it, or start a new run."
            )


def apply_new_settings(optimizer: Optimizer, scheduler: LRScheduler | None, before: Made, now: Made) -> None:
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


def catch_up_plateau(scheduler: LRScheduler | None, monitor: str, history: Sequence[Mapping[str, float]]) -> None:
    """Lightning saves an epoch's checkpoint before it steps a plateau scheduler, and never makes that step up."""
    if isinstance(scheduler, ReduceLROnPlateau) and scheduler.last_epoch < len(history) and monitor in history[-1]:
        scheduler.step(history[-1][monitor])
