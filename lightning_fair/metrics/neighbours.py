"""The k-nearest-neighbour consistency score: do rows that look alike get the same decision?

The score is `1 - count(prediction_i != prediction_j) / (n k)`, over the k nearest other rows `j` of each row
`i`. Rows that tie for the last places share them equally, which is the mean over all ways to break the tie,
so the order of the rows does not matter.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.errors import require_between

NEIGHBOURS = 5
#: Above this many distinct points, only `SAMPLED_ROWS` rows are scored, so that time stays linear.
MOST_EXACT_POINTS = 10_000
#: The same holds for a wide table with more than this many pairs of points times columns, about a second's work.
MOST_EXACT_WORK = 2e10
#: Gives a standard error of at most 0.011, and about 0.004 on real tables.
SAMPLED_ROWS = 2_000
#: Distances this close are tied. Scaling a column in float32 moves equal distances apart by about 1e-5.
TIE_TOLERANCE = 1e-4
#: The most neighbours held in memory at once.
BLOCK = 1_000_000
#: In more dimensions a tree prunes nothing.
MOST_TREE_DIMENSIONS = 15

Search = Callable[[NDArray, int], tuple[NDArray, NDArray]]


class Points(NamedTuple):
    """Distinct feature vectors, in the order of their hashes, which owes nothing to the order of the rows."""

    hashes: NDArray
    coordinates: NDArray
    #: `[points, classes]`: the rows at each point, by prediction.
    decisions: NDArray


class ConsistencyScore(NamedTuple):
    value: float
    #: The rows that were scored.
    rows: int
    sampled: bool


def distinct_points(features: NDArray, predictions: NDArray, num_classes: int) -> Points:
    # Adding 0.0 turns -0.0 into 0.0, which would otherwise hash apart.
    coordinates = features.astype(np.result_type(features, np.float32), copy=False) + 0.0
    hashes = pd.util.hash_pandas_object(pd.DataFrame(coordinates, copy=False), index=False).to_numpy()
    return pooled([Points(hashes, coordinates, predictions[:, None] == np.arange(num_classes))])


def pooled(parts: Sequence[Points]) -> Points:
    hashes, coordinates, decisions = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    distinct, first, point = np.unique(hashes, return_index=True, return_inverse=True)
    counts = [np.bincount(point, column, minlength=len(distinct)) for column in decisions.T]
    return Points(distinct, coordinates[first], np.array(counts, dtype=np.int64).T)


def _search_in(space: NDArray) -> Search:
    """A function from points and a count to the distances and indices of that many nearest points."""
    if space.shape[1] > MOST_TREE_DIMENSIONS:
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(algorithm="brute").fit(space).kneighbors
    from scipy.spatial import KDTree

    # Few points are asked about, so a tree that is quick to build beats one that is quick to search.
    tree = KDTree(space, leafsize=max(16, math.isqrt(len(space)) // 8), balanced_tree=False, compact_nodes=False)
    return lambda asked, count: tree.query(asked, range(1, count + 1))


def _neighbours_by_class(search: Search, space: NDArray, decisions: NDArray, asked: NDArray, k: int) -> NDArray:
    """`[asked, classes]`: for a row at each asked point, how many of its k neighbours share its class."""
    sizes = decisions.sum(1)
    agreeing = np.zeros((len(asked), decisions.shape[1]))
    waiting, reach = np.arange(len(asked)), 4 * k
    while len(waiting):
        reach = min(reach, len(space))
        unsettled = []
        for block in np.array_split(waiting, min(len(waiting), 1 + len(waiting) * reach // BLOCK)):
            distances, found = search(space[asked[block]], reach)
            own = found == asked[block, None]
            others = sizes[found] - own
            last = np.take_along_axis(distances, (others.cumsum(1) >= k).argmax(1)[:, None], axis=1)
            tied = np.isclose(distances, last, rtol=TIE_TOLERANCE, atol=0)
            nearer = (distances < last) & ~tied
            share = (k - (others * nearer).sum(1)) / (others * tied).sum(1)
            weights = nearer + tied * share[:, None]
            for column, counts in enumerate(decisions.T):
                agreeing[block, column] = (weights * (counts[found] - own)).sum(1)
            # A tie that runs to the end of what was fetched may go on beyond it.
            unsettled.append(block[tied[:, -1] & (reach < len(space))])
        waiting, reach = np.concatenate(unsettled), 8 * reach
    return agreeing


def consistency_of_points(points: Points, k: int = NEIGHBOURS) -> ConsistencyScore:
    """The score, or NaN with k rows or fewer. A sampled row's neighbours are still sought among all rows."""
    require_between("The number of neighbours", k, 1)
    scored = points.decisions
    if scored.sum() <= k:
        return ConsistencyScore(np.nan, 0, False)
    affordable = math.sqrt(MOST_EXACT_WORK / max(points.coordinates.shape[1], 1))
    sampled = len(scored) > np.clip(affordable, SAMPLED_ROWS, MOST_EXACT_POINTS)
    if sampled:
        drawn = np.random.default_rng(0).choice(scored.sum(), SAMPLED_ROWS, replace=False)
        cells = np.searchsorted(scored.cumsum(), drawn, side="right")
        scored = np.bincount(cells, minlength=scored.size).reshape(scored.shape)
    asked = np.flatnonzero(scored.any(1))
    # Centred and in float64, as scikit-learn's |a|^2 - 2ab + |b|^2 would otherwise blur ties.
    space = points.coordinates - points.coordinates.mean(0, dtype=np.float64)
    agreeing = _neighbours_by_class(_search_in(space), space, points.decisions, asked, k)
    rows = int(scored.sum())
    return ConsistencyScore(float((agreeing * scored[asked]).sum() / (rows * k)), rows, sampled)


def consistency(features: NDArray, predictions: NDArray, k: int = NEIGHBOURS) -> ConsistencyScore:
    """The consistency of class ids `[N]` among features `[N, D]`, by Euclidean distance as they are given."""
    return consistency_of_points(distinct_points(features, predictions, int(predictions.max(initial=0)) + 1), k)
