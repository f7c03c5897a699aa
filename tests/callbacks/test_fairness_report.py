import json
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning.demos.boring_classes import BoringModel
from pytorch_lightning.loggers import CSVLogger
from torch import nn

from lightning_fair import InputError, RobustModule
from lightning_fair.adversaries.regions import Region
from lightning_fair.callbacks import FairnessReport
from lightning_fair.callbacks.run_folder import RunLogger
from tests.training.cases import loader, rows, table, trainer

PLACES = ["N. Hills", "St. Ives"]


def test_the_report_goes_to_the_loggers_folder_and_agrees_with_the_logged_figures():
    model, report = RobustModule(), FairnessReport(verbose=False)
    running = trainer(callbacks=[report], logger=CSVLogger("."))
    running.fit(model, table())
    assert report.record["run"]["split"] == "cross-validation"
    (figures,) = running.test(model, table(), verbose=False)
    record = json.loads(Path(running.log_dir, "audit.json").read_text())
    assert (record["run"]["split"], record["rows"], list(record["groups"])) == ("test", 80, ["Female", "Male"])
    assert record["gaps"]["separation"]["value"] == pytest.approx(figures["test/separation"])
    assert record["robustness"]["groups"]["Male"] == pytest.approx(figures["test/robust_accuracy/Male"])
    curve = dict(zip(*map(record["robustness"]["curve"].get, ("radii", "accuracy")), strict=True))
    assert (curve[0], curve[0.1]) == pytest.approx((figures["test/accuracy"], figures["test/robust_accuracy"]))


def test_flip_consistency_is_the_share_of_decisions_that_no_value_changes():
    data, report = table(), FairnessReport({"region": PLACES}, save=False, verbose=False)
    network, first = nn.Linear(data.schema.width, 1, bias=False), data.schema.position("region", PLACES[0])
    network.weight.data.zero_()[0, [0, first]] = 1.0
    trainer(callbacks=[report]).test(RobustModule(network), data, verbose=False)
    income = next(iter(data.test_dataloader()))[0][:, 0]
    swayed = ((income > -1) & (income <= 0)).float().mean().item()
    assert swayed > 0.1
    assert report.record["flips"][0]["consistency"] == pytest.approx(1 - swayed)


def test_individual_fairness_is_proven_over_every_value_of_some_columns():
    data, report = table(), FairnessReport(any_value=["region", "years"], save=False, verbose=False)
    network, years = nn.Linear(data.schema.width, 1, bias=False), data.schema.column("years")
    network.weight.data.zero_()[0, [0, data.schema.span("years").start]] = torch.tensor([1.0, 0.3])
    trainer(callbacks=[report]).test(RobustModule(network), data, verbose=False)
    x = next(iter(data.test_dataloader())).x
    low, high = years.to_inputs(np.array(years.seen))
    ends = torch.stack([x[:, 1].clamp(max=low), x[:, 1].clamp(min=high)])
    decisions = x[:, 0] + 0.3 * ends > 0
    assert 0.2 < report.record["flips"][0]["proven"] == pytest.approx((decisions[0] == decisions[1]).float().mean())


def test_the_regions_pair_is_flipped_by_default():
    report = FairnessReport(save=False, verbose=False)
    trainer(callbacks=[report]).fit(RobustModule(region=Region(between={"region": PLACES})), table())
    assert [(flip["column"], flip["values"]) for flip in report.record["flips"]] == [("region", PLACES)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"flips": {"town": PLACES}}, "'town'"),
        ({"flips": {"region": [PLACES[0], "Mars"]}}, "'Mars'"),
        ({"flips": {"region": PLACES[:1]}}, "two or more"),
        ({"reference": "Robots"}, "'Robots'"),
        ({"favourable": "maybe"}, "'maybe'"),
    ],
)
def test_a_misspelt_name_is_refused_before_training(options, cause):
    running = trainer(callbacks=[FairnessReport(**options)])
    with pytest.raises(InputError, match=cause):
        running.fit(RobustModule(), table())
    assert running.global_step == 0


def test_another_kind_of_model_is_refused():
    with pytest.raises(InputError, match="needs a RobustModule"):
        trainer(callbacks=[FairnessReport()]).fit(BoringModel())


def test_a_report_changes_neither_the_model_nor_the_random_numbers():
    states = []
    for callbacks in ([], [FairnessReport(verbose=False)]):
        torch.manual_seed(0)
        model = RobustModule()
        trainer(callbacks=callbacks).fit(model, table())
        states.append((model.state_dict(), torch.get_rng_state(), model.training))
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_more_classes_and_plain_loaders_get_a_page():
    data = loader(rows(groups=3, classes=3))
    trainer(callbacks=[FairnessReport(folder="out")]).fit(RobustModule(num_groups=3, num_classes=3), data, data)
    assert list(json.loads(Path("out/audit.json").read_text())["groups"]) == ["0", "1", "2"]
    assert "<svg" in Path("out/report.html").read_text()


def test_loggers_that_start_together_get_folders_of_their_own(monkeypatch):
    monkeypatch.setattr(RunLogger, "_get_next_version", lambda _: 0)
    assert len({RunLogger(".").log_dir for _ in range(3)}) == 3
