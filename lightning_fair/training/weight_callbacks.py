"""Making room for Lightning's callbacks that copy, average or prune a module's weights."""

from typing import Any

from lightning_fair.namespace import pl

_KINDS = (pl.callbacks.StochasticWeightAveraging, pl.callbacks.WeightAveraging, pl.callbacks.ModelPruning)


def _callbacks(trainer: pl.Trainer) -> list[pl.Callback]:
    return trainer.callbacks  # type: ignore[attr-defined]


def are_in_charge(trainer: pl.Trainer) -> bool:
    """A run then neither averages weights nor chooses among them by itself."""
    return any(isinstance(callback, _KINDS) for callback in _callbacks(trainer))


def choose_the_epoch(trainer: pl.Trainer) -> bool:
    """Whether a checkpoint is picked by a figure, and must then hold the very model that scored it."""
    return are_in_charge(trainer) or any(getattr(one, "monitor", None) for one in trainer.checkpoint_callbacks)


class BuildFirst(pl.Callback):
    """Lightning sets callbacks up before the module, when a built-in network has not been sized yet."""

    def setup(self, trainer: pl.Trainer, pl_module: Any, stage: str) -> None:
        _callbacks(trainer)[_callbacks(trainer).index(self)] = pl.Callback()
        pl_module.prepare(getattr(trainer, "datamodule", None))

    @classmethod
    def add_if_needed(cls, trainer: pl.Trainer) -> None:
        if are_in_charge(trainer):
            _callbacks(trainer).insert(0, cls())
