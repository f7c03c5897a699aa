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
    if config.stem not in ("unfair2d", "demo"):
        request.getfixturevalue("real_data")
    assert main(["fit", f"--config={config}", f"--trainer.default_root_dir={tmp_path}"]) == 0
    audit = json.loads((tmp_path / "lightning_logs/version_0/audit.json").read_text())
    is_constrained = "constraint" in yaml.safe_load(config.read_text())["model"]
    # Adult has too few high-income women to show a separation gap of 0.03.
    expected = "inconclusive" if config.stem == "adult_individual" else "met" if is_constrained else "no limit"
    assert audit["verdict"]["status"] == expected
    assert audit["balanced_accuracy"] > 0.6
    if is_constrained:
        assert audit["rows"] == 32_561
        assert audit["accuracy"] > (0.81 if config.stem == "adult_independence" else 0.84)
        assert audit["flips"][0]["consistency"] > (0.995 if config.stem == "adult_individual" else 0.999)


def test_the_poisoning_study_shows_a_loss_of_accuracy(tmp_path, real_data):
    study = yaml.safe_load((ROOT / "configs/studies/poisoning.yaml").read_text())
    study["grid"] = {"data.poison": study["grid"]["data.poison"][::2], "seed": [0]}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    assert main(["study", f"--config={tmp_path / 'study.yaml'}", f"--out={tmp_path / 'out'}", "--jobs=1"]) == 0
    accuracy = pd.read_csv(tmp_path / "out/results.csv").groupby("data.poison")["test/accuracy"].mean()
    assert accuracy[0.0] > accuracy[0.5] > 0.8


@pytest.mark.parametrize("name", ["paper", "quick"])
def test_a_study_finishes_every_run(name, tmp_path, request):
    config = ROOT / f"configs/studies/{name}.yaml"
    if name != "quick":
        request.getfixturevalue("real_data")
    assert main(["study", f"--config={config}", f"--out={tmp_path}", "--jobs=1"]) == 0
    results = pd.read_csv(tmp_path / "results.csv")
    assert len(results) == {"paper": 1020, "quick": 21}[name]
    assert results["stacked"].all()
    # Large radii collapse a model, which is the paper's finding. Without an adversary, each data set is learnt.
    plain = results[results["adversary"] == "none"].groupby("data")["test/balanced_accuracy"].mean()
    assert (plain > 0.62).all(), plain
    constant = results[results["test/balanced_accuracy"] == 0.5]
    assert constant["collapsed"].mean() > 0.9 or constant.empty
    attacked = results[results["adversary"] == "TRS"].groupby(["data", "radius"])["test/balanced_accuracy"].mean()
    assert (attacked.groupby("data").first() > 0.6).all(), attacked
