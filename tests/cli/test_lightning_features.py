"""Lightning's namespaces, loggers, callbacks and file systems, from the command line."""

import json
from pathlib import Path

import pytest
import wandb

from lightning_fair import RobustModule, files
from lightning_fair.cli import main
from tests.training import cases
from tests.training.cases import BRIEF, command, last_checkpoint, settings, table_flags

# Our package comes first, so only the program's own text can tell which namespace it wants.
OTHER_NAMESPACE = """
from lightning_fair import RobustModule
from lightning_fair.callbacks import EpochTimer, FairnessReport
from lightning_fair.cli import main
from lightning_fair.datamodules import Unfair2DDataModule
import lightning as L
from lightning.pytorch.cli import LightningCLI
import pathlib, sys

trainer = L.Trainer(max_epochs=1, callbacks=[EpochTimer(), FairnessReport(save=False)], default_root_dir="own")
trainer.fit(RobustModule(), Unfair2DDataModule(batch_size=50))
trainer.save_checkpoint("python.ckpt")
args = ["fit", "--trainer.fast_dev_run=true", "--model.constraint.limit=0.1"]
assert LightningCLI(RobustModule, Unfair2DDataModule, args=args).model.limits
assert main(["fit", "--ckpt_path=lightning_logs/version_0/checkpoints/last.ckpt", "--trainer.max_epochs=2"]) == 0
assert "pytorch_lightning" not in sys.modules

sys.stderr = sys.stdout
pathlib.Path("theirs.py").write_text("import pytorch_lightning\\nclass Watch(pytorch_lightning.Callback): ...")
assert main(["fit", "--trainer.callbacks=theirs.Watch"]) == 2
exec("import pytorch_lightning\\nfrom lightning_fair import RobustModule\\nRobustModule()", {})
"""


def test_a_run_moves_between_the_namespaces_and_a_mix_of_them_is_explained():
    stopping = ["--trainer.callbacks=lightning.pytorch.callbacks.EarlyStopping", "--trainer.callbacks.monitor=val/loss"]
    command("fit", *BRIEF, *stopping, "--report.save=false")
    assert cases.python("-c", OTHER_NAMESPACE).count("LIGHTNING_FAIR_NAMESPACE=pytorch_lightning") == 2
    there = cases.latest_run()
    assert "lightning.pytorch.callbacks.EarlyStopping" in str(settings(there)["trainer"]["callbacks"])
    back = command("fit", "--ckpt_path", last_checkpoint(there), "--trainer.max_epochs=3")
    assert len(RobustModule.load_from_checkpoint(last_checkpoint(back)).history) == 3
    command("test", "--ckpt_path=python.ckpt", "--report.save=false")


def test_a_run_lives_at_an_fsspec_address(tmp_path):
    root = f"memory://{tmp_path.name}"
    flag, first = f"--trainer.default_root_dir={root}", f"{root}/lightning_logs/version_0"
    assert main(["fit", *BRIEF, flag]) == 0
    assert {"audit.json", "checkpoints", "config.yaml", "metrics.csv", "report.html"} <= set(files.names_in(first))
    again = [flag, "--report.save=false"]
    assert main(["fit", f"--ckpt_path={first}/checkpoints/last.ckpt", "--trainer.max_epochs=2", *again]) == 0
    assert main(["fit", f"--config={first}/config.yaml", *again]) == 0
    assert main(["fit", "--report.reference=C", *again]) == 2
    assert files.names_in(f"{root}/lightning_logs") == ["version_0", "version_1", "version_2"]
    assert not list(Path().iterdir())


@pytest.mark.parametrize("flags", ["StochasticWeightAveraging --trainer.callbacks.swa_lrs=0.1", "EMAWeightAveraging"])
def test_a_config_with_weight_averaging_loads_back(flags):
    first = command(
        "fit", *BRIEF, "--trainer.max_epochs=3", "--report.save=false", *f"--trainer.callbacks={flags}".split()
    )
    second = command("fit", "--config", first / "config.yaml")
    assert settings(first) == settings(second)


def test_wandb_gets_the_checkpoint(monkeypatch):
    logged = []
    monkeypatch.setattr(wandb.Run, "log_artifact", lambda _, artifact, **__: logged.append(artifact))
    command("fit", *BRIEF, "--report.save=false", "--trainer.logger=WandbLogger", "--trainer.logger.log_model=true")
    (model,) = (artifact for artifact in logged if artifact.type == "model")
    assert RobustModule.load_from_checkpoint(model.manifest.entries["model.ckpt"].local_path).history


def test_mlflow_keeps_every_groups_figure(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow = pytest.importorskip("mlflow")
    flags = [*table_flags(), "--data.sensitive=years", "--data.cuts=[20]", "--model.network=Affine"]
    store = Path("mlruns").absolute().as_uri()
    logger = [
        "--trainer.logger=MLFlowLogger",
        f"--trainer.logger.tracking_uri={store}",
        "--trainer.logger.log_model=true",
    ]
    run = command("fit", *flags, *BRIEF, *logger)
    client = mlflow.MlflowClient(store)
    (tracked,) = client.search_runs([client.get_experiment_by_name("lightning_logs").experiment_id])
    record = json.loads((run / "audit.json").read_text())
    assert tracked.data.metrics["kept/robust_accuracy"] == pytest.approx(record["robustness"]["accuracy"])
    assert sum(name.startswith("kept/robust_accuracy_by_group/") for name in tracked.data.metrics) == 2
    assert list(Path("mlruns").rglob("last.ckpt"))
