import csv
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader, TensorDataset

from lightning_fair import InputError, Model, RobustModule, files
from lightning_fair.audit import audit
from lightning_fair.cli import main
from lightning_fair.datamodules import TabularDataModule
from lightning_fair.networks import Affine, EmbeddedMLP
from lightning_fair.prediction import predict, predict_file
from tests.training.cases import set_thresholds

pytestmark = pytest.mark.filterwarnings("ignore:Rows with", "ignore:.*does not have many workers")
ADDED = ["score", "prediction", "probability", "unlike_training"]


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    income, job = rng.normal(50, 10, rows).round(1), rng.choice(["clerk", "nurse"], rows)
    merit = income + 8 * (job == "nurse") + rng.normal(0, 4, rows)
    return pd.DataFrame(
        {
            "income": income,
            "job": job,
            "sex": rng.choice(["Female", "Male"], rows),
            "loan": np.where(merit > 54, "Approved", "Declined"),
            "band": np.array(["low", "mid", "top"])[np.digitize(merit, [48, 60])],
            "flag": (merit > 54).astype(int),
        }
    )


def fit(path, label, positive=None, loader=None, **settings):
    torch.manual_seed(0)
    model = RobustModule(adversary=None, lr=0.1, **{"network": Affine()} | settings)
    trainer = Trainer(
        max_epochs=3, accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    data = TabularDataModule(people(600), label, "sex", positive, ["income", "job"], batch_size=50, verbose=False)
    trainer.fit(model, loader or data)
    trainer.save_checkpoint(path)
    return path


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("model") / "last.ckpt", "loan", "Approved")


@pytest.fixture
def model(checkpoint):
    return RobustModule.load_from_checkpoint(checkpoint)


@pytest.fixture
def run(checkpoint):
    return lambda table, output, *more: main(
        ["predict", f"--ckpt_path={checkpoint}", f"--input={table}", f"--output={output}", *more]
    )


def logits_by_hand(model, rows):
    income = model.schema.features[0]
    scaled = income.to_inputs(rows.income.astype(float).fillna(income.fill))
    x = np.column_stack([scaled, rows.job == "clerk", rows.job == "nurse"]).astype(float)
    weights = {name.rpartition(".")[2]: values.numpy() for name, values in model.state_dict().items()}
    return (x @ weights["K"] + weights["b"]).squeeze()


def cells(path, separator=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=separator))


