"""Logging a pass's figures."""

import re
from collections.abc import Mapping

from lightning_fair.namespace import pl

_SPELLED_OUT = {"<=": "up to", ">=": "from", "<": "under", ">": "over", "&": "and", "+": "plus"}


def loggable(trainer: pl.Trainer, figures: Mapping[str, float]) -> dict[str, float]:
    """MLflow keeps a figure as a file, so none may be another's folder, and it drops signs that tell groups apart."""
    if not any(isinstance(logger, pl.loggers.MLFlowLogger) for logger in trainer.loggers):
        return dict(figures)

    def renamed(name: str) -> str:
        split, figure, *group = name.split("/", 2)
        spelled = re.sub(
            r"[<>]=?|[^A-Za-z0-9_ -]", lambda sign: _SPELLED_OUT.get(sign[0]) or f"_{ord(sign[0]):x}_", "".join(group)
        )
        return f"{split}/{figure}_by_group/{spelled}" if group else name

    return {renamed(name): value for name, value in figures.items()}


def log_figures(module: pl.LightningModule, figures: Mapping[str, float]) -> None:
    # The ranks agree already. Saying so only keeps Lightning from warning.
    module.log_dict(loggable(module.trainer, figures), sync_dist=module.trainer.world_size > 1, batch_size=1)


def is_watched(trainer: pl.Trainer) -> bool:
    """Whether anything could read the figures of an epoch before the fit has ended."""
    idle = (pl.callbacks.ModelSummary,)
    callbacks = [one for one in trainer.callbacks if not isinstance(one, idle)]  # type: ignore[attr-defined]
    return bool(trainer.loggers or callbacks or trainer.lr_scheduler_configs)
