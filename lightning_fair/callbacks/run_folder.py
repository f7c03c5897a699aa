"""What a run leaves in its folder: `config.yaml`, `metrics.csv` and `checkpoints/last.ckpt`."""

import csv
import io
import warnings
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from lightning_fair import files
from lightning_fair.namespace import pl

SPARE_METRICS = "metrics_latest.csv"


class RunLogger(pl.loggers.CSVLogger):
    """A CSVLogger whose folder no other run can share, and whose file a kill cannot leave half written."""

    def __init__(self, save_dir: files.PathLike, settings: Mapping[str, Any] | None = None) -> None:
        super().__init__(files.join(save_dir))
        self._settings = settings
        self._rows: list[dict[str, Any]] = []
        self._unsaved = False

    @property
    def version(self) -> int | str:
        if self._version is None and pl.utilities.rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            self._version = self._claim_version()
            if self._settings is not None:
                text = yaml.safe_dump(self._settings, sort_keys=False, allow_unicode=True)
                files.write_text(files.join(self.log_dir, "config.yaml"), text)
        # Other ranks learn the folder from `Trainer.log_dir`.
        return self._version or 0

    def _claim_version(self) -> int:
        """Runs of a sweep start side by side, and only making the folder tells who got a number first."""
        if files.is_remote(self.root_dir):
            return self._get_next_version()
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
        text = io.StringIO()
        writer = csv.DictWriter(text, columns)
        writer.writeheader()
        writer.writerows(self._rows)
        try:
            files.write_text(files.join(self.log_dir, "metrics.csv"), text.getvalue())
        except PermissionError:
            # On Windows, a file that is open in a viewer cannot be replaced. The next save tries again.
            files.write_text(files.join(self.log_dir, SPARE_METRICS), text.getvalue())
            warnings.warn(
                f"metrics.csv is open in another program, so new figures are in {SPARE_METRICS}.", stacklevel=1
            )
        else:
            self._unsaved = False

    def remove_if_unused(self) -> None:
        """Take back the folder of a run that stopped before it had any result."""
        if self._version is not None and files.names_in(self.log_dir) == ["config.yaml"]:
            self._fs.rm(self.log_dir, recursive=True)

    def finalize(self, status: str) -> None:
        self.save()


class LastCheckpoint(pl.callbacks.Checkpoint):
    """Save `checkpoints/last.ckpt` after every epoch. It resumes the run, and holds the model that the run keeps."""

    # Loggers read these of a checkpoint callback, to upload its file under `log_model`.
    best_model_path, best_model_score, save_top_k = "", None, 1

    def __init__(self) -> None:
        self.every_epoch, self._has_ended = True, False
        self._stopped_short_of: int | None = None

    @classmethod
    def ended(cls, stopped_short_of: int | None) -> "LastCheckpoint":
        """As a fit leaves it. One that stopped by itself did so short of its `max_epochs`."""
        callback = cls()
        callback._has_ended, callback._stopped_short_of = True, stopped_short_of
        return callback

    @staticmethod
    def path_in(folder: str) -> str:
        return files.join(folder, "checkpoints", "last.ckpt")

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.fast_dev_run or not (self.every_epoch or self._has_ended):  # type: ignore[attr-defined]
            return
        self.best_model_path = self.path_in(trainer.log_dir or "")
        trainer.save_checkpoint(self.best_model_path, weights_only=False)
        for logger in trainer.loggers if trainer.is_global_zero else ():
            logger.after_save_checkpoint(self)  # type: ignore[arg-type]

    def on_fit_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # A fit may train no epoch, and other callbacks may have changed the weights as it ended.
        self._has_ended = True
        if trainer.should_stop and not any(isinstance(one, pl.callbacks.Timer) for one in trainer.callbacks):  # type: ignore[attr-defined]
            self._stopped_short_of = trainer.max_epochs
        self.on_train_epoch_end(trainer, pl_module)

    def state_dict(self) -> dict[str, Any]:
        return {"has_ended": self._has_ended, "stopped_short_of": self._stopped_short_of}

    @classmethod
    def epochs_spent(cls, checkpoint: Mapping[str, Any], trained: int) -> int | None:
        """The `max_epochs` that a run has used up, which is more than it trained if it stopped by itself.

        None if it was cut short, be it only of its report, which comes before the last save.
        """
        state = checkpoint.get("callbacks", {}).get(cls.__qualname__)
        if state is None:
            return trained
        return max(trained, state["stopped_short_of"] or 0) if state["has_ended"] else None
