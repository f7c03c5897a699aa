"""Wall-clock timing of rivals in turn, so that a slow spell of the machine falls on all alike."""

import math
import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)
Result = TypeVar("Result")

#: A fast job is repeated for this long, so that a sample does not measure the caches that its rival left cold.
SAMPLE_SECONDS = 0.02
#: Ten times the rows may take this many times as long, and still count as linear growth.
LINEAR_GROWTH = 11


def timed(job: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    result = job()
    return result, time.perf_counter() - start


def median_seconds(jobs: Mapping[Name, Callable[[], object]], repeats: int) -> dict[Name, float]:
    """Seconds per call: the median of `repeats` rounds through all the jobs, after a round that warms them up.

    One repeat, as in a quick run, is one cold call.
    """
    if repeats == 1:
        return {name: timed(job)[1] for name, job in jobs.items()}
    calls = {}
    for name, job in jobs.items():
        warm_up = timed(job)[1]
        # A first call can be slow for reasons of its own, so a short job is sized by its second.
        calls[name] = math.ceil(SAMPLE_SECONDS / (timed(job)[1] if warm_up < 0.3 else warm_up))
    samples: dict[Name, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            for _ in range(calls[name]):
                job()
            samples[name].append((time.perf_counter() - start) / calls[name])
    return {name: statistics.median(seconds) for name, seconds in samples.items()}
