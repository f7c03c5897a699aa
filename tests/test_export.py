import json
import subprocess
import sys
import unicodedata
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer
from torch import nn

from lightning_fair import InputError, Model, RobustModule
from lightning_fair.cli import main
from lightning_fair.constraints import GapConstraint
from lightning_fair.datamodules import TabularDataModule
from lightning_fair.export import columns, export_onnx
from lightning_fair.export.spelling import LONGEST_CATEGORY
from lightning_fair.networks import MLP, Affine, EmbeddedMLP, ResNet
from lightning_fair.prediction import predict
from tests.training.cases import set_thresholds

pytestmark = pytest.mark.filterwarnings("ignore:Rows with", "ignore:.*does not have many workers")

TOWNS = ["Große Straße", "Orléans", "St. Paul (MN)", "NA", "7", "-0.25", "Co.", "a|b", "İzmir", "0", None]
RESPELLED = [
    *["  große   STRAßE ", "GROSSE STRASSE", unicodedata.normalize("NFD", "ORLÉANS"), "st. paul\xa0(mn).", "na"],
    *["007", "+7.00", "70", "-.250", "0.25", "-0.0", "co", "a", "İZMIR", "\ufeffOrléans", " N/A ", "?", "?.", "Oslo"],
]

#: Feeds a model as its metadata says, whole, one row and no rows, with nothing but onnxruntime and NumPy.
CONSUMER = """
import json, sys
import numpy as np, onnxruntime

columns, session = json.load(sys.stdin), onnxruntime.InferenceSession(sys.argv[1])
feed = {
    one["name"]: np.array(columns[one["name"]], float) if one["type"] == "float64"
    else np.array(["" if cell is None else str(cell) for cell in columns[one["name"]]], object)
    for one in json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
}
names = [output.name for output in session.get_outputs()]
runs = [session.run(None, {name: cells[:rows] for name, cells in feed.items()}) for rows in (None, 1, 0)]
answers = [{name: values.tolist() for name, values in zip(names, run)} for run in runs]
assert not {"torch", "lightning_fair", "pandas", "onnx"} & sys.modules.keys()
json.dump(answers, sys.stdout)
"""


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    income, town = rng.normal(0, 1, rows), rng.integers(len(TOWNS), size=rows)
    merit = income + town / 5 - 1 + rng.normal(0, 0.3, rows)
    return pd.DataFrame(
        {
            # Float32 could not tell these apart.
            "income (€)": np.where(rng.random(rows) < 0.1, np.nan, 1e10 + income),
            "town": np.array(TOWNS, dtype=object)[town],
            "x": rng.normal(size=rows),
            "age": rng.integers(20, 30, rows),
            "zone": rng.integers(1, 4, rows),
            "sex": rng.choice(["Female", "Male"], rows),
            "hired": np.where(merit > 0, "Yes", "No"),
            "band": np.array(["low", "mid", "top"])[np.digitize(merit, [-0.5, 0.5])],
        }
    )


def new_rows():
    rows = by_merit(people(300, 1)).astype({"age": float, "zone": float})
    rows.loc[: len(RESPELLED) - 1, "town"] = RESPELLED
    rows.loc[::5, "sex"], rows.loc[1::7, "sex"], rows.loc[2::9, "sex"] = " FEMALE", None, "NA"
    rows.loc[::11, ["age", "x"]], rows.loc[::13, "zone"] = np.nan, np.nan
    return rows


class Own(nn.Module):
    def __init__(self, norm):
        super().__init__()
        width = 2 + len(TOWNS) + 1
        self.layers = nn.Sequential(nn.Linear(width, 8), norm(8), nn.GELU(), nn.Dropout(), nn.Linear(8, 2))

    def forward(self, x):
        return self.layers(x)


def fit(network, label="hired", sensitive="sex", precision="32-true", thresholds=None, table=None, limit=None, **data):
    torch.manual_seed(0)
    data = {"features": ["income (€)", "town", "x"], "batch_size": 64, "verbose": False} | data
    model = RobustModule(network, adversary=None, lr=0.03, constraint=limit and GapConstraint("independence", limit))
    trainer = Trainer(
        max_epochs=2,
        accelerator="cpu",
        precision=precision,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, TabularDataModule(people(800) if table is None else table, label, sensitive, **data))
    if thresholds == "per_group":
        thresholds = [*np.linspace(-2, 2, len(model.schema.grouping.names)).tolist(), 0.3]
    if thresholds:
        set_thresholds(model, thresholds)
    return model


def by_merit(rows):
    """With groups that differ, so that a limit needs a correction, and with another model's score."""
    is_male = (rows.hired == "Yes") ^ (rows.x > 0.8)
    chance = 0.3 + 0.4 * (rows.hired == "Yes") + rows.x.fillna(0).clip(-2, 2) / 7
    return rows.assign(sex=np.where(is_male, "Male", "Female"), chance=chance)


