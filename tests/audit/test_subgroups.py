import numpy as np
import pandas as pd
import pytest

from lightning_fair.audit import find_subgroups


def people(rows, rng):
    words = {f"word{index}": rng.choice(list("abcdef")[: 3 + index], rows) for index in range(3)}
    numbers = {"age": rng.integers(18, 80, rows), "debt": rng.lognormal(9, 1, rows), "code": rng.integers(4, size=rows)}
    return pd.DataFrame(words | numbers)


def members(frame, subgroup):
    """Read the conditions as a user would."""

    def holds(column, relation, value):
        if relation == "is missing":
            return frame[column].isna()
        return frame[column].notna() & frame.eval(f"{column} {'==' if relation == '=' else relation} {value!r}")

    return np.logical_and.reduce([holds(**condition) for condition in subgroup["conditions"]])


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize(
    "planted",
    [
        "word0 == 'a' and age >= 61 and debt < 4700",
        "word1 == 'b' and word2 == 'e' and age < 55",
        "code == 2 and debt >= 26000",
        "age >= 78",
        "word0 != 'a' and 40 <= age < 43",
    ],
)
def test_a_planted_three_per_cent_is_found(planted):
    rng = np.random.default_rng(0)
    frame = people(20_000, rng)
    inside = frame.eval(planted).to_numpy()
    assert inside.mean() == pytest.approx(0.03, abs=0.005)
    wrong = rng.random(len(frame)) < np.where(inside, 0.45, 0.15)
    (found,) = find_subgroups(frame, wrong)["found"]
    rows = members(frame, found)
    assert overlap(rows, inside) > 0.5
    assert found["low"] < wrong[rows].mean() < found["high"]
    assert (found["share"], found["others"]) == pytest.approx((rows.mean(), wrong[~rows].mean()), abs=0.01)


@pytest.mark.parametrize(("error_rate", "repeats"), [(0.3, 1), (0.02, 1), (0.3, 8)])
def test_noise_is_reported_in_at_most_one_run_in_twenty(error_rate, repeats):
    rng = np.random.default_rng(0)
    person = np.arange(2400) // repeats
    frame = people(2400, rng).iloc[person, 2:5]
    runs = [find_subgroups(frame, (rng.random(2400) < error_rate)[person], people=person, seed=s) for s in range(100)]
    assert sum(bool(run["found"]) for run in runs) <= 5


def test_a_small_bad_subgroup_is_not_hidden_by_a_large_mediocre_one():
    rng = np.random.default_rng(1)
    frame = people(20_000, rng)
    small, large = frame.eval("code == 1 and age >= 72").to_numpy(), (frame.word0 == "b").to_numpy()
    found = find_subgroups(frame, rng.random(len(frame)) < np.select([small, large], [0.7, 0.3], 0.1))["found"]
    assert overlap(members(frame, found[0]), small) > 0.7
    assert found[1]["name"] == "word0 = b"


def test_errors_count_by_their_weights():
    rng = np.random.default_rng(0)
    frame, wrong = people(8000, rng), rng.random(8000) < 0.2
    weights = np.where((frame.word2 == "c") & wrong, 4, 1)
    assert not find_subgroups(frame, wrong)["found"]
    (found,) = find_subgroups(frame, wrong, weights=weights)["found"]
    assert overlap(members(frame, found), frame.word2 == "c") > 0.7
    assert found["error"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("cells", "name"),
    [
        (lambda inside, n: np.where(inside, np.nan, n), "x is missing"),
        (lambda inside, n: np.where(inside, np.where(n % 9, "Cook", " cook"), np.where(n % 3, "y", "z")), "x = Cook"),
        (lambda inside, n: inside, "x = True"),
        (lambda inside, n: np.where(inside, n + 9.5, 0), "x >= "),
        (
            lambda inside, n: [f"{1000 + row % 500 + 9000 * own:,}.5" for row, own in zip(n, inside, strict=True)],
            "x >= ",
        ),
    ],
    ids=["missing", "spellings", "booleans", "mostly 0", "numbers as text"],
)
def test_any_kind_of_column_is_searched(cells, name):
    numbers = np.arange(4000)
    inside = numbers % 10 == 0
    odd = {"id": [f"p{n}" for n in numbers], "empty": None, "nan": np.nan, "same": 1, "day": pd.Timestamp("2020-01-01")}
    found = find_subgroups(pd.DataFrame({"x": cells(inside, numbers)} | odd), inside)["found"]
    assert found[0]["name"].startswith(name)
    assert found[0]["error"] > 0.8


@pytest.mark.parametrize(("rows", "columns", "wrong"), [(0, 6, 0), (30, 6, 1), (500, 0, 1), (500, 6, 0), (500, 6, 1)])
def test_nothing_to_search_finds_nothing(rows, columns, wrong):
    frame = people(rows, np.random.default_rng(0)).iloc[:, :columns]
    assert find_subgroups(frame, np.full(rows, wrong))["found"] == []


def test_a_long_table_is_sampled():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"code": np.arange(130_000) // 13_000})
    entry = find_subgroups(frame, rng.random(len(frame)) < np.where(frame.code == 7, 0.4, 0.2))
    assert (entry["searched"], entry["confirming"], entry["found"][0]["name"]) == (50_000, 50_000, "code = 7")
