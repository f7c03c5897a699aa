"""A column of row weights."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.values import cell_error


def as_weights(series: pd.Series) -> NDArray[np.float64]:
    weights = as_numbers(series)
    if (wrong := ~((weights >= 0) & (weights < 1e100))).any():
        raise cell_error(series, wrong, "is no row weight. Each row needs a number of at least 0.")
    return weights
