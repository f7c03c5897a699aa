"""Time and peak memory of `fit`, `audit` and `predict` on a folder of Parquet files, each in a fresh process."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.people import AUDIT_OPTIONS, applicants, data_settings, with_decisions
from benchmarks.support.processes import COMMAND, Cost, checkpoint_in, run_python
from benchmarks.support.tables import Table, at_most, targets
from benchmarks.support.timing import LINEAR_GROWTH

FILES_IN_SMALL_TABLE = 4


def _costs(rows: int, file_rows: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "table").mkdir()
        for part in range(rows // file_rows):
            with_decisions(applicants(file_rows, part)).to_parquet(folder / "table" / f"part-{part:03}.parquet")
        data = json.dumps(data_settings("table"))
        fit = run_python([*COMMAND, "fit", f"--data={data}", "--trainer.max_epochs=1"], folder)
        predict = ["predict", f"--ckpt_path={checkpoint_in(folder)}", "--input=table", "--output=scored.parquet"]
        return {
            "`fit`": fit,
            "`audit`": run_python([*COMMAND, "audit", "table", *AUDIT_OPTIONS, "--out=audit"], folder),
            "`predict`": run_python([*COMMAND, *predict], folder),
        }


def run(quick: bool) -> Iterator[Table]:
    rows = 2_000 if quick else 1_000_000
    small, large = (_costs(size, rows // FILES_IN_SMALL_TABLE) for size in (rows, 10 * rows))
    yield Table(
        "One run of each, start-up included",
        ["Command", *(f"{size:,} rows, {unit}" for unit in ("s", "MB") for size in (rows, 10 * rows))],
        [
            [name, small[name].seconds, large[name].seconds, small[name].megabytes, large[name].megabytes]
            for name in small
        ],
        "`fit` is one epoch of the default model, with its validation and report.",
    )
    yield targets(
        target
        for name in small
        for target in (
            at_most(f"{name}: time for ten times the rows", large[name].seconds / small[name].seconds, LINEAR_GROWTH),
            at_most(f"{name}: peak memory for ten times the rows", large[name].megabytes / small[name].megabytes, 1.5),
        )
    )
