"""Arguments and YAML as people type them."""

from operator import attrgetter
from pathlib import Path

import pytest
import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

from lightning_fair import InputError
from lightning_fair.adversaries import PGD, TRS
from lightning_fair.adversaries.regions import Region
from lightning_fair.config import Run, parse_config
from lightning_fair.constraints import GapConstraint, GapPenalty
from lightning_fair.networks import MLP
from tests.training.cases import BRIEF

STALLED = ["patience=0", "factor=0.5", "threshold=0.9"]
TWO_GOALS = [GapConstraint("separation", 0.1), GapPenalty(weight=2.0)]


@pytest.mark.parametrize(
    ("flags", "attribute", "expected"),
    [
        ("", "adversary", TRS()),
        ("--model.adversary=PGD", "adversary", PGD()),
        ("--model.adversary=null", "adversary", None),
        ("--model.adversary=None", "adversary", None),
        ("--model.adversary None", "adversary", None),
        ("--model.adversary=PGD --model.adversary.steps=3", "adversary", PGD(steps=3)),
        ("--model.adversary.refine_steps=3", "adversary", TRS(refine_steps=3)),
        ("--model.network=MLP --model.network.hidden=[4]", "problem.architecture", MLP([4])),
        (
            '--model.network.monotone={"x1":"increasing"}',
            "problem.architecture.monotone",
            {"x1": "increasing"},
        ),
        ("--model.constraint.ratio=0.8", "goals", [GapConstraint(ratio=0.8)]),
        ("--model.region.fixed=[x1]", "region", Region(fixed=["x1"])),
        ("--model.constraint=GapConstraint --model.constraint.limit=0.05", "goals", [GapConstraint(limit=0.05)]),
        (
            "--model.constraint+=GapConstraint --model.constraint.criterion=separation --model.constraint.limit=0.1 "
            "--model.constraint+=GapPenalty --model.constraint.weight=2",
            "goals",
            TWO_GOALS,
        ),
        ("--model.lr=1e-4", "lr", 1e-4),
        ("--model=tests.training.cases.Wide --model.width=3 --model.radius=0.2", "width", 3),
    ],
)
def test_flags(flags, attribute, expected):
    assert attrgetter(attribute)(Run(flags.split()).model) == expected


@pytest.mark.parametrize(
    ("text", "attribute", "expected"),
    [
        ("model: {adversary: PGD}", "adversary", PGD()),
        ("model: {adversary: {class_path: PGD, init_args: {steps: 3}}}", "adversary", PGD(steps=3)),
        ("model: {class_path: lightning_fair.RobustModule, init_args: {radius: 0.3}}", "radius", 0.3),
        ("model: {region: {fixed: [x1], scale: {x2: 2}}}", "region", Region({"x2": 2}, ["x1"])),
        ("model: {region: {class_path: Region, init_args: {fixed: [x1]}}}", "region", Region(fixed=["x1"])),
        ("model: {lr: 1e-4}", "lr", 1e-4),
        ("model: {constraint: {limit: 0.03}}", "goals", [GapConstraint(limit=0.03)]),
        (
            "model: {constraint: [{class_path: GapConstraint, init_args: {criterion: separation, limit: 0.1}},"
            " {class_path: GapPenalty, init_args: {weight: 2}}]}",
            "goals",
            TWO_GOALS,
        ),
    ],
)
def test_yaml(text, attribute, expected):
    Path("run.yaml").write_text(text)
    assert getattr(Run(["--config", "run.yaml"]).model, attribute) == expected


@pytest.mark.parametrize("prefix", ["--", "--model."])
@pytest.mark.parametrize(
    ("scheduler", "options", "kind"),
    [
        ("StepLR", ["step_size=1", "gamma=0.5"], StepLR),
        ("torch.optim.lr_scheduler.ReduceLROnPlateau", STALLED, ReduceLROnPlateau),
        ("pytorch_lightning.cli.ReduceLROnPlateau", ["monitor=train/loss", *STALLED], ReduceLROnPlateau),
    ],
)
def test_optimizer_and_scheduler(prefix, scheduler, options, kind):
    flags = ["optimizer=SGD", "optimizer.lr=0.2", f"lr_scheduler={scheduler}", *(f"lr_scheduler.{o}" for o in options)]
    run = Run([*BRIEF, "--trainer.max_epochs=2", "--report.save=false", *(prefix + flag for flag in flags)])
    run.execute()
    (optimizer,) = run.trainer.optimizers
    assert type(optimizer) is torch.optim.SGD
    assert isinstance(run.trainer.lr_scheduler_configs[0].scheduler, kind)
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.05 if kind is StepLR else 0.1)


def test_a_ratio_replaces_the_limit_of_a_config_file():
    Path("run.yaml").write_text("model: {constraint: {limit: 0.03}}")
    assert Run(["--config=run.yaml", "--model.constraint.ratio=0.8"]).model.goals == [GapConstraint(ratio=0.8)]


def test_a_sweep_can_give_null_inside_a_class():
    flag = f"--model.adversary={ ({'class_path': 'PGD', 'init_args': {'steps': 3, 'seed': None}}) }"
    assert Run([flag]).model.adversary == PGD(steps=3)
    flags = ["adversary=PGD", "adversary.seed=None", "constraint.within=null", "region.bounds={x1: [0, null]}"]
    model = Run([f"--model.{flag}" for flag in flags]).model
    assert (model.adversary, model.goals, model.region.bounds) == (PGD(), [GapConstraint()], {"x1": [0, None]})


@pytest.mark.parametrize(
    ("has_mps", "flags", "expected"), [(True, [], "cpu"), (True, ["mps"], "mps"), (False, [], "auto")]
)
def test_mps_is_used_only_if_it_is_named(monkeypatch, has_mps, flags, expected):
    run = Run([f"--trainer.accelerator={flag}" for flag in flags])
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    monkeypatch.setattr("lightning_fair.namespace.pl.Trainer", lambda accelerator, **_: accelerator)
    assert run.trainer == expected


def test_an_optimizer_named_twice_is_refused():
    with pytest.raises(InputError, match=r"--optimizer and --model\.optimizer"):
        Run(["--optimizer=SGD", "--model.optimizer=AdamW"])


def test_the_data_takes_the_runs_seed_unless_it_has_its_own():
    flags = (["--seed_everything=5"], ["--seed_everything=5", "--data.seed=2"], [])
    assert [parse_config(each)["data"]["init_args"]["seed"] for each in flags] == [5, 2, 0]


def test_other_data_inherits_nothing_from_the_default_data():
    assert parse_config(["--data=AdultDataModule"])["data"]["init_args"]["batch_size"] is None


def test_a_parse_has_no_effect_on_the_process_or_the_next_parse():
    state, before = torch.get_rng_state(), parse_config([])
    parse_config(["--seed_everything=3", "--model.adversary=PGD", "--data=AdultDataModule"])
    assert parse_config([]) == before
    assert torch.equal(torch.get_rng_state(), state)
    assert not list(Path().iterdir())
