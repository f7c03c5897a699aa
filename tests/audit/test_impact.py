"""Impact ratios, and what else can be known without labels."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio

from lightning_fair.audit import audit, exit_code
from lightning_fair.report import print_summary, write_report


@pytest.fixture
def applicants(decisions):
    race = np.resize(["Asian", "Black", "White", "White", None], len(decisions))
    table = decisions.assign(race=race, points=(100 * decisions.score).round())
    return table.assign(sex=table.sex.mask(table.index < 12))


@pytest.fixture
def shown(tmp_path, capsys):
    def both(record):
        write_report(record, tmp_path / "out")
        print_summary(record)
        return capsys.readouterr().out + (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    return both


@pytest.mark.parametrize("favourable", ["yes", "no"])
@pytest.mark.parametrize("streamed", [False, True])
def test_each_attribute_and_their_intersections_have_a_table(applicants, tmp_path, favourable, streamed):
    applicants.to_parquet(tmp_path / "rows.parquet")
    options = {"prediction": "predicted", "score": "points", "sensitive": ["sex", "race"], "favourable": favourable}
    record = audit(tmp_path if streamed else applicants, **options, min_ratio=0.8, over="sex")
    side = 1 if favourable == "yes" else -1
    outcomes = applicants.assign(
        rate=applicants.predicted == favourable, score_rate=side * applicants.points > side * applicants.points.median()
    )
    assert [table["columns"] for table in record["impact"]] == [["sex"], ["race"], ["sex", "race"]]
    for table in record["impact"]:
        known = outcomes.dropna(subset=table["columns"])
        groups = known.groupby(known[table["columns"]].agg(" & ".join, axis=1))
        expected = groups[["rate", "score_rate"]].mean().assign(rows=groups.size())
        expected[["ratio", "score_ratio"]] = expected[["rate", "score_rate"]] / expected[["rate", "score_rate"]].max()
        found = pd.DataFrame(table["groups"]).T.loc[expected.index, expected.columns]
        assert found.to_numpy(float) == pytest.approx(expected.to_numpy())
        assert table["unknown"] == len(applicants) - len(known)
    both = known.sex + known.race
    assert record["impact_ratio"]["value"] == pytest.approx(
        demographic_parity_ratio(known.rate, known.rate, sensitive_features=both)
    )
    assert record["verdict"]["limits"][0]["value"] == record["impact"][0]["decisions"]["value"]


@pytest.mark.parametrize(
    ("answers", "options"),
    [
        (("reject", "hire"), {"prediction": "answer", "favourable": "hire"}),
        (("reject", "hire"), {"prediction": "answer", "score": "score", "favourable": "hire"}),
        (("hold", "invite"), {"prediction": "answer", "score": "risk", "favourable": "invite"}),
        ((1, 0), {"prediction": "answer", "favourable": 0}),
        ((0, 1), {"score": "score", "favourable": 1}),
        ((0, 1), {"score": "score", "favourable": "hire", "positive": "hire"}),
        ((0, 1), {"score": "risk", "favourable": 0}),
    ],
)
def test_with_no_labels_nothing_is_invented(decisions, shown, answers, options):
    table = decisions.assign(answer=np.where(decisions.score >= 0.5, *answers[::-1]), risk=0.99995 - decisions.score)
    record = audit(table, sensitive="sex", **options, max_gap=0.3, min_ratio=0.8)
    rates = (decisions.score >= 0.5).groupby(decisions.sex).mean()
    assert (record["impact_ratio"]["value"], exit_code(record)) == (pytest.approx(rates.Female / rates.Male), 1)
    assert "score" not in options or record["impact"][0]["scores"]["lowest"] == "Female"
    unknown = [record[key] for key in ("accuracy", "balanced_accuracy", "auc")] + [
        record["gaps"]["separation"]["value"]
    ]
    assert {*unknown, record["groups"]["Male"]["accuracy"], *(row["accuracy"] for row in record["cutoffs"])} == {None}
    assert not any(words in shown(record) for words in ("Accuracy", "True positive", "Precision", "TPR"))


def test_points_with_no_labels_are_cut_at_their_median(applicants, shown):
    record = audit(applicants, sensitive="sex", score="points", favourable=1)
    assert record["impact_ratio"]["value"] == pytest.approx(record["impact"][0]["scores"]["value"])
    assert f"above its median, {applicants.points.median():g}" in shown(record)


def test_several_scores_or_decisions_name_their_own_classes(decisions, shown):
    table = decisions.assign(low=0.4, mid=decisions.score, high=decisions.age / 100)
    table["band"] = table[["low", "mid", "high"]].idxmax(axis=1)
    first, second = (
        audit(table, sensitive="sex", favourable="mid", **answers)
        for answers in ({"score": ["low", "mid", "high"]}, {"prediction": "band"})
    )
    assert first["impact_ratio"] == second["impact_ratio"]
    assert "Impact ratio by sex" in shown(first)


@pytest.mark.parametrize(("answer", "favourable"), [("no", "yes"), (1, 1), ("reject", "hire"), ("hire", "hire")])
def test_one_answer_for_everybody_is_a_collapse(decisions, shown, answer, favourable):
    record = audit(
        decisions.assign(said=answer), sensitive="sex", prediction="said", favourable=favourable, min_ratio=0.8
    )
    assert (record["verdict"]["status"], exit_code(record)) == ("collapsed", 1)
    assert "Do not use this model" in shown(record)


def test_labels_for_the_selected_alone_give_precision_and_no_accuracy(decisions, shown):
    options = {"label": "hired", "prediction": "predicted", "score": "score", "sensitive": "sex", "favourable": "yes"}
    table = decisions.assign(hired=decisions.hired.where((decisions.predicted == "yes") | (decisions.index % 50 == 0)))
    record, whole = audit(table, **options, max_gap={"separation": 0.5}), audit(decisions, **options)
    assert record["impact"] == whole["impact"]
    assert record["groups"]["Male"]["precision"] == whole["groups"]["Male"]["precision"]
    assert {record["accuracy"], record["auc"], record["groups"]["Male"]["true_positive_rate"]} == {None}
    assert (record["verdict"]["status"], record["labelled_rows"]) == ("not met", table.hired.count())
    assert "depends on its decision" in shown(record)


def test_labels_that_are_missing_by_chance_leave_the_figures_of_the_rest(decisions, shown):
    options = {"label": "hired", "prediction": "predicted", "score": "score", "sensitive": "sex"}
    record = audit(decisions.assign(hired=decisions.hired.where(decisions.index % 3 == 0)), **options)
    rest, whole = audit(decisions[::3], **options), audit(decisions, **options)
    assert (record["accuracy"], record["auc"]) == pytest.approx((rest["accuracy"], rest["auc"]))
    assert record["gaps"] == rest["gaps"] | {"independence": whole["gaps"]["independence"]}
    assert "those of the 300 rows that have a label" in shown(record)


def test_a_small_group_can_be_left_out_of_the_ratio(applicants):
    applicants.loc[20:22, ["race", "predicted"]] = ["Inuit", "no"]
    options = {"prediction": "predicted", "sensitive": ["sex", "race"], "favourable": "yes", "min_ratio": 0.8}
    with_it, without = (audit(applicants, **options, uncovered=names) for names in (None, "inuit"))
    assert (with_it["impact_ratio"]["value"], without["impact"][1]["groups"]["Inuit"]["rows"]) == (0, 3)
    assert "Inuit" not in without["impact_ratio"]["lowest"]
    assert without["impact"][1]["decisions"]["value"] > 0.8
    assert "Inuit" in without["verdict"]["text"].partition("Not covered")[2]
