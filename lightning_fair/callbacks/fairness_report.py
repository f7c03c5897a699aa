"""The audit of a run's model, on the terminal, on disk and in the loggers."""

from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import torch

from lightning_fair import files, report
from lightning_fair.assessment import assess
from lightning_fair.assessment.boundary import boundary_of
from lightning_fair.assessment.frontier import frontier, frontier_csv, group_auc
from lightning_fair.assessment.model_audit import Flips, ModelAudit, unchanged_by
from lightning_fair.audit import Tally, summarise
from lightning_fair.audit.stored import plain
from lightning_fair.decisions import Rule
from lightning_fair.errors import InputError, listed
from lightning_fair.module import RobustModule
from lightning_fair.namespace import pl
from lightning_fair.training.loaders import own_batches, tabular_data, validation_loader
from lightning_fair.training.logging import loggable
from lightning_fair.training.loss import loss_weights
from lightning_fair.training.ranks import from_all_ranks
from lightning_fair.training.tuning import held_out_loaders, held_out_logits


class FairnessReport(pl.Callback):
    """Audit the model after `fit` (on its held-out rows), `validate` and `test`.

    Args:
        flips: Columns with the values to swap, such as `{relationship: [Husband, Wife]}`. The report gives the
            share of decisions that are the same for every value. By default, the region's `between`.
        favourable: The class that is the good outcome, for data that does not say.
        reference: The group that the others are compared with. By default, everyone.
        folder: Where `audit.json`, `report.html` and `frontier.csv` go. By default, the run's folder.
        save: Write those files.
        verbose: Print the summary.
        any_value: Columns for proven individual fairness: the report gives the share of decisions that cannot
            change, whatever values these take together.
    """

    def __init__(
        self,
        flips: dict[str, list[str | int | float | bool]] | None = None,
        favourable: str | int | bool | None = None,
        reference: str | int | None = None,
        folder: str | Path | None = None,
        save: bool = True,
        verbose: bool = True,
        any_value: list[str] | None = None,
    ) -> None:
        self.flips, self.any_value = flips, any_value
        self.favourable = favourable
        self.reference = reference
        self.folder = folder
        self.save = save
        self.verbose = verbose
        #: The latest audit, as `audit.json` holds it. Only rank 0 has it.
        self.record: dict[str, Any] | None = None
        self._audit: ModelAudit | None = None

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if not isinstance(pl_module, RobustModule):
            raise InputError("FairnessReport needs a RobustModule. For any other model, use lightning_fair.audit.")
        self._audit = None

    def on_fit_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        # A misspelt name should not surface only once training is over.
        for columns in self._flips(pl_module):
            if pl_module.schema is None:
                raise InputError(f"Flipping {listed(columns)} needs a datamodule with column names.")
            model = pl_module.model
            x = model.as_input(torch.zeros(1, model.inputs))
            unchanged_by(model, x, x.new_zeros(1, dtype=torch.long), columns)
        folder = self._folder(trainer)
        if self.save and trainer.is_global_zero:
            report.require_free(folder, for_run=True)
        if schema := pl_module.schema:
            trial = Tally(schema.label, schema.grouping)
            trial.add([0], [0], [0])
            favourable = summarise(trial, favourable=self.favourable, reference=self.reference)["favourable"]
            if favourable != schema.label.favourable and any(
                one.criterion == "equal_opportunity" for one in pl_module.limits
            ):
                raise InputError(
                    "`favourable` decides what equal opportunity counts, so set it on the data, not the report."
                )

    def on_fit_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        pl_module.finish()
        data = tabular_data(trainer)
        loaders = held_out_loaders(data, pl_module.model) if data else [*filter(None, [validation_loader(trainer)])]
        self._add_loaders(trainer, pl_module, loaders)
        self._finish(trainer, pl_module, "cross-validation" if len(loaders) > 1 else "validation")

    def on_validation_batch_end(
        self, trainer: pl.Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if outputs and not dataloader_idx and not pl_module.is_fitting:
            self._own_audit(trainer, pl_module).add(pl_module.model, outputs["assessed"])

    on_test_batch_end = on_validation_batch_end

    def on_validation_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        if pl_module.is_fitting:
            return
        # The same rows as at the end of `fit`, if they are still those of the run.
        data = tabular_data(trainer)
        is_same = data is not None and data.pools_validation and pl_module.problem.split.is_that_of(data)
        training = held_out_loaders(data, pl_module.model)[:-1] if data and is_same else []
        self._add_loaders(trainer, pl_module, training)
        self._finish(trainer, pl_module, "cross-validation" if training else "validation")

    def on_test_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self._finish(trainer, pl_module, "test")

    def _folder(self, trainer: pl.Trainer) -> str:
        """Every rank must ask, because rank 0 broadcasts `log_dir`."""
        return files.join(self.folder or trainer.log_dir or trainer.default_root_dir)

    def _flips(self, module: RobustModule) -> list[Flips]:
        for name, values in (self.flips or {}).items():
            if isinstance(values, str) or len(values) < 2:
                raise InputError(f"Flipping column {name!r} needs a list of two or more values, not {values!r}.")
        by_default = (module.region and module.region.between) or {}
        flips: list[Flips] = [
            {name: values} for name, values in (by_default if self.flips is None else self.flips).items()
        ]
        return flips + [dict.fromkeys(self.any_value or ())] * bool(self.any_value)

    def _own_audit(self, trainer: pl.Trainer, module: RobustModule) -> ModelAudit:
        if self._audit is None:
            data = tabular_data(trainer)
            self._audit = ModelAudit(module.problem.scope, self._flips(module), binned=bool(data and data.streamed))
        return self._audit

    @torch.no_grad()
    def _add_loaders(self, trainer: pl.Trainer, module: RobustModule, loaders: list[Any]) -> None:
        model, problem = module.model, module.problem
        for given in own_batches(trainer, loaders):
            batch = problem.checked(replace(given.to(module.device), x=model.as_input(given.x)), model.network)
            assessed = assess(model, batch, problem.threat, module.attack_radius)
            loss = module.row_loss(assessed.decisions.network_logits, batch.y)
            self._own_audit(trainer, module).add(model, assessed, loss, loss_weights(batch, problem.balance))

    def _finish(self, trainer: pl.Trainer, module: RobustModule, split: str) -> None:
        audits, self._audit = [own for own in from_all_ranks(trainer, self._audit) if own], None
        folder = self._folder(trainer)
        if not trainer.is_global_zero:
            return
        if not audits:
            trainer.print(f"There are no {split} rows to report on. The run is in {folder}")
            return
        audit = reduce(ModelAudit.merge, audits)
        saves = self.save and not trainer.fast_dev_run  # type: ignore[attr-defined]
        self.record = record = self._record(audit, module, split)
        record["run"] = _run_facts(trainer, module) | {"split": split, "folder": folder if saves else None}
        if saves:
            sample = audit.sample
            report.write_report(
                record, folder, boundary_of(module.model, audit.scope, sample.x, sample.y, sample.group)
            )
            if record.get("frontier"):
                files.write_text(files.join(folder, "frontier.csv"), frontier_csv(record["frontier"]))
        if self.verbose:
            report.print_summary(record)
        kept = audit.totals.figures(module.limits) if module.is_fitting else {}
        for logger in trainer.loggers:
            if kept:
                logger.log_metrics(
                    loggable(trainer, {f"kept/{name}": kept[name] for name in kept}), trainer.global_step
                )
            if isinstance(logger, pl.loggers.WandbLogger):
                log_to_wandb(logger.experiment, record, files.join(folder, "report.html") if saves else None)

    def _record(self, audit: ModelAudit, module: RobustModule, split: str) -> dict[str, Any]:
        model, tuner, is_tuned_on = module.model, module.tuner, split != "test"
        record = audit.record(
            *(model, module.problem.threat, module.attack_radius, module.limits, tuner.utility),
            favourable=self.favourable,
            reference=self.reference,
            chosen=is_tuned_on,
            nearest_limit=tuner.nearest_limit if is_tuned_on else None,
        )
        if tuner.fitter:
            record["frontier"] = plain(frontier(tuner.fitter, held_out_logits(model, tuner.fitter.rows)))
            if "reliance" in record:
                record["reliance"]["group_auc"] = plain(group_auc(tuner.fitter))
        return record | {"history": plain(module.history)}


def _run_facts(trainer: pl.Trainer, module: RobustModule) -> dict[str, Any]:
    data, model = getattr(trainer, "datamodule", None), module.model
    arguments = getattr(data, "arguments", {})
    file = (trainer.testing and arguments.get("test_path")) or arguments.get("path")
    is_attacked = module.adversary is not None and module.problem.threat.basis is not None
    return {
        "data": type(data).__name__ if data else "DataLoader",
        "file": Path(file).name if isinstance(file, str) else None,
        "inputs": model.schema and [column.name for column in model.schema.features],
        "seed": getattr(data, "seed", None),
        "network": type(module.problem.architecture or module.network).__name__,
        "adversary": type(module.adversary).__name__ if is_attacked else None,
        "radius": module.radius,
        "kept_epoch": module.kept_epoch,
        "thresholds": _threshold_kind(model.rule),
        "rule": model.rule.description or None,
    }


def _threshold_kind(rule: Rule) -> str:
    if rule.needs_groups or rule.proxies:
        return "per_group" if rule.needs_groups else "corrected"
    return "shared" if any(rule.offsets) else "fixed"


def log_to_wandb(run: Any, record: dict[str, Any], page: str | None) -> None:
    import wandb

    columns = ["rows", "accuracy", "selection_rate", "true_positive_rate", "false_positive_rate"]
    rows: list[Any] = [[name, *map(figures.get, columns)] for name, figures in record["groups"].items()]
    media: dict[str, Any] = {"groups": wandb.Table(columns=["group", *columns], data=rows)}
    if page is not None:
        media["report"] = wandb.Html(files.read_bytes(page).decode(), inject=False)
    run.log(media)
    run.summary["verdict"] = record["verdict"]["status"]