def corrected(network, **data):
    model = fit(network, table=by_merit(people(800)), limit=0.1, **data)
    assert model.model.rule.proxies is not None
    return model


CASES = {
    "monotone_ensemble_with_proxies": lambda: corrected(EmbeddedMLP([8], monotone={"x": "increasing"})),
    "base_score": lambda: corrected(None, base_score="chance"),
    "affine_float64_shared_threshold": lambda: fit(Affine(), precision="64-true", thresholds=[0.7]),
    "softplus_float64_sensitive_features": lambda: fit(
        MLP([8], "softplus"),
        sensitive=["age", "zone"],
        precision="64-true",
        thresholds="per_group",
        cuts={"age": [25]},
        features=["x", "age", "zone"],
        categorical=["age"],
    ),
    "resnet_three_classes": lambda: fit(ResNet(8, 1), "band"),
    "embedded_per_group": lambda: fit(
        EmbeddedMLP([8], dropout=0.2), sensitive=["sex", "age"], thresholds="per_group", cuts={"age": [23, 26]}
    ),
    "own_module": lambda: fit(Own(nn.LayerNorm)).train(),
    "own_module_with_batch_norm": lambda: fit(Own(nn.BatchNorm1d)).train(),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives a case's model, file and answers. Each is made on demand, so that no case can fail another's tests."""

    @cache
    def export(case):
        model, path = CASES[case](), tmp_path_factory.mktemp("exported") / "model.onnx"
        if case == "embedded_per_group":
            model.trainer.save_checkpoint(checkpoint := tmp_path_factory.mktemp("run") / "last.ckpt")
            assert main(["export", f"--ckpt_path={checkpoint}", f"--output={path}"]) == 0
        else:
            export_onnx(model, path)
        assert list(path.parent.iterdir()) == [path]
        return model, path, consume(path, new_rows())

    return export


def consume(path, rows):
    """The answers of `CONSUMER`, from a process of its own."""
    columns = json.dumps(rows.to_dict("list")).encode()
    consumer = subprocess.run([sys.executable, "-c", CONSUMER, path], input=columns, stdout=subprocess.PIPE, check=True)
    return json.loads(consumer.stdout)


@pytest.mark.parametrize("case", CASES)
def test_onnxruntime_alone_gives_the_answers_of_predict(exported, case):
    model, _, (whole, one_row, no_rows) = exported(case)
    expected = predict(model, new_rows())
    assert expected.prediction.nunique() == len(model.schema.label.classes)
    assert whole["prediction"] == expected.prediction.tolist()
    np.testing.assert_allclose(whole["score"], expected.score, atol=1e-5)
    np.testing.assert_allclose(whole["probability"], expected.probability, atol=1e-5)
    assert (one_row["prediction"], no_rows["prediction"]) == (whole["prediction"][:1], [])
    if case == "resnet_three_classes":
        np.testing.assert_allclose(whole["class_probabilities"], expected.filter(like="probability_"), atol=1e-5)
        np.testing.assert_allclose(whole["class_scores"], expected.filter(like="score_"), atol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_the_file_holds_no_paths(exported, case):
    content = exported(case)[1].read_bytes()
    for trace in (str(Path(__file__).parent), sys.prefix, "site-packages", '.py"', "stack_trace"):
        assert trace.encode() not in content


def metadata(path):
    stored = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    return {key: json.loads(value) for key, value in stored.items()}


def test_the_metadata_gives_the_decision_rule(exported):
    _, path, (whole, *_) = exported("embedded_per_group")
    described, rows = metadata(path), new_rows()
    assert [one["name"] for one in described["inputs"]] == ["income (€)", "town", "x", "sex", "age"]
    assert (described["format"], described["classes"]) == (2, ["No", "Yes"])
    model, corrected_path, _ = exported("base_score")
    assert metadata(corrected_path)["rule"] == model.model.rule.description != ""
    chosen = (rows.sex == "Male") & (rows.age >= 26)
    above = np.array(whole["score"])[chosen] > described["group_thresholds"]["Male & age >= 26"]
    np.testing.assert_array_equal(above, np.array(whole["prediction"])[chosen] == "Yes")


def test_float64_is_kept_where_onnxruntime_has_the_operators(exported):
    model, path, (whole, *_) = exported("affine_float64_shared_threshold")
    assert metadata(path)["precision"] == "float64"
    np.testing.assert_allclose(whole["score"], predict(model, new_rows()).score, atol=1e-12)


def test_the_model_is_left_unchanged(exported):
    assert exported("softplus_float64_sensitive_features")[0].dtype == torch.float64
    assert exported("own_module")[0].training


def test_an_infinite_number_gets_no_decision(exported):
    session = onnxruntime.InferenceSession(exported("resnet_three_classes")[1])
    feed = {"income (€)": np.array([1e10, np.inf]), "town": np.array(["7", "7"], object), "x": np.zeros(2)}
    score, prediction, _, probability, _ = session.run(None, feed)
    assert np.isnan(score).tolist() == np.isnan(probability).tolist() == (prediction == "").tolist() == [False, True]


def test_an_infinite_sensitive_number_gets_no_decision(exported):
    session = onnxruntime.InferenceSession(exported("embedded_per_group")[1])
    feed = {"income (€)": np.full(4, 1e10), "x": np.zeros(4), "age": np.array([25, np.nan, np.inf, -np.inf])}
    score, prediction, _ = session.run(None, feed | {name: np.full(4, "Male", object) for name in ("town", "sex")})
    assert np.isnan(score).tolist() == (prediction == "").tolist() == [False, False, True, True]


def test_an_unknown_group_gets_no_decision_and_a_missing_one_does(exported):
    sex = np.array(["Male", "M", "", "NA", "M"], object)
    feed = {"income (€)": np.full(5, 1e10), "x": np.zeros(5), "town": np.full(5, "7", object), "sex": sex}
    session = onnxruntime.InferenceSession(exported("embedded_per_group")[1])
    score, prediction, _ = session.run(None, feed | {"age": np.array([25, 25, 25, 25, np.nan])})
    assert np.isnan(score).tolist() == (prediction == "").tolist() == [False, True, False, False, False]
    session = onnxruntime.InferenceSession(exported("softplus_float64_sensitive_features")[1])
    feed = {"x": np.zeros(3), "age": np.full(3, "22", object), "zone": np.array([1, 9, np.nan])}
    assert (session.run(["prediction"], feed)[0] == "").tolist() == [False, True, False]


def assert_exports_faithfully(model, rows, folder):
    export_onnx(model, folder / "model.onnx")
    whole, one_row, no_rows = consume(folder / "model.onnx", rows)
    expected = predict(model, rows)
    np.testing.assert_allclose(whole["score"], expected.score, atol=1e-5)
    assert whole["prediction"] == expected.prediction.tolist()
    assert (one_row["prediction"], no_rows["prediction"]) == (whole["prediction"][:1], [])


def test_every_spelling_finds_the_category_that_predict_finds(tmp_path):
    spellings = {
        "STRASSE": ["Straße", "STRAẞE", "Stras\xadse", "Strase"],
        "Schlossstraße": ["Schloßstrasse", "SCHLOSSSTRASSE", "Schloßtraße"],
        "İzmir".lower(): ["İzmir", "izmir"],
        "New York": ["New \u200b York", "New\u200b York.\u200b.", "New\u200bYork", "New\x1fYork\0"],
        "0.00001": ["0.000010", "+.00001", "1e-05", "0.0001"],
        "0": [".0", "-.00", "00.", "."],
        "-1.5": ["-01.50", "-1.5.", "1.5", "-15"],
        "100": ["0100.0", "10", "1000", "100.01"],
        "東京": [" 東京\u3000", "東"],
        "": ["\x1f", "nu\xadll", "null."],
    }
    table = people(800).assign(town=np.resize(list(spellings), 800))
    cells = [cell for category, others in spellings.items() for cell in (category, *others)]
    assert_exports_faithfully(fit(Affine(), table=table, features=["town"]), pd.DataFrame({"town": cells}), tmp_path)


def test_a_category_too_long_for_onnxruntime_is_refused(tmp_path):
    # Each of its normal forms is different and long.
    text = ("한É\N{FULLWIDTH LATIN CAPITAL LETTER S}ß" * LONGEST_CATEGORY)[:LONGEST_CATEGORY]
    table = people(800).assign(town=np.resize([text, "Oslo"], 800))
    assert_exports_faithfully(fit(Affine(), table=table), table[:4], tmp_path)
    with pytest.raises(InputError, match="'town' has a category of 1,001 characters"):
        export_onnx(fit(Affine(), table=table.replace(text, text + "s")), tmp_path / "model.onnx")


class SqueezesLastAxis(nn.Linear):
    def forward(self, x):
        return super().forward(x).squeeze(-1)


class SqueezesAll(nn.Linear):
    def forward(self, x):
        return super().forward(x).squeeze()


@pytest.mark.parametrize("network", [SqueezesLastAxis, SqueezesAll])
@pytest.mark.parametrize(("label", "outputs"), [("hired", 1), ("band", 3)])
def test_a_network_may_end_in_a_squeeze(tmp_path, network, label, outputs):
    assert_exports_faithfully(fit(network(1, outputs), label, features=["x"]), people(20), tmp_path)


class Remembering(nn.Linear):
    def forward(self, x):
        self.logits = super().forward(x)
        return self.logits


@pytest.mark.parametrize(
    ("network", "options"), [(lambda: Remembering(1, 1), {}), (lambda: MLP([4]), {"do_gradient": True})]
)
def test_a_network_may_hold_tensors_of_its_last_call(tmp_path, network, options):
    model = fit(network(), features=["x"])
    model.network(torch.ones(2, 1), **options)
    assert_exports_faithfully(model, people(20), tmp_path)


def test_only_the_names_of_real_outputs_need_a_prefix(tmp_path):
    table = people(800).rename(columns={"x": "class_scores"})
    assert_exports_faithfully(fit(Affine(), table=table, features=["class_scores"]), table, tmp_path)
    three_classes = fit(Affine(), "band", table=table, features=["class_scores"])
    with pytest.raises(InputError, match="Set `prefix`"):
        export_onnx(three_classes, tmp_path / "model.onnx")
    export_onnx(three_classes, tmp_path / "model.onnx", prefix="model_")
    names = ["score", "prediction", "class_scores", "probability", "class_probabilities"]
    assert list(consume(tmp_path / "model.onnx", table)[0]) == [f"model_{name}" for name in names]


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class Drifting(nn.Linear):
    def forward(self, x):
        return super().forward(x) + np.random.default_rng().normal(0, 0.5)


@pytest.mark.parametrize(("network", "cause"), [(Branching, "cannot be written as ONNX"), (Drifting, "other scores")])
def test_a_network_that_onnx_cannot_repeat_is_refused(tmp_path, network, cause):
    with pytest.raises(InputError, match=cause):
        export_onnx(fit(network(1, 1), features=["x"]), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_the_check_covers_the_encoding_of_raw_cells(exported, tmp_path, monkeypatch):
    model, honest = exported("affine_float64_shared_threshold")[0], columns._numeric
    monkeypatch.setattr(columns, "_numeric", lambda graph, one: honest(graph, replace(one, fill=one.fill + 1)))
    with pytest.raises(InputError, match="other scores than predict"):
        export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


class Contrary(RobustModule):
    def forward(self, x):
        return -super().forward(x)


def test_a_subclass_that_overrides_forward_gives_the_same_in_both(tmp_path):
    model = fit(Affine())
    model.__class__ = Contrary
    assert_exports_faithfully(model, people(50), tmp_path)


def test_merged_groups_and_numbers_with_units(tmp_path):
    table = people(800).assign(pay=lambda rows: [f"{value:.2f} €".replace(".", ",") for value in rows.x * 900])
    settings = {"features": ["pay", "zone"], "merge": {"Far": [2, 3]}, "decimal": ","}
    model = fit(Affine(), sensitive="zone", thresholds="per_group", table=table, **settings)
    assert model.schema.grouping.names == ("1", "Far")
    assert_exports_faithfully(model.model, table[:100], tmp_path)


def test_a_format_1_checkpoint_exports_its_stored_scores_and_no_probability(tmp_path):
    stored = Path(__file__).parent / "fixtures"
    expected = pd.read_csv(stored / "format_1_predictions.csv")
    export_onnx(Model.load(stored / "format_1.ckpt"), tmp_path / "model.onnx")
    whole, *_ = consume(tmp_path / "model.onnx", expected.astype(object).where(expected.notna(), None))
    assert list(whole) == ["score", "prediction"]
    np.testing.assert_allclose(whole["score"], expected.score, atol=1e-5)
    assert whole["prediction"] == expected.prediction.astype(str).tolist()


def test_only_an_earlier_export_is_replaced_unasked(exported, tmp_path):
    model, earlier, _ = exported("affine_float64_shared_threshold")
    for content in (b"notes of my own", earlier.read_bytes().replace(b"lightning_fair", b"another_writer")):
        (output := tmp_path / "model.onnx").write_bytes(content)
        with pytest.raises(InputError, match=r"not an earlier export.*overwrite"):
            export_onnx(model, output)
        assert output.read_bytes() == content
    export_onnx(model, output, overwrite=True)
    assert metadata(output) == metadata(earlier)


def test_the_checkpoint_is_not_written_over(tmp_path):
    fit(Affine()).trainer.save_checkpoint(checkpoint := tmp_path / "model.onnx")
    with pytest.raises(InputError, match="also an input"):
        export_onnx(checkpoint, checkpoint)


def test_a_missing_extra_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert main(["export", "--ckpt_path=last.ckpt", "--output=model.onnx"]) == 2
    assert "pip install 'lightning_fair[onnx]'" in capsys.readouterr().err
