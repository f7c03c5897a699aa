"""What `predict` and `export` take for a model."""

import os

from torch import nn

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike
from lightning_fair.model import Model

#: A model, a `RobustModule` that holds one, or the path of a checkpoint.
ModelSource = Model | nn.Module | PathLike


def as_model(source: ModelSource) -> Model:
    model = Model.load(source) if isinstance(source, str | os.PathLike) else getattr(source, "model", source)
    if not isinstance(model, Model):
        raise InputError(f"A model is a Model, a RobustModule or a checkpoint's path, not a {type(source).__name__}.")
    return model


def paths_among(*sources: object) -> list[PathLike]:
    """The files that a call reads, which no output may replace."""
    return [source for source in sources if isinstance(source, str | os.PathLike)]
