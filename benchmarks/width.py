"""`fit` with its report as a table grows wider."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.processes import COMMAND, run_python
from benchmarks.support.tables import Table, at_most, targets
from benchmarks.support.timing import LINEAR_GROWTH, median_seconds
from lightning_fair.cli import main

EPOCHS = 3


def _write_table(path: Path, rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    is_woman, x = rng.random(rows) < 0.5, rng.normal(size=(rows, columns))
    x[:, 0] += is_woman
    hired = x[:, :5].sum(1) + rng.logistic(size=rows) > 0.5
    frame = pd.DataFrame(x.round(4)).add_prefix("x")
    frame.assign(sex=np.where(is_woman, "F", "M"), hired=hired.astype(int)).to_csv(path, index=False)


def _fit_here(arguments: list[str]) -> None:
    assert main(arguments) == 0


def run(quick: bool) -> Iterator[Table]:
    rows, widths = (300, (8, 16)) if quick else (3_000, (80, 800))
    with tempfile.TemporaryDirectory() as name:
        folder, jobs = Path(name), {}
        for columns in widths:
            _write_table(table := folder / f"{columns}.csv", rows, columns)
            data = ["--data=TabularDataModule", f"--data.path={table}", "--data.label=hired", "--data.sensitive=sex"]
            trainer = [f"--trainer.max_epochs={EPOCHS}", f"--trainer.default_root_dir={folder}"]
            arguments = ["fit", *data, *trainer, "--model.constraint.limit=0.05"]
            jobs[columns, "whole"] = partial(run_python, [*COMMAND, *arguments], folder)
            jobs[columns, "here"] = partial(_fit_here, arguments)
        seconds = median_seconds(jobs, 1 if quick else 3)
    yield Table(
        f"Seconds for {EPOCHS} epochs on {rows:,} rows, under a limit",
        ["Numeric columns", "The whole command", "Without start-up"],
        [[columns, seconds[columns, "whole"], seconds[columns, "here"]] for columns in widths],
    )
    whole, here = (seconds[widths[1], way] / seconds[widths[0], way] for way in ("whole", "here"))
    yield targets(
        [
            at_most("Time for ten times the columns", whole, 4),
            at_most("The same without start-up", here, LINEAR_GROWTH),
        ]
    )
