"""Reasons, and the look-ups that they and all scoring stand on, against `Model.decide` on whole input vectors."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer
from torch import nn

from lightning_fair import InputError, Model, RobustModule
from lightning_fair.batch import Batch
from lightning_fair.cli import main
from lightning_fair.datamodules import TabularDataModule
from lightning_fair.decisions import Rule
from lightning_fair.decisions.proxies import Proxies
from lightning_fair.model import reasons
from lightning_fair.model.references import fit_references, reference_for
from lightning_fair.model.stages import LookUps, in_stages
from lightning_fair.networks import MLP, Affine, EmbeddedMLP, ResNet
from lightning_fair.schema import Grouping, Label, NumericColumn, Schema
from lightning_fair.schema.fitting import fit_features

pytestmark = pytest.mark.filterwarnings("ignore:Rows with", "ignore:.*barebones")

SEXES = Grouping(("sex",), ("F", "M"))
INPUTS = ["income", "debt", "job", "late"]


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, rows).round(2),
            "debt": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(0, 50, rows).round(1)),
            "job": rng.choice(np.array(["clerk", "nurse", "pilot", None]), rows),
            "late": rng.integers(0, 6, rows),
            "sex": rng.choice(["F", "M"], rows),
        }
    )
    return table.assign(loan=np.where(np.log(table.income) - table.late + rng.normal(size=rows) > 7.5, "yes", "no"))


class Bent(nn.Linear):
    """No first layer of it is additive."""

    def forward(self, x):
        return super().forward(x.tanh() * x.roll(1, 1).cos())


NETWORKS = {
    "affine": Affine().build,
    "mlp": MLP([6, 4]).build,
    "resnet": ResNet(6, 1).build,
    "ensemble": EmbeddedMLP([6], dropout=0.3).build,
    "sequential": lambda inputs, outputs, _: nn.Sequential(nn.Linear(inputs, 6), nn.ReLU(True), nn.Linear(6, outputs)),
    "own": lambda inputs, outputs, _: Bent(inputs, outputs),
}


def random_model(network, classes=2, standardise=True):
    """With a rule that corrects by proxies, and offsets under which each class is predicted."""
    torch.manual_seed(0)
    features, _ = fit_features(people(600), INPUTS, standardise=standardise)
    schema, outputs = Schema(tuple(features), Label("loan", ("no", "yes", "ask")[:classes]), SEXES), (1, 3)[classes - 2]
    proxies = Proxies(schema.width, schema, 2, 2)
    proxies.weight.normal_(0, 0.3)
    rule = Rule((0.0,) * outputs, proxies=proxies, weights=torch.randn(2, outputs))
    model = Model(NETWORKS[network](schema.width, outputs, schema), schema, rule=rule, inputs=schema.width)
    middle = model.decide(inputs_of(model, people(200))).logits.median(0).values
    return replace(model, rule=replace(rule, offsets=tuple(middle.flatten().tolist())))


def inputs_of(model, rows):
    return torch.from_numpy(model.schema.encode(rows))


@pytest.mark.parametrize("standardise", [True, "plain", False])
@pytest.mark.parametrize("network", NETWORKS)
def test_look_ups_give_the_logits_of_the_whole_network(network, standardise):
    model, rows = random_model(network, 3, standardise), people(400, 1).astype({"late": float})
    rows.loc[:5, "income"] = [np.nan, -3e4, 0, 1e7, *model.schema.column("income").seen]
    rows.loc[4:7, "late"], rows.loc[6:9, "job"] = [np.nan, -40, 0.5, 300], "unheard of"
    stages, codes = in_stages(model, model.schema), model.schema.compact(rows)
    assert isinstance(stages, LookUps) == (network != "own")
    expected, found = model.decide(inputs_of(model, rows)).logits, stages.rest.decide(stages.sums(codes)).logits
    size = expected.abs().amax(1, keepdim=True).clamp(min=1)
    torch.testing.assert_close(found / size, expected / size, rtol=0, atol=2e-5 if standardise else 1e-3)
    torch.testing.assert_close(stages.terms(codes).sum(0), stages.sums(codes), rtol=1e-4, atol=1e-3)


def test_a_hook_on_the_network_is_not_passed_over():
    model, rows = random_model("ensemble"), people(50, 1)
    model.network.register_forward_hook(lambda _, __, logits: logits + 1)
    np.testing.assert_allclose(model.predict(rows).score, model.decide(inputs_of(model, rows)).score, atol=1e-6)


def shapley_by_brute_force(model, rows, class_id):
    """Each column's mean effect over all orders in which the reference's columns can become the person's."""
    own, values = inputs_of(model, rows), np.zeros((len(rows), len(INPUTS)))

    def lead(x):
        logits = model.decide(x.clone()).logits
        logits = torch.stack([torch.zeros(len(x)), logits], 1) if logits.ndim == 1 else logits
        return logits[:, class_id].numpy() - np.delete(logits.numpy(), class_id, 1).max(1)

    orders, reference = list(permutations(INPUTS)), reference_for(model, model.schema, class_id)
    for order in orders:
        x = reference.repeat(len(rows), 1)
        for name in order:
            before, span = lead(x), model.schema.span(name)
            x[:, span] = own[:, span]
            values[:, INPUTS.index(name)] += (lead(x) - before) / len(orders)
    return values