def test_scores_equal_the_formula_with_gaps_and_unseen_categories(model):
    rows = people(5000, 1)[["job", "income"]].set_axis(np.arange(5000) // 2)
    rows.iloc[:3, 0], rows.iloc[2:5, 1] = ["pilot", None, None], np.nan
    before = rows.copy()
    with pytest.warns(UserWarning, match="^Rows") as warned:
        scored = predict(model, rows)
    assert [str(one.message).split(": ")[1] for one in warned] == ["5.", "1."]
    assert scored.unlike_training.tolist() == ["job", "job", "income, job", "income", "income"] + [""] * 4995
    logits = logits_by_hand(model, rows)
    np.testing.assert_allclose(scored.score, 1 / (1 + np.exp(-logits)), atol=1e-6)
    assert scored.prediction.tolist() == np.where(logits > 0, "Approved", "Declined").tolist()
    scale, (shift,) = model.model.calibration.scale, model.model.calibration.shifts
    np.testing.assert_allclose(scored.probability, 1 / (1 + np.exp(-scale * logits - shift)), atol=1e-5)
    pd.testing.assert_frame_equal(scored, model.model.predict(rows))
    pd.testing.assert_frame_equal(scored[["job", "income"]], before)
    pd.testing.assert_frame_equal(rows, before)


def test_a_model_in_training_mode_answers_the_same_twice(model):
    model.network = torch.nn.Sequential(torch.nn.Dropout(), model.network)
    rows = people(50)
    pd.testing.assert_frame_equal(predict(model.train(), rows), predict(model, rows), check_exact=True)
    assert model.training


def test_cells_and_header_stay_as_written(run, tmp_path):
    text = 'id,JOB ,note,Income,note\n007,Nurse ,"a,\n""b""",70.50,TRUE\n1e3,clerk,NA,,é\n'
    (table := tmp_path / "rows.csv").write_text(text, encoding="utf-8")
    assert run(table, tmp_path / "a.csv") == run(table, tmp_path / "b.tsv") == 0
    written = cells(tmp_path / "a.csv")
    assert [row[:-4] for row in written] == cells(table)
    assert [row[-3] for row in written] == ["prediction", "Approved", "Declined"]
    assert cells(tmp_path / "b.tsv", "\t") == written


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_line_breaks_in_cells_stay_as_written(run, tmp_path, line_end):
    lines = ["note,job,income", *(f'"a{inside}b",clerk,50' for inside in ("\r\n", "\n", "\r"))]
    (table := tmp_path / "rows.csv").write_bytes(line_end.join(lines).encode())
    assert run(table, tmp_path / "out.csv") == 0
    assert [row[0] for row in cells(tmp_path / "out.csv")] == ["note", "a\r\nb", "a\nb", "a\rb"]


def test_every_format_gives_the_same_scores(model, run, tmp_path):
    rows = people(20, 1)[["job", "income"]]
    rows.to_excel(tmp_path / "rows.xlsx", index=False)
    rows.astype({"job": "category"}).to_parquet(tmp_path / "rows.parquet")
    rows.to_csv(tmp_path / "rows.tsv", sep="\t", index=False)
    (tmp_path / "rows.csv").write_text("Anträge\n" + rows.to_csv(sep=";", decimal=",", index=False), "cp1252")
    for suffix in ("xlsx", "parquet", "tsv", "csv"):
        for output, read in (("out.parquet", pd.read_parquet), ("out.csv", pd.read_csv)):
            assert run(tmp_path / f"rows.{suffix}", tmp_path / output, "--encoding=cp1252") == 0
            np.testing.assert_allclose(read(tmp_path / output).score, predict(model, rows).score, rtol=1e-6)


def test_formulas_become_text_and_numbers_stay_numbers(model, tmp_path):
    formulas = ["=1+1", " =A1", "@SUM(A1)", "+A1", "-2+3", "-E5", "\t=1"]
    harmless = ["-3", "-1,5", "+2.5e-3", "-4%", "-", "a=b", "a\r=1", ""]
    rows = pd.DataFrame({"=note": formulas + harmless, "job": "clerk", "income": 50, "debt": -1.5})
    predict_file(model, rows, tmp_path / "safe.csv")
    predict_file(model, rows, tmp_path / "exact.csv", verbatim=True)
    predict_file(model, rows, tmp_path / "exact.parquet")
    safe = cells(tmp_path / "safe.csv")
    assert [row[0] for row in safe] == ["'" + cell for cell in ["=note", *formulas]] + harmless
    assert safe[1][3] == "-1.5"
    assert [row[0] for row in cells(tmp_path / "exact.csv")[1:]] == formulas + harmless
    assert pd.read_parquet(tmp_path / "exact.parquet")["=note"].tolist() == formulas + harmless


def test_parquet_types_survive_as_text_or_are_refused(model, tmp_path):
    table = pa.table({"income": pa.array([0.1, None], pa.float32()), "job": ["clerk"] * 2, "id": [2**60 + 1, None]})
    pq.write_table(table, rows := tmp_path / "rows.parquet")
    predict_file(model, rows, tmp_path / "out.csv")
    assert [row[:3] for row in cells(tmp_path / "out.csv")[1:]] == [["0.1", "clerk", str(2**60 + 1)], ["", "clerk", ""]]
    pq.write_table(table.append_column("photo", pa.array([b"\xff", None])), rows)
    with pytest.raises(InputError, match="'photo' holds lists, records or bytes"):
        predict_file(model, rows, tmp_path / "out.csv")


@pytest.mark.parametrize("name", ["Score", "probability"])
def test_an_existing_score_column_needs_a_prefix(model, name):
    rows = people(3).assign(**{name: 700})
    with pytest.raises(InputError, match=rf"already a column '{name}'.*--prefix"):
        predict(model, rows)
    assert list(predict(model, rows, prefix="model_"))[-5:] == [name, *(f"model_{added}" for added in ADDED)]


def test_a_model_with_no_calibration_gives_no_probability(model):
    assert "probability" not in replace(model.model, calibration=None).predict(people(3))


def test_more_than_two_classes(tmp_path):
    model = RobustModule.load_from_checkpoint(fit(tmp_path / "bands.ckpt", "band"))
    rows = people(200, 1)
    scored, odds = predict(model, rows), np.exp(logits_by_hand(model, rows))
    expected = odds / odds.sum(1, keepdims=True)
    np.testing.assert_allclose(scored[["score_low", "score_mid", "score_top"]], expected, atol=1e-6)
    np.testing.assert_allclose(scored.score, expected.max(1), atol=1e-6)
    assert scored.prediction.tolist() == np.array(["low", "mid", "top"])[expected.argmax(1)].tolist()
    odds = odds**model.model.calibration.scale * np.exp(model.model.calibration.shifts)
    chances = odds / odds.sum(1, keepdims=True)
    np.testing.assert_allclose(scored[["probability_low", "probability_mid", "probability_top"]], chances, atol=1e-5)
    np.testing.assert_allclose(scored.probability, chances[np.arange(200), expected.argmax(1)], atol=1e-5)


def test_number_labels_stay_whole_numbers_beside_an_empty_row(tmp_path):
    path = fit(tmp_path / "flags.ckpt", "flag")
    (table := tmp_path / "rows.csv").write_text("income,job\n90,nurse\n,\n10,clerk\n   \n")
    with pytest.warns(UserWarning, match="kept but not scored: 1"):
        predict_file(path, table, tmp_path / "out.csv")
    assert [row[3] for row in cells(tmp_path / "out.csv")] == ["prediction", "1", "", "0"]
    assert predict(path, pd.DataFrame({"income": [90, 10], "job": "clerk"})).prediction.tolist() == [1, 0]


def test_a_missing_group_takes_the_shared_threshold_and_an_unknown_one_stops(model):
    set_thresholds(model, [-1.0, 2.0, 0.5])
    rows = people(400, 1).assign(sex=[" female", "Male", None, "NA"] * 100)
    with pytest.warns(UserWarning, match="shared threshold: 200"):
        approved = predict(model, rows).prediction == "Approved"
    np.testing.assert_array_equal(approved, logits_by_hand(model, rows) > np.tile([-1, 2, 0.5, 0.5], 100))
    assert predict(model, rows.head(0)).empty
    with pytest.raises(InputError, match=r"threshold per group.*'sex'"):
        predict(model, rows.drop(columns="sex"))
    with pytest.raises(InputError, match=r"'M' in 'sex' is not one of the groups 'Female', 'Male'"):
        predict(model, rows.replace("Male", "M"), allow_unlike=True)


def test_an_empty_frame_gives_the_columns_alone(model, tmp_path):
    assert predict_file(model, people(0)[["job", "income"]], tmp_path / "out.csv") == 0
    assert cells(tmp_path / "out.csv") == [["job", "income", *ADDED]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("income,job\n50,clerk\nabout 141,nurse\n", "'income' of rows.csv, data row 2: 'about 141'"),
        ("income,other\n50,clerk\n", "no column 'job'"),
        ("", "is empty"),
    ],
)
def test_bad_input_names_its_cause_and_keeps_the_earlier_output(run, tmp_path, capsys, text, cause):
    (table := tmp_path / "rows.csv").write_text(text)
    (output := tmp_path / "out.csv").write_text("earlier")
    assert run(table, output, "--overwrite") == 2
    assert cause in capsys.readouterr().err
    assert output.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {table, output}


