"""Kills, full disks and folders that cannot be written."""

import errno
import json
import operator
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import lightning_fair.callbacks
from lightning_fair import RobustModule
from tests.training import cases
from tests.training.cases import BRIEF, command, last_checkpoint, latest_run, refusal

# One import of Lightning serves every victim. Each dies a seeded time after its first checkpoint, and as its
# epochs are a single step, much of that time goes to writing.
KILLS = """
import os, pathlib, random, signal, time
import lightning_fair.config
from lightning_fair.cli import main

delays = random.Random(0)
for run in range(4):
    if not (victim := os.fork()):
        os._exit(main(["fit", "--trainer.max_epochs=100000", "--data.batch_size=200", "--model.network=MLP"]))
    while not pathlib.Path(f"lightning_logs/version_{run}/checkpoints/last.ckpt").exists():
        assert os.waitpid(victim, os.WNOHANG) == (0, 0)
        time.sleep(0.002)
    time.sleep(delays.uniform(0, 0.2))
    os.kill(victim, signal.SIGKILL)
    os.waitpid(victim, 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_fit_leaves_whole_files_and_resumes():
    cases.python("-c", KILLS)
    runs = sorted(Path("lightning_logs").iterdir())
    assert len(runs) == 4
    for run in runs:
        assert yaml.safe_load((run / "config.yaml").read_text())["trainer"]["max_epochs"] == 100000
        done = len(RobustModule.load_from_checkpoint(last_checkpoint(run)).history)
        metrics = pd.read_csv(run / "metrics.csv") if done > 1 else None
        assert metrics is None or metrics["train/loss"].count() >= done - 1
        resumed = command("fit", "--ckpt_path", last_checkpoint(run), f"--trainer.max_epochs={done + 1}")
        history = json.loads((resumed / "audit.json").read_text())["history"]
        assert [epoch["epoch"] for epoch in history] == list(range(done + 1))


def test_a_full_disk_is_named_and_spares_the_earlier_checkpoint(capsys, monkeypatch):
    write, calls = Path.write_bytes, []

    def fill_up(path, content):
        calls.extend([path] * ("last.ckpt" in path.name))
        if len(calls) < 3:
            return write(path, content)
        write(path, content[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert "last.ckpt: No space left" in refusal(capsys, "fit", *BRIEF, "--trainer.max_epochs=5")
    assert len(RobustModule.load_from_checkpoint(last_checkpoint(latest_run())).history) == 2
    assert not list(Path().rglob("*.part"))


def test_a_folder_that_cannot_be_made_is_named(capsys):
    Path("file").touch()
    assert "file/runs" in refusal(capsys, "fit", *BRIEF, "--trainer.default_root_dir=file/runs")
    Path("lightning_logs").symlink_to("unmounted")
    assert "lightning_logs" in refusal(capsys, "fit", *BRIEF)


def test_a_read_only_folder_is_named(capsys, monkeypatch):
    def refuse(path, *_, **__):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    Path("lightning_logs").mkdir()
    monkeypatch.setattr(os, "mkdir", refuse)
    assert "Permission denied" in refusal(capsys, "fit", *BRIEF)


def test_a_loss_that_overflows_is_named_and_never_saved(capsys):
    flags = ["--optimizer=SGD", "--optimizer.lr=1e10", "--optimizer.weight_decay=1", "--data.batch_size=200"]
    assert "NaN or infinite" in refusal(capsys, "fit", *flags, "--model.adversary=null")
    assert cases.weights(RobustModule.load_from_checkpoint(last_checkpoint(latest_run()))).isfinite().all()


def test_a_file_that_a_callback_leaves_open_is_flushed_at_exit():
    Path("notes.py").write_text(
        "from pytorch_lightning import Callback\n"
        "class Notes(Callback):\n"
        "    def on_train_start(self, trainer, model):\n"
        "        self.trainer, self.file = trainer, open('notes.txt', 'w')\n"
        "        self.file.write('kept')\n"
    )
    arguments = ["fit", "--trainer.fast_dev_run=true", "--trainer.callbacks=notes.Notes"]
    subprocess.run([sys.executable, "-m", "lightning_fair", *arguments], check=True, capture_output=True)
    assert Path("notes.txt").read_text() == "kept"


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM cannot be handled there")
@pytest.mark.parametrize("moment", ["RobustModule.on_train_batch_end", "callbacks.FairnessReport._record"])
def test_sigterm_ends_a_fit_at_once_and_the_same_settings_finish_it(monkeypatch, moment):
    usual, went_on = operator.attrgetter(moment)(lightning_fair), []

    def terminate(*args):
        if Path("lightning_logs/version_0/checkpoints/last.ckpt").exists():
            signal.raise_signal(signal.SIGTERM)
            went_on.append(True)
        return usual(*args)

    with monkeypatch.context() as patch:
        patch.setattr(f"lightning_fair.{moment}", terminate)
        with pytest.raises(SystemExit) as stop:
            cases.main(["fit", *BRIEF, "--trainer.max_epochs=3"])
    assert (stop.value.code, went_on, signal.getsignal(signal.SIGTERM)) == (143, [], signal.SIG_DFL)
    resumed = command("fit", "--ckpt_path", last_checkpoint(latest_run()))
    assert len(json.loads((resumed / "audit.json").read_text())["history"]) == 3


def test_a_run_goes_on_while_a_viewer_holds_its_metrics(monkeypatch):
    usual = Path.replace

    def replace_on_windows(scratch, target):
        if target.name == "metrics.csv" and target.exists():
            raise PermissionError(errno.EACCES, "Access is denied")
        return usual(scratch, target)

    monkeypatch.setattr(Path, "replace", replace_on_windows)
    run = command("fit", *BRIEF, "--trainer.max_epochs=3", "--report.save=false")
    assert pd.read_csv(run / "metrics_latest.csv")["train/loss"].count() == 3
