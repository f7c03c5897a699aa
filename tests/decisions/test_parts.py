"""Calibration, utilities and proxies, each against scikit-learn or brute force."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from lightning_fair import InputError
from lightning_fair.batch import Batch
from lightning_fair.constraints import GapConstraint, Scope
from lightning_fair.decisions import Calibration, Utility
from lightning_fair.decisions.proxy_fitting import PRIOR, fit_proxies, heads_for
from tests.training.cases import rows


def test_one_logit_is_calibrated_as_a_weighted_logistic_regression_does():
    rng = np.random.default_rng(0)
    logits, weight = rng.normal(0, 3, (5000, 1)), rng.uniform(0.2, 1.8, 5000)
    y = (0.4 * logits[:, 0] - 1 + rng.logistic(size=5000) > 0).astype(int)
    oracle = LogisticRegression(C=1e9).fit(logits, y, weight)
    found = Calibration.fit(logits, y, weight)
    assert (found.scale, *found.shifts) == pytest.approx((oracle.coef_.item(), oracle.intercept_.item()), abs=0.005)


def test_more_classes_get_their_true_chances_back_from_distorted_logits():
    rng = np.random.default_rng(0)
    true = rng.normal(size=(20_000, 3)) + np.array([0, 1, -1])
    y = (true + rng.gumbel(size=true.shape)).argmax(1)
    distorted = 3 * true + np.array([2, -2, 0])
    found = Calibration.fit(distorted, y, np.ones(len(y))).of_each_class(distorted)
    assert np.abs(found - torch.tensor(true).softmax(1).numpy()).mean() < 0.006


def test_separable_rows_leave_a_finite_calibration():
    found = Calibration.fit(np.array([[-1.0], [1.0]]), np.array([0, 1]), np.ones(2))
    assert 1 < found.scale < 3


@pytest.mark.parametrize("favourable", [0, 1, 2])
@pytest.mark.parametrize("outputs", [1, 3])
def test_an_approval_rate_is_met_in_weight(outputs, favourable):
    rng, favourable = np.random.default_rng(0), favourable % max(outputs, 2)
    logits, weight = rng.normal(size=(2000, outputs)), rng.uniform(0, 2, 2000)
    calibration = Calibration(2.0, (0.3,) * outputs)
    shifted = logits - Utility(approval_rate=0.7).offsets(
        logits, weight, np.ones(max(outputs, 2)), calibration, favourable
    )
    decisions = shifted[:, 0] > 0 if outputs == 1 else shifted.argmax(1)
    assert np.average(decisions == favourable, weights=weight) == pytest.approx(0.7, abs=0.001)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"approval_rate": 0.7, "threshold": 0.3}, "approval_rate would move"),
        ({"approval_rate": 0.7, "threshold": "fixed"}, "approval_rate would move"),
        ({"costs": {"false_negative": 5, "false_positive": 1}, "threshold": 0.3}, "costs would move"),
        ({"costs": {"false_negative": 5, "false_positive": 1}, "maximise": "balanced_accuracy"}, "Leave one out"),
        ({"costs": {"false_negative": 5}}, "exactly the keys"),
        ({"costs": {"false_negative": -5, "false_positive": 1}}, "cost of a false_negative"),
        ({"approval_rate": 70}, "between 0 and 1"),
        ({"maximise": "profit"}, "'profit'"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Utility(**settings)


def test_each_folds_proxy_is_the_logistic_regression_on_the_other_folds():
    x, y, group = rows(1500)
    x[:, 2] += torch.randn(1500)
    batch, scope = Batch(x, y, group, fold=torch.arange(1500) // 2 % 3), Scope.numbered(2, 2)
    heads = heads_for([scope.compare(GapConstraint().as_limit())], np.ones((1, 3, 2)))
    proxies = fit_proxies(heads, batch, None, 3, barred=torch.tensor([True, False, False]))
    features = proxies.embedding(x)[:, torch.cat([torch.arange(3), proxies.embedding.sources]) != 0].numpy()
    own = (batch.fold == 1).numpy()
    oracle = LogisticRegression(C=1 / PRIOR, max_iter=500).fit(features[~own], group.numpy()[~own])
    found = proxies(x, batch.fold)[own, 0].numpy()
    assert np.abs(found - oracle.predict_proba(features[own])[:, 1]).max() < 0.01
