"""Two real processes on the CPU, over loopback."""

import json
import os
from pathlib import Path

import pytest
import torch

from lightning_fair import RobustModule
from lightning_fair.batch import Batch
from lightning_fair.training.tuning import held_out_loaders
from tests.training import cases, two_processes
from tests.training.cases import people, python, table, trainer, weights

each_case = pytest.mark.parametrize("name", two_processes.CASES)
FORKED = """
import torch
from lightning_fair import RobustModule
from lightning_fair.constraints import GapConstraint
from lightning_fair.callbacks.run_folder import LastCheckpoint
from tests.training.cases import table, trainer, weights

model = RobustModule(constraint=GapConstraint(limit=0.1))
trainer(devices=2, strategy="ddp_fork", callbacks=[LastCheckpoint()], enable_checkpointing=True).fit(model, table())
torch.save([weights(model), list(model.model.rule.offsets), model.schema.to_dict(), len(model.history)], "parent.pt")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_processes")
    (folder / "parts").mkdir()
    for part in range(3):
        people(135, seed=part).to_parquet(folder / "parts" / f"{part}.parquet")
    python(two_processes.__file__, cwd=folder)
    return folder


@pytest.fixture
def ranks(folder, isolated):
    os.chdir(folder)
    return [torch.load(f"rank{rank}.pt") for rank in range(2)]


def alone(name):
    arguments, data = two_processes.CASES[name]()
    own = {"network": arguments["network"]} if isinstance(arguments.get("network"), torch.nn.Module) else {}
    return RobustModule.load_from_checkpoint(f"{name}.ckpt", **own), data["rest"]


@each_case
def test_weights_thresholds_regions_and_multipliers_agree_across_ranks(ranks, name):
    first, second = (rank[name]["state"] for rank in ranks)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert torch.equal(first[0], weights(alone(name)[0]))
    assert first[3] is None or first[3]["multipliers 0"].any()


@each_case
@pytest.mark.parametrize("stage", ["validate", "test"])
def test_figures_equal_those_of_one_process(ranks, name, stage):
    model, data = alone(name)
    (expected,) = getattr(trainer(), stage)(model, *data, verbose=False)
    for rank in ranks:
        assert rank[name][stage] == pytest.approx(expected, abs=1e-6, nan_ok=True)
    record = ranks[0][name]["fit" if stage == "validate" else "report"]
    accuracy = next(value for key, value in expected.items() if key.endswith("/accuracy"))
    if (name, stage) == ("parquet", "validate"):
        # The ensemble's report rests on every row, each scored by the member that left it out.
        rows = Batch.joined([Batch.of(batch) for loader in held_out_loaders(*data, model.model) for batch in loader])
        accuracy = float((model.model.decide(rows.x, fold=rows.fold).prediction == rows.y).double().mean())
    assert record["accuracy"] == pytest.approx(accuracy)


@each_case
def test_each_row_is_reported_and_predicted_once(ranks, name):
    model, data = alone(name)
    expected = torch.cat([batch["score"] for batch in trainer().predict(model, *data)])
    found = torch.cat([rank[name]["scores"] for rank in ranks])
    torch.testing.assert_close(found.sort().values, expected.sort().values)
    assert ranks[0][name]["report"]["rows"] == len(expected)
    assert ranks[1][name]["report"] is None


def test_the_timer_counts_the_rows_of_both_ranks(ranks):
    assert ranks[0]["loaders"]["rows"] == pytest.approx(244)


def test_a_resumed_fit_equals_an_uninterrupted_one(ranks):
    for rank in ranks:
        assert torch.equal(*rank["resumed"])


def test_the_command_line_makes_one_run_with_one_writer():
    flags = [*cases.table_flags(), *cases.BRIEF, "--model.constraint=GapConstraint", "--seed_everything=true"]
    output = python("-m", "lightning_fair", "fit", *flags, "--trainer.devices=2", "--trainer.strategy=ddp")
    (run,) = Path("lightning_logs").iterdir()
    assert (output.count("Columns:"), output.count("Robust accuracy")) == (1, 1)
    again = cases.command("validate", "--ckpt_path", cases.last_checkpoint(run))
    of_two, of_one = (json.loads((folder / "audit.json").read_text()) for folder in (run, again))
    assert (of_two["rows"], of_two["gaps"]) == (of_one["rows"], of_one["gaps"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_notebook_gets_the_whole_model_back_from_its_workers():
    python("-c", FORKED)
    kept = RobustModule.load_from_checkpoint("checkpoints/last.ckpt")
    found, *details = torch.load("parent.pt")
    assert torch.equal(found, weights(kept))
    assert details == [list(kept.model.rule.offsets), table().schema.to_dict(), 2]
