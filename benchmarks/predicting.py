"""`predict_file` from one CSV file into another as the table grows, start-up left out."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pytorch_lightning import Trainer

from benchmarks.support.people import applicants
from benchmarks.support.tables import Table, at_most, targets
from benchmarks.support.timing import LINEAR_GROWTH, median_seconds
from lightning_fair import RobustModule
from lightning_fair.datamodules import TabularDataModule
from lightning_fair.networks import EmbeddedMLP
from lightning_fair.prediction import predict_file


def run(quick: bool) -> Iterator[Table]:
    small, large = (1_000, 10_000) if quick else (100_000, 1_000_000)
    model = RobustModule(EmbeddedMLP(), adversary=None)
    data = TabularDataModule(applicants(10_000), "hired", "sex", verbose=False)
    Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(model, data)
    with tempfile.TemporaryDirectory() as folder:
        jobs = {}
        for rows in (small, large):
            table = Path(folder, f"{rows}.csv")
            applicants(rows).to_csv(table, index=False)
            jobs[rows] = partial(predict_file, model, table, Path(folder, "scored.csv"))
        seconds = median_seconds(jobs, 1 if quick else 3)
    yield Table("Scoring with `EmbeddedMLP`", ["Rows", "Seconds"], list(seconds.items()))
    yield targets([at_most("Time for ten times the rows", seconds[large] / seconds[small], LINEAR_GROWTH)])
