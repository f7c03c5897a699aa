"""The subgroups that a model serves worst, proposed on half of the rows and confirmed on the other half.

The score is Kulldorff's (1997) likelihood ratio, "A spatial scan statistic", which Zhang and Neill (2016) apply to
classifiers in "Identifying significant predictive bias in classifiers". The search is a beam over sets of rows held
as bits. It only proposes, so the share of false reports does not depend on how widely it looks.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lightning_fair.audit.conditions import Column, read_column
from lightning_fair.audit.rates import Rates
from lightning_fair.audit.stored import plain
from lightning_fair.metrics.checks import checked_amounts
from lightning_fair.metrics.intervals import TAIL

MOST_CONDITIONS = 3
MOST_SUBGROUPS = 5
#: A subgroup has at least this many rows in each half, and this share of them.
FEWEST_ROWS, SMALLEST_SHARE = 20, 0.005
#: Each half is sampled down to this many rows.
MOST_ROWS = 50_000
#: Beyond this share, size counts for less, so that a small, badly served subgroup wins over a large, mediocre one.
_LARGE_SHARE = 0.05
#: The subgroups that are grown by one more condition.
_BEAM = 24
#: In a wide table, only this many conditions join the beam: those that score best by themselves.
_MOST_JOINED = 1_000
#: The most 64-bit words that are held at once, which keeps the counting in the processor's cache.
_BLOCK = 100_000


def _bits(masks: NDArray, wrong_rows: int) -> NDArray:
    """`[sets, words]` from `[sets, rows]`. The wrong rows come first, and fill words of their own."""
    parts = [np.packbits(part, axis=1) for part in np.split(masks, [wrong_rows], axis=1)]
    padding = [np.zeros((len(masks), -part.shape[1] % 8), np.uint8) for part in parts]
    return np.ascontiguousarray(np.hstack([parts[0], padding[0], parts[1], padding[1]])).view(np.uint64)


class _Search:
    """Proposes subgroups one after another, each among the rows that the earlier ones leave."""

    def __init__(self, columns: list[Column], rows: NDArray, wrong: NDArray) -> None:
        errors = int(wrong[rows].sum())
        rows = rows[np.argsort(~wrong[rows], kind="stable")]
        self._fewest, self._wrong_words = max(FEWEST_ROWS, SMALLEST_SHARE * len(rows)), -(-errors // 64)
        self._left = _bits(np.ones((1, len(rows)), dtype=bool), errors)
        self._sets = np.vstack([_bits(column.holds.take(column.codes[rows], axis=1), errors) for column in columns])
        #: Each set's column and the index of its condition there.
        self.places = [(column, index) for column in columns for index in range(len(column.conditions))]
        # Cuts of a column in one direction are much alike, so the beam keeps only the best of such a family.
        conditions = [column.conditions[index] for column, index in self.places]
        kinds = pd.Series([each[:2] if each.relation in ("<", ">=", "!=") else each for each in conditions])
        self._families = pd.factorize(kinds)[0]
        #: What a condition must add to the score: about what the best of so many adds by chance.
        self._price = np.log(len(self._sets))
        counts = np.arange(len(rows) + 1)
        self._x_log_x = counts * np.log(np.maximum(counts, 1))
        self._discounts = np.minimum(1, _LARGE_SHARE * len(rows) / np.maximum(counts, 1)) ** 0.6
        self._error_rate, self._proposals = errors / len(rows), 0

    def _counts(self, first: NDArray, second: NDArray) -> tuple[NDArray, NDArray]:
        """`[first, second]`: the rows that two sets share, and the wrong ones among them."""
        rows, wrong = np.empty((2, len(first), len(second)), dtype=np.intp)
        step = max(1, _BLOCK // second.shape[1])
        for start in range(0, len(second), step):
            # With the words down the first axis, the sums run along whole rows.
            block, place = np.ascontiguousarray(second[start : start + step].T), slice(start, start + step)
            for index, own in enumerate(first):
                used = np.flatnonzero(own)
                shared = np.bitwise_count(block[used] & own[used, None])
                rows[index, place] = shared.sum(0, dtype=np.uint16)
                wrong[index, place] = shared[: used.searchsorted(self._wrong_words)].sum(0, dtype=np.uint16)
        return rows, wrong

    def _scores(self, chosen: list[tuple[int, ...]], added: NDArray) -> NDArray:
        """`[chosen, added]`: the log likelihood ratio of each subgroup with one more condition."""
        sets = np.array([np.bitwise_and.reduce([self._left[0], *self._sets[list(each)]]) for each in chosen])
        (all_rows, all_wrong), (rows, wrong) = self._counts(self._left, self._left), self._counts(sets, added)

        def fit(rows: NDArray, wrong: NDArray) -> NDArray:
            return self._x_log_x[wrong] + self._x_log_x[rows - wrong] - self._x_log_x[rows]

        gains = fit(rows, wrong) + fit(all_rows - rows, all_wrong - wrong) - fit(all_rows, all_wrong)
        sized = (rows >= self._fewest) & (all_rows - rows >= self._fewest)
        return np.where(sized & (wrong > self._error_rate * rows), gains * self._discounts[rows], 0)

    def _grown(self, beam: list[tuple[int, ...]], ids: NDArray, scores: NDArray) -> dict[tuple[int, ...], float]:
        best: dict[frozenset[int], tuple[tuple[int, ...], float]] = {}
        for place in np.argsort(-scores, axis=None)[: 40 * _BEAM].tolist():
            subgroup = (*beam[place // len(ids)], int(ids[place % len(ids)]))
            if len(families := frozenset(self._families[list(subgroup)].tolist())) == len(subgroup):
                best.setdefault(families, (subgroup, scores.flat[place]))
            if len(best) == _BEAM:
                break
        return dict(best.values())

    def _refined(self, subgroup: tuple[int, ...], score: float) -> tuple[tuple[int, ...], float]:
        """Swap one condition at a time for the best there is, until none is better."""
        while True:
            rests = [subgroup[:index] + subgroup[index + 1 :] for index in range(len(subgroup))]
            scores = self._scores(rests, self._sets)
            if scores.max() <= score:
                return subgroup, score
            rest, added = np.unravel_index(scores.argmax(), scores.shape)
            subgroup, score = (*rests[rest], int(added)), scores.max()

    def propose(self) -> tuple[int, ...] | None:
        """The indices into `places` of the next subgroup's conditions."""
        singles = self._scores([()], self._sets)
        ids = np.argsort(-singles[0])[:_MOST_JOINED]
        beam, joined, best = self._grown([()], ids, singles[:, ids]), self._sets[ids], []
        while beam:
            best.append(self._refined(*next(iter(beam.items()))))
            grows = len(best) < MOST_CONDITIONS
            beam = self._grown(list(beam), ids, self._scores(list(beam), joined)) if grows else {}
        subgroup, score = max(best, key=lambda each: each[1] - self._price * len(each[0]), default=((), 0))
        # The first is always worth a test. Each further one makes all tests stricter, so it must earn its place.
        if score <= (self._price * len(subgroup) if self._proposals else 0):
            return None
        self._proposals += 1
        self._left = self._left & ~np.bitwise_and.reduce(self._sets[list(subgroup)])
        return tuple(sorted(subgroup))


