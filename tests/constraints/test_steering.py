import numpy as np
import pytest
import torch

from lightning_fair import InputError
from lightning_fair.constraints import GapConstraint, GapPenalty, Scope, Steering
from tests.training.cases import rows

CRITERIA = ["independence", "separation", "equal_opportunity", "sufficiency"]


def spreads(criterion, selected, y, group):
    """The sum of a criterion's gaps, written from the definitions of the rates."""
    pairs = {
        "independence": [(selected, torch.ones_like(y))],
        "equal_opportunity": [(selected, y)],
        "separation": [(selected, y), (selected, 1 - y)],
        "sufficiency": [(y, selected), (y, 1 - selected)],
    }[criterion]
    total = 0
    for event, given in pairs:
        rates = torch.stack([(event * given)[group == one].sum() / given[group == one].sum() for one in range(3)])
        total = total + rates.max() - rates.min()
    return total


def steered(goal, logits, y, group, classes=2):
    steering = Steering([goal], 3, classes)
    steering.penalty(logits, y, group)
    steering.update()
    return steering


def problem():
    x, y, group = rows(600, groups=3)
    group[::13] = -1
    return (x[:, 0] + x[:, 2]).double(), y, group


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_penalty_has_the_gradient_of_the_gap_at_the_hard_decisions(criterion):
    logits, y, group = problem()
    steering = steered(GapPenalty(criterion, 0.5), logits, y, group)
    soft = logits.requires_grad_().sigmoid()
    straight_through = (logits > 0).double() + soft - soft.detach()
    (expected,) = torch.autograd.grad(0.5 * spreads(criterion, straight_through, y.double(), group), logits)
    (found,) = torch.autograd.grad(steering.penalty(logits, y, group), logits)
    assert expected.abs().max() > 0
    torch.testing.assert_close(found, expected)
    assert not found[group == -1].any()


def test_a_batch_that_lacks_groups_pays_its_share_of_the_penalty():
    logits, y, group = problem()
    steering = steered(GapConstraint("separation"), logits, y, group)
    shares = [steering.penalty(logits[own], y[own], group[own]) * own.sum() for own in (group == 0, group != 0)]
    assert shares[0] != 0
    torch.testing.assert_close(sum(shares) / len(y), steering.penalty(logits, y, group))


def test_only_a_broken_limit_costs_anything_and_it_pulls_the_groups_together():
    logits, y, group = problem()
    assert not steered(GapConstraint(limit=0.5), logits * 0 + torch.randn(600), y, group).state["costs"].any()
    costs = steered(GapConstraint(limit=0.02), logits, y, group).state["costs"][0]
    of_selecting = costs[:, 0, 1] - costs[:, 0, 0]
    assert of_selecting[0] < 0 < of_selecting[2]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_rows_of_one_group_alone_cost_nothing(criterion):
    logits, y, group = problem()
    assert not steered(GapConstraint(criterion), logits, y, group * 0).state["costs"].any()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: GapConstraint(limit=-0.1), "limit on independence must be between 0 and 1"),
        (lambda: GapConstraint(limit=5), "limit on independence must be between 0 and 1"),
        (lambda: GapConstraint(limit=float("nan")), "limit on independence must be between 0 and 1"),
        (lambda: GapConstraint("parity"), "Unknown criterion 'parity'"),
        (lambda: GapConstraint(limit=0.8), "ratio=0.8"),
        (lambda: GapConstraint(limit=0.1, ratio=0.8), "a limit or a ratio"),
        (lambda: GapConstraint(confidence=95), "confidence"),
        (lambda: GapPenalty(weight=-1), "weight"),
        (lambda: Scope.numbered(1, 2).covering([GapConstraint().as_limit()], np.ones((2, 2))), "two groups"),
        (
            lambda: Scope.numbered(2, 2).covering([GapConstraint("equal_opportunity").as_limit()], np.tri(3, 2)),
            "'0'.*true positive rate",
        ),
    ],
)
def test_bad_goals_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
