import itertools

import numpy as np
import pytest

from lightning_fair.constraints.merit import merit
from lightning_fair.constraints.thresholds import tune_thresholds
from tests.training.cases import rows

LIMITS = [{}, {"independence": 0.1}, {"equal_opportunity": 0.1}]


def problem(seed):
    x, y, group = (part.numpy() for part in rows(80, seed=seed))
    return x[:, 0] + 0.3 * x[:, 2], y, group, np.random.default_rng(seed).uniform(0.5, 2, 80)


def accuracy_within(limits, selected, y, group, weights):
    """Weighted accuracy, or minus infinity for decisions that collapse or miss a limit."""
    among = {"independence": y >= 0, "equal_opportunity": y == 1}
    gaps = {name: np.ptp([selected[among[name] & (group == one)].mean() for one in (0, 1)]) for name in limits}
    collapsed = selected.mean() < y.mean() / 10 or 1 - selected.mean() < (1 - y.mean()) / 10
    missed = any(gaps[name] > limit + 1e-9 for name, limit in limits.items())
    return -np.inf if collapsed or missed else np.average(selected == y, weights=weights)


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_the_shared_threshold_is_the_best_of_all(seed, limits):
    logits, *rest = problem(seed)
    thresholds = tune_thresholds(logits, *rest, 2, limits)
    best = max(accuracy_within(limits, logits > cut, *rest) for cut in logits)
    assert len(set(thresholds)) == 1
    assert accuracy_within(limits, logits > thresholds[0], *rest) == pytest.approx(best)


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_per_group_thresholds_are_the_best_of_all_pairs(seed, limits):
    logits, y, group, weights = problem(seed)
    thresholds = tune_thresholds(logits, y, group, weights, 2, limits, per_group=True)
    pairs = itertools.product(*([-np.inf, *logits[group == one]] for one in (0, 1)))
    best = max(accuracy_within(limits, logits > np.array(pair)[group], y, group, weights) for pair in pairs)
    assert accuracy_within(limits, logits > thresholds[group], y, group, weights) == pytest.approx(best)


def test_a_group_with_no_rows_takes_the_shared_threshold():
    thresholds = tune_thresholds(*problem(0), 3, {}, per_group=True)
    assert thresholds[2] == thresholds[3] == tune_thresholds(*problem(0), 3, {})[0]


def test_merit_ranks_met_over_missed_over_collapsed():
    def counted(*cells):
        return np.reshape([*cells, [0, 0, 0, 0]], (3, 2, 2))

    best_first = [
        counted([40, 10, 10, 40], [40, 10, 10, 40]),
        counted([30, 20, 20, 30], [30, 20, 20, 30]),
        counted([50, 0, 0, 50], [40, 10, 0, 50]),
        counted([50, 0, 0, 50], [20, 30, 0, 50]),
        counted([50, 0, 50, 0], [50, 0, 50, 0]),
    ]
    assert (np.diff(merit(np.array(best_first), {"independence": 0.02})) < 0).all()
