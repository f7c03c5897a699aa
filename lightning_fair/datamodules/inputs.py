"""Which columns a datamodule gives to the model."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from lightning_fair.datamodules.population import Population
from lightning_fair.datamodules.roles import Roles
from lightning_fair.datamodules.splits import TRAIN
from lightning_fair.errors import InputError
from lightning_fair.schema import normalise
from lightning_fair.schema.fitting import FittedFeatures, fit_features
from lightning_fair.tables.cells import ORIGIN, column_positions

#: The columns of a streamed table are fitted on a sample of this many training rows, or fewer if it is wide.
_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 10_000_000


@dataclass(frozen=True)
class InputChoice:
    roles: Roles
    features: tuple[str, ...] | None
    exclude: tuple[str, ...]
    categorical: tuple[str, ...]
    sensitive_as_input: bool
    standardise: bool | Literal["plain"]

    def __post_init__(self) -> None:
        if self.features == ():
            raise InputError("`features` is empty. Name at least one column, or leave it out to use them all.")
        if normalise(self.roles.label) in map(normalise, self.features or ()):
            raise InputError(f"The label {self.roles.label!r} cannot be one of the features.")
        for name in self.roles.teacher:
            if normalise(name) in map(normalise, self.features or ()):
                raise InputError(f"The teacher {name!r} cannot be one of the features. See `base_score` for that.")

    def fit(self, population: Population) -> FittedFeatures:
        rows = population.count(TRAIN)
        if population.streamed:
            width = next(population.chunks()).frame.shape[1]
            rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // width)
        parts = [chunk.frame for chunk in population.sample(rows)]
        frame = parts[0]
        if len(parts) > 1:
            # Files of one folder may spell a column differently. The first file's spelling is used.
            spelled = {normalise(name): name for name in frame.columns}
            frame = pd.concat(part.rename(columns=lambda name: spelled.get(normalise(name), name)) for part in parts)
            frame.attrs[ORIGIN] = ("all the files together", 0)
        for name in (*self.exclude, *self.categorical):
            # A misspelt exclusion would silently leave the column in.
            column_positions(frame, name)

        sensitive = self.roles.sensitive if self.sensitive_as_input else ()
        asked = set(map(normalise, [*(self.features or ()), *sensitive]))
        return fit_features(
            frame,
            None if self.features is None else [*self.features, *sensitive],
            exclude=[
                *self.exclude,
                *self.roles.teacher,
                *(name for name in self.roles.columns if normalise(name) not in asked),
            ],
            categorical=self.categorical,
            include=sensitive,
            standardise=self.standardise,
        )
