import fairlearn.metrics as fairlearn
import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats.contingency import odds_ratio, relative_risk
from sklearn.metrics import accuracy_score, f1_score, precision_score
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection
from torchmetrics.classification import BinaryF1Score

from lightning_fair import InputError, metrics
from lightning_fair.metrics import FairnessGaps, GapIntervals, GapRatios, GroupRates, RiskMeasures

KEYS = [
    "accuracy",
    "independence",
    "separation_y0",
    "separation_y1",
    "separation",
    "sufficiency_yhat0",
    "sufficiency_yhat1",
    "sufficiency",
]


def computed(metric, *batches):
    for batch in batches:
        metric.update(*map(torch.as_tensor, batch))
    return {name: value.numpy() for name, value in metric.compute().items()}


def ids(rows):
    return rows.predictions, rows.labels, rows.groups


def fairlearn_frame(labels, predictions, groups):
    rates = {
        "selection_rate": fairlearn.selection_rate,
        "false_positive_rate": fairlearn.false_positive_rate,
        "true_positive_rate": fairlearn.true_positive_rate,
        "false_omission_rate": lambda y, p: 1 - precision_score(y, p, pos_label=0),
        "precision": precision_score,
        "accuracy": accuracy_score,
        "f_score": f1_score,
        "rows": fairlearn.count,
    }
    return fairlearn.MetricFrame(metrics=rates, y_true=labels, y_pred=predictions, sensitive_features=groups)


def test_rates_gaps_and_ratios_equal_fairlearns(people):
    rows = people()
    frame = fairlearn_frame(rows.labels, rows.predictions, rows.groups)
    for name, values in computed(GroupRates(3), ids(rows)).items():
        assert values == pytest.approx(frame.by_group[name].to_numpy()), name
    gaps, ratios = computed(FairnessGaps(3), ids(rows)), computed(GapRatios(3), ids(rows))
    assert list(gaps) == KEYS
    assert gaps["accuracy"] == pytest.approx(frame.overall["accuracy"])
    for gap, rates in {
        "independence": ["selection_rate"],
        "separation_y0": ["false_positive_rate"],
        "separation_y1": ["true_positive_rate"],
        "separation": ["false_positive_rate", "true_positive_rate"],
        "sufficiency_yhat0": ["false_omission_rate"],
        "sufficiency_yhat1": ["precision"],
        "sufficiency": ["false_omission_rate", "precision"],
    }.items():
        assert gaps[gap] == pytest.approx(frame.difference()[rates].max())
        assert ratios[f"{gap}_ratio"] == pytest.approx(frame.ratio()[rates].min())


def test_more_classes_take_the_worst_class(people):
    rows = people(num_classes=4)
    gaps = computed(FairnessGaps(3, 4), ids(rows))
    for name, oracle in [
        ("independence", fairlearn.demographic_parity_difference),
        ("separation", fairlearn.equalized_odds_difference),
    ]:
        each = [oracle(rows.labels == c, rows.predictions == c, sensitive_features=rows.groups) for c in range(4)]
        assert gaps[name] == pytest.approx(max(each))
    rates = computed(GroupRates(3, 4), ids(rows))
    own = rows.groups == 2
    assert rates["f_score"][2] == pytest.approx(f1_score(rows.labels[own], rows.predictions[own], average="macro"))
    assert rates["selection_rate"][3, 2] == pytest.approx(np.mean(rows.predictions[own] == 3))


@pytest.mark.parametrize("favourable", [0, 1])
@pytest.mark.parametrize("reference", [None, 2])
def test_risk_measures_equal_scipys(people, favourable, reference):
    rows = people()
    risks = computed(RiskMeasures(3, favourable=favourable, reference=reference), ids(rows))
    denied = rows.predictions != favourable
    own, other = denied[rows.groups == 0], denied if reference is None else denied[rows.groups == reference]
    a, b, c, d = own.sum(), (~own).sum(), other.sum(), (~other).sum()
    assert risks["risk_difference"][0] == pytest.approx(own.mean() - other.mean())
    assert risks["risk_ratio"][0] == pytest.approx(relative_risk(a, a + b, c, c + d).relative_risk)
    assert risks["relative_chance"][0] == pytest.approx(relative_risk(b, a + b, d, c + d).relative_risk)
    assert risks["odds_ratio"][0] == pytest.approx(odds_ratio([[a, b], [c, d]], kind="sample").statistic)


