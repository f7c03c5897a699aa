"""A model that can score raw rows, from a checkpoint or as it stands."""

from typing import NamedTuple

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike
from lightning_fair.module import RobustModule
from lightning_fair.schema import Schema
from lightning_fair.training.checkpoints import not_stored_message


class Trained(NamedTuple):
    model: RobustModule
    schema: Schema
    #: The checkpoint, if the model came from one. No output may replace it.
    files: list[PathLike]


def load_trained(source: RobustModule | PathLike) -> Trained:
    model, files = (source, []) if isinstance(source, RobustModule) else (_load(source), [source])
    if model.schema is None:
        raise InputError(
            "This model has no column schema, as it is untrained or was trained on plain DataLoaders. "
            "Train it on a TabularDataModule, or give it tensors through Trainer.predict."
        )
    return Trained(model, model.schema, files)


def _load(path: PathLike) -> RobustModule:
    try:
        return RobustModule.load_from_checkpoint(path)
    except InputError as error:
        if str(error) != not_stored_message("network"):
            raise
        raise InputError(
            f"{error} In Python, call RobustModule.load_from_checkpoint(path, network=...), and use the result "
            "in place of the path."
        ) from error
