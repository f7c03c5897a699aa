"""A model that can score raw rows, from a checkpoint or as it stands."""

from typing import Any, NamedTuple

from torch import nn

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike
from lightning_fair.model import Model
from lightning_fair.schema import Schema

#: A model, a `RobustModule` that holds one, or the path of a checkpoint.
ModelSource = Model | nn.Module | PathLike


class Trained(NamedTuple):
    model: Model
    schema: Schema
    #: The checkpoint, if the model came from one. No output may replace it.
    files: list[PathLike]


def load_trained(source: ModelSource) -> Trained:
    model: Any
    if isinstance(source, Model | nn.Module):
        model, files = getattr(source, "model", source), []
    else:
        model, files = Model.load(source), [source]
    if model.schema is None:
        raise InputError(
            "This model has no column schema, as it is untrained or was trained on plain DataLoaders. "
            "Train it on a TabularDataModule, or give it tensors through Trainer.predict."
        )
    return Trained(model, model.schema, files)
