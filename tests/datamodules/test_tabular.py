import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from jsonargparse import ArgumentParser

from lightning_fair.datamodules import BaseTabularDataModule, TabularDataModule
from lightning_fair.errors import InputError
from lightning_fair.schema import NO_GROUP

SPLITS = ("train", "val", "test")


def cell_counts(frame):
    return pd.crosstab(frame["sex"].fillna("none"), frame["hired"]).to_numpy()


def test_splits_are_disjoint_stratified_and_the_same_size_for_every_seed(people, table, numbered, rows_of):
    seen = []
    for seed in (None, 0, 1):
        data = numbered(table, seed=seed)
        train, val, test = (rows_of(data.evaluation_loader(split)) for split in SPLITS)
        assert sorted(train + val + test) == list(range(1000))
        assert (len(train), len(val), len(test)) == (600, 200, 200)
        assert val == sorted(val)
        assert np.abs(cell_counts(people.iloc[test]) - 0.2 * cell_counts(people)).max() <= 1.5
        np.testing.assert_array_equal(data.training_counts, cell_counts(people.iloc[train]))
        seen.append((train, data.fingerprint))
    assert seen[0] == seen[1]
    assert seen[0][0] != seen[2][0]
    assert seen[0][1] != seen[2][1]


def test_batches_carry_each_rows_own_label_and_group(people, table, numbered):
    data = numbered(table)
    assert data.streamed == (table is not people)
    for x, y, group in data.train_dataloader():
        assert (x.dtype, y.dtype, group.dtype) == (torch.float32, torch.int64, torch.int64)
        rows = people.iloc[x[:, 0].long().tolist()]
        assert y.tolist() == (rows["hired"] == "yes").tolist()
        assert group.tolist() == [{"F": 0, "M": 1}.get(sex, NO_GROUP) for sex in rows["sex"]]


def test_a_cell_of_one_row_is_trained_on(people, numbered, rows_of):
    people.loc[7, "sex"] = "X"
    assert all(7 in rows_of(numbered(people, seed=seed).train_dataloader()) for seed in range(3))


def test_columns_are_fitted_on_training_rows_only(people, numbered, rows_of):
    train = rows_of(numbered(people).evaluation_loader("train"))
    people.loc[~people["row"].isin(train), ["town", "income"]] = ["Oslo", 1e9]
    income, town = numbered(people, features=None, standardise="plain").schema.features
    assert income.center == pytest.approx(people["income"][train].mean())
    assert town.categories == ("Lyon", "Nice", "Paris")


@pytest.mark.parametrize(
    ("options", "inputs"),
    [
        ({}, ["income", "town"]),
        ({"sensitive_as_input": True}, ["income", "town", "sex"]),
        ({"features": ["SEX", "town"]}, ["SEX", "town"]),
        ({"exclude": ["Town"]}, ["income"]),
        ({"weight": "income"}, ["town"]),
    ],
)
def test_which_columns_are_inputs(people, options, inputs):
    schema = TabularDataModule(people, "hired", "sex", **options).schema
    assert [column.name for column in schema.features] == inputs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["hired"]}, "cannot be one of the features"),
        ({"features": ["salary"]}, "no column 'salary'"),
        ({"exclude": ["twon"]}, "no column 'twon'"),
        ({"val_share": 0.5, "test_share": 0.5}, "less than 1"),
        ({"val_share": float("nan")}, "val_share"),
        ({"batch_size": 0}, "batch_size"),
        ({"balance": "groups"}, "Unknown balance"),
        ({"weight": "town"}, "is not a number"),
    ],
)
def test_bad_settings(people, numbered, options, message):
    with pytest.raises(InputError, match=message):
        numbered(people, **options).setup()


def test_bad_tables(people, numbered):
    with pytest.raises(InputError, match="too few"):
        numbered(people.drop_duplicates("hired")).setup()
    with pytest.raises(InputError, match="one row that says 'yse'"):
        numbered(people.assign(hired=["yse", *people["hired"][1:]])).setup()
    with pytest.raises(InputError, match="data row 1000: '-1' is no row weight"):
        numbered(people.assign(size=[1] * 999 + [-1]), weight="size").setup()


def test_notes_are_printed_once_and_account_for_every_row(people, capsys):
    people.loc[:9, "hired"] = None
    data = TabularDataModule(people, "hired", "sex")
    data.setup()
    data.setup("test")
    printed = capsys.readouterr().out
    assert printed == data.reading_notes() + "\n"
    assert "594 training, 198 validation, 198 test" in printed
    assert "having no label: 10." in printed
    assert f"a sensitive value is missing: {people['sex'][10:].isna().sum()}." in printed
    assert "left out: looks like an identifier" in printed


