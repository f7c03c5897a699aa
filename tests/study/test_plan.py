from pathlib import Path

import pytest

from lightning_fair import InputError
from lightning_fair.study import run_study
from lightning_fair.study.plan import plan_study

STUDIES = Path(__file__).parents[2] / "configs" / "studies"


def test_the_paper_study_has_its_1020_runs():
    trials = plan_study(STUDIES / "paper.yaml").trials
    assert len({trial.id for trial in trials}) == 1020
    assert sum(trial.labels["adversary"] == "none" for trial in trials) == 30
    assert {trial.labels["data"] for trial in trials} == {"Unfair2D", "Adult", "LSAT"}
    assert all(trial.settings["data"]["init_args"]["seed"] == trial.labels["seed"] for trial in trials)
    adult = next(trial.settings["data"]["init_args"] for trial in trials if trial.labels["data"] == "Adult")
    assert (adult["train_rows"], adult["batch_size"]) == (10_000, 100)


def test_a_baseline_is_added_once_per_other_setting(small):
    grid = {"model.adversary": ["PGD"], "model.adversary.steps": [2, 3], "model.lr": [0.1, 0.2], "radius": [0.1, 0.2]}
    labels = [trial.labels for trial in plan_study(small(grid)).trials]
    baselines = [one for one in labels if one["adversary"] == "none"]
    assert len(labels) == 10
    assert [(one["model.lr"], one["model.adversary.steps"], one["radius"]) for one in baselines] == [
        (0.1, None, 0),
        (0.2, None, 0),
    ]


def test_a_null_adversary_in_the_grid_is_the_baseline(small):
    trials = plan_study(small({"model.adversary": [None, "TRS"], "model.radius": [0.1, 0.2]})).trials
    assert [trial.labels["adversary"] for trial in trials] == ["none", "TRS", "TRS"]


def test_data_with_a_seed_of_its_own_keeps_its_split(small):
    config = small({"seed": [1, 2]})
    config["base"]["data.seed"] = 7
    assert {trial.settings["data"]["init_args"]["seed"] for trial in plan_study(config).trials} == {7}


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"model.radios": [0.1]}, "radios"),
        ({"model.adversary": ["TRS", "Nonesuch"]}, "Nonesuch"),
        ({}, "grid is empty"),
        ({"model.radius": []}, "'model.radius' has no values"),
        ({"seed": range(101), "model.lr": [0.001 * step for step in range(100)]}, "10,100 runs"),
        ({"seed": [0.5]}, "whole numbers"),
        ({"model.radius": ["wide"]}, "must be a number"),
        ({"trainer.devices": [2]}, "one device"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(small, tmp_path, grid, cause):
    with pytest.raises(InputError, match=cause):
        run_study(small(grid), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_unknown_setting_is_named(small):
    with pytest.raises(InputError, match="'gird'"):
        plan_study(small({"seed": [0]}) | {"gird": {}})
