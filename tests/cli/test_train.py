import json
import warnings
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from lightning_fair import RobustModule
from lightning_fair.cli import VERBS, main
from tests.training import cases
from tests.training.cases import BRIEF, command, last_checkpoint, people, refusal, settings, table_flags, weights

REPORT = {"audit.json", "report.html", "frontier.csv"}
RUN_FILES = {"config.yaml", "metrics.csv", "checkpoints/last.ckpt", *REPORT}


def files(run):
    return {path.relative_to(run).as_posix() for path in run.rglob("*") if path.is_file()}


def audit(run):
    return json.loads((run / "audit.json").read_text())


def printed_before_exit(capsys, *args):
    with pytest.raises(SystemExit) as stop:
        main(args)
    assert not stop.value.code
    assert not list(Path().iterdir())
    return capsys.readouterr().out


def test_help(capsys):
    overview = printed_before_exit(capsys, "--help")
    assert all(verb in overview for verb in VERBS)
    assert "--ckpt_path" in printed_before_exit(capsys, "test", "--help")
    text = printed_before_exit(capsys, "fit", "--help")
    assert "--model.radius" in text or "--model.help" in text
    assert "How far a row may move" in printed_before_exit(capsys, "fit", "--model.help")


def test_a_printed_config_runs(capsys):
    Path("run.yaml").write_text(printed_before_exit(capsys, "fit", *BRIEF, "--model.adversary=PGD", "--print_config"))
    assert audit(command("fit", "--config", "run.yaml"))["run"]["adversary"] == "PGD"


def test_bare_fit_leaves_a_whole_run_and_a_summary(capsys):
    run = command("fit")
    output = capsys.readouterr()
    assert files(run) == RUN_FILES
    assert all(word in output.out for word in ("Accuracy", "Independence", "epoch time", "version_0"))
    assert not output.err
    metrics = pd.read_csv(run / "metrics.csv").dropna(subset="train/loss")
    assert metrics["epoch"].tolist() == list(range(20))
    assert metrics["time/epoch_seconds"].gt(0).all()
    assert metrics["val/accuracy"].iloc[-1] == pytest.approx(audit(run)["accuracy"])


@pytest.mark.parametrize("seed", range(1, 6))
def test_bare_fit_does_not_collapse(seed):
    run = command("fit", f"--seed_everything={seed}", "--report.save=false")
    last = pd.read_csv(run / "metrics.csv").iloc[-1]
    assert last["kept/collapsed"] == 0
    assert last["kept/accuracy"] > 0.65


@pytest.mark.parametrize("seed", ["3", "true"])
def test_a_saved_config_repeats_its_run_in_a_new_folder(seed):
    radius = 0.030424838979365657
    first = command("fit", *BRIEF, f"--seed_everything={seed}", f"--model.radius={radius}", "--model.network=MLP")
    second = command("fit", "--config", first / "config.yaml")
    models = [RobustModule.load_from_checkpoint(last_checkpoint(run)) for run in (first, second)]
    assert first != second
    assert settings(first) == settings(second)
    assert torch.equal(*map(weights, models))
    assert (
        models[1].radius == settings(second)["model"]["init_args"]["radius"] == audit(second)["run"]["radius"] == radius
    )


def test_validate_repeats_the_report_of_fit():
    fit = command("fit", *table_flags(), *BRIEF, "--model.constraint=GapConstraint")
    again = command("validate", "--ckpt_path", last_checkpoint(fit))
    assert files(again) == RUN_FILES - {"checkpoints/last.ckpt", "frontier.csv"}
    for key in ("accuracy", "groups", "gaps", "verdict", "robustness"):
        assert audit(again)[key] == audit(fit)[key]


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--trainer.logger=false", RUN_FILES),
        ("--trainer.enable_progress_bar=false", RUN_FILES),
        ("--trainer.enable_checkpointing=false", RUN_FILES - {"checkpoints/last.ckpt"}),
        ("--trainer.max_steps=2", RUN_FILES),
        ("--trainer.val_check_interval=0.5", RUN_FILES),
        ("--trainer.check_val_every_n_epoch=2 --trainer.max_epochs=3", RUN_FILES),
        ("--trainer.num_sanity_val_steps=2", RUN_FILES),
        ("--trainer.limit_val_batches=0", RUN_FILES),
        ("--data.val_rows=0", RUN_FILES - REPORT),
    ],
)
def test_trainer_options(flag, expected, capsys):
    assert files(command("fit", *BRIEF, "--model.constraint=GapConstraint", *flag.split())) == expected
    assert ("limits are not checked" in capsys.readouterr().err) == ("audit.json" not in expected)


def test_a_fast_dev_run_writes_nothing(capsys):
    assert main(["fit", "--trainer.fast_dev_run=true", "--model.constraint=GapConstraint"]) == 0
    assert "Accuracy" in capsys.readouterr().out
    assert not list(Path().iterdir())


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    root = "--trainer.default_root_dir=~/runs"
    assert main(["fit", *BRIEF, root, "--report.folder=~/reports"]) == 0
    assert main(["test", root, "--ckpt_path=~/runs/lightning_logs/version_0/checkpoints/last.ckpt"]) == 0
    assert [path.name for path in Path().iterdir()] == ["home"]


