"""`read_table` on mixed rows, beside pandas' C parser, which is told the file's layout."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.support.people import applicants
from benchmarks.support.tables import Table, at_most, targets
from benchmarks.support.timing import median_seconds
from lightning_fair.tables import read_table

CLEAN, EUROPEAN = "Clean CSV", "Title row, semicolons and decimal commas"


def run(quick: bool) -> Iterator[Table]:
    people = applicants(10_000 if quick else 1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        clean, european = Path(folder, "clean.csv"), Path(folder, "european.csv")
        people.to_csv(clean, index=False)
        european.write_text("Applicants\n" + people.to_csv(index=False, sep=";", decimal=","), newline="")
        jobs = {
            (CLEAN, "ours"): partial(read_table, clean, ["hired", "sex"]),
            (CLEAN, "pandas"): partial(pd.read_csv, clean, engine="c"),
            (EUROPEAN, "ours"): partial(read_table, european, ["hired", "sex"]),
            (EUROPEAN, "pandas"): partial(pd.read_csv, european, engine="c", sep=";", decimal=",", skiprows=1),
        }
        seconds = median_seconds(jobs, 1 if quick else 3)
    rows = [(file, seconds[file, "ours"], seconds[file, "pandas"]) for file in (CLEAN, EUROPEAN)]
    yield Table(f"Seconds to read {len(people):,} rows", ["File", "`read_table`", "pandas"], rows)
    yield targets(at_most(f"{file}: time over pandas'", our / their, 2) for file, our, their in rows)
