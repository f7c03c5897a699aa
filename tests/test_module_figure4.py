"""Figure 4 of the paper. See `fixtures/figure4/README.md` for where the figures come from."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch import nn

from lightning_fair import RobustModule
from lightning_fair.adversaries import PGD, TRS
from tests.training.cases import isolated, loader, trainer  # noqa: F401

FOLDER = Path(__file__).parent / "fixtures" / "figure4"
RUN, EXPECTED = (json.loads((FOLDER / name).read_text()) for name in ("run.json", "expected.json"))


def points(split):
    frame = pd.read_csv(FOLDER / f"{split}.csv")
    x = torch.tensor(frame[["x1", "x2"]].to_numpy(), dtype=torch.float32)
    return x, torch.tensor(frame["hired"].to_numpy()), torch.tensor((frame["group"] == "B").to_numpy()).long()


@pytest.mark.parametrize(("panel", "adversary"), [("nonrobust", TRS()), ("robust", TRS()), ("robust", PGD())])
def test_every_figure_to_three_decimals(panel, adversary):
    expected, train = EXPECTED[panel], points("train")
    network = nn.Linear(2, 1)
    network.load_state_dict(
        {"weight": torch.tensor([RUN["initial_weight"]]), "bias": torch.tensor([RUN["initial_bias"]])}
    )
    model = RobustModule(network, adversary, expected["radius"], lr=RUN["lr"])
    order = torch.tensor(RUN["row_order_per_epoch"]).flatten()

    trainer(1).fit(model, loader([part[order] for part in train], RUN["batch_size"]))

    (on_train,) = trainer().validate(model, loader(train), verbose=False)
    (on_test,) = trainer().test(model, loader(points("test")), verbose=False)
    assert network.weight[0].tolist() == pytest.approx(expected["weight"], abs=5e-4)
    assert network.bias.item() == pytest.approx(expected["bias"], abs=5e-4)
    assert round(on_train["val/accuracy"], 3) == expected["train_accuracy"]
    assert round(on_test["test/accuracy"], 3) == expected["test_accuracy"]
    assert {name: round(on_train[f"val/{name}"], 3) for name in expected["train_gaps"]} == expected["train_gaps"]
