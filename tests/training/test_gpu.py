"""The default run on a CUDA GPU, from a table to a stored model that a CPU opens."""

import pytest
import torch

from lightning_fair import Model, Region, RobustModule
from lightning_fair.callbacks import FairnessReport
from lightning_fair.constraints import GapConstraint
from lightning_fair.networks import EmbeddedMLP
from tests.decisions.test_on_tables import COSTS, NEW, data, loans
from tests.training.cases import saved, trainer

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]

CASES = {
    "default": ({}, {}),
    "lender": ({"sensitive": ["sex", "age"]}, {"approval_rate": 0.7, "costs": COSTS}),
    "swaps in a box": ({}, {"region": Region(box=True, swaps=1)}),
    "monotone": ({}, {"network": EmbeddedMLP(monotone={"late": "increasing"})}),
    "per group": ({"balance": "cells"}, {"threshold": "per_group"}),
    "base score": ({"exclude": [], "base_score": "chance"}, {}),
    "teacher": ({"exclude": [], "teacher": "chance"}, {}),
}


@pytest.mark.parametrize(
    ("name", "precision"), [*((name, "32-true") for name in CASES), ("default", "bf16-mixed"), ("default", "16-mixed")]
)
def test_a_limit_fitted_on_a_gpu_holds_on_a_cpu_with_the_same_figures(name, precision):
    torch.manual_seed(0)
    options, settings = CASES[name]
    table, report = data(loans(8000), **options | {"test_share": 0.2}), FairnessReport(save=False, verbose=False)
    module = RobustModule(constraint=GapConstraint(limit=0.06, over="sex"), **settings)
    path = saved(module, table, max_epochs=4, accelerator="cuda", precision=precision, callbacks=[report])
    assert report.record["verdict"]["status"] == "met"
    rates = Model.load(path).predict(NEW).prediction.groupby(NEW.sex).mean()
    assert abs(rates["F"] - rates["M"]) <= 0.06
    on_gpu, on_cpu = (
        trainer(accelerator=where).test(RobustModule.load_from_checkpoint(path), table, verbose=False)[0]
        for where in ("cuda", "cpu")
    )
    assert on_gpu == pytest.approx(on_cpu, abs=0.005, nan_ok=True)
