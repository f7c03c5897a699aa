from itertools import permutations

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from lightning_fair.metrics import intervals
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.intervals import TAIL, effective_rows, smallest_ratio
from lightning_fair.metrics.limits import Comparison, Limit, Measured
from lightning_fair.schema import Grouping

GAP, RATIO = Limit("independence", gap=0.1), Limit("independence", ratio=0.8)


def measured(hits, rows):
    rows = np.broadcast_to(rows, np.shape(hits)).astype(float)
    return Measured(
        (hits / np.where(rows, rows, np.nan)).reshape(1, -1, rows.shape[-1]), rows.reshape(1, -1, rows.shape[-1])
    )


def test_the_chance_is_that_of_newcombes_interval_from_scipys_limits():
    hits, rows = np.array([150, 190, 300]), np.array([500, 520, 900])
    ends = [binomtest(*each).proportion_ci(method="wilsoncc") for each in zip(hits, rows, strict=True)]
    rates = hits / rows
    chances = [
        norm.cdf((rates[i] - rates[j] - 0.1) / np.hypot(ends[i].high - rates[i], rates[j] - ends[j].low) * 1.959964)
        for i, j in permutations(range(3), 2)
    ]
    found = [measured(hits, rows).chance_over(GAP, chosen) for chosen in (False, True)]
    assert found == pytest.approx([max(chances), sum(chances)], rel=1e-5)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("limit", [GAP, GAP.at(0.9), RATIO, RATIO.at(0.001)], ids=str)
def test_cutting_many_groups_down_changes_no_figure(monkeypatch, seed, limit):
    rng = np.random.default_rng(seed)
    rows = rng.choice([0, 20, 300, 5000], size=(3, 90)) * rng.integers(1, 4, size=90)
    many = measured(rng.binomial(rows, rng.uniform(0.2, 0.9) * rng.uniform(0.8, 1, rows.shape)), rows)
    quick = (*many.interval(limit, False), many.chance_over(limit, False))
    monkeypatch.setattr(intervals, "FEW_GROUPS", 1000)
    assert quick == (*many.interval(limit, False), many.chance_over(limit, False))


@pytest.mark.parametrize(
    ("rates", "rows", "widest"),
    [
        ((0.4, 0.5), (50, 50), 0.6),
        ((0.02, 0.04), (3000, 500), 0.7),
        ((0.7,) * 5, (1000,) * 5, 0.13),
        ((0.1, 0.9), (40, 9), 0.5),
    ],
)
def test_ratio_intervals_cover_the_truth_and_are_narrow(rates, rows, widest):
    draws = np.random.default_rng(0).binomial(rows, rates, (500, len(rows)))
    _, low, high = np.array([smallest_ratio(draw / rows, np.array(rows)) for draw in draws]).T
    truth = min(rates) / max(rates)
    assert np.mean(low > truth) <= 1.5 * TAIL
    assert np.mean((low <= truth) & (truth <= high)) >= 0.94
    assert np.mean(high - low) <= widest


@pytest.mark.parametrize("heavy", [0, 1], ids=["common rows are heavy", "rare rows are heavy"])
def test_effective_rows_never_understate_a_weighted_rates_variance(heavy):
    rng = np.random.default_rng(0)
    hits = rng.random((4000, 500)) < 0.1
    weights = np.where(hits == heavy, 5.0, 1.0)
    own, given = (np.array([(weights**power * mask).sum(1) for power in (1, 2)]) for mask in (hits, 1))
    rates = own[0] / given[0]
    stated = np.mean(rates * (1 - rates) / effective_rows(own, given))
    assert stated >= 0.95 * rates.var()
    assert not heavy or stated <= 1.05 * rates.var()


def test_rows_with_no_label_count_for_independence_only():
    counts = CountTable(2).add([1, 0, 1, 1, 0, 0], [1, -1, 1, 1, -1, -1], [0, 0, 1, 1, 1, 1])
    counts.merge(CountTable(2).add([0, 0], [-1, -1], [0, 0]))
    selected, found = (
        Comparison(Limit(criterion, 0.1), Grouping(("team",), ("a", "b")), 2).measure(counts)
        for criterion in ("independence", "equal_opportunity")
    )
    assert (selected.rates.ravel().tolist(), selected.rows.ravel().tolist()) == ([0.25, 0.5], [4, 4])
    assert (found.rows.ravel().tolist(), counts.rows.sum()) == ([1, 2], 3)