def _halves(weights: NDArray, people: NDArray, seed: int) -> tuple[NDArray, NDArray]:
    """The rows to search, drawn in proportion to their weights, and other people's rows to confirm on."""
    rng = np.random.default_rng(seed)
    searched = rng.permutation(people.max(initial=0) + 1)[people] % 2 == 0
    first, second = (np.flatnonzero(half & (weights > 0)) for half in (searched, ~searched))
    if len(first):
        # More draws than the effective number of rows would make noise look like evidence.
        reach = weights[first].cumsum()
        count = min(round(reach[-1] ** 2 / (weights[first] ** 2).sum()), MOST_ROWS)
        first = first[reach.searchsorted((np.arange(count) + rng.random(count)) / count * reach[-1])]
    return first, second if len(second) <= MOST_ROWS else rng.choice(second, MOST_ROWS, replace=False)


def _error_rates(inside: NDArray, others: NDArray, wrong: NDArray, sums: NDArray) -> Rates:
    sides = np.array([inside, others]).T
    return Rates.of(sums @ (sides & wrong[:, None]), sums @ sides)


def _first_is_higher(rates: Rates, tail: float) -> bool:
    """By Newcombe's lower limit on the difference."""
    (own, rest), (low, high) = rates.values, rates.interval(tail)
    return rates.given.min() >= FEWEST_ROWS and own - rest > np.hypot(own - low[0], high[1] - rest)


