"""Seconds to score a CSV file of 100,000 and of a million rows into another, start-up left out."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer

from lightning_fair import RobustModule
from lightning_fair.datamodules import TabularDataModule
from lightning_fair.networks import EmbeddedMLP
from lightning_fair.prediction import predict_file


def _applicants(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "hired": rng.choice(["yes", "no"], rows),
            "sex": rng.choice(["Female", "Male"], rows),
            "age": rng.integers(18, 80, rows),
            "income": rng.lognormal(10, 1, rows).round(2),
            "town": rng.choice([f"Town {number}" for number in range(200)], rows),
            "job": rng.choice(["clerk", "driver", "nurse", "teacher"], rows),
            "test": np.where(rng.random(rows) < 0.05, np.nan, rng.random(rows).round(4)),
        }
    )


def measure(repeats: int = 2) -> dict[str, float]:
    """The best of a few runs. The target is linear growth: about ten times as long for ten times the rows."""
    model = RobustModule(EmbeddedMLP(), adversary=None)
    data = TabularDataModule(_applicants(10_000), "hired", "sex", verbose=False)
    Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(model, data)
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        table, output = Path(folder, "rows.csv"), Path(folder, "scored.csv")
        for rows in (100_000, 1_000_000):
            _applicants(rows).to_csv(table, index=False)
            job = partial(predict_file, model, table, output)
            seconds[f"predict_{rows}_rows"] = min(timeit.repeat(job, number=1, repeat=repeats))
    return seconds


if __name__ == "__main__":
    for name, seconds in measure().items():
        print(f"{name:24} {seconds:.3f} s")
