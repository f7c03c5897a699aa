import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from lightning_fair.metrics import Consistency, neighbours
from lightning_fair.metrics.neighbours import consistency


def by_definition(features, predictions, k):
    distances = cdist(features, features, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    last = np.sort(distances)[:, [k - 1]]
    nearer, tied = distances < last, distances == last
    weights = nearer + tied * (k - nearer.sum(1, keepdims=True)) / tied.sum(1, keepdims=True)
    return 1 - (weights * (predictions[:, None] != predictions)).sum() / (len(features) * k)


def cloud(rows):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(rows, 3))
    return features, (features[:, 0] + rng.normal(scale=0.3, size=rows) > 0).astype(int)


def test_without_ties_it_equals_scikit_learns_neighbours():
    features, predictions = cloud(300)
    nearest = NearestNeighbors(n_neighbors=5).fit(features).kneighbors(return_distance=False)
    metric = Consistency()
    for batch in zip(torch.tensor(predictions).split(70), torch.tensor(features).split(70), strict=True):
        metric.update(*batch)
    found = metric.compute()
    assert found["consistency"].item() == pytest.approx(np.mean(predictions[nearest] == predictions[:, None]))
    assert not found["sampled"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(6, 150), st.sampled_from([1, 2, 5, 20]), st.integers(1, 5))
def test_ties_are_shared_whatever_the_order_and_scale(seed, rows, width, k):
    rng = np.random.default_rng(seed)
    features, predictions = rng.integers(3, size=(rows, width)), rng.integers(3, size=rows)
    order, scaled = rng.permutation(rows), ((features - 1.37) / 0.81).astype(np.float32)
    found = consistency(scaled[order], predictions[order], k).value
    assert found == pytest.approx(by_definition(features, predictions, k))


def test_a_tie_between_all_rows_reaches_all_of_them():
    features, predictions = np.eye(200), (np.arange(200) < 50).astype(int)
    assert consistency(features, predictions).value == pytest.approx(by_definition(features, predictions, 5))


def test_a_large_table_is_sampled_and_says_so(monkeypatch):
    features, predictions = cloud(8000)
    exact = consistency(features, predictions)
    monkeypatch.setattr(neighbours, "MOST_EXACT_POINTS", 4000)
    estimate = consistency(features, predictions)
    assert (exact.sampled, estimate.sampled, estimate.rows) == (False, True, neighbours.SAMPLED_ROWS)
    assert estimate.value == pytest.approx(exact.value, abs=0.015)
    assert consistency(features[::-1], predictions[::-1]) == estimate


def test_a_wide_table_is_sampled_sooner(monkeypatch):
    features, predictions = cloud(3000)
    monkeypatch.setattr(neighbours, "MOST_EXACT_WORK", 3100**2 * features.shape[1])
    assert not consistency(features, predictions).sampled
    assert consistency(np.tile(features, 2), predictions).sampled


def test_too_few_rows_leave_it_undefined():
    assert np.isnan(consistency(*cloud(5)).value)
