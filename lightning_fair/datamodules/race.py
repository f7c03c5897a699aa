"""The two-way grouping of race that much of the fairness literature uses."""

import pandas as pd

from lightning_fair.schema import normalise


def white_or_not(race: pd.Series) -> pd.Series:
    """A missing race stays missing: it is not evidence that someone is non-white."""
    merged = {value: "white" if normalise(value) == "white" else "non-white" for value in race.dropna().unique()}
    return race.map(merged).astype("category")
