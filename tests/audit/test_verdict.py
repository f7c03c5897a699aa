import numpy as np
import pytest

from lightning_fair import InputError
from lightning_fair.audit import Tally, exit_code, summarise
from lightning_fair.audit.judging import judge
from lightning_fair.metrics.limits import Limit
from lightning_fair.schema import Grouping, Label

LABEL = Label("hired", ("no", "yes"), favourable="yes")
GAP, RATIO = Limit("independence", gap=0.05), Limit("independence", ratio=0.8)


def tally_of(selected, sizes, names=None, columns=("team",), **per_group):
    """Groups of these sizes with so many selected, by a model that is always right."""
    predictions = np.concatenate([np.arange(size) < count for count, size in zip(selected, sizes, strict=True)])
    names = names or [f"team{index}" for index in range(len(sizes))]
    tally = Tally(LABEL, Grouping(columns, tuple(names)))
    extras = {name: np.repeat(values, sizes) for name, values in per_group.items()}
    tally.add(predictions, predictions, np.repeat(np.arange(len(sizes)), sizes), **extras)
    return tally


def status(tally, limit, **options):
    return summarise(tally, limits=[limit], **options)["verdict"]["status"]


@pytest.mark.parametrize("sizes", [(50, 50), (50, 5000), (500, 500), (5000, 5000), (5000, 300, 5000, 1000)])
@pytest.mark.parametrize(
    ("limit", "lowest"), [(Limit("independence", gap=0.2), 0.299), (GAP, 0.449), (RATIO, 0.399)], ids=str
)
def test_met_is_wrong_in_at_most_one_run_in_twenty(sizes, limit, lowest):
    # The hardest case: the truth is only just past the limit.
    draws = np.random.default_rng(0).binomial(sizes, np.linspace(lowest, 0.5, len(sizes)), (120, len(sizes)))
    verdicts = [judge(tally_of(draw, sizes), limit, 1, False, ())["status"] for draw in draws]
    assert verdicts.count("met") <= 0.05 * len(draws)


def test_met_is_found_where_the_rows_can_show_it():
    draws = np.random.default_rng(0).binomial(5000, 0.4, (40, 2))
    assert sum(status(tally_of(draw, (5000, 5000)), GAP) == "met" for draw in draws) >= 38


@pytest.mark.parametrize(
    ("selected", "sizes", "limit", "expected", "code"),
    [
        ((2000, 2050), (5000, 5000), GAP, "met", 0),
        ((40, 42), (100, 100), GAP, "inconclusive", 0),
        ((40, 46), (100, 100), GAP, "not met", 1),
        ((1800, 2000), (5000, 5000), RATIO, "met", 0),
        ((32, 40), (100, 100), RATIO, "inconclusive", 0),
        ((31, 40), (100, 100), RATIO, "not met", 1),
        ((0, 40), (100, 100), RATIO, "not met", 1),
        ((0, 0), (100, 100), RATIO, "not met", 1),
    ],
)
def test_the_three_words_and_their_exit_codes(selected, sizes, limit, expected, code):
    record = summarise(tally_of(selected, sizes), limits=[limit])
    assert (record["verdict"]["status"], exit_code(record)) == (expected, code)


@pytest.mark.parametrize("chosen", [False, True])
@pytest.mark.parametrize("limit", [GAP, RATIO], ids=str)
def test_the_rows_that_the_verdict_asks_for_settle_it(limit, chosen):
    rates, sizes = np.array([0.4, 0.42, 0.41]), np.array([100, 40_000, 500])
    verdict = summarise(tally_of(rates * sizes, sizes), limits=[limit], chosen=chosen)["verdict"]
    more = np.array([verdict["limits"][0]["too_small"].get(f"team{index}", 0) for index in range(3)])
    assert more[1] == 0
    assert f"{more[0]:,} more rows of team0" in verdict["text"]
    for share, expected in [(1.05, "met"), (0.7, "inconclusive")]:
        grown = (sizes + share * more).astype(int)
        assert status(tally_of((rates * grown).round(), grown), limit, chosen=chosen) == expected


