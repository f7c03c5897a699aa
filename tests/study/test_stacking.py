"""A study's row equals the same `fit` run by hand."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_fair import RobustModule
from lightning_fair.cli import main
from lightning_fair.config import as_arguments
from lightning_fair.study import run_study
from lightning_fair.study.plan import plan_study
from lightning_fair.study.tasks import Route, route_of

GRID = {"model.radius": [0.05, 0.15], "seed": [1, 2]}
MLP = {"class_path": "MLP", "init_args": {"hidden": [16, 16]}}
SGD = {"class_path": "torch.optim.SGD", "init_args": {"lr": 0.3, "momentum": 0.5}}
DECAY = {"class_path": "torch.optim.lr_scheduler.StepLR", "init_args": {"step_size": 1, "gamma": 0.5}}
CASES = {
    "affine": ({"lr": 0.05}, {}),
    "pgd": ({"adversary": "PGD", "weight_decay": 0.1}, {}),
    "mlp": ({"network": MLP, "clean_weight": 0.3, "warmup_epochs": 1.5}, {}),
    "dense": ({"network": {"class_path": "MLP", "init_args": {"hidden": [4]}}}, {}),
    "resnet": ({"network": "ResNet"}, {"accumulate_grad_batches": 2}),
    "sgd": ({"optimizer": SGD, "lr_scheduler": DECAY}, {"precision": "64-true"}),
}


def by_hand(config, row, folder):
    """The test figures of one row, from the `fit` and `test` commands."""
    own = ["--model.adversary=null"] if row.adversary == "none" else []
    arguments = [*as_arguments(config["base"]), *own, f"--model.radius={row.radius}", f"--seed_everything={row.seed}"]
    root = f"--trainer.default_root_dir={folder}"
    assert main(["fit", *arguments, root, "--report.save=false"]) == 0
    checkpoint = folder / "lightning_logs/version_0/checkpoints/last.ckpt"
    assert main(["test", f"--ckpt_path={checkpoint}", root, "--report.save=false"]) == 0
    logged = pd.read_csv(folder / "lightning_logs/version_1/metrics.csv").iloc[0]
    return logged.filter(like="test/"), RobustModule.load_from_checkpoint(checkpoint)


@pytest.mark.parametrize("case", CASES)
def test_a_stacked_row_equals_its_fit(small, tmp_path, case):
    config = small(GRID, *CASES[case])
    results = run_study(config, tmp_path / "study", jobs=1, verbose=False)
    assert results["stacked"].all()
    row = results.iloc[-1]
    logged, model = by_hand(config, row, tmp_path)
    np.testing.assert_allclose(row[logged.index].astype(float), logged, atol=1e-4)
    stored = json.loads((tmp_path / "study/runs" / f"{row.run}.json").read_text())["weights"]
    for name, values in model.state_dict().items():
        torch.testing.assert_close(torch.tensor(stored[name], dtype=values.dtype), values, atol=2e-4, rtol=0)


def test_every_row_equals_its_ordinary_fit_on_a_weighted_table(table, tmp_path):
    base = {"data": table, "model": {"network": "Affine"}, "trainer": {"max_epochs": 2}}
    config = {"base": base, "grid": GRID, "time_epochs": False}
    stacked, apart = (run_study(config, tmp_path / str(stack), stack=stack, jobs=1) for stack in (True, False))
    assert stacked["stacked"].all()
    assert not apart["stacked"].any()
    assert stacked["test/loss"].nunique() == 6
    np.testing.assert_allclose(stacked.filter(like="/loss"), apart.filter(like="/loss"), atol=2e-4)
    np.testing.assert_allclose(stacked.filter(like="/accuracy"), apart.filter(like="/accuracy"), atol=0.013)


def test_random_directions_agree_in_distribution(small, tmp_path):
    config = small({"model.radius": [0.6], "seed": list(range(12))}, {"adversary": "RandomDirection", "lr": 0.2})
    stacked, apart = (run_study(config, tmp_path / str(stack), stack=stack, jobs=1) for stack in (True, False))
    noisy = stacked["adversary"] != "none"
    losses = [
        results["test/loss"][rows].to_numpy() for results, rows in [(stacked, noisy), (apart, noisy), (apart, ~noisy)]
    ]
    between_routes, from_baseline = losses[0] - losses[1], losses[0] - losses[2]
    assert abs(between_routes.mean()) < 3 * between_routes.std() / np.sqrt(12)
    assert from_baseline.mean() > 3 * from_baseline.std() / np.sqrt(12)


@pytest.mark.parametrize(
    ("model", "trainer"),
    [
        ({"constraint": "GapConstraint"}, {}),
        ({"threshold": "shared"}, {}),
        ({"lr": 0.1}, {"gradient_clip_val": 0.5}),
        ({"optimizer": "torch.optim.LBFGS"}, {}),
        ({"region": {"class_path": "lightning_fair.Region", "init_args": {"learn_sensitive": True}}}, {}),
        ({"network": {"class_path": "torch.nn.Linear", "init_args": {"in_features": 2, "out_features": 1}}}, {}),
    ],
)
def test_runs_that_would_affect_each_other_are_not_stacked(small, model, trainer):
    assert route_of(plan_study(small(GRID, model, trainer)).trials[-1]) is not Route.STACKED


@pytest.mark.parametrize(
    "grid",
    [
        {"limit": [0.1, 0.2], "model.constraint.within": [None, "town"]},
        {"model.constraint": [None, {"ratio": 0.6, "over": "group"}], "model.approval_rate": [0.3, 0.6]},
    ],
)
def test_a_grid_over_rules_trains_once_and_equals_separate_fits(table, tmp_path, monkeypatch, grid):
    table["init_args"]["favourable"] = 1
    base = {"data": table, "model.adversary": None, "trainer.max_epochs": 2}
    config, fits, usual = {"base": base, "grid": grid, "time_epochs": False}, [], RobustModule.on_train_start
    monkeypatch.setattr(RobustModule, "on_train_start", lambda module: (fits.append(1), usual(module)))
    shared = run_study(config, tmp_path / "shared", jobs=1)
    assert (len(fits), set(shared["status"]), shared["val/accuracy"].nunique() > 2) == (1, {"finished"}, True)
    pd.testing.assert_frame_equal(shared, run_study(config, tmp_path / "apart", stack=False, jobs=1))

    row = shared.iloc[-1]
    (checkpoint,) = tmp_path.glob(f"shared/fits/{row.run}/**/last.ckpt")
    for version, (verb, split, verdict) in enumerate(
        [("validate", "val", "verdict"), ("test", "test", "test_verdict")]
    ):
        main([verb, f"--ckpt_path={checkpoint}", f"--trainer.default_root_dir={tmp_path}"])
        audit = json.loads((tmp_path / f"lightning_logs/version_{version}/audit.json").read_text())
        assert (audit["verdict"]["status"], audit["accuracy"]) == (
            row[verdict],
            pytest.approx(row[f"{split}/accuracy"]),
        )
