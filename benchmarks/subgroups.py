"""The subgroup search beside AIF360's MDSS and sliceline, on a planted subgroup and on pure noise."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from aif360.detectors import bias_scan
from numpy.typing import NDArray
from sliceline import Slicefinder

from benchmarks.support.tables import Table, at_least, at_most, targets
from benchmarks.support.timing import timed
from lightning_fair.audit import find_subgroups

ROWS, ERROR, PLANTED_ERROR = 20_000, 0.15, 0.4
#: A search has found the subgroup if the two share at least this much of their union.
FOUND = 0.5

Search = Callable[[pd.DataFrame, NDArray], list[NDArray]]


def _case(seed: int, rows: int, planted_error: float) -> tuple[pd.DataFrame, NDArray, NDArray]:
    """Twelve columns of categories, as the peers take no numbers. Three conditions pick out 2.8% of the rows."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"c{index}": rng.integers(3 + index % 4, size=rows) for index in range(12)})
    inside = ((frame["c0"] == 1) & (frame["c4"] == 0) & (frame["c1"] == 2)).to_numpy()
    return frame, rng.random(rows) < np.where(inside, planted_error, ERROR), inside


def _ours(frame: pd.DataFrame, wrong: NDArray) -> list[NDArray]:
    names = [each["name"].replace(" = ", " == ") for each in find_subgroups(frame, wrong)["found"]]
    return [frame.eval(name).to_numpy() for name in names]


def _mdss(frame: pd.DataFrame, wrong: NDArray, restarts: int) -> list[NDArray]:
    # With its default penalty, of almost 0, it adds conditions that fit only noise.
    found, _ = bias_scan(frame, pd.Series(wrong.astype(int)), overpredicted=False, num_iters=restarts, penalty=3)
    return [np.all([frame[name].isin(values) for name, values in found.items()], axis=0)] if found else []


def _sliceline(frame: pd.DataFrame, wrong: NDArray) -> list[NDArray]:
    # With its default alpha, of 0.6, it passes over any subgroup this small. `min_sup` is as high as it can be.
    finder = Slicefinder(alpha=0.98, k=1, max_l=3, min_sup=0.025, verbose=False).fit(frame, wrong.astype(float))
    rules = [{name: v for name, v in zip(frame, row, strict=True) if v is not None} for row in finder.top_slices_]
    return [np.all([frame[name] == value for name, value in rule.items()], axis=0) for rule in rules]


def _trial(search: Search, rows: int, runs: int, noise_runs: int) -> tuple[float, float, float]:
    """The median seconds, the share of planted subgroups that are found, and the share of reports on noise."""
    search(*_case(0, 500, PLANTED_ERROR)[:2])
    seconds, found = [], []
    for frame, wrong, inside in (_case(seed, rows, PLANTED_ERROR) for seed in range(runs)):
        reported, time = timed(partial(search, frame, wrong))
        seconds.append(time)
        found.append(any((own & inside).sum() >= FOUND * (own | inside).sum() for own in reported))
    on_noise = [bool(search(*_case(seed, rows, ERROR)[:2])) for seed in range(noise_runs)]
    return float(np.median(seconds)), float(np.mean(found)), float(np.mean(on_noise))


def run(quick: bool) -> Iterator[Table]:
    rows, runs, noise_runs, peer_runs = (1_000, 1, 1, 1) if quick else (ROWS, 100, 400, 3)
    peers: dict[str, Search] = {
        "sliceline, with numba": _sliceline,
        "MDSS, 1 start": partial(_mdss, restarts=1),
        "MDSS, 10 starts (its default)": partial(_mdss, restarts=2 if quick else 10),
    }
    seconds, found, noise = ours = _trial(_ours, rows, runs, noise_runs)
    theirs = {name: _trial(search, rows, peer_runs, peer_runs) for name, search in peers.items()}
    yield Table(
        f"A planted 2.8% of {rows:,} rows, wrong {PLANTED_ERROR:.0%} of the time against {ERROR:.0%}",
        ["Search", "Seconds", "Found", "Reports on noise"],
        [
            [name, own[0], f"{own[1]:.0%}", f"{own[2]:.1%}"]
            for name, own in ({"`find_subgroups`": ours} | theirs).items()
        ],
        f"Ours has {runs} planted runs and {noise_runs} on noise. The peers are slow, and have {peer_runs} of each. "
        "They run no test of what they find.",
    )
    yield targets(
        [
            at_least("Speed over the fastest peer", min(own[0] for own in theirs.values()) / seconds, 2),
            at_least("Share of planted subgroups found", found, 0.9, unit=""),
            at_most("Share of runs on noise with a report", noise, 0.05, unit=""),
        ]
    )
