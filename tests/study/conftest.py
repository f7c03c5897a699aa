import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def small():
    """A study's config on Unfair2D that takes a fraction of a second."""

    def make(grid, model=None, trainer=None, **options):
        base = {"trainer": {"max_epochs": 2, **(trainer or {})}, "model": model or {"lr": 0.05}, "data.batch_size": 32}
        return {"base": base, "grid": grid, "time_epochs": False, **options}

    return make


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    group = rng.choice(["=1+1", "<b>x</b>"], 400)
    income = rng.normal(size=400) + (group == "=1+1")
    frame = pd.DataFrame({"income": income, "debt": rng.normal(size=400), "town": rng.choice(list("abc"), 400)})
    frame = frame.assign(group=group, weight=rng.uniform(0.5, 2, 400), paid=(income + rng.normal(size=400) > 1) * 1)
    frame.to_csv(tmp_path / "loans.csv", index=False)
    arguments = {"path": str(tmp_path / "loans.csv"), "label": "paid", "sensitive": "group", "verbose": False}
    return {"class_path": "TabularDataModule", "init_args": arguments | {"weight": "weight", "balance": "classes"}}
