"""A new decision rule on a trained network, and the exit codes of the commands that judge one."""

import json
from pathlib import Path

import pytest
import torch

from lightning_fair import InputError, RobustModule, tune
from lightning_fair.cli import main
from lightning_fair.constraints import GapConstraint
from tests.training import cases
from tests.training.cases import BRIEF, command, last_checkpoint, refusal, settings, table_flags, weights

QUIET = ("--data.verbose=false", "--report.verbose=false", "--data.favourable=yes", "--model.adversary=null")


def load(run):
    return RobustModule.load_from_checkpoint(last_checkpoint(run))


def limits(run):
    return [(one["kind"], one["limit"]) for one in json.loads((run / "audit.json").read_text())["verdict"]["limits"]]


def rule(module):
    return module.model.forward(torch.randn(50, module.model.inputs, generator=torch.Generator().manual_seed(0))).logits


@pytest.fixture(scope="module")
def free(tmp_path_factory):
    root = tmp_path_factory.mktemp("free")
    flags = [*table_flags(root / "people.csv"), *QUIET, "--trainer.max_epochs=3", "--report.save=false"]
    flags += ["--data.features=[income,years,zone]"]
    assert main(["fit", *flags, f"--trainer.default_root_dir={root}"]) == 0
    return cases.latest_run(root)


def test_tuning_gives_the_model_of_a_fit_under_that_limit(free):
    flags = ["--model.constraint.limit=0.3", "--report.save=true"]
    tuned = command("tune", "--ckpt_path", last_checkpoint(free), *flags)
    fitted = command("fit", "--config", free / "config.yaml", "--trainer.default_root_dir=.", *flags)
    assert {"audit.json", "report.html", "frontier.csv", "config.yaml"} <= {path.name for path in tuned.iterdir()}
    assert limits(tuned) == [("gap", 0.3)]
    assert torch.equal(weights(load(tuned)), weights(load(free)))
    assert not torch.allclose(rule(load(tuned)), rule(load(free)))
    torch.testing.assert_close(rule(load(tuned)), rule(load(fitted)))

    in_python = tune(last_checkpoint(free), constraint=GapConstraint(limit=0.3), verbose=False)
    torch.testing.assert_close(rule(in_python), rule(load(tuned)))
    assert load(Path(in_python.trainer.log_dir)).goals == [GapConstraint(limit=0.3)]


def test_a_limit_becomes_a_ratio_and_back_and_training_can_go_on(free):
    run = free
    for flag, goal in [("limit=0.3", {"limit": 0.3}), ("ratio=0.5", {"ratio": 0.5}), ("limit=0.4", {"limit": 0.4})]:
        run = command("tune", "--ckpt_path", last_checkpoint(run), f"--model.constraint.{flag}")
        assert load(run).goals == [GapConstraint(**goal)]
    assert settings(run)["trainer"]["max_epochs"] == 3
    assert len(load(command("fit", "--ckpt_path", last_checkpoint(run), "--trainer.max_epochs=4")).history) == 4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model.radius=0.3", "model.radius"),
        ("--model.network=MLP", "model.network"),
        ("--data.exclude=[zone]", "data.exclude"),
        ("--trainer.max_epochs=9", "trainer.max_epochs"),
        ("--optimizer=SGD", "optimizer"),
        ("--model.constraint=GapPenalty", "GapPenalty"),
        ("--model.constraint.limit=0.1 --model.threshold=fixed", "threshold=fixed"),
    ],
)
def test_settings_that_need_training_are_refused(free, capsys, flags, cause):
    message = refusal(capsys, "tune", "--ckpt_path", last_checkpoint(free), *flags.split())
    assert cause in message
    assert "would need training" in message
    assert not list(Path().iterdir())


def test_python_takes_a_table_that_a_checkpoint_cannot_hold():
    data = cases.table(favourable="yes")
    path = cases.saved(RobustModule(adversary=None), data)
    with pytest.raises(InputError, match="Pass `data` again"):
        tune(path, approval_rate=0.2)
    with pytest.raises(InputError, match="would need training"):
        tune(path, data, radius=0.5)
    model = tune(path, data, approval_rate=0.2, verbose=False).model
    assert model.decide(data.training_sample(1000)[0]).prediction.float().mean() == pytest.approx(0.2, abs=0.04)


def test_a_missed_limit_fails_test_and_validate_but_not_fit():
    flags = [*table_flags(), *QUIET, *BRIEF, "--model.network=Affine", "--report.save=false", "--model.lr=0.1"]
    path = last_checkpoint(command("fit", *flags, "--model.constraint.limit=0.001", "--model.threshold=fixed"))
    assert [main([verb, f"--ckpt_path={path}"]) for verb in ("test", "validate")] == [1, 1]
    assert main(["test", f"--ckpt_path={path}", "--model.constraint=null"]) == 0
