"""Units, decimal marks and the user's words for a gap, in the schema and in ONNX alike."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

from lightning_fair.datamodules import TabularDataModule
from lightning_fair.errors import InputError
from lightning_fair.export.columns import describe_inputs, encode_features, encode_groups
from lightning_fair.export.graph import OPSET, Graph
from lightning_fair.schema import CategoricalColumn, Grouping, Label, NumericColumn, Schema
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.numbers import parse_numbers
from lightning_fair.tables import read_table

RNG = np.random.default_rng(0)
AMOUNTS = RNG.normal(20_000, 30_000, 300).round(2)
LABEL, SEX = Label("y", ("0", "1")), Grouping(("sex",), ("F", "M"))


def german(text):
    return text.translate(str.maketrans(".,", ",."))


def schema_of(frame, **options):
    fitted = Schema(fit_features(frame, **options).columns, LABEL, SEX)
    return Schema.from_dict(fitted.to_dict())


def in_onnx(schema, groups=False):
    """A function that runs the schema's ONNX nodes on a frame."""
    graph, inputs = Graph(), describe_inputs(schema, groups)
    output = encode_groups(graph, schema.grouping, inputs)[0] if groups else encode_features(graph, schema)
    is_text = {one["name"]: one["type"] == "string" for one in inputs.values()}
    types = {name: TensorProto.STRING if text else TensorProto.DOUBLE for name, text in is_text.items()}
    declared = [helper.make_tensor_value_info(name, kind, ["rows"]) for name, kind in types.items()]
    whole = helper.make_graph(graph.nodes, "", declared, [helper.make_empty_tensor_value_info(output)], graph.constants)
    whole.name = "encoding"
    model = helper.make_model(whole, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda frame: session.run(
        None, {name: frame[name].to_numpy(object if text else float) for name, text in is_text.items()}
    )[0]


STYLES = {
    "dollars": lambda amount: f"{'-' * int(amount < 0)}${abs(amount):,.2f}",
    "code": lambda amount: f"EUR {amount}",
    "rupees": lambda amount: f"Rs. {amount:,}",
    "euros": lambda amount: german(f"{amount:,.2f}").replace(".", "\N{NO-BREAK SPACE}") + " €",
    "percent": lambda amount: german(f"{amount:,.2f}%"),
    "months": lambda amount: f" {amount} Month{'s' * int(amount > 0)}",
    "weight": lambda amount: f"{amount}kg".replace("-", "\N{MINUS SIGN}"),
    "accounts": lambda amount: f"({-amount:,.2f})" if amount < 0 else f"{amount:,.2f}",
    "accounts in dollars": lambda amount: f"(${-amount})" if amount < 0 else f"$ {amount}",
}


@pytest.mark.parametrize("style", STYLES)
def test_a_column_with_one_unit_holds_numbers(style):
    frame = pd.DataFrame({"x": [*map(STYLES[style], AMOUNTS), "", "NA"]})
    schema, plain = schema_of(frame), pd.DataFrame({"x": [*AMOUNTS, np.nan, np.nan]})
    expected = schema_of(plain).encode(plain)
    assert schema.encode(frame).tolist() == schema.encode(plain).tolist() == expected.tolist()
    run = in_onnx(schema)
    np.testing.assert_allclose(run(frame), expected, atol=1e-6)
    assert run(frame[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    "form",
    [
        "{} m²",
        "{} sq ft",
        "${}/hr",
        "€{}k",
        "USD {} per month",
        "{} km/h",
        "{} krones",
        "SGD {}",
        "{}円",
        "{}°",
    ],
)
def test_a_unit_may_have_two_parts(form):
    frame = pd.DataFrame({"x": [form.format(number) for number in range(10, 60)] * 2})
    schema = schema_of(frame, standardise=False)
    assert schema.encode(frame)[:50, 0].tolist() == in_onnx(schema)(frame)[:50, 0].tolist() == [*range(10, 60)]


def test_a_spreadsheets_accounting_format_is_read():
    frame = pd.DataFrame({"x": [" $1,200.50 ", " $ (75.00)", " $-   ", " $3.25 "] * 10})
    schema, expected = schema_of(frame, standardise=False), [1200.5, -75, 0, 3.25]
    assert schema.encode(frame)[:4, 0].tolist() == in_onnx(schema)(frame)[:4, 0].tolist() == expected


def test_whole_dollars_and_two_terms_are_numbers():
    frame = pd.DataFrame({"pay": ["$52,300", "$61,000"] * 20, "term": [" 36 months", " 60 months"] * 20})
    assert schema_of(frame, standardise=False).encode(frame[:2]).tolist() == [[52_300, 36], [61_000, 60]]


@pytest.mark.parametrize(("trained", "given"), [("70 kg", "70 lb"), ("$70", "€70"), ("70", "70%"), ("(70)", "$70")])
def test_another_unit_is_refused(trained, given):
    schema = schema_of(pd.DataFrame({"x": [trained, trained.replace("7", "8")] * 20}))
    frame = pd.DataFrame({"x": [trained, given]})
    with pytest.raises(InputError, match=r"'x', data row 2.*is not a number"):
        schema.encode(frame)
    if schema.features[0].is_text:
        assert np.isfinite(in_onnx(schema)(frame))[:, 0].tolist() == [True, False]


@pytest.mark.parametrize(("unit", "decimal"), [("$", "."), ("eur", ","), ("kg", ".")])
def test_onnx_never_reads_a_cell_as_another_number_than_the_schema_does(unit, decimal):
    column = NumericColumn("x", unit=unit, decimal=decimal, is_text=True, marks_missing=True)
    schema = Schema((column,), LABEL, SEX)
    run, read = in_onnx(schema), []
    pieces = st.sampled_from(["1", "25", "300", "1", "25", "300", unit, unit.upper(), *".,-+() 'es"])

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.lists(pieces, max_size=5).map("".join))
    def check(cell):
        frame = pd.DataFrame({"x": [cell]})
        if (np.abs(found := run(frame)) < 1e15).all():
            read.append(cell)
            np.testing.assert_allclose(found, schema.encode(frame), rtol=1e-6)

    check()
    assert len(read) > 20


def test_the_users_words_for_a_gap_and_merged_values_are_read_alike():
    gaps = {"marks_missing": True, "missing": ("Exempt", "-999")}
    columns = (
        NumericColumn("rate", fill=3.0, is_text=True, **gaps),
        NumericColumn("age", fill=40.0, **gaps),
        CategoricalColumn("role", ("Child", "Spouse"), merged={"Husband": "Spouse", "Wife": "Spouse"}, **gaps),
    )
    frame = pd.DataFrame(
        {"rate": ["4.5", " exempt", "-999.0"], "age": [-999, 30, 50], "role": ["wife", "Husband", "EXEMPT"]}
    )
    schema = Schema(columns, LABEL, SEX)
    expected = [[4.5, 0, 40, 1, 0, 1, 0], [3, 1, 30, 0, 0, 1, 0], [3, 1, 50, 0, 0, 0, 1]]
    assert schema.encode(frame).tolist() == in_onnx(schema)(frame).tolist() == expected


def test_onnx_takes_the_cells_that_a_datamodule_was_trained_on():
    rates = np.where(AMOUNTS < 0, "Exempt", AMOUNTS.astype(str))
    frame = pd.DataFrame({"rate": rates, "y": RNG.integers(0, 2, 300), "sex": RNG.choice(["F", "M"], 300)})
    schema = TabularDataModule(frame, "y", "sex", missing=["Exempt"], verbose=False).schema
    assert schema.encode(frame)[:, 1].tolist() == (AMOUNTS < 0).tolist()
    np.testing.assert_allclose(in_onnx(schema)(frame), schema.encode(frame), atol=1e-6)


def test_onnx_merges_groups_and_bands():
    merged = {"race": {"Inuit": "Other"}, "age": {"age < 25": "ends", "age >= 60": "ends"}}
    names = ("Other & ends", "White & ends", "White & 25 <= age < 60")
    grouping = Grouping(("race", "age"), names, {"age": (25.0, 60.0)}, merged=merged, missing=("Refused", "-1"))
    frame = pd.DataFrame(
        {"race": ["inuit", "Other", "White", "White", "refused", "White"], "age": [9, 70, 60, 30, 9, -1]}
    )
    assert grouping.encode(frame).tolist() == [0, 0, 1, 2, -1, -1]
    assert in_onnx(Schema((), LABEL, grouping), groups=True)(frame).tolist() == [0, 0, 1, 2, 3, 3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pay,other\n95.000,a\n", 95_000),
        ("pay;other\n95.000;a\n", 95_000),
        ('pay,other\n"95,500",a\n', 95.5),
        ("pay,other\n95.000,0.5\n", 95),
        ("pay,other\n95.5,a\n", 95.5),
    ],
)
def test_trainings_decimal_mark_applies_unless_the_file_shows_another(tmp_path, text, expected):
    (training := tmp_path / "training.csv").write_text("pay;other\n" + "52.300;a\n61.000;b\n" * 20)
    schema = schema_of(read_table(training, ["pay"], decimal=","), names=["pay"], standardise=False)
    (new := tmp_path / "new.csv").write_text(text)
    assert schema.encode(read_table(new, ["pay"], as_text=True)).tolist() == [[expected]]
    assert schema.decimal == ","


def test_a_gap_in_a_flag_is_a_gap_when_the_file_is_read_as_text():
    schema = schema_of(pd.DataFrame({"owner": [0, 1, np.nan] * 20}))
    frame = pd.DataFrame({"owner": ["NA", "1"]})
    assert schema.encode(frame).tolist() == in_onnx(schema)(frame).tolist() == [[0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    "cell", ["1e3", "+5", ".5", "5.", "-inf", "nan", "NA", "0x10", "1_0", "nan(1)", "1e999", "1d3"]
)
def test_the_quick_way_reads_a_cell_as_the_general_one_does(cell):
    quick, general = (parse_numbers(pd.Series(["2", cell], dtype=kind)) for kind in ("string[pyarrow]", object))
    np.testing.assert_equal(quick[:3], general[:3])


def test_all_the_faults_of_new_rows_make_one_stop():
    schema = Schema(tuple(map(NumericColumn, "abcd")), LABEL, SEX)
    with pytest.raises(InputError, match=r"(?s)no column 'c', 'd'.*Column 'a'.*Column 'b'"):
        schema.encode(pd.DataFrame({"a": ["one"], "b": [np.inf]}))
