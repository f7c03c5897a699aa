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


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"limits": 0.1}, "`limits` must be a mapping"),
        ({"limits": {"separation": "low"}}, "separation must be a number"),
        ({"wandb": True}, "`wandb` must be a mapping"),
        ({"showcase_radius": "wide"}, "showcase_radius must be a number"),
        ({"grid": {"radius": [float("nan")]}}, "must be a number"),
        ({"grid": {"radius": [0.1], "model.radius": [0.2]}}, "model.radius twice"),
        ({"grid": {"radius": [0.1], "adversary": [None]}}, "no run has an adversary"),
    ],
)
def test_a_bad_setting_is_refused_before_training(small, options, cause):
    with pytest.raises(InputError, match=cause):
        plan_study(small({"seed": [0]}) | options)


def test_numbers_that_yaml_reads_as_text_are_numbers(small):
    plan = plan_study(small({"seed": [0]}, showcase_radius="1e-2", limits={"separation": "5e-2"}))
    assert (plan.showcase_radius, plan.limits) == (0.01, {"separation": 0.05})


def test_the_baseline_can_be_named_as_in_the_results(small):
    assert [trial.labels["adversary"] for trial in plan_study(small({"adversary": ["none"]})).trials] == ["none"]


def test_config_files_with_one_name_stay_apart(small, tmp_path):
    paths = [tmp_path / "a" / "run.yaml", tmp_path / "b" / "run.yaml"]
    for decay, path in enumerate(paths):
        path.parent.mkdir()
        path.write_text(f"model: {{weight_decay: {decay}}}")
    trials = plan_study(small({"config": list(map(str, paths))})).trials
    assert {trial.labels["config"] for trial in trials} == set(map(str, paths))
