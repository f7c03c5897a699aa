import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from lightning_fair import InputError
from lightning_fair.audit import Tally, summarise
from lightning_fair.schema import Grouping, Label

LABEL, GROUPING = Label("hired", ("no", "yes")), Grouping(("team",), ("a", "b"))


def draw(rows, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rows, 2))
    scores = expit(2 * features[:, 0])
    return scores > 0.5, rng.random(rows) < scores, rng.integers(-1, 2, size=rows), scores, features


def tallied(columns, binned, batches=1):
    tally = Tally(LABEL, GROUPING, binned)
    for batch in zip(*(np.array_split(column, batches) for column in columns), strict=True):
        tally.add(*batch)
    return tally


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, item in items for key, leaf in leaves(item, f"{path}/{name}").items()}


@pytest.mark.parametrize("binned", [False, True])
def test_merged_ranks_give_the_figures_of_one_process(binned):
    columns = draw(120_000)
    merged = Tally(LABEL, GROUPING, binned)
    for rows in (slice(1, None, 2), slice(0, 0), slice(0, None, 2)):
        merged.merge(pickle.loads(pickle.dumps(tallied([c[rows] for c in columns], binned, batches=7))))
    assert leaves(summarise(merged)) == pytest.approx(leaves(summarise(tallied(columns, binned))))


def test_three_rows_on_two_ranks_count_as_three():
    first, second = (tallied([c[rows] for c in draw(3)], False) for rows in (slice(2), slice(2, 3)))
    assert summarise(first.merge(second))["rows"] == 3


def test_a_binned_tally_stops_growing_and_says_what_is_binned():
    small, large = (tallied(draw(rows), True, batches=rows // 50_000) for rows in (100_000, 500_000))
    assert len(pickle.dumps(large)) < 1.2 * len(pickle.dumps(small))
    record = summarise(large)
    assert record["binned"] == ["auc", "roc", "consistency"]
    assert record["consistency"]["sampled"]


@pytest.mark.parametrize(
    "rescale",
    [lambda z: expit(8 * z), lambda z: 0.5 + z / 1e5, lambda z: 600 + z, lambda z: 1e9 * z],
    ids=["confident", "near a half", "points", "huge"],
)
def test_binned_auc_is_close_at_any_scale(rescale):
    predictions, labels, groups, _, features = draw(30_000)
    scores = rescale(features[:, 0])
    found = summarise(tallied([predictions, labels, groups, scores], True))["groups"]["a"]["auc"]
    assert found == pytest.approx(roc_auc_score(labels[groups == 0], scores[groups == 0]), abs=1e-4)


def test_a_reused_buffer_does_not_change_earlier_batches():
    columns = draw(50)
    tally = tallied(columns, False)
    before = summarise(tally)
    for column in columns:
        column[:] = 0
    assert summarise(tally) == before


def test_tallies_of_different_groups_do_not_merge():
    with pytest.raises(InputError, match="classes, groups"):
        Tally(LABEL, GROUPING).merge(Tally(LABEL, Grouping(("team",), ("b", "a"))))
