"""From a column of labels or predictions to class ids."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import InputError, listed
from lightning_fair.schema.grouping import banded
from lightning_fair.schema.naming import emptied, index_of
from lightning_fair.schema.values import MAYBE_MISSING, TRUTH, Values, cell_error, value_key

#: The class id of a row that has no label, where the caller allows those.
NO_LABEL = -1
_UNKNOWN = -2


def unprotected(text: str) -> str:
    """Without the apostrophe that `predict` writes before text, such as +ve, that a spreadsheet would run."""
    return re.sub(r"^' ?(?=[=+@-])", "", text)


@dataclass(frozen=True)
class Label:
    """Class names in the user's spelling, by class id. Of two classes, id 1 is the positive one.

    >>> Label("hired", ("no", "yes")).encode(pd.Series(["Yes", "no", 1])).tolist()
    [1, 0, 1]
    """

    name: str
    classes: tuple[str, ...]
    #: The class that people would rather get, if the user has said. Nothing assumes one.
    favourable: str | None = None
    #: Where a numeric label is cut. The classes are then its bands.
    cuts: tuple[float, ...] = ()
    #: The user's own words for "no value".
    missing: tuple[str, ...] = ()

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
        ids = {value_key(unprotected(name)): index for index, name in enumerate(self.classes)}
        by_truth = {TRUTH.get(key): index for key, index in ids.items()}
        if len(ids) == 2 and by_truth.keys() == {False, True}:
            # Labels of yes and no meet predictions of 1 and 0, and YAML reads `positive: yes` as True.
            # -1 is left out, as beside 0 and 1 it usually means "unknown".
            return {key: by_truth[truth] for key, truth in TRUTH.items() if key != "-1"} | ids
        return ids

    def class_id(self, value: object) -> int:
        """The id of the class that the user means by `value`."""
        found = self._ids().get(value_key(value), index_of(value, self.classes))
        if found is None:
            raise InputError(f"{value!r} is not a value of {self.name!r}. Choose from {listed(self.classes)}.")
        return found

    def encode(self, series: pd.Series, *, allow_missing: bool = False) -> NDArray[np.int64]:
        """Class ids. A missing cell is an error, or NO_LABEL if allowed; an unknown value is an error."""
        ids = dict.fromkeys(MAYBE_MISSING, NO_LABEL) | self._ids()
        cells = emptied(series, self.missing)
        values = banded(cells, self.name, self.cuts) if self.cuts else Values.of(cells)
        encoded = values.per_row(lambda key: ids.get(unprotected(key), _UNKNOWN), missing=NO_LABEL)
        if (unknown := encoded == _UNKNOWN).any():
            raise cell_error(series, unknown, f"is not one of the classes {listed(self.classes)}.")
        if not allow_missing and (missing := encoded == NO_LABEL).any():
            raise cell_error(series, missing, "gives no class. Fill in the missing values or remove their rows.")
        return encoded
