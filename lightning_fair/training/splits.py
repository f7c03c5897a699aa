"""Making sure that rows which are called held-out are so."""

from dataclasses import dataclass
from typing import Any

from lightning_fair import specs
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.errors import InputError
from lightning_fair.namespace import pl


def stored_arguments(data: BaseTabularDataModule) -> dict[str, Any]:
    """The constructor's arguments, with the seed that was used where it was left open."""
    return data.arguments | ({"seed": data.seed} if "seed" in data.arguments else {})


def _fingerprint(data: BaseTabularDataModule) -> str:
    return data.fingerprint + " with validation rows" * data.pools_validation


@dataclass(frozen=True)
class TrainedSplit:
    """Identifies the table and the split that a model trained on, and the settings that they came from."""

    fingerprint: str | None = None
    data_arguments: dict[str, Any] | None = None

    @classmethod
    def of(cls, data: BaseTabularDataModule) -> "TrainedSplit":
        return cls(_fingerprint(data), stored_arguments(data))

    def is_that_of(self, data: BaseTabularDataModule) -> bool:
        return self.fingerprint == _fingerprint(data)

    def require_same(self, data: BaseTabularDataModule, own_file: str | None) -> None:
        """A split of a table that has changed would hand rows that the model trained on to its test.

        `own_file` is the argument that would give the rows in question a file of their own.
        """
        if self.fingerprint is None or data.arguments.get(own_file or "") or self.is_that_of(data):
            return
        remedy = f"To score other rows, give all of them as {own_file}." if own_file else "Start a new run."
        before, now = self.data_arguments or {}, stored_arguments(data)
        if all(now.get(name) == value for name, value in before.items()) and specs.is_stored(before):
            raise InputError(
                f"The table has changed since this model was trained, so its split cannot be repeated. {remedy}"
            )
        pl.utilities.rank_zero_warn(
            f"This is not the table and split of the model's run, so it may have trained on these rows. {remedy}"
        )
