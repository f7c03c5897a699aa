from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from sklearn.linear_model import LogisticRegression

from lightning_fair import specs
from lightning_fair.datamodules import (
    AdultDataModule,
    BaseTabularDataModule,
    LSATDataModule,
    Unfair2DDataModule,
)
from lightning_fair.errors import InputError

PAPER_COLUMNS = ["age", "education-num", "capital-gain", "capital-loss", "hours-per-week"]


def whole(data, split):
    return [torch.cat(parts).numpy() for parts in zip(*data.evaluation_loader(split), strict=True)]


def test_unfair2d_follows_the_paper():
    data = Unfair2DDataModule()
    assert data.training_counts.tolist() == [[50, 50], [50, 50], [0, 0]]
    assert [len(whole(data, split)[0]) for split in ("val", "test")] == [300, 100]
    assert len(data.train_dataloader()) == 40
    assert data.schema.grouping.names == ("A", "B")
    assert Unfair2DDataModule(seed=1).fingerprint != data.fingerprint


@pytest.mark.parametrize(("shift", "moves"), [("crossing", [[0, -1], [1, 0]]), ("everyone", [[-1, -1], [1, 1]])])
def test_unfair2d_shifts_uniform_points(shift, moves):
    data = Unfair2DDataModule(4000, 0, 0, alpha=0.2, direction=(1, 0.5), shift=shift, b_shares=(0.25, 0.5))
    x, y, group = whole(data, "train")
    before = x - np.outer(np.array(moves)[group, y], [0.2, 0.1])
    assert np.abs(before - 0.5).max() <= 0.5 + 1e-6
    assert ((before.sum(1) >= 1) == y).all()
    assert before[y == 1].mean(0) == pytest.approx([2 / 3, 2 / 3], abs=0.02)
    assert data.training_counts[:2].tolist() == [[1500, 1000], [500, 1000]]


def test_adult_has_its_published_counts(real_data):
    data = AdultDataModule(data_dir=real_data)
    _, y, group = whole(data, "test")
    assert (len(y), y.sum(), (group == 0).sum(), y[group == 0].sum()) == (16_281, 3846, 5421, 590)
    assert data.training_counts.sum() + len(whole(data, "val")[1]) == 32_561
    assert data.schema.position("relationship", "Husband") == data.schema.position("relationship", "Wife")
    assert len(data.schema.features) == 12
    assert not {"sex", "fnlwgt", "income"} & {column.name for column in data.schema.features}


def test_adult_in_the_papers_protocol(real_data):
    data = AdultDataModule(
        features=PAPER_COLUMNS, standardise="plain", train_rows=10_000, batch_size=100, data_dir=real_data
    )
    raw = pd.read_csv(real_data / "adult/adult.data", header=None, nrows=10_000)[[0, 4, 10, 11, 12]]
    np.testing.assert_allclose(whole(data, "train")[0], (raw - raw.mean()) / raw.std(ddof=0), atol=1e-5)
    assert (len(data.train_dataloader()), len(whole(data, "val")[0])) == (100, 22_561)


def test_adult_groups(real_data):
    both = AdultDataModule(["sex", "race"], data_dir=real_data).schema
    assert len(both.grouping.names) == 10
    assert "race" not in [column.name for column in both.features]
    merged = AdultDataModule("race", race_groups="white", data_dir=real_data).schema
    assert merged.grouping.names == ("non-white", "white")


def test_lsat_by_default_does_not_pass_everyone(real_data):
    data = LSATDataModule(data_dir=real_data)
    x, y, group = whole(data, "train")
    model = LogisticRegression().fit(x, y, sample_weight=data.cell_weights[group, y])
    assert 0.6 < model.predict(whole(data, "test")[0]).mean() < 0.85
    groups = np.concatenate([whole(data, split)[2] for split in ("train", "val", "test")])
    assert np.bincount(groups + 1).tolist() == [16, 22_407 - 18_716 - 16, 18_716]


def test_lsat_offers_no_column_that_gives_away_the_label(real_data):
    with pytest.raises(InputError, match="no column 'bar1'"):
        LSATDataModule(features=["bar1"], data_dir=real_data).setup()


def test_the_write_your_own_example(monkeypatch):
    monkeypatch.setenv("LIGHTNING_FAIR_TRUST", "datamodules.loans")
    config = yaml.safe_load((Path(__file__).parents[2] / "datamodules/loans.yaml").read_text())["data"]
    data = specs.import_class(config["class_path"], BaseTabularDataModule)(**config["init_args"])
    assert [column.name for column in data.schema.features] == ["income", "debt", "purpose"]
    assert len(data.schema.grouping.names) == 4
    assert len(whole(data, "test")[0]) == (data.load_tables().test["year"] == 2024).sum() > 0
    assert type(data)(**data.arguments).fingerprint == data.fingerprint
