import re

import numpy as np
import pandas as pd
import pytest
import yaml

from lightning_fair.errors import InputError
from lightning_fair.schema import NO_GROUP, NO_LABEL, Schema, index_of
from lightning_fair.schema.targets import distinct_rows, fit_grouping, fit_label
from lightning_fair.tables.formulas import plain_text


def names_of(grouping, frame):
    return [None if group == NO_GROUP else grouping.names[group] for group in grouping.encode(frame)]


@pytest.mark.parametrize("word", ["yes", "No", "ON", "off", "true", "None", "~", "1.0", "Lyon"])
def test_a_value_is_found_whatever_yaml_made_of_it(word):
    names = ["maybe", word, "2"]
    assert index_of(yaml.safe_load(word), names) == index_of(str(yaml.safe_load(word)), names) == 1
    assert index_of(yaml.safe_load(word), ["maybe", "2"]) is None


def test_a_label_of_on_and_off_takes_yamls_booleans():
    assert fit_label(pd.Series(["on", "off"]), positive=False).classes == ("on", "off")


@pytest.mark.parametrize("columns", [["race"], ["race", "sex"]])
@pytest.mark.parametrize("word", ["NA", "-", "."])
def test_each_option_that_the_stop_for_an_ambiguous_group_offers_settles_it(word, columns):
    frame = pd.DataFrame({"race": ["White", "Black", word], "sex": "F"})
    with pytest.raises(InputError, match="a missing value or a group") as stop:
        fit_grouping(frame, columns)
    offered = dict(re.findall(r"--data\.(\w+)='(.*?)'", str(stop.value)))
    found = {
        name: names_of(fit_grouping(frame, columns, **{name: yaml.safe_load(text)}), frame)[2]
        for name, text in offered.items()
    }
    assert found == {"missing": None, "merge": " & ".join([word, "F"][: len(columns)])}


@pytest.mark.parametrize(
    ("cells", "groups"), [(["1", "2", "NA"], 2), (["yes", "no", "NA"], 2), (["Hindu", "Sikh", "None"], 3)]
)
def test_words_that_leave_no_doubt(cells, groups):
    assert len(fit_grouping(pd.DataFrame({"g": cells}), "g").names) == groups


def test_merged_groups_are_stored_and_refuse_unknown_values():
    frame = pd.DataFrame({"race": ["A", "b", "C", "no", "D", "Declined"]})
    grouping = fit_grouping(frame, "race", merge={"Other": ["a", "B", False], "C": "D"}, missing=["declined"])
    stored = Schema.from_dict(Schema((), fit_label(pd.Series([0, 1])), grouping).to_dict()).grouping
    assert stored.names == ("Other", "C")
    assert names_of(stored, frame) == ["Other", "Other", "C", "Other", "C", None]
    with pytest.raises(InputError, match="'E' in 'race' is not one of the groups"):
        stored.encode(pd.DataFrame({"race": ["E"]}))


@pytest.mark.parametrize(
    ("columns", "merge", "message"),
    [
        ("race", {"Other": ["Z"]}, "names 'Z', but 'race' holds 'A', 'B'"),
        ("race", {"X": ["A"], "Y": ["A"]}, "in two groups"),
        ("race", {"n/a": ["A"]}, "means no value"),
        (["race", "sex"], {"Other": ["A"]}, "Say which sensitive column"),
        (["race", "sex"], {"age": {"Other": ["A"]}}, "names the column 'age'"),
    ],
)
def test_wrong_merges(columns, merge, message):
    with pytest.raises(InputError, match=message):
        fit_grouping(pd.DataFrame({"race": ["A", "B"], "sex": ["F", "M"]}), columns, merge=merge)


def test_classes_that_were_protected_from_spreadsheets_are_read_back():
    plain = pd.Series(["+ve", "-ve", "+ve"])
    written = plain_text(plain)
    assert written[0] == "'+ve"
    for fitted_on in (plain, written):
        label = fit_label(fitted_on, "+ve")
        assert label.classes == ("-ve", "+ve")
        assert label.encode(written).tolist() == label.encode(plain).tolist() == [1, 0, 1]


def test_a_cut_label_in_a_stream():
    grades = np.random.default_rng(0).uniform(0, 20, 5000)
    frame = pd.DataFrame({"grade": ["absent", *map(str, grades)], "sex": "F"})
    kinds, counts = distinct_rows([frame[:70], frame[70:]], ["grade"], ["sex"], label_cuts=[10], missing=["absent"])
    label = fit_label(kinds["grade"], cuts=[10], missing=["absent"])
    assert label.classes == ("grade < 10", "grade >= 10")
    assert label.encode(frame["grade"], allow_missing=True).tolist() == [NO_LABEL, *(grades >= 10)]
    assert counts[label.encode(kinds["grade"], allow_missing=True) == 1] == (grades >= 10).sum()
    assert fit_label(kinds["grade"], "grade < 10", cuts=[10]).encode(pd.Series([3])) == 1
