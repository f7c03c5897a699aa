"""What a run leaves in its folder: `config.yaml`, `metrics.csv` and `checkpoints/last.ckpt`."""

import csv
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from lightning_fair.files import PathLike, atomic_path, write_text
from lightning_fair.namespace import pl


class RunLogger(pl.loggers.CSVLogger):
    """A CSVLogger whose folder no other run can share, and whose file a kill cannot leave half written."""

    def __init__(self, save_dir: PathLike, settings: Mapping[str, Any] | None = None) -> None:
        super().__init__(Path(save_dir).expanduser())
        self._settings = settings
        self._rows: list[dict[str, Any]] = []
        self._unsaved = False

    @property
    def version(self) -> int | str:
        if self._version is None and pl.utilities.rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            self._version = self._claim_version()
            if self._settings is not None:
                text = yaml.safe_dump(self._settings, sort_keys=False, allow_unicode=True)
                write_text(Path(self.log_dir, "config.yaml"), text)
        # Other ranks learn the folder from `Trainer.log_dir`.
        return self._version or 0

    def _claim_version(self) -> int:
        """Runs of a sweep start side by side, and only making the folder tells who got a number first."""
        Path(self.root_dir).mkdir(parents=True, exist_ok=True)
        for version in count(self._get_next_version()):
            try:
                Path(self.root_dir, f"version_{version}").mkdir()
            except FileExistsError:
                continue
            return version
        raise AssertionError

    @property
    def experiment(self) -> Any:
        """Lightning asks for this as a run starts. Its own writer would warn of `config.yaml`, and is not used."""
        return self.log_dir

    def log_hyperparams(self, params: Any = None) -> None:
        """`config.yaml` has them."""

    @pl.utilities.rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        row = {
            "step": step,
            **{name: float(value) if hasattr(value, "item") else value for name, value in metrics.items()},
        }
        # An epoch's validation and training figures arrive apart, but belong on one line.
        if self._rows and self._rows[-1]["step"] == step and self._rows[-1].keys() & row.keys() <= {"step", "epoch"}:
            self._rows[-1] |= row
        else:
            self._rows.append(row)
        self._unsaved = True
        if "train/loss" in row:
            self.save()

    @pl.utilities.rank_zero_only
    def save(self) -> None:
        if not self._unsaved:
            return
        names = {name for row in self._rows for name in row}
        columns = sorted(names, key=lambda name: (name not in ("epoch", "step"), name))
        with (
            atomic_path(Path(self.log_dir, "metrics.csv")) as scratch,
            scratch.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(self._rows)
        self._unsaved = False

    def remove_if_unused(self) -> None:
        """Take back the folder of a run that stopped before it had any result."""
        folder = Path(self.log_dir) if self._version is not None else None
        if folder and folder.is_dir() and {path.name for path in folder.iterdir()} <= {"config.yaml"}:
            (folder / "config.yaml").unlink(missing_ok=True)
            folder.rmdir()

    def finalize(self, status: str) -> None:
        self.save()


class LastCheckpoint(pl.callbacks.Checkpoint):
    """Save `checkpoints/last.ckpt` after every epoch. It resumes the run, and holds the model that the run keeps."""

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not trainer.fast_dev_run:  # type: ignore[attr-defined]
            trainer.save_checkpoint(Path(trainer.log_dir or "", "checkpoints", "last.ckpt"), weights_only=False)

    def on_fit_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # A fit may train no epoch, and other callbacks may have changed the weights as it ended.
        self.on_train_epoch_end(trainer, pl_module)
