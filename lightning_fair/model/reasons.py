"""Why a decision was unfavourable: each column's Shapley (1953) value in the person's distance from a reference."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from lightning_fair.model.references import lead
from lightning_fair.model.stages import Stages
from lightning_fair.schema import NO_GROUP, normalise
from lightning_fair.schema.grouping import JOINER
from lightning_fair.schema.values import column_finder, spelling
from lightning_fair.tables.cells import factorize

#: Up to so many columns, every subset of them is tried.
EXACT_COLUMNS = 5
#: A smaller effect on the logit is rounding, and no reason.
_LEAST_EFFECT = 1e-4
#: The numbers that are held at a time, so that they stay in the cache.
_CHUNK_NUMBERS = 2**21


class Reasons:
    """Explains decisions against one class, the rule's correction included.

    Args:
        stages: The model.
        reference: The inputs of whom people are compared with.
        class_id: The favourable class.
    """

    @torch.no_grad()
    def __init__(self, stages: Stages, reference: Tensor, class_id: int) -> None:
        self.stages, self.class_id = stages, class_id
        self._reference = stages.terms_of(reference)
        self._inputs = [column.name for column in stages.schema.features]
        #: The columns of each factor. A threshold per group is one more, unless its one column is an input too.
        self.factors: list[Sequence[str]] = [[name] for name in self._inputs]
        sensitive = stages.schema.grouping.columns
        known = [[normalise(name)] for name in self._inputs]
        wanted = [*map(normalise, sensitive)]
        self._group_factor = known.index(wanted) if wanted in known else len(known)
        if stages.rest.rule.needs_groups and wanted not in known:
            self.factors.append(sensitive)

    @torch.no_grad()
    def effects(self, codes: NDArray[np.float32], groups: NDArray[np.int64]) -> NDArray[np.float32]:
        """`[rows, factors]`: how far each moves the favourable class's lead, in logits, from that of the reference."""
        effects, (columns, width) = np.zeros((len(codes), len(self.factors)), np.float32), self._reference.shape
        is_exact = columns <= EXACT_COLUMNS
        rows = max(_CHUNK_NUMBERS // (width * (2**columns if is_exact else 2 * columns)), 1)
        for start in range(0, len(codes), rows):
            steps = self.stages.terms(codes[start : start + rows]).sub_(self._reference[:, None])
            found = self._over_all_subsets(steps) if is_exact else self._first_and_last(steps)
            effects[start : start + rows, :columns] = found.T.float().cpu().numpy()
        if offsets := self.stages.rest.rule.group_offsets:
            own = np.where(groups == NO_GROUP, 0, np.take(offsets, groups))
            effects[:, self._group_factor] += (np.mean(offsets) - own) * (2 * self.class_id - 1)
        return effects

    def _leads(self, sums: Tensor) -> Tensor:
        return lead(self.stages.rest, sums.flatten(0, 1), self.class_id).view(sums.shape[:2])

    def _over_all_subsets(self, steps: Tensor) -> Tensor:
        count = len(steps)
        members = torch.arange(2**count)[:, None] >> torch.arange(count) & 1
        leads = self._leads(torch.tensordot(members.to(steps), steps, 1).add_(self._reference.sum(0)))
        # A subset counts for its members and against the others, by the share of orders in which it just precedes them.
        shares = torch.tensor([1 / (count * math.comb(count - 1, size)) for size in range(count)])
        weights = shares[members.sum(1, keepdim=True) - members] * (2 * members - 1)
        return weights.T.to(leads) @ leads

    def _first_and_last(self, steps: Tensor) -> Tensor:
        """The mean of a column's effect when it changes first and last: exact if columns interact at most in pairs."""
        count, origin = len(steps), self._reference.sum(0)
        sums = steps.new_empty(2, count + 1, *steps.shape[1:])
        sums[0, 0], sums[1, 0] = origin, steps.sum(0) + origin
        torch.add(origin, steps, out=sums[0, 1:])
        torch.sub(sums[1, 0], steps, out=sums[1, 1:])
        first, last = self._leads(sums.flatten(0, 1)).unflatten(0, (2, -1))
        return (first[1:] - first[0] + last[0] - last[1:]) / 2

    def worded(self, rows: pd.DataFrame, refused: NDArray[np.intp], effects: NDArray, count: int) -> list[pd.Index]:
        """For each of `count` places, every row's reason. `effects` are those of the `refused` rows."""
        order = np.argsort(effects, axis=1, kind="stable")[:, :count]
        harms = np.take_along_axis(effects, order, axis=1) < -_LEAST_EFFECT
        # A refusal always has a reason, even where the reference itself does not pass.
        harms[:, 0] = True
        order[~harms] = -1
        texts, found, find = [""], np.zeros((count, len(rows)), np.intp), column_finder(rows)
        for factor, names in enumerate(self.factors):
            people, places = np.nonzero(order == factor)
            codes, wordings = _wordings([find(name).iloc[refused[people]] for name in names], names)
            found[places, refused[people]] = codes + len(texts)
            texts += wordings
        worded = pd.Index(texts, dtype=str)
        return [worded.take(codes) for codes in found]


def _wordings(columns: Sequence[pd.Series], names: Sequence[str]) -> tuple[NDArray[np.intp], list[str]]:
    """The distinct texts, such as "age = 34", and each row's index among them."""
    parts = []
    for cells, name in zip(columns, names, strict=True):
        codes, distinct = factorize(cells)
        values = distinct
        if distinct.dtype.kind == "f":
            # Through text, as a float32 of 0.1 would otherwise show as 0.10000000149. The sum makes -0 into 0.
            values = distinct.to_numpy()
            values = (values.astype(str).astype(float) if values.itemsize < 8 else values) + 0.0
        texts = [f"{name} = {text}" if text else f"{name} is empty" for text in [*map(spelling, values.tolist()), ""]]
        parts.append((codes % len(texts), texts))
    if len(parts) == 1:
        return parts[0]
    each = zip(*(np.take(texts, codes).tolist() for codes, texts in parts), strict=True)
    return np.arange(len(columns[0])), [*map(JOINER.join, each)]
