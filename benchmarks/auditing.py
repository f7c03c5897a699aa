"""Seconds for gaps with intervals beside fairlearn, and for the audit and consistency as tables grow."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from scipy.special import expit

from lightning_fair.audit import audit
from lightning_fair.metrics.counts import count_table
from lightning_fair.metrics.intervals import gap_intervals
from lightning_fair.metrics.neighbours import consistency

#: The size of Adult's test split.
INTERVAL_ROWS, GROUPS, RESAMPLES = 16_281, 10, 100
SIZES = {"100k": 100_000, "1m": 1_000_000}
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
    return gap_intervals(count_table(table["prediction"], table["label"], table["group"], GROUPS))


def _fairlearn(table: pd.DataFrame) -> object:
    return MetricFrame(
        metrics={rate.__name__: rate for rate in (selection_rate, true_positive_rate, false_positive_rate)},
        y_true=table["label"],
        y_pred=table["prediction"],
        sensitive_features=table["group"],
        n_boot=RESAMPLES,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    ).difference_ci()


def measure() -> dict[str, float]:
    """Each time is the best of a few calls, which leaves out imports. fairlearn's slow call runs once."""
    table = _people(INTERVAL_ROWS)
    seconds = {
        "intervals": min(timeit.repeat(partial(_ours, table), number=1, repeat=10)),
        "intervals_fairlearn": timeit.timeit(partial(_fairlearn, table), number=1),
    }
    with tempfile.TemporaryDirectory() as folder:
        for size, rows in SIZES.items():
            table, path = _people(rows), Path(folder, f"{size}.csv")
            table.to_csv(path, index=False)
            jobs = {
                "audit": partial(audit, path, label="label", prediction="prediction", sensitive="group", score="score"),
                "consistency": partial(consistency, table[FEATURES].to_numpy(), table["prediction"].to_numpy()),
            }
            for name, job in jobs.items():
                seconds[f"{name}_{size}"] = min(timeit.repeat(job, number=1, repeat=2))
    return seconds


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name:22}{value:9.4f} s")