@pytest.fixture
def folder(tmp_path):
    """Partitioned files that differ in column order and types, as files from separate jobs do."""
    rows = people(300, 1).assign(id=np.arange(300) + 2**60, note=[None] * 100 + ["seen"] * 200)
    for number, names in enumerate([["id", "income", "note"], ["note", "id", "income"], ["id", "income", "note"]]):
        (part := tmp_path / "rows" / f"day={number}" / "job=nurse").mkdir(parents=True)
        table = pa.table(rows[100 * number : 100 * number + 100][names].astype(object).to_dict("list"))
        if number == 0:
            table = table.set_column(2, "note", pa.nulls(100))
        pq.write_table(table, part / "part.parquet")
    return tmp_path / "rows", rows.assign(job="nurse")


def test_two_processes_score_each_row_of_a_folder_once_and_in_order(model, run, folder, tmp_path):
    path, rows = folder
    assert run(path, tmp_path / "one.csv") == run(path, tmp_path / "two.csv", "--devices=2") == 0
    assert run(path, tmp_path / "two.parquet", "--devices=2") == 0
    assert (tmp_path / "one.csv").read_bytes() == (tmp_path / "two.csv").read_bytes()
    for scored in (pd.read_csv(tmp_path / "two.csv"), pd.read_parquet(tmp_path / "two.parquet"), predict(model, path)):
        assert scored.id.tolist() == rows.id.tolist()
        assert scored.note.isna().tolist() == rows.note.isna().tolist()
        np.testing.assert_allclose(scored.score, 1 / (1 + np.exp(-logits_by_hand(model, rows))), atol=1e-6)
    assert not list(tmp_path.glob(".*"))


