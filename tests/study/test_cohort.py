"""Ensembles that train in one loop end as their own fits would."""

import signal

import pandas as pd
import pytest
import torch
import yaml

from lightning_fair.cli import main
from lightning_fair.study import read_results, run_study
from lightning_fair.study.plan import plan_study
from lightning_fair.study.tasks import Route, route_of, tasks_for


def config(table, grid, model=None, epochs=2, **trainer):
    # In float32, rounding decides which units switch, and training magnifies that.
    trainer = {"max_epochs": epochs, "precision": "64-true", **trainer}
    return {
        "base": {"data": table, "model": model or {"lr": 0.02}, "trainer": trainer},
        "grid": grid,
        "time_epochs": False,
    }


def both_ways(config, folder):
    together, apart = (
        run_study(config, folder / name, stack=name == "together", jobs=1, verbose=False)
        for name in ("together", "apart")
    )
    columns = together.columns.drop("stacked")
    pd.testing.assert_frame_equal(together[columns], apart[columns], atol=1e-6)
    return together


def checkpoint_of(folder, run):
    (path,) = folder.glob(f"fits/{run}/**/last.ckpt")
    return path


DEEP = {"class_path": "EmbeddedMLP", "init_args": {"hidden": [6, 4], "members": 3, "monotone": {"debt": "increasing"}}}
CASES = {
    "adversaries": ({"adversary": ["TRS", "RandomDirection"], "radius": [0.3]}, None),
    "training": ({"model.lr": [0.01, 0.05], "model.attack_every": [3]}, {"network": DEEP, "warmup_epochs": 1}),
    "limits": ({"limit": [0.05, 0.2]}, None),
    "approval": ({"model.approval_rate": [0.4], "limit": [0.1], "adversary": ["RandomDirection"]}, None),
}


@pytest.mark.parametrize("case", CASES)
def test_every_row_equals_its_ordinary_fit(table, tmp_path, case):
    table["init_args"]["favourable"] = 1
    results = both_ways(config(table, *CASES[case]), tmp_path)
    assert set(results["status"]) == {"finished"}
    assert results["stacked"].sum() == results["test/loss"].nunique() > 1


def test_three_classes_and_no_validation_rows(table, tmp_path):
    table["init_args"] |= {"label": "town", "val_share": 0}
    assert both_ways(config(table, {"seed": [3]}), tmp_path)["stacked"].all()


def test_each_run_stops_by_itself_and_its_folder_is_that_of_a_fit(table, tmp_path, capsys):
    table["init_args"]["batch_size"] = 128
    grid = {"model.lr": [0.001, 0.2], "adversary": ["none"]}
    results = both_ways(config(table, grid, epochs=14, accumulate_grad_batches=2), tmp_path)
    lengths = []
    for run in results["run"]:
        paths = [checkpoint_of(tmp_path / name, run) for name in ("together", "apart")]
        ours, theirs = (torch.load(path, weights_only=True) for path in paths)
        assert ours.keys() == theirs.keys() - {"hparams_name"}
        assert ours["callbacks"] == theirs["callbacks"]
        torch.testing.assert_close(ours["state_dict"], theirs["state_dict"])
        logged, expected = (pd.read_csv(path.parents[1] / "metrics.csv") for path in paths)
        pd.testing.assert_frame_equal(logged, expected.filter(regex="^(?!time/|kept/)"), rtol=1e-5)
        assert yaml.safe_load((paths[0].parents[1] / "config.yaml").read_text())["model"]["init_args"]["lr"] > 0
        lengths.append(len(logged))
        assert main(["fit", f"--ckpt_path={paths[0]}"]) == 2
        assert "has finished" in capsys.readouterr().err

        resumed = []
        for path in paths:
            root = path.parents[3] / "resumed"
            more = ["--trainer.max_epochs=15", f"--trainer.default_root_dir={root}", "--report.save=false"]
            assert main(["fit", f"--ckpt_path={path}", *more]) == 0
            resumed.append(torch.load(next(root.glob("**/last.ckpt")), weights_only=True))
        assert resumed[0]["global_step"] == resumed[1]["global_step"] > ours["global_step"]
        torch.testing.assert_close(*(one["optimizer_states"][0]["state"] for one in resumed))
    assert lengths[0] == 14 > lengths[1]


def test_a_run_that_fails_leaves_the_others_their_results(table, tmp_path):
    grid = {"model.lr": [0.02, 1e300, -1], "adversary": ["none"]}
    results = both_ways(config(table, grid), tmp_path)
    assert results["status"].tolist() == ["finished", "failed", "failed"]
    assert "NaN" in results["error"][1]


@pytest.mark.parametrize("network", ["EmbeddedMLP", "Affine"])
def test_a_setting_that_the_trainer_refuses_is_each_runs_failure(table, tmp_path, network):
    study = config(table, {"seed": [0]}, {"network": network}, epochs=-5)
    assert run_study(study, tmp_path, jobs=1, verbose=False)["error"].str.contains("max_epochs").tolist() == [True] * 2


def test_a_run_that_has_ended_is_kept_when_its_cohort_is_interrupted(table, tmp_path, monkeypatch):
    table["init_args"]["batch_size"] = 512

    def interrupt(*_):
        if any(tmp_path.glob("fits/**/last.ckpt")):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("lightning_fair.RobustModule.on_train_batch_end", interrupt)
    with pytest.raises(SystemExit, match="143"):
        run_study(config(table, {"model.lr": [0.001, 0.3], "adversary": ["none"]}, epochs=60), tmp_path, jobs=1)
    assert read_results(tmp_path)["model.lr"].tolist() == [0.3]


@pytest.mark.parametrize(
    ("model", "trainer"),
    [
        ({"network": {"class_path": "EmbeddedMLP", "init_args": {"dropout": 0.1}}}, {}),
        ({"optimizer": "torch.optim.SGD"}, {}),
        ({"constraint": "GapPenalty"}, {}),
        (None, {"gradient_clip_val": 0.5}),
        (None, {"check_val_every_n_epoch": 2}),
    ],
)
def test_runs_that_need_a_loop_of_their_own_get_one(table, model, trainer):
    assert route_of(plan_study(config(table, {"seed": [0]}, model, **trainer)).trials[-1]) is not Route.COHORT


def test_a_cohort_is_small_and_reads_one_split(table):
    trials = plan_study(config(table, {"radius": [0.1 * step for step in range(1, 9)], "seed": [0, 1]})).trials
    tasks = tasks_for(trials, stack=True)
    assert [(task.route, len(task.trials)) for task in tasks] == [(Route.COHORT, size) for size in (5, 5, 4, 4)]
    assert all(len({trial.labels["seed"] for trial in task.trials}) == 1 for task in tasks)
    assert sorted(trial.id for task in tasks for trial in task.trials) == sorted(trial.id for trial in trials)


@pytest.mark.parametrize(("processes", "sizes"), [(1, [5, 4]), (4, [3, 3, 3]), (16, [1] * 9)])
def test_cohorts_leave_work_for_more_processes_and_count_all_their_fits(table, processes, sizes):
    trials = plan_study(config(table, {"radius": [0.1 * step for step in range(1, 9)]})).trials
    tasks = tasks_for(trials, stack=True, processes=processes)
    assert [len(task.trials) for task in tasks] == sizes
    assert sum(task.fits for task in tasks) == pytest.approx(9.9)
