"""`predict` with the default model under a limit: start-up, a large file beside boosting, and the cost of reasons."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.peers import pipeline
from benchmarks.support import suite
from benchmarks.support.processes import COMMAND, run_python
from benchmarks.support.tables import Table, at_least, at_most, targets
from benchmarks.support.timing import LINEAR_GROWTH, median_seconds
from lightning_fair import Model, predict_file
from lightning_fair.constraints import GapConstraint

#: Each with its favourable class. The first has hundreds of categories, and the second 20 numeric columns.
TASKS = {suite.Task("acs_income", "sex"): 1, suite.Task("credit", "SEX"): 0}
COUNT_MODULES = (
    "import sys; from lightning_fair.cli import main; main(); "
    "print(sum(name.partition('.')[0] == 'lightning_fair' for name in sys.modules))"
)


def _prepare(task: suite.Task, folder: Path, sizes: list[int], quick: bool) -> None:
    given, new = suite.split(task, 0, quick)
    data = {"favourable": TASKS[task]}
    module = suite.fit(task, given, 0, quick, data=data, constraint=GapConstraint("independence", 0.02)).module
    module.trainer.save_checkpoint(folder / "model.ckpt")
    pipeline.pickle_pipeline(given.drop(columns=[task.label, task.sensitive]), given[task.label], folder / "model.pkl")
    for rows in sizes:
        new.sample(rows, replace=True, random_state=0).to_csv(folder / f"{rows}.csv", index=False)


def _options(rows: int) -> list[str]:
    return ["predict", "--ckpt_path=model.ckpt", f"--input={rows}.csv", "--output=scored.csv"]


def _measure(task: suite.Task, quick: bool) -> Iterator[Table]:
    few, explained, many = sizes = [100, 300, 900] if quick else [1_000, 100_000, 300_000]
    repeats = 1 if quick else 5
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _prepare(task, folder, [*sizes, many // 10], quick)
        commands = {
            '`python -c "import torch, pandas"`': ["-c", "import torch, pandas"],
            f"`predict`, {few:,} rows": [*COMMAND, *_options(few)],
            f"`predict`, {many:,} rows": [*COMMAND, *_options(many)],
            f"Pickled boosting, {many:,} rows": ["-c", pipeline.SCRIPT, "model.pkl", f"{many}.csv", "boosted.csv"],
        }
        seconds = median_seconds({job: partial(run_python, line, folder) for job, line in commands.items()}, repeats)
        loaded = run_python(["-c", COUNT_MODULES, *_options(few)], folder).output.split()[-1]

        model, frame = Model.load(folder / "model.ckpt"), pd.read_csv(folder / f"{explained}.csv")
        calls = {
            f"`Model.predict`, {explained:,} rows": partial(model.predict, frame),
            "The same with `reasons=4`": partial(model.predict, frame, reasons=4),
        } | {
            f"`predict_file`, {rows:,} rows": partial(predict_file, model, folder / f"{rows}.csv", folder / "out.csv")
            for rows in (many // 10, many)
        }
        seconds |= median_seconds(calls, repeats)
    refused = (model.predict(frame)["prediction"] != TASKS[task]).mean()
    note = (
        f"The first four are whole processes, from CSV to CSV. `predict` loads {loaded} of this package's files. "
        f"{refused:.0%} of the decisions are unfavourable."
    )
    yield Table(f"Scoring `{task.table}`", ["Job", "Seconds"], list(seconds.items()), note)
    imports, small, large, boosting, plain, reasons, tenth, whole = seconds.values()
    yield targets(
        [
            at_most(f"{few:,} rows, against the imports", small / imports, 1.35),
            at_least(f"{many:,} rows, speed against pickled boosting", boosting / large, 1),
            at_most("Reasons, against plain scoring", reasons / plain, 10),
            at_most("Time for ten times the rows", whole / tenth, LINEAR_GROWTH),
        ],
        title=f"Targets on `{task.table}`",
    )


def run(quick: bool) -> Iterator[Table]:
    for task in [*TASKS][: 1 if quick else None]:
        yield from _measure(task, quick)
