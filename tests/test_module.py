import copy
import warnings

import numpy as np
import pytest
import torch
from fairlearn.metrics import MetricFrame, demographic_parity_difference, equalized_odds_difference
from sklearn.metrics import precision_score
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

from lightning_fair import InputError, RobustModule
from lightning_fair.adversaries import PGD, TRS, BlackBox, RandomDirection
from lightning_fair.adversaries.regions import Region
from lightning_fair.callbacks import FairnessReport
from lightning_fair.constraints import GapConstraint
from lightning_fair.datamodules import Unfair2DDataModule
from lightning_fair.networks import MLP, Affine, EmbeddedMLP, ResNet
from tests.training.cases import Wide, isolated, loader, people, rows, small_network, table, trainer, weights  # noqa: F401


def moves(model, *data, **options):
    """How far training moved each input of each row, with the rows' groups."""
    clean, seen = [], []
    step, forward = model.training_step, nn.Linear.forward

    def training_step(batch, batch_idx):
        clean.append(batch)
        return step(batch, batch_idx)

    def watched(layer, x):
        if layer.training and torch.is_grad_enabled():
            seen.append(x)
        return forward(layer, x)

    model.training_step = training_step
    model.network.forward = watched.__get__(model.network)
    trainer(**options).fit(model, *data)
    return torch.cat(seen) - torch.cat([batch[0] for batch in clean]), torch.cat([batch[2] for batch in clean])


@pytest.mark.parametrize("clean_weight", [0.0, 0.3, 1.0])
def test_a_step_descends_the_weighted_mix_of_clean_and_worst_case_loss(clean_weight):
    x, y, group = rows(40)
    weight, network = torch.rand(40), nn.Linear(3, 1)
    oracle = copy.deepcopy(network)
    worst = x + (0.4 * (1 - 2 * y)[:, None] * oracle.weight / oracle.weight.norm()).detach()
    clean, attacked = (log_loss(oracle(inputs)[:, 0], y.float(), weight) for inputs in (x, worst))
    loss = clean_weight * clean + (1 - clean_weight) * attacked
    loss.backward()

    model = RobustModule(network, radius=0.4, clean_weight=clean_weight, optimizer=torch.optim.SGD, lr=1.0)
    trainer(1).fit(model, loader((x, y, group, weight)))

    torch.testing.assert_close(network.weight, oracle.weight - oracle.weight.grad)
    assert model.history[0]["train/loss"] == pytest.approx(loss.item())


def test_no_adversary_trains_on_clean_rows_whatever_the_radius():
    delta, _ = moves(RobustModule(nn.Linear(3, 1), None, radius=5.0), loader(rows()))
    assert not delta.any()


def test_the_radius_warms_up_step_by_step():
    delta, _ = moves(RobustModule(nn.Linear(3, 1), radius=0.4, warmup_epochs=2), loader(rows(80)), max_epochs=3)
    assert delta.norm(dim=1).view(6, 40).mean(1).tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.4, 0.4], abs=1e-5)


def test_a_region_names_columns_and_groups():
    frame, region = people(), Region(fixed=["years"], bounds=False, group_radius={"Female": 0.3})
    frame.loc[::7, "sex"] = None
    data = table(frame)
    delta, group = moves(RobustModule(nn.Linear(data.schema.width, 1), radius=0.1, region=region), data)
    for name in ("years", "region"):
        assert not delta[:, data.schema.span(name)].any()
    assert set(group.tolist()) == {-1, 0, 1}
    torch.testing.assert_close(delta.norm(dim=1), torch.where(group == 0, 0.3, 0.1))


def test_a_learned_region_moves_rows_along_the_proxy_of_the_group():
    model = RobustModule(nn.Linear(3, 1), radius=0.5, region=Region(learn_sensitive=True))
    delta, _ = moves(model, loader(rows()))
    assert delta[:, 2].abs().min() > 0.49


def test_balancing_weighs_the_classes_equally():
    frame = people(1200)
    frame = frame.drop(frame.index[frame["hired"] == "yes"][60:])
    losses = []
    for balance in (None, "classes"):
        data = table(frame, balance=balance)
        model = RobustModule(nn.Linear(data.schema.width, 1), None, lr=0.0)
        nn.init.zeros_(model.network.weight), nn.init.constant_(model.network.bias, -2.0)
        data.batch_size = 10_000
        trainer(1).fit(model, data)
        losses.append(model.history[0]["train/loss"])
    by_class, counts = np.logaddexp(0, [-2.0, 2.0]), data.training_counts.sum(0)
    assert losses == pytest.approx([np.average(by_class, weights=counts), by_class.mean()], rel=1e-5)


