"""What a lender asks for, from a table to decisions on new applicants."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from lightning_fair import InputError, Model, RobustModule
from lightning_fair.callbacks import FairnessReport
from lightning_fair.constraints import GapConstraint
from lightning_fair.datamodules import TabularDataModule
from lightning_fair.networks import Affine, EmbeddedMLP
from tests.training.cases import saved, trainer

COSTS = {"false_negative": 5, "false_positive": 1}


def loans(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    woman, young, north = rng.random((3, rows)) < [[0.5], [0.3], [0.5]]
    income, late = rng.normal(size=rows) - 0.7 * woman * north, rng.normal(size=rows) + 0.6 * young
    chance = expit(-1.2 - 1.2 * income + late)
    return pd.DataFrame(
        {
            "income": income,
            "late": late,
            "hobby": rng.normal(size=rows) + 1.5 * woman,
            "tenure": rng.normal(size=rows) - 1.5 * young,
            "branch": np.where(north, "north", "south"),
            "sex": np.where(woman, "F", "M"),
            "age": np.where(young, "young", "older"),
            "chance": chance,
            "default": (rng.random(rows) < chance).astype(int),
        }
    )


NEW = loans(40_000, seed=1)


def data(frame=None, sensitive="sex", **options):
    settings = {"exclude": ["chance"], "favourable": 0, "test_share": 0, "verbose": False} | options
    return TabularDataModule(loans() if frame is None else frame, "default", sensitive, **settings)


def decided(table=None, new=NEW, **settings):
    """The new applicants with their decisions, and the run's record."""
    torch.manual_seed(0)
    report = FairnessReport(save=False, verbose=False)
    path = saved(RobustModule(**settings), table or data(), max_epochs=4, callbacks=[report])
    decisions = Model.load(path).decide(torch.from_numpy(Model.load(path).schema.encode(new)))
    found = {name: getattr(decisions, name).numpy() for name in ("score", "probability", "prediction")}
    return new.assign(**found, approved=1 - found["prediction"]), report.record


def impact_ratio(scored, column):
    rates = scored.groupby(column).approved.mean()
    return rates.min() / rates.max()


def test_an_approval_rate_and_a_ratio_for_each_attribute_hold_on_new_applicants():
    constraints = [GapConstraint(ratio=0.9, over=column) for column in ("sex", "age")]
    scored, record = decided(data(sensitive=["sex", "age"]), constraint=constraints, approval_rate=0.7, costs=COSTS)
    assert scored.approved.mean() == pytest.approx(0.7, abs=0.015)
    assert min(impact_ratio(scored, "sex"), impact_ratio(scored, "age")) >= 0.9
    assert impact_ratio(scored.assign(approved=scored.probability < scored.probability.quantile(0.7)), "age") < 0.87
    assert record["verdict"]["status"] == "met"
    (chosen,) = (row for row in record["frontier"] if row["chosen"])
    assert (chosen["limit"], chosen["accuracy"], chosen["cost"]) == pytest.approx(
        (0.9, record["accuracy"], record["cost"])
    )
    assert record["frontier"][0]["cost"] == pytest.approx(record["free"]["cost"])
    assert {each["column"] for each in record["reliance"]["columns"][:2]} == {"hobby", "tenure"}
    assert {each["column"] for each in record["importance"][:2]} == {"income", "late"}


def test_the_approval_rate_is_that_of_the_members_mean_which_ships():
    frame = loans(1500).assign(**{f"noise {index}": np.random.default_rng(index).random(1500) for index in range(20)})
    scored, _ = decided(data(frame), frame, approval_rate=0.85)
    assert scored.approved.mean() == pytest.approx(0.85, abs=0.006)


def test_a_limit_holds_within_each_level_of_a_column():
    def gaps(scored):
        return scored.pivot_table("approved", "branch", "sex").diff(axis=1)["M"].abs()

    assert gaps(decided(constraint=GapConstraint(limit=0.08))[0]).max() > 0.1
    scored, record = decided(constraint=GapConstraint(limit=0.08, within="branch"))
    assert gaps(scored).max() <= 0.08
    assert record["verdict"]["status"] == "met"


@pytest.mark.parametrize(("settings", "cut"), [({"costs": COSTS}, 1 / 6), ({"threshold": 0.3}, 0.3)])
def test_costs_and_a_fixed_probability_cut_the_calibrated_probability(settings, cut):
    scored, _ = decided(**settings)
    clear = scored[(scored.probability - cut).abs() > 1e-5]
    assert (clear.prediction == (clear.probability > cut)).all()
    assert (scored.probability - scored.chance).abs().mean() < 0.04


def test_balanced_accuracy_is_near_the_best_there_is():
    scored, _ = decided(maximise="balanced_accuracy")
    best = balanced_accuracy_score(NEW.default, NEW.chance > NEW.default.mean())
    assert balanced_accuracy_score(scored.default, scored.prediction) > best - 0.008


def test_a_limit_balancing_and_the_adversary_leave_the_probability_calibrated():
    scored, _ = decided(data(balance="classes"), constraint=GapConstraint(limit=0.03), radius=0.3, attack_every=1)
    bins = scored.groupby(pd.qcut(scored.probability, 10), observed=True)
    assert (bins.probability.mean() - bins.default.mean()).abs().mean() < 0.015
    assert scored.score.mean() > scored.default.mean() + 0.08


