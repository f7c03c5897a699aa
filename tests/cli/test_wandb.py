import json
from pathlib import Path

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

from tests.training.cases import BRIEF, command, settings

# The transaction log is LevelDB's: a file header, then blocks of records that each have a header of this size.
HEADER, BLOCK = 7, 32768


def records(path):
    content, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(content):
        if -at % BLOCK in range(1, HEADER):
            at += -at % BLOCK
            continue
        end = at + HEADER + int.from_bytes(content[at + 4 : at + 6], "little")
        pending += content[at + HEADER : end]
        if content[at + 6] in (1, 4):
            yield Record.FromString(pending)
            pending = b""
        at = end


def what_reached(run_file):
    config, logged = {}, {}
    for record in records(run_file):
        for items, into in ((record.config.update, config), (record.history.item, logged)):
            into.update({item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items})
    return config, logged


def test_two_runs_in_one_folder_each_reach_a_run_of_their_own():
    radii = [0.030424838979365657, 0.05]
    runs = [command("fit", *BRIEF, "--trainer.logger=WandbLogger", f"--model.radius={radius}") for radius in radii]
    assert wandb.run is None
    wandb.teardown()
    run_files = sorted(Path("wandb").glob("offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime_ns)
    for run, run_file, radius in zip(runs, run_files, radii, strict=True):
        config, logged = what_reached(run_file)
        gap = json.loads((run / "audit.json").read_text())["gaps"]["independence"]["value"]
        assert config["model"]["init_args"]["radius"] == settings(run)["model"]["init_args"]["radius"] == radius
        assert logged["val/independence"] == pytest.approx(gap)
        assert logged["time/epoch_seconds"] > 0
        (groups,), (page,) = (run_file.parent.glob(f"files/media/{kind}/*") for kind in ("table", "html"))
        assert [row[0] for row in json.loads(groups.read_text())["data"]] == ["A", "B"]
        assert page.read_text() == (run / "report.html").read_text()
