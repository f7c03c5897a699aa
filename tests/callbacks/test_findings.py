"""What a run's report finds, on tables whose truth is planted."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, expit

from lightning_fair import RobustModule
from lightning_fair.callbacks import FairnessReport
from lightning_fair.constraints import GapConstraint
from tests.training.cases import table, trainer


def applicants(count=6000):
    """Merit decides, but for cooks, who are hired by the toss of a coin. Most women live in the high zones."""
    rng = np.random.default_rng(0)
    is_woman, merit = rng.random(count) < 0.5, rng.normal(size=count)
    job = np.where(is_woman & (rng.random(count) < 0.4), "cook", rng.choice(["clerk", "nurse", "driver"], count))
    chance = np.where(job == "cook", 0.5, expit(4 * merit + np.where(is_woman, -1, 1)))
    columns = {"merit": merit, "zone": rng.normal(3.0 * is_woman), "idle": rng.normal(size=count), "job": job}
    outcome = {"sex": np.where(is_woman, "F", "M"), "hired": (rng.random(count) < chance).astype(int)}
    return pd.DataFrame(columns | outcome), chance


def record_of(frame, constraint=None, **options):
    report = FairnessReport(save=False, verbose=False)
    module = RobustModule(adversary=None, constraint=constraint)
    trainer(8, callbacks=[report]).fit(module, table(frame, batch_size=128, **options))
    return report.record


def test_the_columns_that_decide_and_that_reveal_the_group_are_named():
    record = record_of(applicants()[0], GapConstraint(limit=0.05))
    shares = {entry["column"]: entry["share"] for entry in record["importance"]}
    assert max(shares, key=shares.get) == "merit"
    assert shares["idle"] < 0.1
    revealing = {entry["column"]: entry["share"] for entry in record["reliance"]["columns"]}
    assert revealing["zone"] > 3 * revealing["idle"]


def test_noise_is_the_entropy_of_the_true_chances_and_more_rows_leave_less_unknown():
    frame, chance = applicants()
    entropy = pd.Series(entr(chance) + entr(1 - chance)).groupby(frame.sex).mean()
    many, few = (record_of(part)["uncertainty"] for part in (frame, frame[:600]))
    assert {name: own["noise"] for name, own in many.items()} == pytest.approx(entropy.to_dict(), abs=0.04)
    assert all(many[name]["lack_of_data"] < few[name]["lack_of_data"] for name in many)


@pytest.mark.parametrize(("repeated", "is_searched"), [(500, True), (3000, False)])
def test_subgroups_are_sought_among_the_people_of_one_row(repeated, is_searched):
    frame = applicants()[0].assign(client=np.arange(6000))
    again = frame[:repeated].assign(idle=lambda own: -own.idle)
    record = record_of(pd.concat([frame, again, again.assign(idle=0.0)], ignore_index=True), person="client")
    assert (record["subgroups"] is not None) == is_searched
    if is_searched:
        assert record["subgroups"]["searched"] + record["subgroups"]["confirming"] <= 6000 - repeated
        assert "job = cook" in record["subgroups"]["found"][0]["name"]
