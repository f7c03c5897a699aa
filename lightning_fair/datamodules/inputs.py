"""Which columns a datamodule gives to the model."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lightning_fair.datamodules.population import Population
from lightning_fair.datamodules.roles import Roles
from lightning_fair.datamodules.sources import Tables, batches
from lightning_fair.datamodules.splits import TRAIN
from lightning_fair.errors import InputError
from lightning_fair.schema import Schema, normalise
from lightning_fair.schema.fitting import FittedFeatures, fit_features
from lightning_fair.schema.scaling import Standardise
from lightning_fair.schema.targets import fit_label
from lightning_fair.tables.cells import ORIGIN, column_positions, find_column

#: The columns of a streamed table are fitted on a sample of this many training rows, or fewer if it is wide.
_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 10_000_000


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if len(parts) == 1:
        return parts[0]
    # Files of one folder may spell a column differently. The first file's spelling is used.
    spelled = {normalise(name): name for name in parts[0].columns}
    frame = pd.concat(part.rename(columns=lambda name: spelled.get(normalise(name), name)) for part in parts)
    frame.attrs = parts[0].attrs | {ORIGIN: ("all the files together", 0)}
    return frame


@dataclass(frozen=True)
class InputChoice:
    roles: Roles
    features: tuple[str, ...] | None
    exclude: tuple[str, ...]
    categorical: tuple[str, ...]
    sensitive_as_input: bool
    standardise: Standardise

    def __post_init__(self) -> None:
        if self.features == ():
            raise InputError("`features` is empty. Name at least one column, or leave it out to use them all.")
        if normalise(self.roles.label) in map(normalise, self.features or ()):
            raise InputError(f"The label {self.roles.label!r} cannot be one of the features.")
        for name in self.roles.teacher:
            if normalise(name) in map(normalise, self.features or ()):
                raise InputError(f"The teacher {name!r} cannot be one of the features. See `base_score` for that.")

    def _shows(self, sensitive: str) -> bool:
        """Whether the model is given this sensitive column, so that leaving out its restatements would hide nothing."""
        asked = self.sensitive_as_input or normalise(sensitive) in map(normalise, self.features or ())
        return asked and normalise(sensitive) not in map(normalise, self.exclude)

    def _fit_frame(self, frame: pd.DataFrame, person: Collection[str], **about_rows: Any) -> FittedFeatures:
        roles = self.roles
        for name in filter(None, (*self.exclude, *self.categorical, *roles.teacher, roles.base_score)):
            # A misspelt exclusion would silently leave the column in.
            column_positions(frame, name)
        sensitive = roles.sensitive if self.sensitive_as_input else ()
        asked = set(map(normalise, [*(self.features or ()), *sensitive, *filter(None, [roles.base_score])]))
        with_jobs = set(map(normalise, (*roles.columns, *roles.teacher, *person))) - asked
        return fit_features(
            frame.loc[:, [normalise(name) not in with_jobs for name in frame.columns]]
            if self.features is None
            else frame,
            None if self.features is None else [*self.features, *sensitive],
            exclude=self.exclude,
            categorical=self.categorical,
            include=sensitive,
            standardise=self.standardise,
            base_score=roles.base_score,
            missing=roles.missing,
            **about_rows,
        )

    def fit(self, population: Population, keep: Collection[str]) -> tuple[Schema, dict[str, str]]:
        """The schema of the training rows, and why each of the other columns is no input."""
        rows, identity, targets = population.count(TRAIN), population.identity, population.targets
        if population.streamed:
            width = next(population.chunks()).frame.shape[1]
            rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // width)
        chunks = list(population.sample(rows))
        person = identity.columns if identity and not identity.describes else ()
        frame, grouping = _joined([chunk.frame for chunk in chunks]), targets.grouping
        persons = [chunk.persons for chunk in chunks if chunk.persons is not None]
        columns, left_out = self._fit_frame(
            frame,
            person,
            people=pd.factorize(np.concatenate(persons))[0] if persons else None,
            labels=np.concatenate([chunk.labels for chunk in chunks]),
            sensitive={name: grouping.values(frame, name).codes for name in grouping.columns if not self._shows(name)},
            keep=keep,
        )
        schema = Schema(
            columns, targets.label, targets.grouping, by_person=population.by_person, base_score=self.roles.base_score
        )
        return schema, left_out

    def problems(self, tables: Tables) -> list[str]:
        """What is wrong with the input columns of a table that cannot be split, so that one stop names it all."""
        roles, labels = self.roles, None
        try:
            frame = next(batches(tables.train, (), roles.missing))
            # A fault of the label itself is named by the caller.
            with suppress(InputError):
                cells = find_column(frame, roles.label)
                label = fit_label(cells, roles.positive, cuts=roles.label_cuts, missing=roles.missing)
                labels = label.encode(cells, allow_missing=True)
            self._fit_frame(frame, (), labels=labels)
        except InputError as error:
            return [str(error)]
        return []
