"""Every config that the repository ships runs. The sweeps have tests of their own."""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml

from lightning_fair.cli import main

ROOT = Path(__file__).parents[1]
RUNS = sorted(path for pattern in ["configs/*.yaml", "configs/paper/*.yaml"] for path in ROOT.glob(pattern))


@pytest.mark.parametrize("config", RUNS, ids=lambda path: path.stem)
def test_a_run_gives_a_useful_model_within_its_limits(config, tmp_path, request):
    if "unfair2d" not in config.name:
        request.getfixturevalue("real_data")
    assert main(["fit", f"--config={config}", f"--trainer.default_root_dir={tmp_path}"]) == 0
    audit = json.loads((tmp_path / "lightning_logs/version_0/audit.json").read_text())
    is_constrained = "constraint" in yaml.safe_load(config.read_text())["model"]
    assert audit["verdict"]["status"] == ("met" if is_constrained else "no limit")
    assert audit["balanced_accuracy"] > 0.6
    if is_constrained:
        assert audit["rows"] < 10_000
        assert audit["accuracy"] > 0.84
    if config.stem == "adult_individual":
        assert audit["flips"][0]["consistency"] > 0.995


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/studies/*.yaml")), ids=lambda path: path.stem)
def test_a_study_finishes_every_run(config, tmp_path, request):
    if config.stem != "quick":
        request.getfixturevalue("real_data")
    assert main(["study", f"--config={config}", f"--out={tmp_path}", "--jobs=1"]) == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert len(results) == {"paper": 1020, "quick": 21}[config.stem]
    assert results["stacked"].all()
    assert results["test/accuracy"].between(0.45, 1).all()
