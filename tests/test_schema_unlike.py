import numpy as np
import pandas as pd
import pytest

from lightning_fair.schema import Grouping, Label, Schema
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.unlike import count_strays, unlike_cells, unlike_columns


def people(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.5, rows).round(),
            "balance": rng.lognormal(7, 1.5, rows),
            "gain": np.where(rng.random(rows) < 0.9, 0, rng.lognormal(8, 1, rows)),
            "age": rng.integers(18, 80, rows),
            "change": rng.normal(size=rows),
            "tenure": np.where(rng.random(rows) < 0.6, np.nan, rng.gamma(2, 3, rows)),
            "home": rng.choice(["own", "rent"], rows),
            "town": [f"town {number}" for number in rng.zipf(1.7, rows)],
        }
    )


def schema_of(rows):
    return Schema(fit_features(rows).columns, Label("y", ("0", "1")), Grouping(("sex",), ("F", "M")))


SCHEMA = schema_of(people(4000, 0))


def judged(schema, rows):
    compact = schema.compact(rows)
    return unlike_cells(schema, compact), unlike_columns(schema, count_strays(schema, compact), len(rows))


@pytest.mark.parametrize(("trained_on", "most_marked"), [(100, 0.1), (600, 0.02), (4000, 0.002)])
def test_ordinary_new_rows_raise_no_alarm(trained_on, most_marked):
    schema, rows = schema_of(people(trained_on, 0)), people(5000, 1)
    cells, columns = judged(schema, rows)
    assert cells.any(axis=1).mean() < most_marked
    assert not columns
    assert not any(judged(schema, rows[start : start + 12])[1] for start in range(0, 600, 12))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("income", lambda cells: np.nan),
        ("income", lambda cells: -999),
        ("balance", lambda cells: -999),
        ("change", lambda cells: -999),
        ("income", lambda cells: cells * 100),
        ("home", lambda cells: "Eigentum"),
        ("home", lambda cells: None),
    ],
)
def test_spoilt_cells_are_marked_and_a_spoilt_column_is_named(name, spoil):
    rows = people(300, 1)
    spoilt = rows.assign(**{name: spoil(rows[name])})
    cells, columns = judged(SCHEMA, pd.concat([spoilt[:3], rows[3:]]))
    assert np.flatnonzero(cells[:, rows.columns.get_loc(name)]).tolist() == [0, 1, 2]
    assert not columns
    assert list(judged(SCHEMA, pd.concat([rows[:1], spoilt[1:]]))[1]) == [name]
    assert not judged(SCHEMA, spoilt[:1])[1]


@pytest.mark.parametrize(("name", "cells"), [("tenure", np.nan), ("town", "Oslo"), ("income", 0)])
def test_a_column_is_named_even_if_each_of_its_cells_is_ordinary(name, cells):
    assert list(judged(SCHEMA, people(300, 1).assign(**{name: cells}))[1]) == [name]


@pytest.mark.parametrize("factor", [100, 1 / 100, 1 / 1000])
@pytest.mark.parametrize(("spread", "zeros"), [(2, 0), (1.5, 0.3), (1, 0.9)])
def test_another_unit_is_named_even_if_a_long_tail_or_zeros_cover_it(spread, zeros, factor):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"owed": rng.lognormal(7, spread, 20_000).round(2) * (rng.random(20_000) >= zeros)})
    schema, new = schema_of(rows[:19_000]), rows[19_000:]
    assert not judged(schema, new)[1]
    assert not judged(schema, new * 3)[1]
    assert "owed" in judged(schema, new * factor)[1]


def test_a_small_table_with_one_common_value_accepts_its_own_rows():
    rows = pd.DataFrame({"school": [16] * 20 + [14, 15, 17, 18] * 8 + [9, 21] * 3})
    schema = schema_of(rows)
    assert schema.column("school").seen == (16, 16)
    assert not judged(schema, rows)[1]
    assert judged(schema, rows * 100)[1]
