"""The promise: a limit holds on new people, and `met` is seldom wrong. The true gap is known from the population."""

import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from scipy.special import expit

from lightning_fair.audit import Tally
from lightning_fair.audit.judging import judge
from lightning_fair.batch import Batch
from lightning_fair.constraints import GapConstraint, Scope
from lightning_fair.decisions import Utility
from lightning_fair.decisions.fitting import RuleFitter
from lightning_fair.model import Model


def network(x):
    return 1.5 * x[:, 0] + 0.5 * x[:, 1]


def drawn(sizes, rng):
    """Groups differ in merit, and the last two inputs hint at them."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    centres = np.array([[0.3, 0.7, 0], [-0.3, -0.7, 0], [0, 0, 1.5]])[group]
    x = (rng.normal(size=centres.shape) + centres).astype(np.float32)
    y = rng.random(len(x)) < expit(network(x))
    return Batch(
        torch.from_numpy(x), torch.from_numpy(y).long(), torch.from_numpy(group), fold=torch.arange(len(x)) % 5
    )


def fitted(rows, constraint, groups=2):
    scope = Scope.numbered(groups, 2)
    fitter = RuleFitter(rows, rows, scope, None, Utility(), [constraint], None, torch.zeros(3, dtype=torch.bool))
    return Model(network, rule=fitter.fit(network(rows.x)[:, None].numpy()).rule), scope


def true_gap(model, population, criterion):
    selected = model.forward(population.x).prediction.double()
    chance = torch.sigmoid(network(population.x))
    weights = [torch.ones_like(chance)] if criterion == "independence" else [chance, 1 - chance]
    by_group = [torch.bincount(population.group, selected * w) / torch.bincount(population.group, w) for w in weights]
    return max(float(rates.max() - rates.min()) for rates in by_group)


def test_met_is_wrong_in_at_most_one_run_in_twenty_and_is_said_where_the_rows_allow():
    rng, outcomes = np.random.default_rng(0), []
    populations = {groups: drawn([20_000] * groups, rng) for groups in (2, 3)}
    every_size = [(50, 5000), (200, 200), (500, 5000), (1500, 1500), (5000, 5000), (2000, 2000, 1000)]
    for run in range(72):
        sizes, criterion = every_size[run % 6], ("independence", "separation")[run // 6 % 2]
        # At the lower confidence, rules sit right at the edge of the verdict, where it is most often wrong.
        constraint = GapConstraint(criterion, 0.08, confidence=(0.99, 0.975)[run // 12 % 2])
        rows = drawn(sizes, rng)
        model, scope = fitted(rows, constraint, len(sizes))
        tally = Tally(scope.label, scope.grouping)
        tally.add(model.forward(rows.x, fold=rows.fold).prediction, rows.y, rows.group)
        is_met = judge(tally, constraint.as_limit(), None, True, ())["met"]
        outcomes.append((is_met, true_gap(model, populations[len(sizes)], criterion) > 0.08, min(sizes)))
    is_met, is_over, smallest = np.array(outcomes).T
    assert (is_met * is_over).sum() <= 0.05 * is_met.sum()
    assert is_met[smallest >= 1500].mean() > 0.9
    assert not is_met[smallest == 50].any()


def test_a_lower_confidence_leaves_a_smaller_margin_and_one_half_aims_at_the_limit():
    rows, gaps = drawn((3000, 3000), np.random.default_rng(1)), []
    for confidence in (0.5, 0.9, 0.999):
        selected = (
            fitted(rows, GapConstraint(limit=0.1, confidence=confidence))[0].forward(rows.x, fold=rows.fold).prediction
        )
        gaps.append(float(selected[:3000].double().mean() - selected[3000:].double().mean()))
    # The standard error of the difference is 0.0129.
    assert gaps == pytest.approx([0.1, 0.1 - 1.28 * 0.0129, 0.1 - 3.09 * 0.0129], abs=0.004)
    assert round(gaps[0], 12) <= 0.1


def test_the_rule_is_nearly_as_accurate_as_the_best_one_that_knows_the_population():
    rng = np.random.default_rng(2)
    model, _ = fitted(drawn((8000, 8000), rng), GapConstraint(limit=0.05, confidence=0.5))
    x = drawn((3000, 3000), rng).x
    gain, first = (2 * torch.sigmoid(network(x)) - 1).numpy(), (0.6 * x[:, 0] + 1.4 * x[:, 1]).sigmoid().numpy()
    side, selected = first / first.sum() - (1 - first) / (1 - first).sum(), model.forward(x).prediction.numpy()
    best = linprog(-gain, A_ub=side[None], b_ub=[side @ selected], bounds=(0, 1))
    assert (-best.fun - gain @ selected) / len(x) < 0.002


def test_inputs_that_say_nothing_of_the_group_are_not_leant_on():
    rows = drawn((3000,), np.random.default_rng(4))
    rows.group = torch.arange(3000) // 5 % 2
    model, _ = fitted(rows, GapConstraint(limit=0.03))
    assert model.rule.proxies is None
    assert (model.forward(rows.x).prediction == (network(rows.x) > 0)).float().mean() > 0.9


def test_a_limit_that_holds_with_room_to_spare_changes_no_decision():
    rows = drawn((3000, 3000), np.random.default_rng(3))
    model, _ = fitted(rows, GapConstraint(limit=0.45))
    assert model.rule.proxies is None
    assert torch.equal(model.forward(rows.x).prediction, (network(rows.x) > 0).long())