@pytest.mark.parametrize("as_points", [False, True])
def test_another_models_scores_are_repaired_and_not_learnt_again(as_points):
    def with_scores(frame):
        return frame.assign(chance=600 + 50 * np.log(frame.chance / (1 - frame.chance)) if as_points else frame.chance)

    table, new = data(with_scores(loans()), exclude=[], base_score="chance"), with_scores(NEW)
    scored, record = decided(table, new, constraint=GapConstraint(limit=0.05))
    assert record["free"]["gaps"]["independence"] > 0.08
    assert np.ptp(scored.groupby("sex").approved.mean()) <= 0.05
    assert (record["free"]["name"], record["rows"], record["history"]) == ("base score", 6000, [])
    assert roc_auc_score(new.default, scored.probability) == pytest.approx(
        roc_auc_score(new.default, new.chance), abs=1e-4
    )
    assert (scored.prediction == scored.default).mean() > ((NEW.chance > 0.5) == NEW.default).mean() - 0.015


def test_scores_that_run_the_wrong_way_are_refused():
    table = data(loans().assign(chance=lambda rows: 1 - rows.chance), exclude=[], base_score="chance")
    with pytest.raises(InputError, match="'chance' does not rise with the chance of '1'"):
        decided(table, constraint=GapConstraint(limit=0.05))


def test_a_student_learns_its_teachers_probabilities_and_not_the_labels():
    frame = loans().assign(chance=lambda rows: expit(2 * rows.tenure))
    scored, _ = decided(
        data(frame, exclude=[], teacher="chance"), NEW.drop(columns="chance"), adversary=None, network=Affine(), lr=0.1
    )
    assert (scored.score - expit(2 * NEW.tenure)).abs().mean() < 0.02


def test_a_monotone_column_stays_so_through_the_rule():
    frame = loans().assign(late=lambda rows: rows.late + np.sin(4 * rows.late))
    grid = (
        NEW[:40].merge(pd.DataFrame({"step": np.linspace(-4, 4, 60)}), how="cross").assign(late=lambda rows: rows.step)
    )
    falls = []
    for monotone in (None, {"late": "increasing"}):
        network = EmbeddedMLP([8, 4], monotone=monotone)
        scored, _ = decided(data(frame, "age"), grid, network=network, constraint=GapConstraint(limit=0.05))
        falls.append(np.diff(scored.score.to_numpy().reshape(40, 60)).min())
    assert falls[0] < -1e-3 < -1e-6 < falls[1]


def test_five_rows_of_a_third_group_are_shown_and_do_not_bend_the_model():
    frame = loans()
    frame.loc[frame.chance.nlargest(5).index, "sex"] = "X"
    (plain, _), (scored, record) = (
        decided(data(one), constraint=GapConstraint(limit=0.05)) for one in (loans(), frame)
    )
    assert (scored.prediction == scored.default).mean() == pytest.approx(
        (plain.prediction == plain.default).mean(), abs=0.005
    )
    assert (record["groups"]["X"]["rows"], record["verdict"]["limits"][0]["uncovered"]) == (5, ["X"])
    assert record["verdict"]["status"] == "met"


def test_a_limit_holds_in_the_tables_own_weights():
    def weighted(frame):
        return frame.assign(weight=np.where((frame.sex == "F") & (frame.income < -0.5), 3.0, 1.0))

    scored, _ = decided(data(weighted(loans()), weight="weight"), weighted(NEW), constraint=GapConstraint(limit=0.08))
    rates = [np.average(own.approved, weights=own.weight) for _, own in scored.groupby("sex")]
    assert np.ptp(rates) <= 0.08


def test_three_classes_and_four_groups_keep_to_a_limit():
    def graded(frame):
        return frame.assign(default=np.digitize(frame.chance + 0.1 * frame.default, [0.2, 0.5]))

    table = data(graded(loans(12_000)), ["sex", "age"], favourable=None)
    torch.manual_seed(0)
    module = RobustModule(constraint=GapConstraint(limit=0.1))
    trainer(3).fit(module, table)
    scored = module.model.predict(graded(NEW))
    rates = pd.crosstab([scored.sex, scored.age], scored.prediction, normalize="index")
    assert np.ptp(rates, axis=0).max() <= 0.1
    assert (scored.prediction == scored.default).mean() > 0.7


@pytest.mark.parametrize("options", [{"max_steps": 7}, {"check_val_every_n_epoch": 9}, {"limit_val_batches": 0}])
@pytest.mark.parametrize("network", [None, Affine()])
def test_the_final_model_is_tuned_and_judged_even_if_it_was_never_validated(network, options):
    report = FairnessReport(save=False, verbose=False)
    module = RobustModule(network, constraint=GapConstraint(limit=0.05), lr=0.1)
    trainer(1, callbacks=[report], **options).fit(module, data())
    assert module.model.calibration is not None
    assert report.record["gaps"]["independence"]["value"] <= 0.05
    assert report.record["balanced_accuracy"] > 0.6


@pytest.mark.parametrize(
    ("options", "settings", "cause"),
    [
        ({"favourable": None}, {"approval_rate": 0.7}, "`favourable`"),
        ({"favourable": None}, {"constraint": GapConstraint(ratio=0.8)}, "`favourable`"),
        ({}, {"constraint": GapConstraint(over="age")}, "sensitive columns are 'sex'"),
        ({}, {"constraint": GapConstraint(within="shop")}, "'shop'"),
        ({}, {"network": EmbeddedMLP(monotone={"branch": "increasing"})}, "not a numeric column"),
        ({"exclude": [], "base_score": "chance"}, {"network": Affine()}, "Leave `network` out"),
    ],
)
def test_settings_that_the_table_cannot_serve_are_refused_before_training(options, settings, cause):
    module = RobustModule(**settings)
    with pytest.raises(InputError, match=cause):
        trainer().fit(module, data(loans(500), **options))
    assert not module.history