@pytest.mark.parametrize("chosen", [False, True])
@pytest.mark.parametrize(("limit", "end", "looser"), [(GAP, "high", 1e-5), (RATIO, "low", -1e-5)], ids=str)
def test_the_intervals_far_end_is_the_tightest_limit_that_is_met(limit, end, looser, chosen):
    tally = tally_of((300, 330, 310, 320), (1000,) * 4)
    edge = summarise(tally, limits=[limit], chosen=chosen)["verdict"]["limits"][0][end]
    assert [status(tally, limit.at(edge + side * looser), chosen=chosen) for side in (1, -1)] == ["met", "inconclusive"]


def test_rows_that_chose_the_rule_are_weaker_evidence():
    tally = tally_of((400,) * 4, (1000,) * 4)
    assert [status(tally, GAP, chosen=chosen) for chosen in (False, True)] == ["met", "inconclusive"]


def test_a_model_that_selects_nobody_in_a_group_is_not_called_fair():
    verdict = summarise(tally_of((0, 100), (5000, 5000)), limits=[GAP])["verdict"]
    assert (verdict["status"], verdict["limits"][0]["interval_within"]) == ("inconclusive", True)
    assert "obody in team0 is predicted 'yes'" in verdict["text"]


def test_a_limit_that_no_useful_model_meets_is_not_met():
    verdict = summarise(tally_of((2000, 2000), (5000, 5000)), limits=[GAP], nearest_limit=0.12)["verdict"]
    assert verdict["status"] != "met"
    assert "nearest that one does meet is 0.12" in verdict["text"]


def test_an_uncovered_group_is_shown_and_named_but_not_judged():
    tally = tally_of((2000, 2000, 5), (5000, 5000, 5))
    record = summarise(tally, limits=[GAP], uncovered=["team2"])
    assert (status(tally, GAP), record["verdict"]["status"]) == ("not met", "met")
    assert (record["groups"]["team2"]["selection_rate"], record["impact_ratio"]["value"]) == (1, 1)
    assert "Not covered, for lack of rows: team2." in record["verdict"]["text"]


def test_a_limit_over_one_attribute_pools_the_others():
    names = ["1 & young", "1 & old", "2 & young", "2 & old"]
    tally = tally_of((1000, 3000, 1000, 3000), (5000,) * 4, names, ("SEX", "age"))
    by_sex, by_age = (Limit("independence", gap=0.05, over=column) for column in ("sex", "age"))
    assert (status(tally, by_sex), status(tally, by_age)) == ("met", "not met")
    assert "20.0% of SEX = 1 & young" in summarise(tally, limits=[GAP])["verdict"]["text"]


def test_a_limit_within_levels_sees_through_simpsons_paradox():
    sizes = (9000, 3000, 3000, 9000)
    predictions = np.concatenate([np.arange(n) < rate * n for n, rate in zip(sizes, (0.2, 0.2, 0.6, 0.6), strict=True)])
    tally = Tally(LABEL, Grouping(("sex",), ("Female", "Male")), levels=("arts", "physics"))
    tally.add(predictions, predictions, np.repeat([0, 1, 0, 1], sizes), levels=np.repeat([0, 0, 1, 1], sizes))
    assert (status(tally, GAP), status(tally, Limit("independence", 0.05, within="department"))) == ("not met", "met")


def test_weights_set_the_gap_and_the_effective_rows_its_interval():
    tally = Tally(LABEL, Grouping(("team",), ("a", "b")))
    predictions, groups = np.arange(8000) % 2, np.repeat([0, 1], 4000)
    tally.add(predictions, predictions, groups, weights=np.where((groups == 0) & (predictions == 1), 9, 1))
    record = summarise(tally, limits=[GAP])
    assert (record["verdict"]["status"], record["gaps"]["independence"]["value"]) == ("not met", pytest.approx(0.4))
    assert (record["rows"], record["weighted"]) == (8000, True)

    plain, scaled, repeated, fewer = (
        [summarise(each)["gaps"]["independence"][key] for key in ("value", "low", "high")]
        for each in (
            tally_of((400, 500), (1000, 1000)),
            tally_of((400, 500), (1000, 1000), weights=(0.01, 700)),
            tally_of((400, 500), (1000, 1000), repeats=(4, 4)),
            tally_of((100, 125), (250, 250)),
        )
    )
    assert (scaled, repeated) == (pytest.approx(plain), pytest.approx(fewer))


def test_a_gap_limit_of_four_fifths_points_to_the_ratio():
    with pytest.raises(InputError, match=r"four-fifths rule, set ratio=0\.8"):
        summarise(tally_of((1, 1), (2, 2)), limits={"independence": 0.8})