def find_subgroups(
    frame: pd.DataFrame,
    wrong: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    people: ArrayLike | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Find subgroups, of up to three conditions on any columns, whose decisions are wrong more often than others'.

    Where errors owe nothing to the columns, the chance that any is reported is at most 2.5%.

    Args:
        frame: The columns to search, and no others: leave out the label, the decision and the score.
        wrong: `[N]`, whether each row's decision is wrong.
        weights: `[N]`, how much each row counts for.
        people: `[N]`, whose row each is, if a person can have several.
        seed: Decides which rows are searched and which confirm.

    Returns:
        The `subgroups` entry of `audit.json`. Its `found` is sorted by error rate, with the worst first.

    Example:
        >>> frame = pd.DataFrame({"age": list(range(20, 70)) * 60, "job": ["cook", "pilot", "nurse"] * 1000})
        >>> find_subgroups(frame, (frame.job == "cook") & (frame.age >= 60))["found"][0]["name"]
        'age >= 60 and job = cook'
    """
    errors = checked_amounts("wrong", wrong, len(frame), 0) > 0
    weight = np.ones(len(frame)) if weights is None else checked_amounts("weights", weights, len(frame), 0)
    person = np.arange(len(frame)) if people is None else pd.factorize(np.asarray(people), use_na_sentinel=False)[0]
    searched, confirming = _halves(weight, person, seed)
    entry: dict[str, Any] = {"columns": frame.shape[1], "searched": len(searched), "confirming": len(confirming)}
    if not frame.shape[1] or min(len(searched), len(confirming)) < 2 * FEWEST_ROWS:
        return entry | {"found": []}
    if len(frame) > 2 * MOST_ROWS:
        kept, positions = np.unique(np.r_[searched, confirming], return_inverse=True)
        frame, errors, weight, person = frame.iloc[kept], errors[kept], weight[kept], person[kept]
        searched, confirming = np.split(positions, [len(searched)])

    columns = [read_column(str(name), series, 2 * FEWEST_ROWS) for name, series in frame.items()]
    search = _Search(columns, searched, errors)
    proposed: list[list[tuple[Column, int]]] = []
    while len(proposed) < MOST_SUBGROUPS and (subgroup := search.propose()):
        proposed.append([search.places[index] for index in subgroup])

    weight, person = weight[confirming], person[confirming]
    sums, found = np.array([np.ones(len(weight)), weight, weight**2 * np.bincount(person)[person]]), []
    errors, new = errors[confirming], np.ones(len(confirming), dtype=bool)
    for places in proposed:
        inside = np.logical_and.reduce([column.rows(index, confirming) for column, index in places])
        # It must also stand without the rows of those before it, or it would only be their echo.
        whole, rest = (_error_rates(inside & rows, ~inside & rows, errors, sums) for rows in (True, new))
        if all(_first_is_higher(rates, TAIL / len(proposed)) for rates in (whole, rest)):
            conditions, (low, high) = [column.conditions[index] for column, index in places], whole.interval()
            found.append(
                {"name": " and ".join(map(str, conditions)), "conditions": [each._asdict() for each in conditions]}
                | {"share": weight @ inside / weight.sum(), "rows": whole.given[0], "error": whole.values[0]}
                | {"low": low[0], "high": high[0], "others": whole.values[1]}
            )
            new &= ~inside
    return entry | {"found": plain(sorted(found, key=lambda each: -each["error"]))}
