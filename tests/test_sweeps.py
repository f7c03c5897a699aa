"""W&B's own engine makes the trials, and the real command runs them offline."""

import math
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import wandb
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from lightning_fair.cli import main
from lightning_fair.config import parse_config

sweeps = pytest.importorskip("sweeps", reason="W&B's sweep engine is installed by `make test`")
ROOT = Path(__file__).parents[1]


def load(name):
    sweep = yaml.safe_load((ROOT / "configs/sweeps" / name).read_text())
    return sweep, sweeps.SweepConfig(sweep)


def command_of(sweep, trial):
    assert sweep["command"][:5] == ["${env}", "${interpreter}", "-m", "lightning_fair", "fit"]
    assert sweep["command"][-1] == "${args}"
    return [*sweep["command"][5:-1], *create_sweep_command_args({"args": trial.config})["args"]]


def run_trial(arguments, folder):
    short = ["--trainer.max_epochs=1", f"--trainer.default_root_dir={folder}", f"--trainer.logger.save_dir={folder}"]
    logged, finish = [], wandb.Run.finish

    def read_then_finish(run, *args, **kwargs):
        logged.append((dict(run.summary), dict(run.config)))
        finish(run, *args, **kwargs)

    with mock.patch.object(wandb.Run, "finish", read_then_finish):
        assert main(["fit", *arguments, *short]) == 0
    return logged[0]


@pytest.fixture(autouse=True)
def _from_the_root(monkeypatch):
    assert os.environ["WANDB_MODE"] == "offline"
    monkeypatch.chdir(ROOT)


def test_every_trial_of_the_grid_parses_to_its_own_settings():
    sweep, engine = load("radius_grid.yaml")
    trials = sweeps.next_runs(engine, [], n=100)
    seen = set()
    for trial in filter(None, trials):
        model = parse_config(command_of(sweep, trial))["model"]["init_args"]
        seen.add((model["adversary"] and model["adversary"]["class_path"].rpartition(".")[2], model["radius"]))
    values = [parameter["values"] for parameter in sweep["parameters"].values()]
    assert seen == {(adversary, radius) for adversary in values[0] for radius in values[1]}


def test_a_grid_trial_logs_its_config_gaps_times_table_and_report(real_data, tmp_path):
    sweep, engine = load("radius_grid.yaml")
    summary, config = run_trial(command_of(sweep, sweeps.next_run(engine, [])), tmp_path)
    assert config["model"]["init_args"]["radius"] == 0.05
    assert {"val/independence", "time/epoch_seconds", "groups", "report", sweep["metric"]["name"]} <= summary.keys()


def test_the_bayesian_search_runs_on_what_its_trials_log(real_data, tmp_path):
    sweep, engine = load("bayes.yaml")
    finished = []
    for index in range(3):
        # The engine draws from the generator that each run here reseeds.
        np.random.seed(index)  # noqa: NPY002
        trial = sweeps.next_run(engine, finished)
        summary, config = run_trial(
            [*command_of(sweep, trial), "--trainer.limit_train_batches=10"], tmp_path / str(index)
        )
        assert config["model"]["init_args"]["radius"] == trial.config["model.radius"]["value"]
        metric = {sweep["metric"]["name"]: summary[sweep["metric"]["name"]]}
        assert math.isfinite(*metric.values())
        finished.append(sweeps.SweepRun(config=trial.config, summary_metrics=metric, state=sweeps.RunState.finished))
    assert len({trial.config["model.lr"]["value"] for trial in finished}) == 3


def test_a_collapsed_model_cannot_win(tmp_path):
    objectives = []
    for index, radius in enumerate([0.05, 5]):
        assert (
            main(
                ["fit", f"--model.radius={radius}", "--trainer.max_epochs=6", f"--trainer.default_root_dir={tmp_path}"]
            )
            == 0
        )
        objectives.append(pd.read_csv(tmp_path / f"lightning_logs/version_{index}/metrics.csv")["kept/objective"].max())
    assert objectives[0] > 0 > -2 > objectives[1]
