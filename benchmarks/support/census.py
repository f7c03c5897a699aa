"""Adult as arrays that every method can take, and one judge for all their decisions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from numpy.typing import NDArray

from benchmarks.support.runs import rows_of
from lightning_fair.datamodules import AdultDataModule
from lightning_fair.schema import CategoricalColumn, Schema

GAPS = {"independence": demographic_parity_difference, "separation": equalized_odds_difference}


class People(NamedTuple):
    #: One-hot categories and standardised numbers, as the datamodule gives them to our networks.
    x: NDArray[np.float32]
    #: One number per column, for gradient boosting, which takes categories as they are.
    codes: NDArray[np.float32]
    y: NDArray[np.int64]
    sex: NDArray[np.int64]


Decide = Callable[[People], NDArray]


def _people(schema: Schema, x: NDArray, y: NDArray, sex: NDArray) -> People:
    codes = []
    for column in schema.features:
        part = x[:, schema.span(column.name)]
        # A rare category has no input of its own, and gets the code 0.
        codes.append(part @ np.arange(1, column.width + 1) if isinstance(column, CategoricalColumn) else part[:, 0])
    return People(x, np.stack(codes, axis=1).astype(np.float32), y, sex)


@dataclass(frozen=True)
class Census:
    schema: Schema
    train: People
    val: People
    judged: People
    seed: int
    quick: bool

    @property
    def categorical(self) -> list[bool]:
        return [isinstance(column, CategoricalColumn) for column in self.schema.features]

    @property
    def train_and_val(self) -> People:
        """For a method that has no more use for validation rows, so that it learns from all that ours sees."""
        return People(*map(np.concatenate, zip(self.train, self.val, strict=True)))

    def judged_as(self, relationship: str) -> People:
        x = self.judged.x.copy()
        x[:, self.schema.span("relationship")] = 0
        x[:, self.schema.position("relationship", relationship)] = 1
        return _people(self.schema, x, self.judged.y, self.judged.sex)


def data_arguments(quick: bool) -> dict[str, int]:
    return {"train_rows": 1000} if quick else {}


@cache
def load_census(seed: int, quick: bool) -> Census:
    """A quick run is judged on validation rows, so that working on the code never shows a test figure."""
    data = AdultDataModule(seed=seed, **data_arguments(quick))

    def split(name: str) -> People:
        kept = slice(2000 if quick else None)
        return _people(data.schema, *(part[kept].numpy() for part in rows_of(data, name)))

    return Census(data.schema, split("train"), split("val"), split("val" if quick else "test"), seed, quick)


def merit(decisions: NDArray, val: People, criterion: str, limit: float) -> tuple[float, float]:
    """Ranks a peer's settings, higher being better: by how little they miss the limit, then by accuracy."""
    # Plain means, as fairlearn's metrics take longer than an epoch, and would count towards a peer's time.
    strata = [val.y >= 0] if criterion == "independence" else [val.y == 0, val.y == 1]
    gap = max(np.ptp([decisions[rows & (val.sex == sex)].mean() for sex in (0, 1)]) for rows in strata)
    return -max(gap - limit, 0.0), float(np.mean(decisions == val.y))


class Score(NamedTuple):
    accuracy: float
    independence: float
    separation: float
    consistency: float
    seconds: float


def judge(decide: Decide, census: Census, seconds: float) -> Score:
    """The gaps are fairlearn's, so that ours are not measured by our own code."""
    people = census.judged
    decisions = np.asarray(decide(people))
    gaps = [float(gap(people.y, decisions, sensitive_features=people.sex)) for gap in GAPS.values()]
    husbands, wives = (np.asarray(decide(census.judged_as(spouse))) for spouse in ("Husband", "Wife"))
    return Score(float(np.mean(decisions == people.y)), *gaps, float(np.mean(husbands == wives)), seconds)
