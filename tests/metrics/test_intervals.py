import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binom, binomtest

from lightning_fair.metrics.counts import GAPS, gap
from lightning_fair.metrics.intervals import gap_interval, gap_intervals, rate_interval, rows_needed


def population(selection_rates, base_rate=0.5):
    """Cell probabilities `[groups, label, prediction]` of a model that ignores the label."""
    return np.array([np.outer([1 - base_rate, base_rate], [1 - rate, rate]) for rate in selection_rates])


def with_empty_slot(cells):
    return np.concatenate([cells, np.zeros_like(cells[:1])])


THREE_CLASSES = np.array([[8, 1, 1], [2, 6, 2], [1, 3, 6]]) / 30
SCENARIOS = {
    "no gap": ("independence", population([0.5, 0.5]), [100, 100], 0.22),
    "no gap, large": ("independence", population([0.2, 0.2]), [5000, 5000], 0.03),
    "a gap, large": ("independence", population([0.3, 0.1]), [10_000, 5000], 0.03),
    "ten rows": ("independence", population([0.7, 0.3]), [10, 10], 0.85),
    "ten groups of ten": ("independence", population([0.3] * 10), [10] * 10, 0.8),
    "ten groups, no gap": ("independence", population([0.3] * 10), [1000] * 10, 0.1),
    "ten groups, a gap": ("independence", population(np.linspace(0.2, 0.6, 10)), [500] * 10, 0.17),
    "a rare event": ("independence", population([0.005] * 10), [10] * 9 + [100_000], 0.4),
    "rates of 0 and 1": ("independence", population([0, 1]), [10, 10], 0.45),
    "rates of 0": ("independence", population([0, 0]), [10, 10], 0.35),
    "combined, no gap": ("separation", population([0.4, 0.4], 0.2), [500, 500], 0.22),
    "combined, a gap": ("separation", population([0.6, 0.4, 0.5]), [300] * 3, 0.3),
    "sufficiency": ("sufficiency", np.r_[population([0.5], 0.3), population([0.4], 0.5)], [400, 400], 0.25),
    "three classes, no gap": ("separation", np.array([THREE_CLASSES] * 3), [600] * 3, 0.2),
    "three classes, a gap": ("independence", np.array([THREE_CLASSES, THREE_CLASSES.T]), [2000] * 2, 0.07),
}


@pytest.mark.parametrize(("name", "cells", "sizes", "widest"), SCENARIOS.values(), ids=SCENARIOS)
def test_gap_intervals_cover_the_truth_and_are_narrow(name, cells, sizes, widest):
    truth = gap(with_empty_slot(cells), name)
    samples = np.random.default_rng(0).multinomial(sizes, cells.reshape(len(cells), -1), (600, len(cells)))
    _, low, high = np.array([gap_interval(with_empty_slot(s.reshape(cells.shape)), name) for s in samples]).T
    assert np.mean((low <= truth + 1e-12) & (truth - 1e-12 <= high)) >= 0.93
    assert np.mean(high - low) <= widest


@pytest.mark.parametrize("rows", [1, 10, 40, 100, 1000])
def test_rate_intervals_cover_every_true_rate(rows):
    hits, truth = np.arange(rows + 1), np.linspace(0, 1, 401)[:, None]
    low, high = rate_interval(hits, rows)
    assert (binom.pmf(hits, rows, truth) * ((low <= truth) & (truth <= high))).sum(1).min() >= 0.945


@pytest.mark.parametrize(
    ("hits", "rows", "method"), [(0, 10, "exact"), (3, 10, "exact"), (10, 10, "exact"), (80, 300, "wilsoncc")]
)
def test_rate_intervals_equal_scipys(hits, rows, method):
    assert np.ravel(rate_interval(hits, rows)) == pytest.approx(binomtest(hits, rows).proportion_ci(method=method))


def test_one_of_two_against_none_of_two_is_very_uncertain():
    value, low, high = gap_interval(with_empty_slot(np.array([[[1, 1], [0, 0]], [[2, 0], [0, 0]]])), "independence")
    assert (value, low) == (0.5, 0)
    assert high > 0.95


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(2, 3).flatmap(lambda c: arrays(int, (4, c, c), elements=st.sampled_from([0, 1, 5, 400]))))
def test_an_interval_holds_its_gap_and_is_defined_with_it(table):
    intervals = gap_intervals(table)
    assert list(intervals) == list(GAPS)
    for value, low, high in intervals.values():
        assert 0 <= low <= value <= high <= 1 or np.isnan([value, low, high]).all()


def test_rows_needed_allow_for_the_share_that_counts():
    rows = np.array([1000, 100, 10])
    assert rows_needed(rows[None], rows).tolist() == [0, 0, 20]
    assert rows_needed(np.array([[100, 10, 0]]), rows) == pytest.approx([0, 200, 600], rel=0.01)
