import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_fair import InputError
from lightning_fair.audit import Tally, exit_code, read_audit, summarise
from lightning_fair.schema import Grouping, Label


def record_of(predictions, labels, groups, scores=None, features=None, classes=("no", "yes"), **options):
    tally = Tally(Label("hired", classes), Grouping(("team",), ("a", "b", "c")[: max(2, max(groups) + 1)]))
    tally.add(predictions, labels, groups, scores, features)
    return summarise(tally, **options)


def selecting(first, second, rows, **options):
    """Two groups of equal size with these selection rates, and labels that alternate."""
    predictions = np.concatenate([np.arange(rows) < round(rate * rows) for rate in (first, second)])
    return record_of(predictions, np.arange(2 * rows) % 2, np.repeat([0, 1], rows), **options)


def test_one_of_two_against_none_of_two_shows_counts_and_doubt():
    record = record_of([1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1])
    gap, counts = record["gaps"]["independence"], record["groups"]["a"]["intervals"]["selection_rate"]
    assert (gap["value"], gap["low"], gap["highest"], gap["lowest"]) == (0.5, 0, "a", "b")
    assert (counts["count"], counts["of"]) == (1, 2)
    assert record["too_small"]["a"]["more_rows"] >= 28


def test_undefined_figures_are_none_with_a_reason():
    record = record_of([1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1])
    for name in ("separation_y1", "separation"):
        assert record["gaps"][name]["value"] is None
        assert record["gaps"][name]["reason"] == "fewer than two groups have rows with a positive label"
    assert record["groups"]["b"]["true_positive_rate"] is None
    assert "positive label" in record["groups"]["b"]["undefined"]["true_positive_rate"]
    assert record["undefined"]["auc"] == "no scores were given"


def test_one_group_has_no_gaps_and_passes_no_limit():
    record = record_of([1, 0], [1, 0], [0, 0], limits={"independence": 0.5})
    assert {(gap["value"], gap["reason"]) for gap in record["gaps"].values()} == {
        (None, "fewer than two groups have rows")
    }
    assert record["verdict"]["status"] == "not met"
    assert "undefined" in record["verdict"]["text"]


def test_rows_with_no_group_are_counted_apart():
    record = record_of([1, 1, 0, 0], [1, 1, 0, 1], [0, 1, -1, -1], favourable="yes")
    assert (record["rows"], record["no_group"]["rows"], record["no_group"]["accuracy"]) == (4, 2, 0.5)
    assert list(record["groups"]) == ["a", "b"]
    assert record["gaps"]["independence"]["value"] == record["groups"]["a"]["risk_difference"] == 0


@pytest.mark.parametrize(
    ("rates", "rows", "limit", "status", "words"),
    [
        ((0.5, 0.3), 100, None, "no limit", "independence gap is 0.200 (95% interval 0."),
        ((0.5, 0.3), 100, 0.02, "not met", "over the limit of 0.02"),
        ((0.5202, 0.5), 10_000, 0.02, "not met", "gap is 0.0202"),
        ((0.52, 0.5), 100, 0.02, "inconclusive", "interval reaches past the limit"),
        ((0.5, 0.5), 50_000, 0.02, "met", "within the limit of 0.02"),
        ((0, 0), 100, 0.02, "collapsed", "predicts 'yes' for 0.0% of rows"),
        ((1, 1), 100, None, "collapsed", "predicts 'no' for 0.0% of rows"),
    ],
)
def test_verdicts(rates, rows, limit, status, words):
    verdict = selecting(*rates, rows, limits=limit and {"independence": limit})["verdict"]
    assert verdict["status"] == status
    assert words in verdict["text"]
    assert ("reaches past" in verdict["text"]) == ("reaches past" in words)


