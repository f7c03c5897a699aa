"""Tables made at random are read back exactly. A refusal passes only where the test shows the file to be in doubt."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_fair.errors import InputError
from lightning_fair.schema import Schema
from lightning_fair.schema.fitting import fit_features
from lightning_fair.schema.numbers import as_numbers
from lightning_fair.schema.targets import fit_grouping, fit_label
from lightning_fair.tables import delimited, read_table

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
AWKWARD = ["", " ", "NA", "1", "0", "1.5", "1,5", "1,234", "007", "inf", "1e999", "true", "#REF!", "9" * 30]
TEXT = st.sampled_from(AWKWARD) | st.text("ab1 ,;|\t\"'\r\n\\é\u2028", max_size=6)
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
SEPARATORS, LINE_ENDS = st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n", "\r"])
PEOPLE = st.lists(
    st.tuples(st.integers(18, 90).map(str), st.sampled_from("FM"), st.sampled_from(["yes", "no"])),
    min_size=2,
    max_size=6,
)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def save(content):
        path = tmp_path_factory.getbasetemp() / "any.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def csv_text(rows, separator, line_end="\n", quoting=csv.QUOTE_MINIMAL):
    def line(row):
        text = io.StringIO()
        csv.writer(text, delimiter=separator, quoting=quoting).writerow(row)
        return text.getvalue().removesuffix("\r\n") + line_end

    return "".join(map(line, rows))


def with_notes(people, notes, column):
    rows = zip([("age", "sex", "hired"), *people], ["note", *notes], strict=True)
    return [[*row[:column], note, *row[column:]] for row, note in rows]


@quick
@given(st.data(), st.integers(2, 6))
def test_any_dataframe_keeps_its_cells_labels_and_groups(data, rows):
    cells = data.draw(st.sampled_from([*CELLS, st.one_of(CELLS)]))
    values = pd.Series(data.draw(st.lists(cells, min_size=rows, max_size=rows)) * 2, dtype=object)
    values = values.infer_objects() if data.draw(st.booleans()) else values
    source = pd.DataFrame({"Y": [0, 1] * rows, " s": ["a"] * rows + ["b"] * rows, "x": values})
    frame = read_table(source, ["y", "s"])
    pd.testing.assert_frame_equal(frame, source.set_axis(["y", "s", "x"], axis=1))
    assert fit_label(frame["y"]).encode(frame["y"]).tolist() == [0, 1] * rows
    assert fit_grouping(frame, "s").encode(frame).tolist() == [0] * rows + [1] * rows


@quick
@given(st.data(), PEOPLE, st.integers(0, 3), SEPARATORS, LINE_ENDS, st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_a_well_formed_file_gives_every_cell(save, data, people, column, separator, line_end, quoting):
    notes = data.draw(st.lists(TEXT, min_size=len(people), max_size=len(people)))
    header, *rows = with_notes(people, notes, column)
    above = data.draw(st.sampled_from(["", "\ufeff", f"Applicants{line_end}{line_end}"]))
    text = above + csv_text([header, *rows], separator, line_end, quoting)
    path = save(text.removesuffix(data.draw(st.sampled_from(["", line_end]))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lightning_fair.tables.text._LARGE_FILE_BYTES", data.draw(st.sampled_from([1, 2**20])))
        assert read_table(path, ["sex", "hired"], as_text=True).to_numpy().tolist() == rows
        typed = read_table(path, ["sex", "hired"])
        assert list(zip(map(str, typed["age"]), typed["sex"], typed["hired"], strict=True)) == people
        patch.setattr(delimited, "_parse_text_with_arrow", lambda *_: None)
        assert read_table(path, ["sex", "hired"], as_text=True).to_numpy().tolist() == rows


@quick
@given(st.data(), PEOPLE, st.integers(0, 3), SEPARATORS, LINE_ENDS, st.booleans())
def test_a_stray_quote_is_a_stop_with_its_line(save, data, people, column, separator, line_end, as_text):
    notes = data.draw(
        st.lists(st.sampled_from(["", "fine", "not so", "12"]), min_size=len(people), max_size=len(people))
    )
    first = data.draw(st.integers(0, len(people) - 1))
    notes[data.draw(st.integers(first, len(people) - 1))] = data.draw(st.sampled_from(['"so so', '"', '6 ft 2"', "x"]))
    notes[first] = data.draw(st.sampled_from(['"great', '"']))
    separator += data.draw(st.sampled_from(["", " "]))
    path = save("".join(separator.join(row) + line_end for row in with_notes(people, notes, column)))
    with pytest.raises(InputError, match=f"line {first + 2}: .* opens a quote"):
        read_table(path, ["sex", "hired"], as_text=as_text)


@quick
@given(st.data(), PEOPLE, SEPARATORS, st.booleans(), st.booleans())
def test_a_row_of_another_width_is_a_stop_with_its_line(save, data, people, separator, longer, as_text):
    rows = [("age", "sex", "hired"), *people]
    wrong = data.draw(st.integers(1, len(people)))
    rows[wrong] = ("1", *rows[wrong]) if longer else rows[wrong][1:]
    with pytest.raises(InputError, match=f"line {wrong + 1}: this row has {len(rows[wrong])} cells"):
        read_table(save(csv_text(rows, separator)), ["sex", "hired"], as_text=as_text)


@quick
@given(
    st.lists(st.sampled_from([b",", b'"', b"\n", b"\r", b" ", b"\0", b"a", b"1", b"\xff"]), max_size=12), st.booleans()
)
def test_noise_below_the_rows_is_a_stop_or_leaves_them_whole(save, noise, as_text):
    path = save(b"x,s,y\n2,a,no\n3,b,yes\n" + b"".join(noise))
    if b"\xff" in noise:
        with pytest.raises(InputError, match="set `encoding`"):
            read_table(path, ["y", "s"], as_text=as_text)
        return
    text = b"".join(noise).replace(b"\0", b"").decode()
    try:
        records = list(csv.reader(io.StringIO(text, newline=""), strict=True, skipinitialspace=True))
        well_formed = all(len(cells) in (0, 3) for cells in records)
    except csv.Error:
        well_formed = False
    try:
        frame = read_table(path, ["y", "s"], as_text=as_text)
    except InputError:
        assert not well_formed
    else:
        assert frame.head(2)[["s", "y"]].to_numpy().tolist() == [["a", "no"], ["b", "yes"]]


@quick
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'."]),
    SEPARATORS,
    st.booleans(),
)
def test_written_numbers_are_read_back(save, cents, marks, separator, as_text):
    texts = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    frame = read_table(
        save(csv_text([("pay", "sex"), *((text, "F") for text in texts)], separator)), ["pay", "sex"], as_text=as_text
    )
    assert as_numbers(frame["pay"]).tolist() == [amount / 100 for amount in cents]


@settings(quick, max_examples=25)
@given(st.integers(0, 2**32), SEPARATORS)
def test_a_file_and_its_frame_give_the_same_inputs(save, seed, separator):
    rng = np.random.default_rng(seed)
    source = pd.DataFrame(
        {
            "pay": np.where(rng.random(200) < 0.1, np.nan, rng.normal(size=200).round(2)),
            "job": rng.choice(["clerk", 'the "boss"', "a, b; c", "two\nlines"], 200),
            "s": rng.choice(["F", "M"], 200),
            "y": rng.integers(2, size=200),
        }
    )
    schema = Schema(fit_features(source, exclude=["y", "s"]).columns, fit_label(source["y"]), fit_grouping(source, "s"))
    assert [column.name for column in schema.features] == ["pay", "job"]
    path = save(source.to_csv(sep=separator, decimal="," if separator == ";" else ".", index=False))
    for as_text in (False, True):
        np.testing.assert_array_equal(
            schema.encode(read_table(path, ["y", "s"], as_text=as_text)), schema.encode(source)
        )
