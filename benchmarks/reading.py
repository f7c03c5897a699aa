"""Seconds to read a million mixed rows: `read_table` against pandas' C parser, told the file's layout."""

import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_fair.tables import read_table


def _people(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "hired": rng.choice(["yes", "no"], rows),
            "sex": rng.choice(["Female", "Male"], rows),
            "age": rng.integers(18, 80, rows),
            "income": rng.lognormal(10, 1, rows).round(2),
            "town": rng.choice([f"Town {number}" for number in range(200)], rows),
            "job": rng.choice(["clerk", "driver", "nurse", "teacher", "none"], rows),
            "hours": rng.integers(0, 60, rows),
            # Gaps in the last column are the slow case, as they could be rows that were cut short.
            "score": np.where(rng.random(rows) < 0.05, np.nan, rng.random(rows).round(4)),
        }
    )


def measure(rows: int = 1_000_000, repeats: int = 3) -> dict[str, float]:
    """The best of a few runs. The target for each `read_table` is at most twice its `pandas`."""
    people = _people(rows)
    with tempfile.TemporaryDirectory() as folder:
        clean, european = Path(folder, "clean.csv"), Path(folder, "european.csv")
        people.to_csv(clean, index=False)
        european.write_text("Applicants\n" + people.to_csv(index=False, sep=";", decimal=","), newline="")
        jobs: dict[str, Callable[[], object]] = {
            "pandas_clean": partial(pd.read_csv, clean, engine="c"),
            "read_table_clean": partial(read_table, clean, ["hired", "sex"]),
            "pandas_european": partial(pd.read_csv, european, engine="c", sep=";", decimal=",", skiprows=1),
            "read_table_european": partial(read_table, european, ["hired", "sex"]),
        }
        return {name: min(timeit.repeat(job, number=1, repeat=repeats)) for name, job in jobs.items()}


if __name__ == "__main__":
    for name, seconds in measure().items():
        print(f"{name:20} {seconds:.3f} s")
