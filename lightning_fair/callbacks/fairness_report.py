"""The audit of a run's model, on the terminal, on disk and in the loggers."""

from collections.abc import Sized
from pathlib import Path
from typing import Any

from lightning_fair import report
from lightning_fair.audit import Tally, summarise
from lightning_fair.audit.record import plain
from lightning_fair.callbacks.evidence import Evidence, Flips, flipped_inputs
from lightning_fair.errors import InputError
from lightning_fair.module import RobustModule
from lightning_fair.namespace import pl
from lightning_fair.training.batches import only_loader
from lightning_fair.training.layout import tabular_data
from lightning_fair.training.totals import Assessed


class FairnessReport(pl.Callback):
    """Audit the model after `fit` (on the validation rows), `validate` and `test`.

    Args:
        flips: Columns with the values to swap, such as `{relationship: [Husband, Wife]}`. The report gives the
            share of decisions that are the same for every value. By default, the region's `between`.
        favourable: The class that is the good outcome. By default, the positive one.
        reference: The group that the others are compared with. By default, everyone.
        folder: Where `audit.json` and `report.html` go. By default, the run's folder.
        save: Write those two files.
        verbose: Print the summary.
    """

    def __init__(
        self,
        flips: dict[str, list[str | int | float | bool]] | None = None,
        favourable: str | int | bool | None = None,
        reference: str | int | None = None,
        folder: str | Path | None = None,
        save: bool = True,
        verbose: bool = True,
    ) -> None:
        self.flips = flips
        self.favourable = favourable
        self.reference = reference
        self.folder = folder
        self.save = save
        self.verbose = verbose
        #: The latest audit, as `audit.json` holds it. Only rank 0 has it.
        self.record: dict[str, Any] | None = None
        self._evidence: Evidence | None = None

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if not isinstance(pl_module, RobustModule):
            raise InputError("FairnessReport needs a RobustModule. For any other model, use lightning_fair.audit.")

    def on_fit_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        # A misspelt name should not surface only once training is over.
        for column, values in self._flips(pl_module).items():
            flipped_inputs(pl_module.schema, column, values)
        if pl_module.schema:
            trial = Tally(pl_module.layout.label, pl_module.layout.grouping)
            trial.add([0], [0], [0])
            summarise(trial, favourable=self.favourable, reference=self.reference)

    def on_train_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        pl_module.load_kept_model()
        if trainer.val_dataloaders is not None:
            for batch in pl_module.assess_all(trainer.val_dataloaders, attack=True):
                self._add(trainer, pl_module, trainer.val_dataloaders, batch)
        self._finish(trainer, pl_module, "validation")

    def on_validation_batch_end(self, trainer: pl.Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        if outputs and not pl_module.is_fitting:
            self._add(trainer, pl_module, trainer.val_dataloaders, Assessed(**outputs))

    def on_test_batch_end(self, trainer: pl.Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any) -> None:
        if outputs:
            self._add(trainer, pl_module, trainer.test_dataloaders, Assessed(**outputs))

    def on_validation_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        if not pl_module.is_fitting:
            self._finish(trainer, pl_module, "validation")

    def on_test_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self._finish(trainer, pl_module, "test")

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        self._evidence = None

    def _flips(self, model: RobustModule) -> Flips:
        if self.flips is not None:
            return self.flips
        return (model.region.between or {}) if model.region else {}

    def _new_evidence(self, trainer: pl.Trainer, model: RobustModule, loader: object) -> Evidence:
        sampler, data = getattr(only_loader(loader), "sampler", None), tabular_data(trainer)
        rows = len(sampler) * trainer.world_size if isinstance(sampler, Sized) else 0
        return Evidence(model, self._flips(model), rows, binned=bool(data and data.streamed))

    def _add(self, trainer: pl.Trainer, model: RobustModule, loader: object, batch: Assessed) -> None:
        self._evidence = self._evidence or self._new_evidence(trainer, model, loader)
        self._evidence.add(batch)

    def _finish(self, trainer: pl.Trainer, model: RobustModule, split: str) -> None:
        evidence, self._evidence = self._evidence or self._new_evidence(trainer, model, None), None
        evidence.merge_ranks()
        # Every rank must ask for `log_dir`, because rank 0 broadcasts it.
        folder = Path(self.folder or trainer.log_dir or trainer.default_root_dir).expanduser()
        if not trainer.is_global_zero:
            return
        if not evidence.tally.rows:
            trainer.print(f"There are no {split} rows to report on. The run is in {folder}")
            return
        saves = self.save and not trainer.fast_dev_run  # type: ignore[attr-defined]
        record = summarise(evidence.tally, limits=model.limits, favourable=self.favourable, reference=self.reference)
        data = getattr(trainer, "datamodule", None)
        additions = {
            "run": {
                "split": split,
                "folder": str(folder) if saves else None,
                "data": type(data).__name__ if data else "DataLoader",
                "network": type(model.architecture or model.network).__name__,
                "adversary": model.adversary and type(model.adversary).__name__,
                "radius": model.radius,
                "kept_epoch": model.kept_epoch,
                "thresholds": model.threshold_rule,
            },
            "robustness": evidence.robustness(),
            "flips": evidence.flips(),
            "history": model.history,
        }
        self.record = record | plain(additions)
        if saves:
            report.write_report(self.record, folder, evidence.boundary())
        if self.verbose:
            report.print_summary(self.record)
        kept = evidence.totals.figures(model.layout.grouping.names, model.limits) if model.is_fitting else {}
        for logger in trainer.loggers:
            if kept:
                logger.log_metrics({f"kept/{name}": value for name, value in kept.items()}, trainer.global_step)
            if isinstance(logger, pl.loggers.WandbLogger):
                log_to_wandb(logger.experiment, self.record, folder / "report.html" if saves else None)


def log_to_wandb(run: Any, record: dict[str, Any], page: Path | None) -> None:
    import wandb

    columns = ["rows", "accuracy", "selection_rate", "true_positive_rate", "false_positive_rate"]
    rows: list[Any] = [[name, *map(figures.get, columns)] for name, figures in record["groups"].items()]
    media: dict[str, Any] = {"groups": wandb.Table(columns=["group", *columns], data=rows)}
    if page is not None:
        media["report"] = wandb.Html(page.read_text(encoding="utf-8"), inject=False)
    run.log(media)
    run.summary["verdict"] = record["verdict"]["status"]
