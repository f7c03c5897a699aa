"""Finding the rule with the highest utility whose limits hold on new rows.

The rule is linear in a few features. Decisions are smoothed so that they have a gradient, and the limits enter by the
method of multipliers (Hestenes, 1969). Between rounds, the aims are corrected on the hard decisions.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import softmax

from lightning_fair.constraints import GapConstraint, Scope
from lightning_fair.decisions.aims import Aim, Floors, LimitAim
from lightning_fair.metrics.count_table import CountTable
from lightning_fair.metrics.counts import collapsed

#: The width over which a decision is smoothed, as a share of the logits' spread, on a thousand rows. On fewer, or
#: with a small group among them, it is wider, or the search would catch on single rows.
SMOOTHING = 0.1
#: A slight cost of moving the logits. Without it the search can sharpen its decisions by drowning out the network.
RESTRAINT = 1e-4
ROUNDS, LEAST_ROUNDS = 6, 2
STEPS_PER_ROUND = 40


class ScoredRows(NamedTuple):
    """Rows that neither the network nor the proxies were fitted on."""

    #: `[N, outputs]`, less what is best to take off with no limit.
    logits: NDArray
    #: `[N, J]`: what the rule may lean on besides a constant.
    features: NDArray
    #: `[N, C]`: what each decision is worth.
    gains: NDArray
    y: NDArray
    group: NDArray
    weight: NDArray
    level: NDArray
    repeats: NDArray | None


class Solution(NamedTuple):
    #: `[1 + J, outputs]`: what is taken off the logits, as a constant and then per unit of each feature.
    weights: NDArray
    counts: CountTable
    #: Whether every limit holds with the confidence that was asked for, and whether the measured gaps are within them.
    is_sure: bool
    is_within: bool
    #: If they are not, the decisions that came nearest to the limits at any useful price.
    nearest: CountTable | None = None


class RuleSearch:
    """Set up once for some rows. Each set of limits then takes a few hundredths of a second."""

    def __init__(self, rows: ScoredRows, scope: Scope, approval_rate: float | None, fewest_rows: int) -> None:
        self._rows, self._scope, self._approval_rate = rows, scope, approval_rate
        count, self._outputs = rows.logits.shape
        spread = float(rows.logits.std()) or 1.0
        self._width = SMOOTHING * spread * (1000 / np.sqrt(count * max(fewest_rows, 50))) ** (1 / 3)
        # In these coordinates every direction moves the logits about equally.
        centre = rows.features.mean(0, dtype=np.float64)
        centred = rows.features - centre
        variances, axes = np.linalg.eigh(centred.T @ centred / count)
        whiten = axes / np.sqrt(variances + 1e-3 * variances.max(initial=0) + 1e-8)
        self._to_weights = spread * np.block(
            [[np.ones((1, 1)), -centre[None] @ whiten], [np.zeros((len(axes), 1)), whiten]]
        )
        self._features = np.column_stack([np.ones(count), rows.features])
        self._moves = np.asfortranarray(self._features @ self._to_weights / self._width, dtype=np.float32)
        self._logits = (rows.logits / self._width).astype(np.float32)

        share = rows.weight / rows.weight.sum()
        counts = scope.new_counts()
        self._shape = counts.shape
        cells = counts.cells(0, rows.y, rows.group, rows.level) // counts.shape[-1]
        self._sum_cells = sparse.csr_array(
            (share.astype(np.float32), (cells, np.arange(count))), (np.prod(counts.shape[:-1]), count)
        )
        self._spread_cells = self._sum_cells.T.tocsr()
        self._mass = self._sum_cells.sum(1)[:, None]
        self._gains = self._contrast(rows.gains * share[:, None] / (share @ rows.gains.max(1))).astype(np.float32)
        self.free = self._counts(np.zeros((len(self._to_weights), self._outputs)))

    def solve(self, constraints: Sequence[GapConstraint], always: bool = False) -> Solution:
        """With limits that already hold, the logits are left alone, unless `always`."""
        careful = self._solve(constraints, always)
        if careful.is_within or all(one.confidence == 0.5 for one in constraints):
            return careful
        # The limit itself is worth a higher price than a margin, and reaching for one rate's can leave another over.
        bare = self._solve([replace(one, confidence=0.5) for one in constraints], always)
        return bare if bare.is_within else careful._replace(nearest=bare.counts)

    def _solve(self, constraints: Sequence[GapConstraint], always: bool) -> Solution:
        aims = [LimitAim(self._scope.compare(one.as_limit()), one.confidence) for one in constraints]
        point, counts = np.zeros((len(self._to_weights), self._outputs)), self.free
        free = self._judged(point, counts, aims)
        # Steering can leave a network with one answer at its own cut-off, though it still ranks rows.
        best = self._count(self._rows.gains.argmax(1)) if collapsed(counts.table) else counts
        is_stuck = self._approval_rate is None and collapsed(counts.table) and not collapsed(best.table)
        if free.is_sure and not (always or is_stuck):
            return free
        found = [free] if free.is_within and not (is_stuck or always) else []
        if is_stuck:
            # Far from every row, the smooth decisions would have no slope to follow.
            point[0] = self._rows.logits.mean(0) / self._to_weights[0, 0]
            counts = self._counts(point)
        start = self._judged(point, counts, aims)
        floors = Floors(best if is_stuck else self.free, self._scope, self._approval_rate)
        every: list[Aim] = [*aims, floors]
        # Starting from the last round's curvature saves most of a later round's steps.
        curvature = np.eye(point.size)
        for done in range(1, ROUNDS + 1):
            table = self._table(self._soft(point))
            for aim in every:
                aim.take_aim(counts, table)
            options = {"maxiter": STEPS_PER_ROUND, "gtol": 3e-4, "hess_inv0": curvature}
            step = minimize(self._loss_and_slope, point.ravel(), (every,), "BFGS", jac=True, options=options)
            point, curvature = step.x.reshape(point.shape), _positive(step.hess_inv)
            counts, table = self._counts(point), self._table(self._soft(point))
            for aim in every:
                aim.raise_prices(table)
            latest = self._judged(point, counts, aims)
            if floors.hold(counts):
                found.append(latest)
                if all(
                    aim.is_settled(counts) or (done >= LEAST_ROUNDS and aim.leaves_only_noise(counts)) for aim in aims
                ):
                    break
        return max(
            reversed(found or [start if collapsed(counts.table) else latest]),
            key=lambda one: (one.is_sure, one.is_within),
        )

    def _judged(self, point: NDArray, counts: CountTable, aims: Sequence[LimitAim]) -> Solution:
        is_sure, is_within = all(aim.is_sure(counts) for aim in aims), all(aim.is_within(counts) for aim in aims)
        return Solution(self._to_weights @ point, counts, is_sure, is_within)

    def decisions(self, weights: NDArray) -> NDArray:
        return decisions_of(self._rows.logits - self._features @ weights)

    def _counts(self, point: NDArray) -> CountTable:
        return self._count(self.decisions(self._to_weights @ point))

    def _count(self, decisions: NDArray) -> CountTable:
        rows = self._rows
        return self._scope.new_counts().add(decisions, rows.y, rows.group, rows.weight, rows.level, rows.repeats)

    def _contrast(self, by_class: NDArray) -> NDArray:
        """From a value for each class to one for each logit."""
        return np.diff(by_class, axis=1) if self._outputs == 1 else by_class

    def _soft(self, point: NDArray) -> NDArray:
        logits = self._logits - self._moves @ point.astype(np.float32)
        # NumPy's tanh is vectorised, and SciPy's sigmoid is not.
        return 0.5 + 0.5 * np.tanh(0.5 * logits) if self._outputs == 1 else softmax(logits, axis=1)

    def _table(self, soft: NDArray) -> NDArray:
        sums = (self._sum_cells @ soft).astype(np.float64)
        return (np.hstack([np.maximum(self._mass - sums, 0), sums]) if self._outputs == 1 else sums).reshape(
            self._shape
        )

    def _loss_and_slope(self, point: NDArray, aims: Sequence[Aim]) -> tuple[float, NDArray]:
        soft = self._soft(point.reshape(-1, self._outputs))
        table = self._table(soft)
        loss, costs = -float((soft * self._gains).sum(dtype=np.float64)), np.zeros(self._shape)
        for aim in aims:
            penalty, slopes = aim.penalty(table)
            loss, costs = loss + penalty, costs + slopes
        by_row = (
            self._spread_cells @ self._contrast(costs.reshape(-1, self._shape[-1])).astype(np.float32) - self._gains
        )
        by_row *= soft
        by_row -= soft * (by_row if self._outputs == 1 else by_row.sum(1, keepdims=True))
        return loss + RESTRAINT * point @ point, 2 * RESTRAINT * point - (self._moves.T @ by_row).ravel()


def decisions_of(logits: NDArray) -> NDArray:
    return logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(1)


def _positive(matrix: NDArray) -> NDArray:
    values, axes = np.linalg.eigh(np.nan_to_num(matrix))
    rebuilt = (axes * values.clip(1e-4, 1e2)) @ axes.T
    return (rebuilt + rebuilt.T) / 2
