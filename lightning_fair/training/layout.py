"""What a model knows about the data that it was made for."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from lightning_fair import specs
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.errors import InputError
from lightning_fair.namespace import pl
from lightning_fair.schema import Grouping, Label, Schema
from lightning_fair.training.batches import only_loader

# Enough rows to estimate a direction or a mean far more closely than anything here needs.
SAMPLE_ROWS = 50_000


@dataclass
class Layout:
    """With a plain DataLoader there is no schema, and the sizes are filled in as they become known."""

    schema: Schema | None
    groups: int
    inputs: int | None = None
    classes: int | None = None
    #: The region's learned directions.
    directions: Tensor | None = None
    #: Identifies the table and the split that the model trained on, and the settings that they came from.
    fingerprint: str | None = None
    data_arguments: dict[str, Any] | None = None

    @classmethod
    def of(cls, schema: Schema) -> "Layout":
        return cls(schema, len(schema.grouping.names), schema.width, len(schema.label.classes))

    @property
    def label(self) -> Label:
        return self.schema.label if self.schema else Label("label", tuple(map(str, range(self.classes or 2))))

    @property
    def grouping(self) -> Grouping:
        return self.schema.grouping if self.schema else Grouping(("group",), tuple(map(str, range(self.groups))))

    def note_split(self, data: BaseTabularDataModule) -> None:
        self.fingerprint, self.data_arguments = data.fingerprint, stored_arguments(data)

    def require_same_split(self, data: BaseTabularDataModule, own_file: str | None) -> None:
        """A split of a table that has changed would hand rows that the model trained on to its test.

        `own_file` is the argument that would give the rows in question a file of their own.
        """
        if self.fingerprint in (None, data.fingerprint) or data.arguments.get(own_file or ""):
            return
        remedy = f"To score other rows, give all of them as {own_file}." if own_file else "Start a new run."
        if stored_arguments(data) == self.data_arguments and specs.is_stored(self.data_arguments):
            raise InputError(
                f"The table has changed since this model was trained, so its split cannot be repeated. {remedy}"
            )
        pl.utilities.rank_zero_warn(
            f"This is not the table and split of the model's run, so it may have trained on these rows. {remedy}"
        )

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"schema": self.schema.to_dict() if self.schema else None}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Layout":
        schema = stored["schema"] and Schema.from_dict(stored["schema"])
        return cls(**{**stored, "schema": schema})


def stored_arguments(data: BaseTabularDataModule) -> dict[str, Any]:
    """The constructor's arguments, with the seed that was used where it was left open."""
    return data.arguments | ({"seed": data.seed} if "seed" in data.arguments else {})


def tabular_data(trainer: pl.Trainer | None) -> BaseTabularDataModule | None:
    datamodule = getattr(trainer, "datamodule", None)
    return datamodule if isinstance(datamodule, BaseTabularDataModule) else None


def sample_rows(trainer: pl.Trainer, most: int = SAMPLE_ROWS) -> tuple[Tensor, ...]:
    """A batch of the rows that the running stage reads, training rows where there are any."""
    if data := tabular_data(trainer):
        return data.training_sample(most)
    loops = {
        pl.trainer.states.TrainerFn.VALIDATING: trainer.validate_loop,
        pl.trainer.states.TrainerFn.TESTING: trainer.test_loop,
        pl.trainer.states.TrainerFn.PREDICTING: trainer.predict_loop,
    }
    # Lightning offers no public way to the loader before the model is set up.
    loader = loops.get(trainer.state.fn, trainer.fit_loop)._data_source.dataloader()  # type: ignore[arg-type,attr-defined]
    if not isinstance(loader := only_loader(loader), DataLoader):
        raise InputError("Sizing a network or learning a region needs a DataLoader. Pass an nn.Module as network.")
    # A loader of our own, so that the user's sampler and generator are not advanced.
    size = None if loader.batch_sampler is None else most
    batch = next(iter(DataLoader(loader.dataset, size, collate_fn=loader.collate_fn, generator=torch.Generator())))
    return (batch,) if isinstance(batch, Tensor) else tuple(batch)