def test_a_limit_is_not_shown_for_a_group_that_lacks_its_rate():
    rows = [1, 0, 1, 0, 0, 0] * 500
    verdict = record_of(rows, rows, [0, 0, 1, 1, 2, 2] * 500, limits={"equal_opportunity": 0.1})["verdict"]
    assert (verdict["status"], verdict["limits"][0]["interval_within"]) == ("inconclusive", True)
    assert "no rows on which to compare team = c" in verdict["text"]


def test_favourable_and_reference_are_named_and_used():
    record = selecting(0.6, 0.3, 100, favourable="no", reference="b")
    assert (record["positive"], record["favourable"], record["reference"]) == ("yes", "no", "b")
    assert record["groups"]["a"]["risk_ratio"] == pytest.approx(2)
    assert record["groups"]["a"]["selection_rate"] == 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": {"parity": 0.1}}, "Unknown criterion 'parity'"),
        ({"limits": {"separation": 5}}, "between 0 and 1"),
        ({"limits": {"separation": float("nan")}}, "between 0 and 1"),
        ({"favourable": "maybe"}, "Choose from 'no', 'yes'"),
        ({"reference": "z"}, "Unknown reference group 'z'"),
    ],
)
def test_bad_settings_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        selecting(0.5, 0.5, 4, **options)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(1, 25), st.integers(2, 4))
def test_any_rows_give_strict_json(seed, rows, num_classes):
    rng = np.random.default_rng(seed)
    record = record_of(
        *rng.integers(num_classes, size=(2, rows)),
        rng.integers(-1, 3, size=rows),
        rng.dirichlet(np.ones(num_classes), rows),
        rng.integers(2, size=(rows, 2)),
        classes=tuple("wxyz"[:num_classes]),
        limits={"sufficiency": 0.5},
        favourable="w",
    )
    assert json.loads(json.dumps(record, allow_nan=False)) == record
    assert all((gap["value"] is None) == bool(gap["reason"]) for gap in record["gaps"].values())


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    return all(map(holds, whole, part)) and len(whole) == len(part) if isinstance(part, list) else whole == part


def test_a_stored_audit_of_format_1_opens_whole():
    path = Path(__file__).with_name("audit_format_1.json")
    record, fresh = read_audit(path), selecting(0.5, 0.3, 100, limits={"independence": 0.1})
    assert holds(record, json.loads(path.read_text()) | {"format": 2})
    assert record.keys() >= fresh.keys()
    assert record["verdict"]["limits"][0].keys() == fresh["verdict"]["limits"][0].keys()
    assert record["groups"]["a"].keys() == fresh["groups"]["a"].keys()
    assert (record["impact_ratio"], exit_code(record)) == (None, 1)


def test_no_class_is_favourable_until_one_is_named():
    record = selecting(0.6, 0.3, 100)
    assert (record["favourable"], record["impact_ratio"], record["groups"]["a"]["risk_ratio"]) == (None, None, None)
    ratios = [selecting(0.6, 0.3, 100, favourable=name)["impact_ratio"] for name in ("yes", "no")]
    assert [(each["value"], each["lowest"]) for each in ratios] == [(0.5, "b"), (pytest.approx(4 / 7), "a")]


def test_calibration_is_judged_on_probabilities_and_auc_on_scores():
    tally = Tally(Label("hired", ("no", "yes")), Grouping(("team",), ("a", "b")))
    tally.add([1, 0] * 20, [1, 0] * 20, [0] * 40, scores=[0.9, 0.1] * 20, probabilities=[0.5] * 40)
    group = summarise(tally)["groups"]["a"]
    assert (group["auc"], group["calibration_error"], group["brier_score"]) == (1, 0, 0.25)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"format": 1, "rows"', "not valid JSON"),
        (b"\x80\x81", "not valid JSON"),
        (b"[1]", "not an audit"),
        (b'{"format": 1}', "incomplete"),
        (b'{"format": 3}', "Upgrade"),
    ],
)
def test_an_unreadable_audit_names_the_cause(tmp_path, content, message):
    (tmp_path / "audit.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_audit(tmp_path / "audit.json")
