import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, roc_auc_score
from torchmetrics.functional.classification import multiclass_calibration_error

from lightning_fair import InputError
from lightning_fair.metrics import GroupAUC, GroupCalibration
from lightning_fair.metrics.scores import calibration_table


def in_batches(metric, rows):
    for batch in zip(*(torch.tensor(c).split(77) for c in (rows.scores, rows.labels, rows.groups)), strict=True):
        metric.update(*batch)
    return metric.compute()


@pytest.mark.parametrize("num_classes", [2, 3])
def test_auc_equals_scikit_learns(people, num_classes):
    rows = people(num_classes=num_classes)
    members = [rows.groups == group for group in range(3)]
    expected = [roc_auc_score(rows.labels[own], rows.scores[own], multi_class="ovr") for own in members]
    assert in_batches(GroupAUC(3, num_classes), rows)["auc"].tolist() == pytest.approx(expected)


def test_auc_is_undefined_for_a_group_with_one_label_or_no_rows():
    found = GroupAUC(3)(torch.tensor([-4.0, 7, 1, 2]), torch.tensor([0, 1, 1, 1]), torch.tensor([0, 0, 1, 1]))
    np.testing.assert_equal(found["auc"].numpy(), [1, np.nan, np.nan])


def test_calibration_equals_scikit_learns(people):
    rows = people()
    labels, scores = rows.labels[rows.groups == 1], rows.scores[rows.groups == 1]
    observed, predicted = calibration_curve(labels, scores, n_bins=10)
    sizes = calibration_table(rows.scores, rows.labels, rows.groups, 3)[0, 1]
    found = in_batches(GroupCalibration(3), rows)
    expected = np.average(np.abs(observed - predicted), weights=sizes[sizes > 0])
    assert found["calibration_error"][1].item() == pytest.approx(expected)
    assert found["brier_score"][1].item() == pytest.approx(brier_score_loss(labels, scores))


def test_calibration_of_more_classes_is_that_of_the_likeliest(people):
    rows = people(num_classes=3)
    labels, scores = torch.tensor(rows.labels[rows.groups == 0]), torch.tensor(rows.scores[rows.groups == 0])
    expected = multiclass_calibration_error(scores, labels, 3, n_bins=10).item()
    found = in_batches(GroupCalibration(3, 3), rows)["calibration_error"][0].item()
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("scores", "message"),
    [([-1.0, 2.0], "sigmoid"), ([0.5, float("nan")], "finite"), ([[0.1] * 3] * 2, "must have shape")],
)
def test_bad_scores_name_the_cause(scores, message):
    with pytest.raises(InputError, match=message):
        GroupCalibration(2).update(torch.tensor(scores), torch.tensor([0, 1]), torch.tensor([0, 1]))