def test_callbacks_of_the_users_own(capsys):
    callbacks = [
        {"class_path": "EarlyStopping", "init_args": {"monitor": "val/loss", "min_delta": 9, "patience": 2}},
        {"class_path": "ModelCheckpoint", "init_args": {"monitor": "val/loss", "filename": "best"}},
        {"class_path": "FairnessReport", "init_args": {"reference": "B"}},
    ]
    Path("run.yaml").write_text(yaml.safe_dump({"trainer": {"callbacks": callbacks}}))
    run = command("fit", *BRIEF, "--config=run.yaml", "--trainer.max_epochs=9")
    output = capsys.readouterr().out
    assert files(run) == RUN_FILES | {"checkpoints/best.ckpt"}
    assert len(audit(run)["history"]) == 3
    assert output.count("Robust accuracy") == 1
    assert output.index("Epoch 2") < output.index("Robust accuracy")
    assert audit(command("test", "--ckpt_path", run / "checkpoints" / "best.ckpt"))["rows"] == 100
    assert not capsys.readouterr().err


def test_the_example_callback(monkeypatch):
    monkeypatch.syspath_prepend(cases.ROOT)
    run = command("fit", "--config", cases.ROOT / "callbacks" / "group_watch.yaml", *BRIEF)
    worst = min(group["accuracy"] for group in audit(run)["groups"].values())
    assert pd.read_csv(run / "metrics.csv")["val/worst_group_accuracy"][0] == pytest.approx(worst)


def test_a_command_leaves_the_warning_settings_alone():
    before = (warnings.showwarning, list(warnings.filters))
    main(["fit", "--model.radius=-1"])
    assert (warnings.showwarning, warnings.filters) == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("fit --model.radius=-1", "radius must be"),
        ("fit --model.radius=nan", "radius"),
        ("fit --model.radius=.nan", "radius must be"),
        ("fit --model.radius=wide", "wide"),
        ("fit --model.radios=1", "radios"),
        ("fit --model.adversary=FGSM", "unknown class 'FGSM'. Choose from"),
        ("fit --model.adversary.steps=3", "steps"),
        ("fit --model.network=Forest", "Forest"),
        ("fit --model.network=MLP --model.network.hiden=[3]", "--model.network: Option 'hiden' is not accepted. If"),
        ("fit --model.constraint.limit=0.1 --model.constraint.ratio=0.8", "a limit or a ratio"),
        ("fit --model.constraint=GapConstraint --model.constraint.limit=2", "must be between 0 and 1"),
        ("fit --model.constraint=GapConstraint --model.constraint.criterion=parity", "Unknown criterion 'parity'"),
        ("fit --model.constraint=GapConstraint --model.constraint.limt=0.1", "limt"),
        ("fit --model.constraint=GapConstraint --model.constraint.criterion=separation --data.b_shares=[0,1]", "Group"),
        ("fit --model.region.fixed=[age]", "'age'"),
        ("fit --model.region.fixed=[x1,x2]", "fixes every column"),
        ('fit --model.region.group_radius={"C":1}', "unknown group 'C'"),
        ("fit --optimizer=SGD --optimizer.lr=0.5 --model.lr=0.2", "lr=0.2"),
        ("fit --optimizer=SGD --optimizer.lr=-1", "learning rate"),
        ("fit --report.reference=C", "'C'"),
        ("fit --data=Nothing", "Nothing"),
        ("fit --data=TabularDataModule", "path"),
        ("fit --config=absent.yaml", "absent.yaml"),
        ("fit --trainer.precision=8", "precision"),
        ("fit --trainer.accelerator=abacus", "abacus"),
        ("fit --trainer.max_epochs=-5", "max_epochs"),
        ("test", "--ckpt_path"),
        ("tune", "--ckpt_path"),
    ],
)
def test_bad_arguments_get_a_short_message_and_leave_no_run(flags, cause, capsys):
    assert cause in refusal(capsys, *flags.split())
    assert not list(Path().glob("lightning_logs/*"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.drop(columns="sex"), "'sex'"),
        (lambda frame: frame.assign(hired="yes"), "'hired'"),
        (lambda frame: frame.assign(income=frame["income"].mask(frame.index == 5, float("inf"))), "'income'"),
    ],
)
def test_bad_tables_get_a_short_message_and_leave_no_run(change, cause, capsys):
    flags = table_flags()
    change(people()).to_csv("people.csv", index=False)
    assert cause in refusal(capsys, "fit", *flags)
    assert not list(Path().glob("lightning_logs/*"))


def test_a_misspelt_monitor_is_answered_with_the_nearest_figures(capsys):
    message = refusal(capsys, "fit", "--trainer.callbacks=EarlyStopping", "--trainer.callbacks.monitor=val_loss")
    assert "'val_loss', which is not logged. The nearest are 'val/loss'" in message


@pytest.mark.parametrize("text", ["model: [", "just words", "- 1", "model: 3", "ckpt_path: 3"])
def test_a_broken_config_gets_a_short_message(text, capsys):
    Path("run.yaml").write_text(text)
    assert refusal(capsys, "fit", "--config=run.yaml")