def test_files_with_other_columns_are_refused(model, folder):
    people(5).to_parquet(folder[0] / "late.parquet")
    with pytest.raises(InputError, match=r"late\.parquet and the files before it differ"):
        predict(model, folder[0])


def test_no_input_is_written_over(checkpoint, folder, tmp_path):
    people(5).to_csv(table := tmp_path / "rows.csv")
    (named_like_a_table := tmp_path / "model.csv").write_bytes(checkpoint.read_bytes())
    for source, output, cause in [
        (table, table, "also an input"),
        (table, named_like_a_table, "also an input"),
        (table, checkpoint, r"must be a \.csv"),
        (folder[0], folder[0] / "new" / "out.parquet", "inside the input folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            predict_file(named_like_a_table, source, output)
    assert named_like_a_table.read_bytes() == checkpoint.read_bytes()


def test_checkpoints_that_cannot_score_raw_rows(tmp_path):
    ids = torch.arange(8) % 2
    plain = fit(tmp_path / "plain.ckpt", "flag", loader=DataLoader(TensorDataset(torch.randn(8, 2), ids, ids), 4))
    with pytest.raises(InputError, match="no column schema"):
        predict(plain, people(3))
    own = fit(tmp_path / "own.ckpt", "flag", network=torch.nn.Linear(3, 1))
    with pytest.raises(InputError, match=r"Model.load\(path, network="):
        predict(own, people(3))
    assert len(predict(RobustModule.load_from_checkpoint(own, network=torch.nn.Linear(3, 1)), people(3))) == 3


DIES_ON_THIRD_FILE = """
import os, signal
from lightning_fair import RobustModule

class Doomed(RobustModule):
    rows = 0

    def build_network(self, inputs, outputs):
        network = super().build_network(inputs, outputs)
        network.register_forward_hook(self.count)
        return network

    def count(self, network, inputs, outputs):
        self.rows += len(inputs[0])
        if self.rows > 250:
            os.kill(os.getpid(), signal.SIGKILL)
        return outputs[0] + 1
"""


def test_a_kill_part_way_keeps_the_earlier_output(checkpoint, folder, tmp_path):
    """The model's class lies in the working folder, which `python -P` keeps off the import path."""
    (tmp_path / "doomed.py").write_text(DIES_ON_THIRD_FILE)
    stored = torch.load(checkpoint, weights_only=True)
    stored["lightning_fair"]["config"]["model"]["class_path"] = "doomed.Doomed"
    stored["lightning_fair"]["network"]["is_built_in"] = False
    torch.save(stored, tmp_path / "doomed.ckpt")
    (output := tmp_path / "out.csv").write_text("earlier")
    arguments = [
        "predict",
        "--ckpt_path=doomed.ckpt",
        "--trust=doomed",
        "--input=rows",
        "--output=out.csv",
        "--overwrite",
    ]
    killed = subprocess.run([sys.executable, "-P", "-m", "lightning_fair", *arguments], cwd=tmp_path)
    assert killed.returncode == -signal.SIGKILL
    assert output.read_text() == "earlier"
    (scratch,) = tmp_path.glob(".out.csv.*.part")
    assert scratch.stat().st_size > 0


def test_help_loads_no_heavy_library():
    script = (
        "import contextlib, sys; from lightning_fair.cli import main\n"
        "for verb in ('predict', 'export'):\n"
        "    with contextlib.suppress(SystemExit): main([verb, '--help'])\n"
        "print({'torch', 'pandas'} & sys.modules.keys())"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--devices" in shown
    assert shown.endswith("set()\n")


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("source", ["frame", "rows.csv", "rows.xlsx", "rows.parquet", "folder"])
def test_a_table_with_no_rows_gives_the_header_and_the_new_columns(model, tmp_path, source, output):
    rows = people(1)[["sex", "job", "income"]].head(0)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows.to_excel(tmp_path / "rows.xlsx", index=False)
    (tmp_path / "folder").mkdir()
    for name in ("rows.parquet", "folder/a.parquet", "folder/b.parquet"):
        rows.to_parquet(tmp_path / name)
    table = rows if source == "frame" else tmp_path / source
    assert predict_file(model, table, tmp_path / output) == 0
    written = (pd.read_csv if output == "out.csv" else pd.read_parquet)(tmp_path / output)
    for scored in (written, predict(model, table)):
        assert (list(scored), len(scored)) == (["sex", "job", "income", *ADDED], 0)


def test_a_table_with_no_rows_still_needs_the_input_columns(model, tmp_path):
    people(0)[["income"]].to_csv(tmp_path / "rows.csv", index=False)
    people(0)[["income"]].to_parquet(tmp_path / "rows.parquet")
    for name in ("rows.csv", "rows.parquet"):
        with pytest.raises(InputError, match="no column 'job'"):
            predict(model, tmp_path / name)


def test_parquet_output_has_the_same_types_with_and_without_rows(model, tmp_path):
    for name, text in [("some", "job,income\nclerk,50\n"), ("none", "job,income\n")]:
        (tmp_path / "rows.csv").write_text(text)
        predict_file(model, tmp_path / "rows.csv", tmp_path / f"{name}.parquet")
    assert pq.read_schema(tmp_path / "none.parquet") == pq.read_schema(tmp_path / "some.parquet")


SPOILT = {
    "blank": (lambda rows: rows.assign(income=rows.income.where(rows.index == 0)), "'income'.* 299 are empty"),
    "code": (lambda rows: rows.assign(income=-999), "'income'.* 300 lie outside"),
    "cents": (lambda rows: rows.assign(income=rows.income * 100), "'income'.* 300 lie outside"),
    "renamed": (lambda rows: rows.assign(job=rows.job.str[0]), "'job'.* 300 hold a value"),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_column_unlike_training_stops_unless_allowed(run, model, tmp_path, capsys, fault):
    spoil, message = SPOILT[fault]
    spoil(people(300, 1)).to_csv(table := tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match=message):
        model.model.predict(pd.read_csv(table))
    assert run(table, output := tmp_path / "out.csv") == 2
    assert "--allow_unlike" in capsys.readouterr().err
    assert not output.exists()
    assert run(table, output, "--allow_unlike") == 0
    assert "unlike the training rows" in capsys.readouterr().err
    assert pd.read_csv(output).unlike_training.count() >= 299


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 10, 30, 3000])
def test_ordinary_new_rows_go_through_in_silence(model, rows):
    for seed in range(1, 6):
        assert (predict(model, people(rows, seed)).unlike_training == "").all()


def test_a_streamed_table_is_judged_as_a_whole(model, tmp_path):
    (folder := tmp_path / "rows").mkdir()
    people(200, 1).to_parquet(folder / "a.parquet")
    people(50, 2).assign(income=np.nan).to_parquet(folder / "b.parquet")
    assert predict_file(model, folder, tmp_path / "out.csv") == 250
    # Each of these is too small to stop by itself.
    for number in range(30):
        people(9, number).assign(income=np.nan).to_parquet(folder / f"c{number}.parquet")
    with pytest.raises(InputError, match="of 520 cells, 320 are empty"):
        predict_file(model, folder, tmp_path / "out.csv")
    assert len(pd.read_csv(tmp_path / "out.csv")) == 250


def test_the_decimal_mark_of_training_applies_unless_the_file_shows_another(model, tmp_path):
    income, job = model.schema.features
    cuts = {"income": (1000.0,)}
    grouping = replace(model.schema.grouping, columns=("income",), names=("income < 1000", "income >= 1000"), cuts=cuts)
    schema = replace(model.schema, features=(replace(income, decimal=","), job), grouping=replace(grouping, members=()))
    # Only those in the upper band are refused.
    german = replace(model.model, schema=schema, rule=replace(model.model.rule, group_offsets=(0.0, 1e6)))
    for text, decimal, first in [("95.000", None, 95_000), ("95.000", ".", 95), ("95.000\nclerk,41.5", None, 95)]:
        (table := tmp_path / "rows.csv").write_text(f"job,income\nclerk,{text}\n")
        expected = german.predict(pd.DataFrame({"job": ["clerk"], "income": [first]}))
        assert expected.prediction[0] == ("Approved" if first == 95 else "Declined")
        for source in (table, pd.read_csv(table, dtype=str)):
            scored = predict(german, source, decimal=decimal)
            assert (scored.score[0], scored.prediction[0]) == (pytest.approx(expected.score[0]), expected.prediction[0])


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_only_an_earlier_output_is_replaced_unasked(model, tmp_path, name):
    output, rows = tmp_path / name, people(5)
    write = pd.DataFrame.to_csv if name == "out.csv" else pd.DataFrame.to_parquet
    annotated = predict(model, rows).assign(checked=True)
    for own in (rows, rows.assign(score=0.5, prediction=1), annotated):
        write(own, output)
        before = output.read_bytes()
        with pytest.raises(InputError, match=r"not an earlier output of predict.*overwrite"):
            predict_file(model, rows, output)
        assert output.read_bytes() == before
    output.write_bytes(b"\xff\xfe not a table")
    with pytest.raises(InputError, match="overwrite"):
        predict_file(model, rows, output)
    predict_file(model, rows, output, overwrite=True, prefix="model_", reasons=2, favourable="Approved")
    assert predict_file(model, rows[:2], output) == predict_file(model, rows[:2], output) == 2


def test_any_kind_of_model_frame_and_address(checkpoint, model, tmp_path):
    rows = people(20, 1).rename_axis("applicant")
    expected = predict(model, rows)
    files.write_bytes("memory://scoring/last.ckpt", checkpoint.read_bytes())
    for source in (checkpoint, Model.load(checkpoint), "memory://scoring/last.ckpt"):
        pd.testing.assert_frame_equal(predict(source, rows), expected)
    assert model.model.predict(pa.table(rows)).score.tolist() == expected.score.tolist()
    predict_file(model, rows, "memory://scoring/out.csv")
    assert files.read_bytes("memory://scoring/out.csv").startswith(b"applicant,income,")
    with pytest.raises(InputError, match="not a Linear"):
        predict(torch.nn.Linear(3, 1), rows)


def test_audit_reads_the_output(model, tmp_path):
    label = replace(model.schema.label, classes=("-ve", "+ve"))
    signed = replace(model.model, schema=replace(model.schema, label=label))
    rows = people(300, 1).replace({"Approved": "+ve", "Declined": "-ve"})
    predict_file(signed, rows, output := tmp_path / "out.csv", reasons=2, favourable="+ve")
    record = audit(output, label="loan", sensitive="sex", prediction="prediction", score="probability", positive="+ve")
    assert record["accuracy"] == pytest.approx((signed.predict(rows).prediction == rows.loan).mean())


def test_scoring_loads_no_training_library(tmp_path):
    checkpoint = fit(tmp_path / "last.ckpt", "loan", "Approved", network=EmbeddedMLP([4]))
    people(20).to_csv(tmp_path / "rows.csv", index=False)
    script = (
        "import sys, pandas; from lightning_fair import Model; from lightning_fair.cli import main\n"
        f"Model.load({checkpoint.name!r}).predict(pandas.read_csv('rows.csv'), reasons=2, favourable='Approved')\n"
        "assert main(['predict', '--ckpt_path=last.ckpt', '--input=rows.csv', '--output=out.csv']) == 0\n"
        "heavy = 'lightning pytorch_lightning lightning_fabric torchmetrics scipy sklearn joblib torch._dynamo sympy'\n"
        "print(set(heavy.split()) & sys.modules.keys())"
    )
    shown = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True)
    assert shown.stdout.endswith("set()\n")
