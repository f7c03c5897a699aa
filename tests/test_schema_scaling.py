import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from lightning_fair.schema import Grouping, Label, Schema
from lightning_fair.schema.figures import CROWD, MAX_KNOTS
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.scaling import fit_scale

ROWS = 5000
RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=ROWS)
SHAPES = {
    "normal": 50_000 + 9_000 * NORMAL,
    "mildly skewed": np.exp(10 + 0.5 * NORMAL),
    "log-normal": np.exp(8 + 2 * NORMAL),
    "mirrored log-normal": -np.exp(8 - 2 * NORMAL),
    "whole": np.rint(40 + 10 * NORMAL),
    "mostly zero": np.where(RNG.random(ROWS) < 0.85, 0, np.exp(8 + 0.5 * NORMAL)),
}


def schema_of(frame, **options):
    return Schema(fit_features(frame, **options).columns, Label("y", ("0", "1")), Grouping(("sex",), ("F", "M")))


@pytest.mark.parametrize("extremes", [[9_999_999_999], np.linspace(2e7, 3e7, 10)], ids=["one", "ten"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_few_extreme_rows_leave_the_inputs_of_the_others_alone(shape, extremes):
    values = SHAPES[shape]
    clean, spoilt = fit_scale("x", values), fit_scale("x", np.append(values, extremes))
    middle = np.quantile(values, [0.1, 0.25, 0.5, 0.75, 0.9])
    np.testing.assert_allclose(spoilt.to_inputs(middle), clean.to_inputs(middle), rtol=0.1, atol=0.05)
    assert spoilt.to_inputs(extremes).max() < 20


def test_a_linear_model_is_as_good_with_extreme_rows():
    labels = 3 * NORMAL + RNG.logistic(size=ROWS) > 0
    other = RNG.normal(size=ROWS) + labels

    def auc(loans, standardise):
        x = np.column_stack([fit_scale("loan", loans, standardise).to_inputs(loans), other])
        return roc_auc_score(labels, LogisticRegression().fit(x, labels).decision_function(x))

    clean = SHAPES["normal"]
    spoilt = np.where(np.arange(ROWS) < 10, 500 * 50_000, clean)
    assert auc(spoilt, True) > auc(clean, "plain") - 0.003
    assert auc(spoilt, "plain") < auc(clean, "plain") - 0.05


@pytest.mark.parametrize("shape", ["normal", "log-normal", "mirrored log-normal"])
def test_normal_and_log_normal_columns_become_standard_normal(shape):
    assert kstest(fit_scale("x", SHAPES[shape]).to_inputs(SHAPES[shape]), "norm").statistic < 0.03


def test_long_tails_on_both_sides_leave_the_middle_its_spread():
    values = np.where(np.arange(ROWS) % 5, NORMAL, np.exp(12 + NORMAL) * np.where(np.arange(ROWS) % 2, 30, -1))
    inputs = fit_scale("x", values).to_inputs(values)
    assert np.diff(np.quantile(inputs, [0.25, 0.75])) > 0.5
    assert np.abs(inputs).max() < 20


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_a_code_that_many_rows_have_does_not_erase_the_others(share):
    column = fit_scale("age", np.where(np.arange(ROWS) < share * ROWS, 9_876_543, SHAPES["whole"]))
    assert np.diff(column.to_inputs([30, 50])) > 1


def test_plain_scaling_is_by_mean_and_deviation_without_the_gaps():
    values = SHAPES["log-normal"]
    column = fit_scale("x", np.append(values, np.nan), "plain")
    assert column.to_inputs(values).tolist() == ((values - values.mean()) / values.std()).tolist()
    assert column.marks_missing
    assert column.fill == pytest.approx(np.median(values), rel=0.01)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-3, 3) | st.floats(-1e9, 1e9).map(lambda number: round(number, 3)), min_size=1))
def test_any_numbers_give_an_increasing_map_with_an_inverse(numbers):
    column, values = fit_scale("x", np.array(numbers, dtype=float)), np.unique(numbers)
    inputs = column.to_inputs(values)
    assert np.isfinite(inputs).all()
    assert (np.diff(inputs) >= 0).all()
    assert (np.diff(column.knots) > 0).all()
    np.testing.assert_allclose(column.to_values(inputs), values, rtol=1e-4, atol=1e-9 * (1 + np.ptp(values)))
    assert values[0] <= column.seen[0] <= column.seen[1] <= values[-1]


def test_a_spike_does_not_use_up_the_knots():
    gains = np.where(RNG.random(40_000) < 0.92, 0, RNG.lognormal(8, 1, 40_000))
    column = fit_scale("gain", gains)
    assert MAX_KNOTS - 2 <= len(column.knots) <= MAX_KNOTS
    rows_per_bin, _ = np.histogram(gains[gains > 0], column.to_values(column.knots[1:-1]))
    assert np.ptp(rows_per_bin) <= 8
    assert fit_scale("two", RNG.choice([3.0, 5.0], 100)).knots == ()


@pytest.mark.parametrize("rows_each", [1, 15])
@pytest.mark.parametrize("standardise", [True, False, "plain"])
@pytest.mark.parametrize("shape", SHAPES)
def test_no_stored_figure_is_a_value_that_few_people_hold(shape, standardise, rows_each):
    values = np.append(SHAPES[shape][:1000].round(2), 1_234_567)
    people = np.arange(len(values)).repeat(rows_each)
    column = fit_scale("x", values[people], standardise, people)
    distinct, holders = np.unique(values, return_counts=True)
    stored = np.array([*column.to_values(column.knots), column.to_values(0), column.fill, *column.seen, *column.linear])
    assert not np.isclose(stored[:, None], distinct[holders < CROWD], rtol=1e-7, atol=1e-3).any()
    assert (values > column.seen[1]).sum() >= CROWD


def test_one_value_among_zeros_shows_only_its_order_of_magnitude():
    assert fit_scale("x", np.append(np.zeros(999), 1_234_567)) == fit_scale("x", np.append(np.zeros(999), 7_654_321))


def test_decoding_gives_the_table_back():
    frame = pd.DataFrame({"age": SHAPES["whole"], "debt": SHAPES["log-normal"], "home": RNG.choice(["a", "b"], ROWS)})
    frame = frame.mask(RNG.random(frame.shape) < 0.1)
    schema = schema_of(frame)
    decoded = schema.decode(schema.encode(frame))
    pd.testing.assert_frame_equal(decoded, frame, rtol=1e-5, check_dtype=False)
    assert decoded["age"].equals(frame["age"])
    assert Schema.from_dict(schema.to_dict()) == schema


def test_a_base_score_is_an_input_as_it_stands():
    frame = pd.DataFrame({"x": NORMAL, "old": np.arange(ROWS) % 2, "logit": NORMAL**5})
    for name in ("old", "logit"):
        inputs = schema_of(frame, names=["x"], base_score=name).encode(frame)
        assert inputs[:, 1:].tolist() == frame[[name]].to_numpy(np.float32).tolist()
