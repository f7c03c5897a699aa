"""From a column of labels or predictions to class ids."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.schema.values import MAYBE_MISSING, TRUTH, Values, cell_error, value_key

#: The class id of a row that has no label, where the caller allows those.
NO_LABEL = -1
_UNKNOWN = -2


@dataclass(frozen=True)
class Label:
    """Class names in the user's spelling, by class id. Of two classes, id 1 is the positive one."""

    name: str
    classes: tuple[str, ...]
    #: The class that people would rather get, if the user has said. Nothing assumes one.
    favourable: str | None = None

    def __post_init__(self) -> None:
        if self.favourable not in (None, *self.classes):
            raise InputError(f"The favourable class {self.favourable!r} is not one of {listed(self.classes)}.")

    @property
    def favourable_id(self) -> int | None:
        return None if self.favourable is None else self.classes.index(self.favourable)

    def favouring(self, value: object) -> "Label":
        """With the class that the user means by `value` as the favourable one. None changes nothing."""
        return self if value is None else replace(self, favourable=self.classes[self.class_id(value)])

    def _ids(self) -> dict[str, int]:
        ids = {value_key(name): index for index, name in enumerate(self.classes)}
        by_truth = {TRUTH.get(key): index for key, index in ids.items()}
        if len(ids) == 2 and by_truth.keys() == {False, True}:
            # Labels of yes and no meet predictions of 1 and 0, and YAML reads `positive: yes` as True.
            # -1 is left out, as beside 0 and 1 it usually means "unknown".
            return {key: by_truth[truth] for key, truth in TRUTH.items() if key != "-1"} | ids
        return ids

    def class_id(self, value: object) -> int:
        """The id of the class that the user means by `value`."""
        found = self._ids().get(value_key(value))
        if found is None:
            raise InputError(f"{value!r} is not a value of {self.name!r}. Choose from {listed(self.classes)}.")
        return found

    def encode(self, series: pd.Series, *, allow_missing: bool = False) -> NDArray[np.int64]:
        """Class ids. A missing cell is an error, or NO_LABEL if allowed; an unknown value is an error."""
        ids = dict.fromkeys(MAYBE_MISSING, NO_LABEL) | self._ids()
        encoded = Values.of(series).per_row(lambda key: ids.get(key, _UNKNOWN), missing=NO_LABEL)
        if (unknown := encoded == _UNKNOWN).any():
            raise cell_error(series, unknown, f"is not one of the classes {listed(self.classes)}.")
        if not allow_missing and (missing := encoded == NO_LABEL).any():
            raise cell_error(series, missing, "gives no class. Fill in the missing values or remove their rows.")
        return encoded
