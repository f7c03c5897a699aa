import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_fair.errors import InputError
from lightning_fair.schema import (
    NO_GROUP,
    NO_LABEL,
    CategoricalColumn,
    Grouping,
    Label,
    NumericColumn,
    Schema,
    normalise,
    value_key,
)

SCHEMA = Schema(
    features=(
        NumericColumn("Age", center=40.0, scale=10.0, marks_missing=True, knots=(-1.0, 0.0, 2.0), fill=35.0),
        CategoricalColumn("Home Town", ("Lyon", "None", "Paris"), marks_missing=True),
        CategoricalColumn("tier", ("1", "2")),
    ),
    label=Label("hired", ("no", "yes")),
    grouping=Grouping(("sex", "age"), ("F & age < 30", "M & age >= 30"), {"age": (30.0,)}),
)


def test_inputs_are_laid_out_in_column_order_whatever_the_order_of_the_table():
    frame = pd.DataFrame(
        {
            "TIER": ["2.0", 1, None, 3],
            "other": 0,
            " home  town": [" PARIS", "none", "", "Oslo"],
            "age": ["50", None, "20", "NA"],
        }
    )
    encoded = SCHEMA.encode(frame)
    assert encoded.dtype == np.float32
    assert encoded.tolist() == [
        [1.0, 0, 0, 0, 1, 0, 0, 1],
        [-0.5, 1, 0, 1, 0, 0, 1, 0],
        [-2.0, 0, 0, 0, 0, 1, 0, 0],
        [-0.5, 1, 0, 0, 0, 0, 0, 0],
    ]
    assert SCHEMA.encode(frame[:0]).shape == (0, SCHEMA.width) == (0, 8)


def test_spans_and_positions():
    assert SCHEMA.span("age ") == slice(0, 2)
    assert SCHEMA.span("HOME TOWN") == slice(2, 6)
    assert SCHEMA.position("home town", "paris") == 4
    assert SCHEMA.position("tier", 2.0) == 7
    with pytest.raises(InputError, match="'Age', 'Home Town', 'tier'"):
        SCHEMA.span("salary")
    with pytest.raises(InputError, match="'Lyon', 'None', 'Paris'"):
        SCHEMA.position("home town", "Oslo")
    with pytest.raises(InputError, match="numeric"):
        SCHEMA.position("age", 3)


def test_scaling_happens_before_the_cast_to_float32():
    schema = Schema((NumericColumn("time", center=1.7e9),), SCHEMA.label, SCHEMA.grouping)
    assert schema.encode(pd.DataFrame({"time": [1_700_000_001, 1_700_000_002]})).tolist() == [[1], [2]]
    with pytest.raises(InputError, match=r"'time', data row 2.*too large"):
        schema.encode(pd.DataFrame({"time": [0, 1e300]}))


@pytest.mark.parametrize(
    "same",
    [
        [1, 1.0, "1", "1.0", " 01", "+1", "1e0", np.int8(1), "\N{FULLWIDTH DIGIT ONE}"],
        [True, "true", "TRUE", np.True_],
        ["Female", "female", " Female", "FEMALE.", "Female\N{NO-BREAK SPACE}"],
        ["caf\N{LATIN SMALL LETTER E WITH ACUTE}", "cafe\N{COMBINING ACUTE ACCENT}"],
        [None, "", "  ", "?", "N/A", float("nan"), pd.NA],
    ],
)
def test_spellings_of_one_value(same):
    assert len({value_key(value) for value in same}) == 1


def test_different_values_stay_apart():
    values = ["", "None", "NA", "0", "-1", "1.5", "15", "9007199254740992", "9007199254740993", "a b", "ab"]
    assert len({value_key(value) for value in values}) == len(values)
    assert normalise(" Home \t Town ") == "home town"


def test_labels_accept_any_spelling_of_yes_and_no():
    label = SCHEMA.label
    assert label.encode(pd.Series(["YES", "no", "1", "0", "True"])).tolist() == [1, 0, 1, 0, 1]
    assert label.encode(pd.Series(["yes", None, "NA"]), allow_missing=True).tolist() == [
        1,
        NO_LABEL,
        NO_LABEL,
    ]
    with pytest.raises(InputError, match="data row 2: an empty cell"):
        label.encode(pd.Series(["yes", None]))
    for unknown in ("maybe", -1, 0.9):
        with pytest.raises(InputError, match=f"data row 1: '{unknown}' is not one of the classes"):
            label.encode(pd.Series([unknown]))


def test_groups_with_missing_and_unknown_values():
    frame = pd.DataFrame({"Sex": ["f", "M", None, "F"], "age": [29.9, 30, 50, None]})
    assert SCHEMA.grouping.encode(frame).tolist() == [0, 1, NO_GROUP, NO_GROUP]
    with pytest.raises(InputError, match="'F & age >= 30'"):
        SCHEMA.grouping.encode(pd.DataFrame({"sex": ["F"], "age": [31]}))


def test_round_trip_through_plain_data():
    stored = SCHEMA.to_dict()
    assert json.loads(json.dumps(stored)) == stored
    assert Schema.from_dict(stored) == SCHEMA


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.data(), PLAIN)
def test_a_damaged_schema_works_or_is_refused(data, replacement):
    root = parent = {"schema": SCHEMA.to_dict()}
    key = "schema"
    for _ in range(data.draw(st.integers(0, 4))):
        if isinstance(child := parent[key], dict | list) and child:
            keys = list(child) if isinstance(child, dict) else range(len(child))
            parent, key = child, data.draw(st.sampled_from(keys))
    parent[key] = replacement
    frame = pd.DataFrame({"age": [31], "home town": ["Lyon"], "tier": [1], "sex": ["M"]})
    try:
        schema = Schema.from_dict(root["schema"])
        encoded, groups = schema.encode(frame), schema.grouping.encode(frame)
    except InputError:
        return
    assert np.isfinite(encoded).all()
    assert groups.max() < len(schema.grouping.names)


def test_tables_load_without_torch_or_scikit_learn():
    code = "import sys, lightning_fair.tables, lightning_fair.schema.fitting\n"
    code += "print({'torch', 'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
