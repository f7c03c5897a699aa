"""A checkpoint's modules are imported only on the user's say-so."""

import sys
from pathlib import Path

import pytest
import torch

from lightning_fair import InputError, Model, RobustModule
from lightning_fair.cli import main
from tests.training.cases import BRIEF, command, last_checkpoint, refusal

SOURCE = """
import pathlib
from lightning_fair import RobustModule
pathlib.Path("imported").touch()
class Mine(RobustModule):
    def build_network(self, inputs, outputs):
        return super().build_network(inputs, outputs)
"""
FIT = ("fit", *BRIEF, "--report.save=false")


@pytest.fixture(autouse=True)
def module_of_the_folder():
    Path("mine.py").write_text(SOURCE)
    yield
    sys.modules.pop("mine", None)


def forget():
    del sys.modules["mine"]
    Path("imported").unlink()


def test_a_class_of_the_users_own_fit_is_trusted_but_not_its_namesake_elsewhere(capsys, monkeypatch):
    path = last_checkpoint(command(*FIT, "--model=mine.Mine"))
    forget()
    command("test", "--ckpt_path", path)
    forget()

    sys.path.remove(str(Path.cwd()))
    Path("download").mkdir()
    monkeypatch.chdir("download")
    Path("mine.py").write_text(SOURCE)
    Path("rows.csv").write_text("x1,x2\n0.1,0.2\n")
    predict = ["predict", f"--ckpt_path={path}", "--input=rows.csv", "--output=out.csv"]
    for args in (["test", f"--ckpt_path={path}"], predict, ["export", f"--ckpt_path={path}", "--output=m.onnx"]):
        assert "--trust mine" in refusal(capsys, *args)
    for load in (Model.load, RobustModule.load_from_checkpoint):
        with pytest.raises(InputError, match="--trust mine"):
            load(path)
    assert not Path("imported").exists()

    assert main([*predict, "--trust", "mine"]) == 0
    forget()
    assert "--trust mine" in refusal(capsys, *predict)


@pytest.mark.parametrize(
    ("section", "name", "value"),
    [
        ("model", "adversary", "mine.Mine"),
        ("model", "network", "named_in_a_file"),
        (
            "trainer",
            "callbacks",
            {"class_path": "pytorch_lightning.callbacks.LambdaCallback", "init_args": {"setup": "mine.Mine"}},
        ),
    ],
)
def test_no_setting_of_a_checkpoint_imports_a_module(capsys, section, name, value):
    checkpoint = torch.load(last_checkpoint(command(*FIT)))
    stored = checkpoint["lightning_fair"]["config"][section]
    stored.get("init_args", stored)[name] = value
    torch.save(checkpoint, "given.ckpt")
    Path("named_in_a_file").write_text("class_path: mine.Mine")
    assert "--trust mine" in refusal(capsys, "fit", "--ckpt_path=given.ckpt", "--trainer.max_epochs=2")
    assert not Path("imported").exists()
