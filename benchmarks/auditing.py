"""Gaps with intervals beside fairlearn, and the audit and the consistency score as tables grow."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from scipy.special import expit

from benchmarks.support.processes import COMMAND, run_python
from benchmarks.support.tables import Table, Target, at_least, at_most, holds, targets
from benchmarks.support.timing import LINEAR_GROWTH, median_seconds, timed
from lightning_fair.audit import audit
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.intervals import gap_intervals
from lightning_fair.metrics.neighbours import consistency

#: The size of Adult's test split.
INTERVAL_ROWS, GROUPS, RESAMPLES = 16_281, 10, 100
FEATURES = [f"x{index}" for index in range(5)]


def _people(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, len(FEATURES))).round(3), columns=FEATURES)
    groups = rng.integers(GROUPS, size=rows)
    scores = expit(table.sum(axis=1) + groups / GROUPS - 1).round(5)
    labels, predictions = (rng.random(rows) < scores).astype(int), (scores >= 0.5).astype(int)
    return table.assign(group=groups, score=scores, label=labels, prediction=predictions)


def _ours(table: pd.DataFrame) -> object:
    """All seven gaps, which is four more than fairlearn is asked for."""
    return gap_intervals(CountTable(GROUPS).add(table["prediction"], table["label"], table["group"]).table)


def _fairlearn(table: pd.DataFrame, resamples: int) -> object:
    return MetricFrame(
        metrics={rate.__name__: rate for rate in (selection_rate, true_positive_rate, false_positive_rate)},
        y_true=table["label"],
        y_pred=table["prediction"],
        sensitive_features=table["group"],
        n_boot=resamples,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    ).difference_ci()


def _intervals(quick: bool) -> Iterator[Table]:
    table, resamples = _people(INTERVAL_ROWS), 2 if quick else RESAMPLES
    _fairlearn(table.head(1000), 1)
    our = median_seconds({"ours": partial(_ours, table)}, 11)["ours"]
    _, their = timed(partial(_fairlearn, table, resamples))
    yield Table(
        f"Gaps with intervals on {len(table):,} rows and {GROUPS} groups",
        ["Method", "Seconds"],
        [
            ["`gap_intervals`, seven gaps", our],
            [f"fairlearn's `MetricFrame`, three gaps, {resamples} resamples", their],
        ],
        "fairlearn is timed once, after a small call to warm it up.",
    )
    yield targets([at_least("Speed over fairlearn", their / our, 500)])


def _without_lightning(name: str, arguments: list[str], folder: Path) -> Target:
    output = run_python(["-X", "importtime", *COMMAND, *arguments], folder).output
    modules = {line.rpartition("|")[2].strip() for line in output.splitlines() if line.startswith("import time:")}
    loaded = "pytorch_lightning" in modules
    return holds(f"{name} imports Lightning", "yes" if loaded else "no", "no", not loaded)


def _growth(folder: Path, quick: bool) -> Iterator[Table]:
    small, large = (1_000, 10_000) if quick else (100_000, 1_000_000)
    columns = {"label": "label", "prediction": "prediction", "sensitive": "group", "score": "score"}
    jobs = {}
    for rows in (small, large):
        table, path = _people(rows), folder / f"{rows}.csv"
        table.to_csv(path, index=False)
        jobs["`audit`", rows] = partial(audit, path, **columns)
        jobs["`consistency`", rows] = partial(consistency, table[FEATURES].to_numpy(), table["prediction"].to_numpy())
    seconds = median_seconds(jobs, 1 if quick else 3)
    figures = [(name, seconds[name, small], seconds[name, large]) for name in ("`audit`", "`consistency`")]
    yield Table("Seconds as the table grows", ["Function", f"{small:,} rows", f"{large:,} rows"], figures)
    options = [f"--{option}={column}" for option, column in columns.items()]
    yield targets(
        [
            *(
                at_most(f"{name}: time for ten times the rows", more / less, LINEAR_GROWTH)
                for name, less, more in figures
            ),
            _without_lightning("`--help`", ["--help"], folder),
            _without_lightning("`audit`", ["audit", f"{small}.csv", *options, "--out=report"], folder),
        ]
    )


def _many_groups(folder: Path, quick: bool) -> Iterator[Table]:
    rows, groups, classes = (2_000, 50, 5) if quick else (100_000, 1_000, 100)
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=rows)
    predictions = np.where(rng.random(rows) < 0.7, labels, rng.integers(classes, size=rows))
    table = pd.DataFrame({"group": rng.integers(groups, size=rows), "label": labels, "prediction": predictions})
    table.to_csv(folder / "many.csv", index=False)
    options = ["--label=label", "--prediction=prediction", "--sensitive=group", "--out=many"]
    finished = run_python([*COMMAND, "audit", "many.csv", *options], folder)
    page, record = ((folder / "many" / name).stat().st_size / 1e6 for name in ("report.html", "audit.json"))
    yield Table(
        f"`audit` on {rows:,} rows, {groups:,} groups and {classes} classes",
        ["Seconds", "Peak memory, MB", "`report.html`, MB", "`audit.json`, MB"],
        [[finished.seconds, finished.megabytes, page, record]],
    )
    yield targets([at_most("Size of the page", page, 5, unit=" MB")])


def run(quick: bool) -> Iterator[Table]:
    yield from _intervals(quick)
    with tempfile.TemporaryDirectory() as folder:
        yield from _growth(Path(folder), quick)
        yield from _many_groups(Path(folder), quick)
