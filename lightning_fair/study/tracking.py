"""Logging a study to Weights & Biases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_fair.audit.stored import plain
from lightning_fair.study.outcome import Outcome
from lightning_fair.study.plan import Trial


def log_run(options: Mapping[str, Any], folder: Path, trial: Trial, outcome: Outcome) -> None:
    run = _start(options, folder, job_type="run", name=trial.id, config=trial.settings | {"study": trial.labels})
    run.log({name: value for name, value in outcome["figures"].items() if value is not None})
    run.summary["error"] = outcome["error"]
    run.finish(exit_code=int(bool(outcome["error"])))


def log_report(options: Mapping[str, Any], folder: Path, results: pd.DataFrame) -> None:
    import wandb

    run = _start(options, folder, job_type="report", name="report")
    page = wandb.Html((folder / "report.html").read_text(encoding="utf-8"), inject=False)
    rows = plain(results.to_numpy(dtype=object))
    run.log({"report": page, "results": wandb.Table(list(results.columns), rows, allow_mixed_types=True)})
    run.finish()


def _start(options: Mapping[str, Any], folder: Path, **own: Any) -> Any:
    import wandb

    return wandb.init(**{"project": "lightning_fair", "group": folder.name, "dir": folder, **options, **own})
