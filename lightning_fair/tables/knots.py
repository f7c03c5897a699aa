"""Bin edges for a piecewise-linear embedding of one numeric input."""

import numpy as np
from numpy.typing import NDArray

MAX_KNOTS = 64
#: Finer bins would each fit a few people, and their edges would list those people's values.
_ROWS_PER_BIN = 16
#: A value that holds this share of the rows is a spike, such as a capital gain of 0.
_SPIKE_SHARE = 0.1


def quantile_knots(inputs: NDArray[np.float32]) -> tuple[float, ...]:
    """Increasing edges from the least to the greatest input, or none if there are under three values."""
    values, counts = np.unique(inputs, return_counts=True)
    if len(values) < 3:
        return ()
    is_spike = counts >= max(_SPIKE_SHARE * len(inputs), _ROWS_PER_BIN)
    rest = np.repeat(values[~is_spike], counts[~is_spike])
    edges = values[is_spike]
    if rest.size:
        bins = min(max(len(rest) // _ROWS_PER_BIN, 2), MAX_KNOTS - len(edges) - 1)
        # Edges on values that occur leave no bin empty, which interpolated ones would between whole numbers.
        edges = np.union1d(edges, rest[np.linspace(0, len(rest) - 1, bins + 1).round().astype(np.intp)])
    return tuple(edges.tolist())
