"""Bin edges for a piecewise-linear embedding of one numeric input."""

import numpy as np
from numpy.typing import NDArray

MAX_KNOTS = 64
#: Finer bins would each fit a few people, and their edges would list those people's values.
_ROWS_PER_BIN = 32


def quantile_knots(inputs: NDArray[np.float32]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Increasing edges from the least to the greatest input, and the share of rows at or below each.

    There are none if the input has under three values.
    """
    values, counts = np.unique(inputs, return_counts=True)
    if len(values) < 3:
        return (), ()
    bins = min(max(len(inputs) // _ROWS_PER_BIN, 2), MAX_KNOTS - 1)
    # A value counts by the root of its rows, and never for more than the runner-up, so that a spike such as a
    # capital gain of 0 does not use up the bins.
    reach = np.sqrt(np.minimum(counts, np.sort(counts)[-2])).cumsum()
    # Edges on values that occur leave no bin empty, which interpolated ones would between whole numbers.
    chosen = np.unique(np.searchsorted(reach, np.linspace(0, reach[-1], bins + 1)))
    chosen = chosen if len(values) > bins + 1 else np.arange(len(values))
    return tuple(values[chosen].tolist()), tuple((counts.cumsum()[chosen] / len(inputs)).tolist())