def test_a_batch_that_lacks_a_group_is_credited_to_the_right_one():
    gaps = computed(FairnessGaps(2), ([1, 1], [1, 0], [0, 0]), ([1, 0], [1, 0], [1, 1]))
    assert gaps["independence"] == 0.5


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(-1, 3)), min_size=1),
    st.integers(1, 7),
)
def test_gaps_do_not_depend_on_batching(rows, size):
    whole, parts = FairnessGaps(4, 3), FairnessGaps(4, 3, validate_args=False)
    table = torch.tensor(rows)
    whole.update(*table.T)
    for batch in table.flip(0).split(size):
        parts(*batch.T)
    assert whole.counts.sum() == len(rows)
    torch.testing.assert_close(parts.compute(), whole.compute(), equal_nan=True, rtol=0, atol=0)


def test_a_rate_with_no_rows_leaves_its_gaps_undefined():
    gaps = computed(FairnessGaps(2), ([1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1]))
    assert np.isnan([gaps["separation_y1"], gaps["separation"]]).all()
    assert gaps["separation_y0"] == 0


def test_one_group_gives_the_same_keys_and_no_gap():
    gaps = computed(FairnessGaps(2), ([1, 0], [1, 0], [1, 1]))
    assert list(gaps) == KEYS
    assert np.isnan([gaps[name] for name in KEYS[1:]]).all()


def test_rows_with_no_group_count_towards_accuracy_only():
    gaps = computed(FairnessGaps(2), ([1, 1, 0, 0], [1, 1, 1, 1], [0, 1, -1, -1]))
    assert (gaps["accuracy"], gaps["independence"]) == (0.5, 0)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (([0.9, 0.9, 0.1, 0.1], [1, 1, 0, 0], [0, 1, 0, 1]), r"look like scores.*scores > threshold"),
        ((torch.tensor([0.9], dtype=torch.bfloat16), [1], [0]), "look like scores"),
        (([[0.0, 1.0], [1.0, 0.0]], [1, 0], [0, 1]), "argmax"),
        (([float("nan")], [1], [0]), "none missing"),
        (([2], [1], [0]), "predictions must lie between 0 and 1"),
        (([1], [-1], [0]), "labels must lie between 0 and 1"),
        (([1], [1], [2]), "num_groups is 2"),
        (([1], [1], [-2]), "groups must lie between -1 and 1"),
        (([1, 0], [1], [0, 1]), "Expected 2 labels"),
    ],
)
def test_bad_ids_name_the_cause(batch, message):
    with pytest.raises(InputError, match=message):
        computed(FairnessGaps(2), batch)


def test_booleans_whole_floats_and_columns_are_ids():
    assert computed(FairnessGaps(2), ([[True], [False]], [1.0, 1.0], [0, 1]))["independence"] == 1


def test_updating_works_after_inference_mode():
    metric, batch = FairnessGaps(2), torch.tensor([[1, 0], [1, 0], [0, 1]])
    with torch.inference_mode():
        metric.reset()
        metric.update(*batch)
    metric.update(*batch)
    assert (metric.counts.dtype, metric.counts.sum()) == (torch.int64, 4)


def test_a_collection_that_shares_one_table_counts_every_batch(people):
    rows = people()
    together = MetricCollection([FairnessGaps(3), GapRatios(3), GapIntervals(3)])
    found = computed(together, *zip(*(np.array_split(column, 3) for column in ids(rows)), strict=True))
    for metric in (FairnessGaps(3), GapRatios(3), GapIntervals(3)):
        assert computed(metric, ids(rows)).items() <= found.items()
    assert found["independence_low"] < found["independence"] < found["independence_high"]


@pytest.mark.parametrize("call", ["update", "forward"])
@pytest.mark.parametrize("alone", [False, True])
def test_lightning_logs_a_collection_as_it_is(people, call, alone):
    class Logs(pl.LightningModule):
        def __init__(self):
            super().__init__()
            gaps = FairnessGaps(3)
            self.all = gaps.clone(prefix="val/") if alone else MetricCollection([BinaryF1Score(), gaps], prefix="val/")

        def validation_step(self, batch):
            getattr(self.all, call)(preds=batch[0], target=batch[1], groups=batch[2])
            self.log_dict(self.all)

    model, trainer = Logs(), pl.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    for rows in (people(600), people(250)):
        loader = DataLoader(TensorDataset(*map(torch.tensor, ids(rows))), batch_size=100)
        (logged,) = trainer.validate(model, loader, verbose=False)
        expected = {f"val/{name}": float(value) for name, value in computed(FairnessGaps(3), ids(rows)).items()}
        others = {} if alone else {"val/BinaryF1Score": f1_score(rows.labels, rows.predictions)}
        assert logged == pytest.approx(expected | others)


@pytest.mark.parametrize("name", ["FairnessGaps", "GapIntervals", "GroupRates", "RiskMeasures", "GroupAUC"])
def test_metrics_plot_their_figures(people, name):
    import matplotlib.pyplot as plt

    metric = getattr(metrics, name)(3)
    results = computed(metric, ids(people()))
    figure, axes = metric.plot()
    plt.close(figure)
    assert {line.get_label() for line in axes.lines} >= results.keys()
