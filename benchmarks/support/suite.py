"""Seven real tables, each split into rows that a method is given and new rows that alone judge it."""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer, seed_everything

from benchmarks.support.timing import timed
from lightning_fair import RobustModule
from lightning_fair.config import parse_config
from lightning_fair.datamodules import TabularDataModule

LABELS = {
    "adult": "income",
    "acs_income": "high_income",
    "acs_coverage": "covered",
    "bank": "subscribed",
    "hmda": "high_priced",
    "credit": "default",
    "german": "good",
}
GIVEN_ROWS, NEW_ROWS = 15_000, 100_000


class Task(NamedTuple):
    table: str
    sensitive: str

    def __str__(self) -> str:
        return f"{self.table}/{self.sensitive}"

    @property
    def label(self) -> str:
        return LABELS[self.table]


LIMIT_TASKS = (
    Task("adult", "sex"),
    Task("acs_income", "sex"),
    Task("acs_income", "race"),
    Task("acs_coverage", "race"),
    Task("bank", "age_group"),
)
EVERY_TABLE = (
    LIMIT_TASKS[0],
    *LIMIT_TASKS[2:],
    Task("hmda", "race"),
    Task("credit", "SEX"),
    Task("german", "age_group"),
)


def folder() -> Path:
    return Path(os.environ.get("LIGHTNING_FAIR_DATA", "."), "suite")


@cache
def _table(name: str) -> pd.DataFrame:
    return pd.read_parquet(folder() / f"{name}.parquet")


def split(task: Task, seed: int, quick: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The given rows and the new ones."""
    table = _table(task.table)
    table = table.iloc[np.random.RandomState(seed).permutation(len(table))].reset_index(drop=True)
    given, new = (2_000, 2_000) if quick else (GIVEN_ROWS, NEW_ROWS)
    given = min(given, len(table) // 2)
    return table[:given], table[given : given + new]


def gap(criterion: str, selected: Any, y: Any, group: Any) -> float:
    """From the definitions, with none of this package's code."""
    rows = pd.DataFrame({"selected": np.asarray(selected, float), "y": np.asarray(y), "group": np.asarray(group)})
    parts = [rows] if criterion == "independence" else [part for _, part in rows.groupby("y")]
    return max(float(np.ptp(part.groupby("group")["selected"].mean().to_numpy())) for part in parts)


class Fit(NamedTuple):
    module: RobustModule
    #: Of `Trainer.fit`, which includes reading the columns and fitting the rule.
    seconds: float


def fit(
    task: Task, given: pd.DataFrame, seed: int, quick: bool, callbacks: Any = (), data: Any = None, **settings: Any
) -> Fit:
    """With the command line's defaults."""
    seed_everything(seed, verbose=False)
    roles = {"label": task.label, "sensitive": task.sensitive}
    table = TabularDataModule(given, **roles | {"test_share": 0, "seed": seed, "verbose": False} | (data or {}))
    module = RobustModule(**settings)
    epochs = 1 if quick else parse_config([])["trainer"]["max_epochs"]
    silent = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    trainer = Trainer(max_epochs=epochs, accelerator="cpu", num_sanity_val_steps=0, callbacks=list(callbacks), **silent)
    return Fit(module, timed(lambda: trainer.fit(module, table))[1])


def best_at(points: Any, at: float) -> float:
    """The upper concave hull of `(gap, accuracy)` points: what mixing two of them at random would reach at a gap."""
    below, above = [[point for point in points if (point[0] <= at) == side] for side in (True, False)]
    mixed = [np.interp(at, (low[0], high[0]), (low[1], high[1])) for low in below for high in above]
    return float(max([*(accuracy for _, accuracy in below), *mixed]))
