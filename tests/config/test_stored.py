"""A checkpoint's settings, beneath the user's own."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from lightning_fair import RobustModule
from lightning_fair.adversaries import PGD
from lightning_fair.config import Run
from tests.training import cases
from tests.training.cases import BRIEF, command, last_checkpoint, settings, table_flags, weights


def test_the_command_line_beats_a_config_which_beats_the_checkpoint():
    flags = ["--model.adversary=PGD", "--model.adversary.steps=2", "--model.radius=0.05", "--seed_everything=4"]
    path = last_checkpoint(command("fit", *BRIEF, *flags))
    Path("later.yaml").write_text(f"ckpt_path: {path}\nmodel: {{radius: 0.07, attack_radius: 0.08}}")
    run = Run(["--config", "later.yaml", "--model.attack_radius=0.09", "--seed_everything=9"], "test")
    assert (run.model.adversary, run.model.radius, run.model.attack_radius) == (PGD(steps=2), 0.07, 0.09)
    assert run.datamodule.seed == 4


@pytest.mark.parametrize("by_file", [False, True])
def test_other_data_inherits_nothing_from_the_runs_data(by_file):
    path = last_checkpoint(command("fit", *BRIEF, "--data.balance=cells"))
    Path("other.yaml").write_text("data: {class_path: TabularDataModule, init_args: {path: a, label: b, sensitive: c}}")
    run = Run([f"--ckpt_path={path}", *(["--config=other.yaml"] if by_file else table_flags())], "test")
    assert (run.datamodule.balance, run.datamodule.batch_size) == (None, None)


def test_column_values_are_not_taken_for_import_paths():
    flips = "{region: [N. Hills, St. Ives]}"
    run = command("fit", *table_flags(), *BRIEF, f"--model.region.between={flips}", f"--report.flips={flips}")
    record = json.loads((command("test", "--ckpt_path", last_checkpoint(run)) / "audit.json").read_text())
    assert record["flips"][0]["values"] == ["N. Hills", "St. Ives"]


def test_a_checkpoint_does_not_choose_where_a_run_writes():
    assert cases.main(["fit", *BRIEF, "--trainer.default_root_dir=first", "--report.folder=reports"]) == 0
    shutil.move(last_checkpoint(cases.latest_run("first")), "last.ckpt")
    shutil.rmtree("first"), shutil.rmtree("reports")
    command("fit", "--ckpt_path=last.ckpt", "--trainer.max_epochs=2")
    assert {path.name for path in Path().iterdir()} == {"last.ckpt", "lightning_logs"}


@pytest.mark.parametrize("prefix", ["--", "--model."])
def test_a_resumed_command_equals_an_uninterrupted_one(prefix):
    flags = [*table_flags(), *BRIEF, "--model.adversary=RandomDirection", "--model.constraint=GapConstraint"]
    flags += ["--model.network=EmbeddedMLP", "--model.network.dropout=0.2", "--report.save=false"]
    flags += [f"{prefix}optimizer=AdamW", f"{prefix}lr_scheduler=ExponentialLR", f"{prefix}lr_scheduler.gamma=0.8"]
    whole = command("fit", *flags, "--trainer.max_epochs=4")
    half = command("fit", *flags, "--trainer.max_epochs=2")
    resumed = command("fit", "--ckpt_path", last_checkpoint(half), "--trainer.max_epochs=4")
    ends = [torch.load(last_checkpoint(run)) for run in (whole, resumed)]
    training = [end["lightning_fair"]["training"] for end in ends]
    for part in ("weights", "steering"):
        torch.testing.assert_close(training[0][part], training[1][part], rtol=0, atol=0)
    assert torch.equal(*(weights(RobustModule.load_from_checkpoint(last_checkpoint(run))) for run in (whole, resumed)))
    assert settings(resumed)["model"] == settings(whole)["model"]


def test_a_run_of_the_first_release_repeats_resumes_and_is_tuned():
    path, quiet = Path(__file__).with_name("format_1_run.ckpt"), "--report.save=false"
    assert Run([f"--config={path.with_name('format_1_config.yaml')}", quiet]).execute() == 0
    resumed = command("fit", "--ckpt_path", path, "--trainer.max_epochs=2", quiet)
    tuned = command("tune", "--ckpt_path", path, "--model.approval_rate=0.3", quiet)
    old, resumed, tuned = map(RobustModule.load_from_checkpoint, (path, *map(last_checkpoint, (resumed, tuned))))
    assert len(resumed.history) == 2
    assert torch.equal(weights(old), weights(tuned))
    assert old.model.rule.offsets != tuned.model.rule.offsets


def test_a_stored_run_fits_no_columns_afresh(monkeypatch):
    path = last_checkpoint(command("fit", *table_flags(), *BRIEF, "--report.save=false"))
    monkeypatch.delattr("lightning_fair.datamodules.inputs.InputChoice.fit")
    command("test", "--ckpt_path", path)
    command("fit", "--ckpt_path", path, "--trainer.max_epochs=2")


def test_a_checkpoint_of_weights_only_is_refused_for_resuming(capsys):
    flags = ["=ModelCheckpoint", ".save_weights_only=true", ".filename=best"]
    run = command("fit", *BRIEF, "--report.save=false", *(f"--trainer.callbacks{flag}" for flag in flags))
    assert "weights only" in cases.refusal(capsys, "tune", "--ckpt_path", run / "checkpoints" / "best.ckpt")


STOPS_EARLY = {"class_path": "EarlyStopping", "init_args": {"monitor": "val/loss", "min_delta": 9, "patience": 1}}


@pytest.mark.parametrize("flags", [[], ["--trainer.max_epochs=9", f"--trainer.callbacks={json.dumps(STOPS_EARLY)}"]])
def test_resuming_a_finished_run_says_how_to_go_on(capsys, flags):
    path = last_checkpoint(command("fit", *BRIEF, *flags, "--report.save=false"))
    assert "--trainer.max_epochs" in cases.refusal(capsys, "fit", "--ckpt_path", path)
    assert len(list(Path("lightning_logs").iterdir())) == 1
