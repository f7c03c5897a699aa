"""Any table gives a result or an InputError."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_fair.errors import InputError
from lightning_fair.schema import Schema
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.notes import describe_reading
from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.targets import fit_grouping, fit_label
from lightning_fair.tables import read_table

quick = settings(max_examples=120, derandomize=True, deadline=None, database=None)
AWKWARD = ["", " ", "NA", "1", "0", "1.5", "1,5", "1,234", "007", "inf", "1e999", "true", "#REF!", "9" * 30]
TEXT = st.sampled_from(AWKWARD) | st.text(max_size=4)
CELLS = [
    TEXT,
    st.floats(),
    st.integers(),
    st.booleans() | st.none(),
    st.dates(),
    st.decimals(allow_nan=False),
    st.lists(st.integers(), max_size=1),
    st.binary(max_size=2),
]


def check_fit(frame):
    fitted = fit_features(frame, exclude=["y"])
    schema = Schema(fitted.columns, fit_label(frame["y"]), fit_grouping(frame, "s"))
    encoded = schema.encode(frame)
    assert encoded.shape == (len(frame), schema.width)
    assert np.isfinite(encoded).all()
    assert schema.grouping.encode(frame).max() == len(schema.grouping.names) - 1
    assert schema.label.encode(frame["y"], allow_missing=True).max() == len(schema.label.classes) - 1
    assert Schema.from_dict(schema.to_dict()) == schema
    assert "label" in describe_reading(schema, fitted.left_out)


@quick
@given(st.data(), st.integers(2, 6))
def test_any_dataframe(data, rows):
    def column():
        cells = data.draw(st.sampled_from([*CELLS, st.one_of(CELLS)]))
        values = pd.Series(data.draw(st.lists(cells, min_size=rows, max_size=rows)) * 2, dtype=object)
        return values.infer_objects() if data.draw(st.booleans()) else values

    frame = pd.DataFrame({"y": [0, 1] * rows, "s": ["a", "b"] * rows, "x": column()})
    frame[data.draw(st.sampled_from(["y", "s", "z", "X", ""]))] = column()
    try:
        check_fit(read_table(frame, ["y", "s"]))
    except InputError:
        return


@quick
@given(
    st.sampled_from(",;\t"),
    st.lists(st.lists(TEXT | st.sampled_from('"\r\n\0'), min_size=2, max_size=4), max_size=3),
    st.just(b"") | st.binary(max_size=6),
    st.booleans(),
)
def test_any_text_file(tmp_path_factory, separator, rows, noise, as_text):
    lines = [["x", "s", "y"], *rows, ["2", "a", "0"], ["3", "b", "1"]]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("\n".join(map(separator.join, lines)).encode() + noise)
    try:
        check_fit(read_table(path, ["y", "s"], as_text=as_text))
    except InputError:
        return


@quick
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_written_numbers_are_read_back(cents, marks):
    texts = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert as_numbers(pd.Series(texts)).tolist() == [amount / 100 for amount in cents]
