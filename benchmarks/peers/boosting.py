"""Gradient boosting: alone, and held to a gap by fairlearn and by oxonfair."""

import numpy as np
import oxonfair
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from oxonfair import group_metrics
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.support.census import Census, Decide, People, merit

#: The gaps that a reduction may aim at on its training rows, as shares of the limit.
AIMS = (0.5, 1.0)


def _booster(census: Census) -> HistGradientBoostingClassifier:
    rounds = 5 if census.quick else 100
    return HistGradientBoostingClassifier(
        max_iter=rounds, categorical_features=census.categorical, random_state=census.seed
    )


def unconstrained(census: Census) -> Decide:
    rows = census.train_and_val
    model = _booster(census).fit(rows.codes, rows.y)
    return lambda people: model.predict(people.codes)


def _reduction(census: Census, rows: People, criterion: str, gap: float) -> Decide:
    # fairlearn bounds each group's distance from the overall rate. With two groups, the larger distance is the gap
    # times the larger group's share of the rows that the rate is taken over.
    among = [rows.sex] if criterion == "independence" else [rows.sex[rows.y == label] for label in (0, 1)]
    bound = gap * min(np.bincount(sex).max() / len(sex) for sex in among)
    moment = DemographicParity if criterion == "independence" else EqualizedOdds
    model = ExponentiatedGradient(_booster(census), moment(difference_bound=bound), max_iter=2 if census.quick else 50)
    model.fit(rows.codes, rows.y, sensitive_features=rows.sex)
    # One seed for every call, so that spouse consistency does not count the lottery between its models.
    return lambda people: model.predict(people.codes, random_state=census.seed)


def choose_reduction_gap(census: Census, criterion: str, limit: float) -> float:
    def on_validation(gap: float) -> tuple[float, float]:
        return merit(_reduction(census, census.train, criterion, gap)(census.val), census.val, criterion, limit)

    return max((aim * limit for aim in AIMS), key=on_validation)


def exponentiated_gradient(census: Census, criterion: str, gap: float) -> Decide:
    return _reduction(census, census.train_and_val, criterion, gap)


def threshold_optimizer(census: Census, criterion: str) -> Decide:
    """It takes no limit, and aims at a gap of 0."""
    model = ThresholdOptimizer(
        estimator=_booster(census).fit(census.train.codes, census.train.y),
        constraints="demographic_parity" if criterion == "independence" else "equalized_odds",
        prefit=True,
        predict_method="predict_proba",
    )
    model.fit(census.val.codes, census.val.y, sensitive_features=census.val.sex)
    return lambda people: model.predict(people.codes, sensitive_features=people.sex, random_state=census.seed)


def oxonfair_inferring_sex(census: Census, criterion: str, limit: float) -> Decide:
    train, val = census.train, census.val
    income, sex = (_booster(census).fit(train.codes, target) for target in (train.y, train.sex))
    # "hybrid" refines the fast search's thresholds with soft groups, so it is the more accurate of the two.
    model = oxonfair.FairPredictor(
        income, oxonfair.DataDict(val.y, val.codes, val.sex), inferred_groups=sex, use_fast="hybrid"
    )
    gap = group_metrics.demographic_parity if criterion == "independence" else group_metrics.equalized_odds_max
    model.fit(group_metrics.accuracy, gap, limit)
    # It is handed the groups in a form that it requires, all alike, so that it can only use the inferred ones.
    return lambda people: model.predict(oxonfair.DataDict(people.y * 0, people.codes, people.sex * 0))