@pytest.mark.parametrize("network", [Affine(), MLP([8]), ResNet(8, 1), EmbeddedMLP([8]), None])
@pytest.mark.parametrize("classes", [2, 3])
def test_any_network_learns_from_a_plain_loader(network, classes):
    data = loader(rows(groups=3, classes=classes))
    model = RobustModule(network or small_network(classes), lr=0.05, num_groups=3, num_classes=classes)
    trainer(8).fit(model, data)
    (figures,) = trainer().test(model, data, verbose=False)
    assert 0.5 < figures["test/robust_accuracy"] < figures["test/accuracy"]
    assert figures["test/accuracy"] > 0.68


def test_logged_gaps_equal_fairlearns_and_leave_out_rows_with_no_group():
    x, y, group = rows(300, groups=3)
    group[::11] = -1
    model, data = RobustModule(num_groups=3, lr=0.05), loader((x, y, group), 7)
    trainer(1).fit(model, data)
    (figures,) = trainer().validate(model, data, verbose=False)
    predicted, known = (model(x) > 0).long(), group >= 0
    oracle = {
        "y_true": y[known].numpy(),
        "y_pred": predicted[known].numpy(),
        "sensitive_features": group[known].numpy(),
    }
    assert figures["val/accuracy"] == pytest.approx((predicted == y).float().mean().item())
    assert figures["val/independence"] == pytest.approx(demographic_parity_difference(**oracle))
    assert figures["val/separation"] == pytest.approx(equalized_odds_difference(**oracle))
    assert figures["val/sufficiency_yhat1"] == pytest.approx(
        MetricFrame(metrics=precision_score, **oracle).difference()
    )


@pytest.mark.parametrize(("stage", "prefix"), [("validate", "val"), ("test", "test")])
def test_robust_accuracy_of_an_affine_model_is_its_margin_beyond_the_radius(stage, prefix):
    x, y, group = rows()
    network = nn.Linear(3, 1)
    network.weight.data = torch.tensor([[1.0, 0.5, 0.6]])
    (figures,) = getattr(trainer(), stage)(
        RobustModule(network, attack_radius=0.3), loader((x, y, group)), verbose=False
    )
    holds = (network(x)[:, 0] * (2 * y - 1) / network.weight.norm() > 0.3).float()
    assert figures[f"{prefix}/robust_accuracy"] == pytest.approx(holds.mean().item())
    assert figures[f"{prefix}/robust_accuracy/1"] == pytest.approx(holds[group == 1].mean().item())


def test_a_subclass_trains_its_own_network_against_its_own_loss():
    class Upward(Wide):
        """The loss grows with the logit whatever the label, so an attack on cross-entropy would differ."""

        def build_network(self, inputs, outputs):
            return nn.Linear(inputs, outputs)

        def row_loss(self, logits, y):
            return logits * self.power

    x, y, group = rows(40)
    model = Upward(power=3.0, radius=0.5, lr=0.0)
    trainer(1).fit(model, loader((x, y, group)))
    expected = 3 * (model.network(x).mean() + 0.5 * model.network.weight.norm())
    assert model.history[0]["train/loss"] == pytest.approx(expected.item(), abs=1e-5)
    assert model.hparams["power"] == 3.0


def test_a_network_that_a_subclass_assigns_is_not_replaced():
    class Assigned(RobustModule):
        def __init__(self, width):
            super().__init__()
            self.network = nn.Linear(width, 1)

    data = table()
    model = Assigned(data.schema.width)
    own = model.network
    trainer(1).fit(model, data)
    assert model.network is own


@pytest.mark.parametrize("constraint", [None, GapConstraint(limit=0.1)])
def test_validating_first_changes_nothing_about_a_fit(constraint):
    models = [RobustModule(MLP([4]), constraint=constraint, region=Region(fixed=["zone"])) for _ in range(2)]
    for model in models:
        torch.manual_seed(0)
        shared = trainer()
        if model is models[0]:
            shared.validate(model, table(balance="cells"), verbose=False)
        shared.fit(model, table(balance="cells"))
    assert torch.equal(*map(weights, models))


def test_a_second_fit_goes_on_from_the_first():
    model = RobustModule(Affine(), average_weights=True)
    trainer().fit(model, table())
    network, first = model.network, model.history
    trainer(1).fit(model, table())
    assert model.network is network
    assert len(model.history) == 1
    assert model.history[0]["val/loss"] < first[-1]["val/loss"]


