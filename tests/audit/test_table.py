import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from lightning_fair import InputError
from lightning_fair.audit import audit

COLUMNS = {"label": "hired", "prediction": "predicted", "sensitive": "sex"}


def respelled(series, no, yes):
    return series.map({"no": no, "yes": yes})


def test_figures_equal_fairlearns_and_scikit_learns(decisions):
    record = audit(decisions, **COLUMNS, score="score")
    labels, predictions = decisions.hired == "yes", decisions.predicted == "yes"
    for name, oracle in [
        ("independence", demographic_parity_difference),
        ("separation", equalized_odds_difference),
    ]:
        expected = oracle(labels, predictions, sensitive_features=decisions.sex)
        assert record["gaps"][name]["value"] == pytest.approx(expected)
    assert record["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, predictions))
    men = decisions.sex == "Male"
    assert record["groups"]["Male"]["auc"] == pytest.approx(roc_auc_score(labels[men], decisions.score[men]))


def test_a_messy_file_gives_the_record_of_the_clean_table(decisions, tmp_path):
    messy = decisions.rename(columns={"sex": " Sex"})
    messy.loc[:20, " Sex"] = " " + messy[" Sex"].str.lower()
    text = messy.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "messy.csv").write_text(f"Hiring, spring\n\n{text}   \n", encoding="utf-8-sig")
    options = COLUMNS | {"score": "score", "features": ["age", "income"]}
    assert audit(tmp_path / "messy.csv", **options) == audit(decisions, **options)


def test_a_folder_is_streamed_to_the_same_figures(decisions, tmp_path):
    decisions.loc[:9, "sex"] = None
    for index, (_, part) in enumerate(decisions.groupby(["hired", "sex"], dropna=False)):
        part.to_parquet(tmp_path / f"{index}.parquet")
    options = COLUMNS | {"score": "score", "features": ["age", "income"]}
    streamed, whole = audit(tmp_path, **options), audit(decisions, **options)
    assert (streamed["binned"], whole["binned"]) == (["auc", "roc"], [])
    assert (streamed["gaps"], streamed["no_group"]["rows"]) == (whole["gaps"], 10)
    assert streamed["groups"]["Male"]["auc"] == pytest.approx(whole["groups"]["Male"]["auc"])
    assert streamed["consistency"] == pytest.approx(whole["consistency"])


@pytest.mark.parametrize(
    ("labels", "predictions", "options"),
    [
        (("no", "yes"), (0, 1), {}),
        ((0, 1), (False, True), {}),
        (("<=50K", ">50K"), (0.0, 1.0), {"positive": ">50K"}),
        (("denied", "approved"), (1, 0), {"positive": "approved", "predicted_positive": 0}),
        ((0, 1), ("reject", "accept"), {"predicted_positive": "Accept"}),
    ],
)
def test_predictions_may_be_spelled_differently(decisions, labels, predictions, options):
    table = decisions.assign(
        hired=respelled(decisions.hired, *labels), predicted=respelled(decisions.predicted, *predictions)
    )
    record = audit(table, **COLUMNS, **options)
    assert record["accuracy"] == pytest.approx((decisions.hired == decisions.predicted).mean())


@pytest.mark.parametrize(("labels", "positive"), [(("denied", "approved"), "approved"), ((1, 2), 2)])
def test_ambiguous_predictions_are_not_guessed(decisions, labels, positive):
    table = decisions.assign(hired=respelled(decisions.hired, *labels), predicted=respelled(decisions.predicted, 0, 1))
    with pytest.raises(InputError, match="Set `predicted_positive`"):
        audit(table, **COLUMNS, positive=positive)


def test_scores_alone_are_thresholded(decisions):
    options = {"label": "hired", "sensitive": "sex", "score": "score"}
    from_probabilities = audit(decisions, **options)
    assert from_probabilities == audit(decisions, **options, prediction="predicted")
    from_points = audit(decisions.assign(score=1000 * decisions.score), **options, threshold=500)
    assert from_points["gaps"] == from_probabilities["gaps"]
    assert from_points["groups"]["Male"]["auc"] == from_probabilities["groups"]["Male"]["auc"]
    assert from_points["groups"]["Male"]["calibration_error"] is None
    assert from_points["undefined"]["calibration"] == "the scores are not probabilities"


def test_score_columns_find_their_classes():
    table = pd.DataFrame(np.eye(3)[[0, 1, 2] * 2], columns=["p_low", "p_mid", "p_high"])
    table = table.assign(grade=["low", "mid", "high"] * 2, team=list("aaabbb"))
    options = {"label": "grade", "sensitive": "team"}
    assert audit(table, **options, score=["p_mid", "p_low", "p_high"])["accuracy"] == 1
    table.columns = [*"xyz", "grade", "team"]
    assert audit(table, **options, score=list("xyz"), classes=["low", "mid", "high"])["accuracy"] == 1
    with pytest.raises(InputError, match="do not show which class"):
        audit(table, **options, score=list("xyz"))


def test_flip_consistency_is_the_share_of_unchanged_decisions(decisions):
    table = decisions.assign(as_a=decisions.predicted, as_b=decisions.predicted.where(decisions.age > 30, "no"))
    (flip,) = audit(table, **COLUMNS, flips={"role": {"A": "as_a", "B": "as_b"}})["flips"]
    same = pytest.approx((table.as_a == table.as_b).mean())
    assert flip == {"column": "role", "values": ["A", "B"], "consistency": same, "rows": 900}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction": "score"}, "looks like a score.*name it as `score`"),
        ({"prediction": "age"}, "name it as `score`"),
        ({"prediction": "holes"}, "row 4.*gives no class"),
        ({"prediction": None}, "Name a `prediction` column"),
        ({"prediction": None, "score": "income"}, "Set `threshold`"),
        ({"prediction": None, "score": "score", "threshold": float("nan")}, "finite"),
        ({"score": "score", "threshold": 0.3}, "Leave one out"),
        ({"score": "holes"}, "row 4.*gives no score"),
        ({"score": "spoilt"}, "'spoilt', data row 4: '#DIV/0!'"),
        ({"predicted_positive": "yse"}, "must hold 'yse' and one other"),
        ({"sensitive": "gender"}, "no column 'gender'"),
        ({"max_gap": 5}, "between 0 and 1"),
        ({"flips": {"role": {"A": "predicted"}}}, "at least two values"),
    ],
)
def test_bad_input_names_the_cause(decisions, options, message):
    others = decisions.index != 3
    table = decisions.assign(
        holes=decisions.score.round().where(others),
        spoilt=decisions.score.astype(str).where(others, "#DIV/0!"),
    )
    with pytest.raises(InputError, match=message):
        audit(table, **COLUMNS | options)


def test_the_lsat_scores(real_data):
    path = real_data / "lsat" / "bar_pass_prediction.csv"
    record = audit(path, label="pass_bar", sensitive="race1", score="dnn_bar_pass_prediction")
    table = pd.read_csv(path)
    black = table[table.race1 == "black"]
    assert (record["rows"], record["no_group"]["rows"]) == (len(table), table.race1.isna().sum())
    expected = roc_auc_score(black.pass_bar, black.dnn_bar_pass_prediction)
    assert record["groups"]["black"]["auc"] == pytest.approx(expected)
