"""Gradient boosting: alone, and held to a limit by oxonfair, which infers the groups."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import oxonfair
import pandas as pd
from numpy.typing import NDArray
from oxonfair import group_metrics
from sklearn.ensemble import HistGradientBoostingClassifier

#: The share of the given rows that oxonfair's models are fitted on. Its rule is tuned on the rest.
FITTED_SHARE = 0.7
#: Boosting takes 255, and the rarer ones share a code.
MOST_CATEGORIES = 254


class Rows(NamedTuple):
    """Encoded as boosting likes them: a category is one code."""

    codes: NDArray
    y: NDArray
    group: NDArray
    categorical: list[bool]

    def part(self, rows: slice) -> "Rows":
        return Rows(self.codes[rows], self.y[rows], self.group[rows], self.categorical)


def encoded(given: pd.DataFrame, new: pd.DataFrame, label: str, group: str, unused: Sequence[str] = ()) -> list[Rows]:
    inputs = given.columns.drop([label, group, *unused])
    known = {
        name: given[name].value_counts().index[:MOST_CATEGORIES] for name in inputs if given[name].dtype.kind == "O"
    }
    groups = pd.Index(sorted(given[group].unique()))

    def codes(table: pd.DataFrame, name: str) -> NDArray:
        return known[name].get_indexer(table[name]) if name in known else table[name].to_numpy(float)

    return [
        Rows(
            np.column_stack([codes(table, name) for name in inputs]),
            table[label].to_numpy(),
            groups.get_indexer(table[group]),
            [name in known for name in inputs],
        )
        for table in (given, new)
    ]


def boosted(rows: Rows, target: NDArray, seed: int) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(categorical_features=rows.categorical, random_state=seed).fit(
        rows.codes, target
    )


def gap_metric(criterion: str) -> Any:
    return group_metrics.demographic_parity if criterion == "independence" else group_metrics.equalized_odds_max


def oxonfair_rule(
    rows: Rows, seed: int, constraint: Any, value: float, objective: Any = group_metrics.accuracy, **options: Any
) -> Callable[[Rows], NDArray]:
    cut = round(FITTED_SHARE * len(rows.y))
    fitted, tuning = rows.part(slice(cut)), rows.part(slice(cut, None))
    outcome, group = (boosted(fitted, target, seed) for target in (fitted.y, fitted.group))
    # "hybrid" refines the fast search's thresholds with soft groups, so it is the more accurate of the two.
    model = oxonfair.FairPredictor(
        outcome, oxonfair.DataDict(tuning.y, tuning.codes, tuning.group), inferred_groups=group, use_fast="hybrid"
    )
    model.fit(objective, constraint, value, **options)
    # It is handed the groups in a form that it requires, all alike, so that it can only use the inferred ones.
    return lambda new: model.predict(oxonfair.DataDict(new.y * 0, new.codes, new.group * 0))
