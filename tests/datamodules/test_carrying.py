from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_fair.batch import NO_FOLD, Batch
from lightning_fair.datamodules import TabularDataModule
from lightning_fair.datamodules.loaders import Shard
from lightning_fair.errors import InputError
from lightning_fair.schema import Schema


def test_batches_are_tuples_until_the_model_asks(table, numbered):
    data = numbered(table, weight="income")
    before = next(iter(data.val_dataloader()))
    data.carry()
    after = next(iter(data.val_dataloader()))
    assert (type(before), type(after)) == (tuple, Batch)
    assert all(torch.equal(*pair) for pair in zip(before, after, strict=True))
    assert after.fold is after.level is after.repeats is after.teacher is None


def test_default_validation_rows_are_the_first_fold(table, numbered, served):
    data = numbered(table)
    data.setup()
    data.carry(5)
    train, val, test = (served(data.evaluation_loader(split)) for split in ("train", "val", "test"))
    assert data.pools_validation
    assert (set(val["fold"]), set(test["fold"])) == ({0}, {NO_FOLD})
    assert np.bincount(train["fold"]).tolist() == [0, 150, 150, 150, 150]
    assert np.ptp(pd.crosstab([train["y"], train["group"]], train["fold"]), axis=1).max() <= 1
    assert served(data.train_dataloader()).sort_index().equals(pd.concat([train, val]).sort_index())


@pytest.mark.parametrize("option", ["val_share", "val_path", "cutting"])
def test_validation_rows_that_the_user_set_aside_are_never_trained_on(people, numbered, served, option):
    options = {
        "val_share": {"val_share": 0.2},
        "val_path": {"val_path": people[900:]},
        "cutting": {"balance": "cells", "balance_by": "cutting"},
    }
    data = numbered(people[:900], **options[option])
    data.carry(3)
    train, val = served(data.train_dataloader()), served(data.val_dataloader())
    assert not data.pools_validation
    assert (set(train["fold"]), set(val["fold"])) == ({0, 1, 2}, {NO_FOLD})
    assert train.index.intersection(val.index).empty


def test_folds_follow_the_seed_alone(table, numbered, served):
    def folds(shards, seed=0, schema=None):
        loaders = []
        for shard in shards:
            data = numbered(table, seed=seed, batch_size=89)
            data._shard = lambda shard=shard: shard
            if schema:
                data.use_schema(schema)
            data.carry(4)
            loaders.append(data.train_dataloader())
        assert len({len(served(loader)) for loader in loaders}) == 1
        return dict(pd.concat(map(served, loaders))["fold"].items())

    alone = folds([Shard()])
    assert alone == folds([Shard(rank, 7) for rank in range(7)]) == folds([Shard()], schema=numbered(table).schema)
    assert alone != folds([Shard()], seed=1)


def test_levels_name_each_rows_value(people, numbered, served, as_folder):
    people.loc[990:, "town"] = None
    for table in (people, as_folder(people)):
        data = numbered(table)
        data.setup()
        data.carry(within="Town")
        rows = served(data.train_dataloader())
        assert data.levels == ("Lyon", "Nice", "Paris", "(missing)")
        assert [data.levels[level] for level in rows["level"]] == list(people["town"].fillna("(missing)")[rows.index])


def test_the_model_sets_only_the_default_batch_size(people, numbered):
    for size, expected in [(None, 80), (7, 7)]:
        data = numbered(people, batch_size=size)
        data.carry(5, batch_size=lambda rows: rows // 10)
        assert data.train_dataloader().batch_size == expected


@pytest.mark.parametrize("teacher", ["p", ["q", "p"]])
def test_a_teacher_is_served_and_is_no_input(people, numbered, served, teacher):
    taught = people[:900].assign(p=people["row"] / 1000, q=1 - people["row"] / 1000)
    data = numbered(taught, teacher=teacher, test_path=people[900:])
    data.carry()
    rows = served(data.train_dataloader())
    np.testing.assert_allclose(rows["teacher"], rows.index / 1000, rtol=1e-6)
    assert "teacher" not in served(data.test_dataloader())
    assert "p" not in [column.name for column in numbered(taught, teacher=teacher, features=None).schema.features]


def test_a_teacher_of_three_classes(people):
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 1000)
    people[["a", "b", "c"]] = shares
    data = TabularDataModule(people, "town", "sex", teacher=["a", "b", "c"], val_share=0, test_share=0)
    data.carry()
    np.testing.assert_allclose(next(iter(data.evaluation_loader("train"))).teacher, shares, rtol=1e-6)
    for teacher, message in [("a", "for each class"), (["a", "b", "b"], "sum of"), (["a", "b", "row"], "from 0 to 1")]:
        with pytest.raises(InputError, match=message):
            TabularDataModule(people, "town", "sex", teacher=teacher).setup()


def test_the_favourable_class_is_stored_and_never_assumed(people, numbered):
    assert numbered(people).schema.label.favourable is None
    schema = numbered(people, favourable=False).schema
    assert (schema.label.favourable, schema.label.favourable_id) == ("no", 0)
    assert Schema.from_dict(schema.to_dict()) == schema
    with pytest.raises(InputError, match="'maybe' is not a value of 'hired'"):
        numbered(people, favourable="maybe").setup()


@pytest.mark.parametrize("under_trainer", [False, True])
def test_a_column_that_the_model_names_stays_an_input(people, capsys, under_trainer):
    people["title"] = people["sex"].map({"F": "Ms", "M": "Mr"})
    data = TabularDataModule(people, "hired", "sex")
    data.trainer = SimpleNamespace(world_size=1) if under_trainer else None
    data.setup("fit")
    assert ("title   left out" in capsys.readouterr().out) != under_trainer
    data.carry(keep=["Title"])
    assert next(iter(data.train_dataloader())).x.shape[1] == data.schema.width == 7
    data.carry(keep=["Title"])
    data.setup("test")
    data.test_dataloader()
    assert capsys.readouterr().out == data.reading_notes() + "\n"