def test_separate_files_replace_held_out_rows(people, numbered, rows_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people[:900].to_csv("main.csv", index=False)
    people[900:].iloc[:, ::-1].rename(columns=str.upper).to_csv("test.tsv", index=False, sep="\t")
    data = numbered("main.csv", test_path="test.tsv", seed=3)
    assert rows_of(data.test_dataloader()) == list(range(900, 1000))
    assert data.training_counts.sum() == 720
    monkeypatch.chdir("/")
    assert data.arguments["path"] == str(tmp_path / "main.csv")
    assert TabularDataModule(**data.arguments).fingerprint == data.fingerprint


def test_the_fingerprint_follows_the_content(people, numbered):
    changed = people.copy()
    changed.loc[500, "town"] = "Oslo"
    assert numbered(people).fingerprint == numbered(people.iloc[:, ::-1]).fingerprint
    assert numbered(people).fingerprint == numbered(people.rename_axis("line")).fingerprint
    assert numbered(people).fingerprint != numbered(changed).fingerprint


def test_balancing_by_weights(table, numbered):
    assert numbered(table).cell_weights is None
    by_class, by_cell = (numbered(table, balance=balance) for balance in ("classes", "cells"))
    counts = by_class.training_counts
    assert (by_class.cell_weights * counts).sum(0) == pytest.approx([300, 300])
    assert (by_cell.cell_weights * counts)[:2] == pytest.approx(np.full((2, 2), counts[:2].sum() / 4))
    assert by_cell.cell_weights[2].tolist() == [1, 1]


def test_balancing_by_cutting_leaves_held_out_rows_alone(people, table, numbered, rows_of):
    whole = numbered(table).training_counts
    cells, classes = (numbered(table, balance=name, balance_by="cutting") for name in ("cells", "classes"))
    kept = cell_counts(people.iloc[rows_of(cells.train_dataloader())])
    assert kept.tolist() == [[whole[:2].min()] * 2] * 2 + [whole[2].tolist()]
    assert classes.training_counts.sum(0).tolist() == [whole[:, 1].sum()] * 2
    assert cells.cell_weights is None
    assert len(rows_of(cells.test_dataloader())) == 200


def test_row_weights_have_a_mean_of_one_and_count_in_balancing(people, table, numbered):
    data = numbered(table, weight="income", balance="classes")
    x, y, group, weights = next(iter(data.evaluation_loader("train")))
    income = people["income"][x[:, 0].long().tolist()].to_numpy()
    np.testing.assert_allclose(weights, income / income.mean(), rtol=1e-6)
    assert np.bincount(y, weights.numpy() * data.cell_weights[group, y]) == pytest.approx([300, 300])


def test_training_sample(table, numbered, rows_of):
    data = numbered(table, weight="income")
    train = rows_of(data.evaluation_loader("train"))
    assert rows_of([data.training_sample(600)]) == train
    some = rows_of([data.training_sample(50)])
    assert len(set(some) & set(train)) == 50
    assert some == rows_of([numbered(table).training_sample(50)]) != train[:50]


@pytest.mark.parametrize("set_up_first", [False, True])
def test_a_stored_schema_encodes_every_split(people, numbered, set_up_first):
    schema = numbered(people.assign(row=people["row"] * 2), standardise="plain", positive="no").schema
    data = numbered(people, test_path=people[:5], standardise=True)
    if set_up_first:
        data.setup()
    data.use_schema(schema)
    x, y, _ = next(iter(data.test_dataloader()))
    (row,) = schema.features
    np.testing.assert_allclose(x[:, 0], row.to_inputs(np.arange(5)), rtol=1e-6)
    assert y.tolist() == (people["hired"][:5] == "no").tolist()


def test_a_runs_own_schema_gives_the_runs_own_split(table, numbered):
    trained, reloaded = numbered(table), numbered(table)
    reloaded.use_schema(trained.schema)
    assert reloaded.fingerprint == trained.fingerprint


def test_a_stored_schema_refuses_what_it_does_not_know(people, numbered):
    schema = numbered(people).schema
    for column, message in [("sex", "not one of the groups"), ("hired", "not one of the classes")]:
        data = numbered(people.assign(**{column: "other"}))
        data.use_schema(schema)
        with pytest.raises(InputError, match=message):
            data.setup()
    with pytest.raises(InputError, match="groups come from 'sex'"):
        TabularDataModule(people, "hired", "town").use_schema(schema)


def test_global_generators_are_untouched_and_a_copy_works(table, numbered, rows_of):
    def states():
        return torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state())  # noqa: NPY002

    before, data = states(), numbered(table)
    order = rows_of(data.train_dataloader())
    assert states() == before
    assert rows_of(pickle.loads(pickle.dumps(data)).train_dataloader()) == order


@pytest.mark.parametrize(
    ("flags", "classes", "groups"),
    [
        (["--data.sensitive=sex", "--data.positive=yes"], ("no", "yes"), 2),
        (["--data.sensitive=[sex,town]", "--data.positive=1"], ("no", "yes"), 6),
        (["--data.sensitive=income", "--data.cuts=[3000]", "--data.positive=no"], ("yes", "no"), 2),
    ],
)
def test_arguments_parse_from_a_command_line(people, tmp_path, flags, classes, groups):
    people.to_csv(tmp_path / "people.csv", index=False)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(BaseTabularDataModule, "data")
    common = ["--data=TabularDataModule", f"--data.path={tmp_path / 'people.csv'}", "--data.label=hired"]
    parsed = parser.parse_args([*common, "--data.seed=4", *flags])
    data = TabularDataModule(**parsed.data.init_args.as_dict())
    assert (data.schema.label.classes, len(data.schema.grouping.names), data.seed) == (classes, groups, 4)
