"""Making the optimizer and the scheduler."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from lightning_fair.errors import InputError


def make_optimizer(
    parameters: Iterable[nn.Parameter],
    factory: Callable[..., Optimizer] | None,
    clips: bool,
    defaults: Mapping[str, float],
    **given: float | None,
) -> Optimizer:
    """`given` are the model's `lr` and `weight_decay`. A bare class gets them; other factories have their own."""
    parameters = [parameter for parameter in parameters if parameter.requires_grad]
    chosen = {name: value for name, value in given.items() if value is not None}
    if factory is None:
        # One kernel for all parameters saves a tenth of a small model's step, but Lightning cannot clip with it.
        fused = not clips and all(parameter.is_cuda and _can_fuse(parameter) for parameter in parameters)
        return torch.optim.Adam(parameters, fused=fused or None, **{**defaults, **chosen})  # type: ignore[arg-type]
    if isinstance(factory, type):
        return factory(parameters, **{"lr": defaults["lr"]} | chosen)
    try:
        optimizer = factory(parameters)
    except ValueError as error:
        raise InputError(f"The optimizer cannot be made: {error}") from error
    for name, value in chosen.items():
        if optimizer.defaults.get(name) != value:
            raise InputError(
                f"The model has {name}={value}, but its optimizer was given {name}={optimizer.defaults.get(name)}. "
                f"With an optimizer of your own, set {name} on the optimizer alone."
            )
    return optimizer


def fuse_on_one_thread(adam: Optimizer) -> None:
    """On a CPU the fused kernel wakes every thread, which makes a step ten times slower once the cores are shared.

    So it is chosen as training starts, when the number of threads is settled.
    """
    for group in adam.param_groups:
        if all(parameter.is_cpu for parameter in group["params"]):
            group["fused"] = (torch.get_num_threads() == 1 and all(map(_can_fuse, group["params"]))) or None


def _can_fuse(parameter: nn.Parameter) -> bool:
    """The fused kernel ignores strides, so on a slice it would update the wrong cells."""
    return parameter.is_floating_point() and parameter.is_contiguous()


def monitored_by(scheduler: LRScheduler | None) -> str:
    return getattr(scheduler, "monitor", "val/loss")


def with_scheduler(optimizer: Optimizer, scheduler: LRScheduler | None, validation_interval: int) -> Any:
    """What `configure_optimizers` returns. Schedulers step once an epoch, or whenever what they monitor is new."""
    if scheduler is None:
        return optimizer
    watch: dict[str, Any] = {}
    if isinstance(scheduler, ReduceLROnPlateau):
        monitor = monitored_by(scheduler)
        watch = {"monitor": monitor, "frequency": validation_interval if monitor.startswith("val") else 1}
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **watch}}
