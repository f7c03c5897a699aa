from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from lightning_fair import InputError, specs
from lightning_fair.adversaries import PGD, Adversary
from lightning_fair.adversaries.regions import Region


class Base:
    def __init__(self, first, second=2):
        self.arguments = specs.constructor_arguments(self)


class Forwarding(Base):
    def __init__(self, own=0, **kwargs):
        super().__init__(**kwargs)


class Positional(Base):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


def test_settings_survive_yaml():
    objects = [PGD(steps=3), Region(scale={"age": np.float32(0.5)}, fixed=["sex"])]
    text = yaml.safe_dump(specs.describe(objects))
    assert "lightning_fair.adversaries.PGD" in text
    assert specs.build(yaml.safe_load(text), specs.Describable) == objects


@pytest.mark.parametrize(
    ("value", "described"),
    [
        (Path("a"), "a"),
        ((np.int64(1), np.array([0.5])), [1, [0.5]]),
        (torch.optim.SGD, "torch.optim.SGD"),
        (partial(torch.optim.SGD, lr=0.1), {"class_path": "torch.optim.SGD", "init_args": {"lr": 0.1}}),
    ],
)
def test_values_become_plain_data(value, described):
    assert repr(specs.describe(value)) == repr(described)


@pytest.mark.parametrize("value", [pd.DataFrame({"a": [7]}), torch.tensor([7]), np.full((2, 2), 7), lambda: 7])
def test_tables_and_objects_are_only_marked(value):
    described = specs.describe({"nested": [value]})
    assert not specs.is_stored(described)
    assert "7" not in repr(described)


def test_the_outermost_call_is_recorded():
    assert Base(1).arguments == {"first": 1, "second": 2}
    assert Forwarding(5, first=1).arguments == {"own": 5, "first": 1}
    assert Positional(1, second=3).arguments == {"first": 1, "second": 3}


@pytest.mark.parametrize(
    "path",
    [
        "pathlib.Path",
        "os.getcwd",
        "lightning_fair.adversaries.regions.Region",
        "lightning_fair.__main__.x",
        "PGD",
        3,
        "..a",
    ],
)
def test_only_the_expected_kind_is_imported(path):
    with pytest.raises(InputError, match="not a subclass of Adversary"):
        specs.import_class(path, Adversary)


def test_a_class_that_is_gone_is_named():
    with pytest.raises(InputError, match=r"'lightning_fair\.adversaries\.Gone' cannot be imported"):
        specs.import_class("lightning_fair.adversaries.Gone", Adversary)
