import numpy as np
import pandas as pd
import pytest
import torch

from lightning_fair.datamodules import TabularDataModule


@pytest.fixture
def people():
    """1,000 people, whose `row` is their place in the table."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "row": np.arange(1000),
            "income": rng.lognormal(8, 1, 1000),
            "town": rng.choice(["Lyon", "Nice", "Paris"], 1000),
            "sex": rng.choice(["F", "M", None], 1000, p=[0.3, 0.65, 0.05]),
            "hired": rng.choice(["no", "yes"], 1000, p=[0.8, 0.2]),
        }
    )


@pytest.fixture
def numbered():
    """Builds a datamodule whose only input is the row number."""

    def build(table, **options):
        options = {"features": ["row"], "standardise": False, "verbose": False} | options
        return TabularDataModule(table, "hired", "sex", **options)

    return build


@pytest.fixture
def rows_of():
    return lambda loader: torch.cat([batch[0][:, 0] for batch in loader]).long().tolist()


@pytest.fixture
def as_folder(tmp_path):
    def write(frame, files=3):
        folder = tmp_path / "table"
        folder.mkdir()
        for index, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
            frame.iloc[rows].to_parquet(folder / f"part-{index}.parquet")
        return folder

    return write


@pytest.fixture(params=["memory", "streamed"])
def table(request, people, as_folder):
    return people if request.param == "memory" else as_folder(people)


@pytest.fixture
def served():
    """The fields of a loader's `Batch` objects, by row number."""

    def as_frame(batch):
        fields = {name: part.numpy() for name, part in vars(batch).items() if part is not None and name != "x"}
        return pd.DataFrame(fields, index=batch.x[:, 0].long().numpy())

    return lambda loader: pd.concat(map(as_frame, loader))
