import numpy as np
import pandas as pd
import pyarrow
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
    assert record["auc"] == pytest.approx(roc_auc_score(labels, decisions.score))
    assert record["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, predictions))
    men = decisions.sex == "Male"
    assert record["groups"]["Male"]["auc"] == pytest.approx(roc_auc_score(labels[men], decisions.score[men]))


def test_a_messy_file_gives_the_record_of_the_clean_table(decisions, tmp_path):
    messy = decisions.rename(columns={"sex": " Sex"})
    messy.loc[:20, " Sex"] = " " + messy[" Sex"].str.lower()
    text = messy.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "messy.csv").write_text(f"Hiring, spring\n\n{text}   \n", encoding="utf-8-sig")
    options = COLUMNS | {"score": "score", "features": ["age", "income"]}
    assert audit(tmp_path / "messy.csv", **options) == audit(decisions, **options) | {
        "file": str(tmp_path / "messy.csv")
    }


def test_an_arrow_table_is_audited_like_a_pandas_one(decisions):
    assert audit(pyarrow.Table.from_pandas(decisions), **COLUMNS) == audit(decisions, **COLUMNS)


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
    assert from_probabilities["groups"] == audit(decisions, **options, prediction="predicted")["groups"]
    assert from_probabilities["rule"] == "A row is predicted 'yes' if its score is at least 0.5."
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
        ({"label": None, "max_gap": {"separation": 0.1}}, "needs true labels"),
        ({"label": None, "prediction": "score"}, "looks like a score"),
        ({"label": None, "prediction": None, "score": "score", "favourable": "hired"}, "also set `positive`"),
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


def test_whole_weights_give_the_figures_of_repeated_rows_with_wider_intervals(decisions):
    decisions["w"] = 1 + 3 * ((decisions.sex == "Male") & (decisions.hired == "no")) + decisions.age % 2
    options = COLUMNS | {"score": "score", "favourable": "yes", "flips": {"role": {"A": "predicted", "B": "hired"}}}
    weighted = audit(decisions, **options, weight="w")
    repeated = audit(decisions.loc[decisions.index.repeat(decisions.w)].reset_index(drop=True), **options)

    def figures(record):
        men, impact = record["groups"]["Male"], record["impact"][0]
        return [
            *(record[key] for key in ("accuracy", "balanced_accuracy", "auc")),
            *(gap["value"] for gap in record["gaps"].values()),
            *(men[key] for key in ("f_score", "auc", "calibration_error", "brier_score", "risk_ratio")),
            *(impact[key]["value"] for key in ("decisions", "scores")),
            *(value for row in record["cutoffs"] for value in row.values()),
            record["flips"][0]["consistency"],
        ]

    assert figures(weighted) == pytest.approx(figures(repeated))
    assert weighted["effective_rows"] == pytest.approx(decisions.w.sum() ** 2 / (decisions.w**2).sum())
    assert weighted["gaps"]["independence"]["high"] > repeated["gaps"]["independence"]["high"]


@pytest.mark.parametrize(("column", "options"), [("customer_id", {}), ("who", {"person": "who"})])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_person_with_six_rows_is_no_more_evidence_than_one(decisions, tmp_path, column, options, streamed):
    table = pd.concat([decisions.assign(**{column: decisions.index})] * 6, ignore_index=True)
    table.to_parquet(tmp_path / "rows.parquet")
    record, once = audit(tmp_path if streamed else table, **COLUMNS, **options), audit(decisions, **COLUMNS)
    assert (record["person"], record["effective_rows"]) == (column, pytest.approx(900))
    assert record["gaps"]["separation"]["high"] == pytest.approx(once["gaps"]["separation"]["high"])
    assert audit(table, **COLUMNS, person=False)["effective_rows"] == 5400


@pytest.mark.parametrize("favourable", ["yes", "no"])
def test_other_cutoffs_give_what_an_audit_at_each_would(decisions, favourable):
    options = {"label": "hired", "sensitive": "sex", "score": "score", "favourable": favourable}
    rows = audit(decisions, **options)["cutoffs"]
    assert [row["selection_rate"] for row in rows] == pytest.approx(np.arange(9, 0, -1) / 10, abs=0.01)
    for row in rows[::4]:
        record = audit(decisions, **options, threshold=row["cutoff"])
        expected = [record["accuracy"], record["gaps"]["separation"]["value"], record["impact_ratio"]["value"]]
        assert [row["accuracy"], row["separation"], row["impact_ratio"]] == pytest.approx(expected)


def test_each_level_has_the_figures_of_its_own_rows(decisions):
    decisions["team"] = np.where(decisions.age > 70, None, np.where(decisions.age > 40, "sales", "support"))
    record = audit(decisions, **COLUMNS, within="team", favourable="yes", min_ratio=0.8)
    assert list(record["levels"]) == ["sales", "support", "(missing)"]
    sales = audit(decisions[decisions.team == "sales"], **COLUMNS, favourable="yes")
    assert record["levels"]["sales"]["independence"].items() <= sales["gaps"]["independence"].items()
    lowest = min(level["impact_ratio"]["value"] for level in record["levels"].values())
    assert record["verdict"]["limits"][0]["value"] == pytest.approx(lowest)


def test_subgroups_are_sought_in_every_column_but_the_answers(decisions):
    table = pd.concat([decisions] * 3, ignore_index=True).assign(town=np.resize(list("abcdefg"), 2700))
    table["predicted"] = table.predicted.mask(table.town == "c", respelled(table.hired, "yes", "no"))
    search = audit(table, **COLUMNS)["subgroups"]
    assert (search["columns"], search["found"][0]["name"], search["found"][0]["error"]) == (4, "town = c", 1)
    assert all("town" not in each["name"] for each in audit(table, **COLUMNS, search="age")["subgroups"]["found"])


def test_a_numeric_label_is_cut_into_the_classes_that_were_predicted(decisions):
    table = decisions.assign(predicted=np.where(decisions.age >= 45, "age >= 50", "age < 50"))
    record = audit(table, **COLUMNS | {"label": "age"}, label_cuts=[50])
    assert record["accuracy"] == pytest.approx(1 - decisions.age.between(45, 49).mean())


def test_the_lsat_scores(real_data):
    path = real_data / "lsat" / "bar_pass_prediction.csv"
    record = audit(path, label="pass_bar", sensitive="race1", score="dnn_bar_pass_prediction")
    table = pd.read_csv(path)
    black = table[table.race1 == "black"]
    assert (record["rows"], record["no_group"]["rows"]) == (len(table), table.race1.isna().sum())
    expected = roc_auc_score(black.pass_bar, black.dnn_bar_pass_prediction)
    assert record["groups"]["black"]["auc"] == pytest.approx(expected)