def effects_of(model, rows, class_id):
    explainer = reasons.Reasons(in_stages(model, model.schema), reference_for(model, model.schema, class_id), class_id)
    return explainer.effects(model.schema.compact(rows), model.schema.grouping.encode(rows))


@pytest.mark.parametrize(("classes", "class_id"), [(2, 0), (2, 1), (3, 2)])
@pytest.mark.parametrize("network", NETWORKS)
def test_reasons_are_the_most_harmful_exact_shapley_values(network, classes, class_id):
    model, rows = random_model(network, classes), people(60, 1)
    expected, favourable = shapley_by_brute_force(model, rows, class_id), model.schema.label.classes[class_id]
    np.testing.assert_allclose(effects_of(model, rows, class_id), expected, atol=2e-5)

    scored = model.predict(rows, reasons=5, favourable=favourable)
    assert 0 < (scored.prediction == favourable).sum() < len(rows)
    for (_, row), values in zip(scored.iterrows(), expected, strict=True):
        harmful = [
            INPUTS[index] for index in values.argsort() if values[index] < -1e-4 and row.prediction != favourable
        ]
        assert harmful or row.prediction == favourable
        worded = [f"{name} is empty" if pd.isna(row[name]) else f"{name} = {row[name]}" for name in harmful]
        assert row.filter(like="reason_").tolist() == [text.removesuffix(".0") for text in [*worded, *[""] * 5][:5]]


class Pairs(nn.Bilinear):
    def forward(self, x):
        return super().forward(x, x)


def test_the_estimate_for_many_columns_is_exact_for_pairs_and_close_otherwise(monkeypatch):
    monkeypatch.setattr(reasons, "EXACT_COLUMNS", 0)
    model, rows = random_model("ensemble"), people(200, 1)
    found, expected = effects_of(model, rows, 1), shapley_by_brute_force(model, rows, 1)
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)
    assert (found.argmin(1) == expected.argmin(1)).mean() > 0.95
    model = replace(model, network=Pairs(model.inputs, model.inputs, 1), rule=Rule())
    np.testing.assert_allclose(effects_of(model, rows, 1), shapley_by_brute_force(model, rows, 1), atol=1e-4)


def test_a_threshold_per_group_is_a_reason_too():
    model = replace(random_model("mlp"), rule=Rule(group_offsets=(50.0, -50.0)))
    scored = model.predict(people(40, 1), reasons=1, favourable="yes")
    assert scored.reason_1.tolist() == np.where(scored.sex == "F", "sex = F", "").tolist()
    both = Grouping(("sex", "late"), ("F & late < 9", "M & late < 9"), {"late": (9.0,)})
    scored = replace(model, schema=replace(model.schema, grouping=both)).predict(people(40), reasons=1, favourable="no")
    assert (
        scored.reason_1.tolist()
        == ("sex = M & late = " + scored.late.astype(str)).where(scored.sex == "M", "").tolist()
    )


def test_a_persons_reasons_do_not_depend_on_the_other_rows():
    model, rows = random_model("ensemble"), people(3000, 1)
    whole = model.predict(rows, reasons=4, favourable="yes").filter(like="reason_")
    for part in (rows[7:8], rows[rows.late == 5], rows[::-1]):
        found = model.predict(part, reasons=4, favourable="yes").filter(like="reason_")
        pd.testing.assert_frame_equal(found, whole.loc[part.index])


def test_a_run_stores_the_people_who_just_pass_and_the_command_asks_what_is_favourable(tmp_path, capsys):
    torch.manual_seed(0)
    module, trainer = RobustModule(adversary=None), Trainer(max_epochs=5, accelerator="cpu", barebones=True)
    trainer.fit(module, TabularDataModule(people(1500), "loan", "sex", verbose=False))
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    model = Model.load(tmp_path / "last.ckpt")
    refused, passed = model.decide(model.references).logits.tolist()
    assert -1.5 < refused < 0 < passed < 1.5

    (table := tmp_path / "rows.csv").write_text(
        "income,debt,job,late\n90000,0,clerk,0\n300,0,clerk,1\n60000,0,clerk,5\n"
    )
    command = ["predict", f"--ckpt_path={tmp_path}/last.ckpt", f"--input={table}", f"--output={tmp_path}/out.csv"]
    assert main([*command, "--reasons=4"]) == 2
    assert "--favourable" in capsys.readouterr().err
    assert main([*command, "--reasons=4", "--favourable=yes"]) == 0
    scored = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert scored.reason_1.tolist() == ["", "income = 300", "late = 5"]
    assert list(scored)[-4:] == ["reason_1", "reason_2", "reason_3", "reason_4"]
    with pytest.raises(InputError, match="'maybe' is not a value of 'loan'"):
        model.predict(people(3), reasons=1, favourable="maybe")


def test_a_stored_reference_gives_back_no_persons_value():
    schema = Schema((NumericColumn("gain", seen=(0.0, 100.0)),), Label("loan", ("no", "yes")), SEXES)
    model, ids = Model(nn.Linear(1, 1), schema), torch.zeros(30, dtype=torch.long)

    def stored(gain, **more):
        return fit_references(model, Batch(torch.tensor([[gain]] + [[0.0]] * 29), ids, ids, **more))

    assert stored(52.0).equal(stored(67.0))
    assert stored(100.0).equal(stored(1_234_567.0))
    assert stored(52.0, repeats=torch.full([30], 10)) is None
