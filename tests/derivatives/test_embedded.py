"""The written-out derivatives behind an embedding, against autograd's."""

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_fair import Region
from lightning_fair.adversaries.derivatives import open_objective
from lightning_fair.adversaries.derivatives.embedded import EmbeddedChainObjective
from lightning_fair.datamodules import TabularDataModule
from lightning_fair.networks import EmbeddedMLP


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    # Whole numbers put most rows exactly on a knot.
    columns = {"age": rng.integers(20, 30, 600), "pay": rng.normal(size=600), "role": rng.choice(list("abc"), 600)}
    frame = pd.DataFrame(columns | {"y": rng.integers(0, 2, 600), "g": rng.choice(["A", "B"], 600)})
    return TabularDataModule(frame, "y", "g", verbose=False)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("region", [Region(), Region(scale={"age": 0.5}, between={"role": ["a", "b"]})])
def test_values_gradients_and_products_equal_autograds(data, outputs, region):
    torch.manual_seed(0)
    network = EmbeddedMLP([8, 8]).build(data.schema.width, outputs, data.schema).double()
    x = data.training_sample(40)[0].double()
    y = torch.randint(max(outputs, 2), [40])
    basis = region.basis(data.schema.width, data.schema).to(x)
    z, vector = torch.randn(2, 40, basis.size, dtype=torch.float64)
    found = []
    for source in ("auto", "autodiff"):
        with open_objective(network, x, y, basis, source=source) as objective:
            assert isinstance(objective, EmbeddedChainObjective) == (source == "auto")
            value, gradient, product = objective.expand()
            moved = objective.value_and_gradient(0.3 * z)
            found.append([value, gradient, *moved, product(vector) if product else 0 * vector])
    assert found[0][1].any()
    torch.testing.assert_close(*found)