def test_a_list_of_one_loader_is_that_loader():
    report = FairnessReport(save=False, verbose=False)
    model = RobustModule(constraint=GapConstraint(limit=0.0))
    trainer(callbacks=[report]).fit(model, loader(rows()), [loader(rows(100, seed=1))])
    assert report.record["rows"] == 100


def test_a_radius_past_the_ceiling_is_pointed_out_and_the_collapse_is_named():
    data, report = Unfair2DDataModule(batch_size=50), FairnessReport(save=False, verbose=False)
    x, y, _ = data.training_sample(1000)
    ceiling = (x[y == 1].mean(0) - x[y == 0].mean(0)).norm().item() / 2
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*ceiling")
        trainer(1).fit(RobustModule(radius=ceiling * 0.99), data)
    model = RobustModule(nn.Linear(2, 1), radius=ceiling * 1.01, lr=0.0)
    nn.init.constant_(model.network.bias, 5.0)
    with pytest.warns(UserWarning, match=f"ceiling of {ceiling:.3f}"):
        trainer(1, callbacks=[report]).fit(model, data)
    assert model.history[0]["val/collapsed"] == 1
    assert report.record["verdict"]["status"] == "collapsed"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"radius": -0.1}, "radius"),
        ({"radius": float("nan")}, "radius"),
        ({"clean_weight": 2}, "clean_weight"),
        ({"threshold": "best"}, "threshold"),
        ({"adversary": "PGD"}, "adversary"),
        ({"adversary": PGD}, "adversary"),
        ({"network": "mlp"}, "network"),
        ({"constraint": "independence"}, "constraint"),
        ({"constraint": 0.02}, "constraint"),
        ({"constraint": [{"limit": 0.02}]}, "constraint"),
        ({"region": {"fixed": [0]}}, "region"),
        ({"optimizer": "SGD"}, "optimizer"),
        ({"lr_scheduler": "StepLR"}, "lr_scheduler"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        RobustModule(**arguments)


@pytest.mark.parametrize(
    ("arguments", "batch", "cause"),
    [
        ({}, rows()[:2], r"\(x, y, group\)"),
        ({}, rows(groups=3), "num_groups"),
        ({}, rows(classes=3), "labels run from 0 to 2"),
        ({}, (rows()[0], rows()[1] * 0.6 + 0.2, rows()[2]), "whole numbers"),
        ({}, (*rows(), torch.ones(240, 1)), "weights have shape"),
        ({}, (*rows()[:2], rows()[2][:, None]), "groups have shape"),
        ({"network": nn.Unflatten(1, (3, 1))}, rows(), "shape"),
        ({"region": Region(fixed=["age"])}, rows(), "unknown column 'age'"),
        ({"region": Region(fixed=[0, 1, 2])}, rows(), "fixes every column"),
        ({"threshold": "shared", "num_classes": 3}, rows(classes=3), "two classes"),
    ],
)
def test_bad_batches_and_regions_are_named(arguments, batch, cause):
    model = RobustModule(**arguments)
    model.unused = nn.Parameter(torch.zeros(1))
    with pytest.raises(InputError, match=cause):
        trainer(1).fit(model, loader(batch), loader(batch))


def test_float_labels_that_are_whole_numbers_are_class_ids():
    x, y, group = rows()
    model = RobustModule()
    figures = [trainer().test(model, loader((x, labels, group)), verbose=False) for labels in (y, y.float())]
    assert figures[0] == figures[1]


@pytest.mark.parametrize("adversary", [None, TRS(), PGD(), RandomDirection(), BlackBox()])
@pytest.mark.parametrize("network", [Affine(), MLP([4])])
def test_a_nan_loss_stops_the_run(adversary, network):
    x, y, group = rows(80)
    x[3, 1] = torch.nan
    model = RobustModule(network, adversary, constraint=GapConstraint())
    with pytest.raises(InputError, match="NaN"):
        trainer().fit(model, loader((x, y, group)), loader(rows()))


def test_a_weight_that_is_a_slice_trains_in_its_own_cells():
    network, whole = torch.nn.Linear(2, 4), torch.ones(4, 4)
    network.weight.data = whole[:, :2]
    batch = torch.randn(8, 2), torch.arange(8) % 4, torch.arange(8) % 2
    trainer().fit(RobustModule(network, None), loader(batch))
    assert (whole == 1).tolist() == [[False, False, True, True]] * 4
