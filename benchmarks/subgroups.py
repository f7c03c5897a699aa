"""The subgroup search beside AIF360's MDSS and sliceline, on a planted subgroup and on pure noise."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from aif360.detectors import bias_scan
from numpy.typing import NDArray
from sliceline import Slicefinder

from benchmarks.support.tables import Table, at_least, at_most, targets
from benchmarks.support.timing import median_seconds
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
    # With its default alpha, of 0.6, it passes over any subgroup this small.
    finder = Slicefinder(alpha=0.98, k=1, max_l=3, min_sup=0.01, verbose=False).fit(frame, wrong.astype(float))
    rules = [{name: v for name, v in zip(frame, row, strict=True) if v is not None} for row in finder.top_slices_]
    return [np.all([frame[name] == value for name, value in rule.items()], axis=0) for rule in rules]


def _share_found(search: Search, rows: int, runs: int) -> float:
    def finds(frame: pd.DataFrame, wrong: NDArray, inside: NDArray) -> bool:
        return any((own & inside).sum() >= FOUND * (own | inside).sum() for own in search(frame, wrong))

    return float(np.mean([finds(*_case(seed, rows, PLANTED_ERROR)) for seed in range(runs)]))


def _share_reported_on_noise(search: Search, rows: int, runs: int) -> float:
    return float(np.mean([bool(search(*_case(seed, rows, ERROR)[:2])) for seed in range(runs)]))


def run(quick: bool) -> Iterator[Table]:
    rows, runs, noise_runs = (1_000, 1, 2) if quick else (ROWS, 10, 400)
    ours = "`find_subgroups`"
    searches: dict[str, Search] = {
        ours: _ours,
        "sliceline, with numba": _sliceline,
        "MDSS, 1 start": partial(_mdss, restarts=1),
        "MDSS, 10 starts (its default)": partial(_mdss, restarts=2 if quick else 10),
    }
    frame, wrong, _ = _case(0, rows, PLANTED_ERROR)
    seconds = median_seconds({name: partial(each, frame, wrong) for name, each in searches.items()}, 1 if quick else 5)
    found = {name: _share_found(search, rows, runs) for name, search in searches.items()}
    noise = {
        name: _share_reported_on_noise(s, rows, noise_runs if name == ours else runs) for name, s in searches.items()
    }
    yield Table(
        f"A planted 2.8% of {rows:,} rows, wrong {PLANTED_ERROR:.0%} of the time against {ERROR:.0%}",
        ["Search", "Seconds", "Found", "Reports on noise"],
        [[name, seconds[name], f"{found[name]:.0%}", f"{noise[name]:.1%}"] for name in searches],
        f"Shares of {runs} runs, and of {noise_runs} for ours on noise. The peers confirm nothing on other rows.",
    )
    fastest = min(time for name, time in seconds.items() if name != ours)
    yield targets(
        [
            at_least("Speed over the fastest peer", fastest / seconds[ours], 2),
            at_least("Share of planted subgroups found", found[ours], 0.9, unit=""),
            at_most("Share of runs on noise with a report", noise[ours], 0.05, unit=""),
        ]
    )
