"""Proven individual fairness, against trying every value."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn

from lightning_fair.adversaries import NoCertificateError, certify_unchanged
from lightning_fair.errors import InputError
from tests.adversaries import people

AGES = list(range(30, 50, 2))
PLACES = {"age": slice(0, 1), "pay": slice(1, 2), "job": slice(2, 6), "home": slice(6, 8)}


def inputs_for(name, values):
    column = people.SCHEMA.column(name)
    if name in ("age", "pay"):
        return torch.from_numpy(column.to_inputs(values or np.linspace(*column.seen, 41))).float()[:, None]
    return torch.eye(column.width)[[column.categories.index(value) for value in values or column.categories]]


def by_trying_all(network, x, columns):
    combinations = list(itertools.product(*(inputs_for(*column) for column in columns.items())))
    cases = x[:, None].repeat(1, len(combinations), 1)
    for name, values in zip(columns, zip(*combinations, strict=True), strict=True):
        cases[..., PLACES[name]] = torch.stack(values)
    return (people.decisions(network, cases) == people.decisions(network, x)[:, None]).all(1)


def leaning(make, outputs, x, column):
    """A network that leans on one column, so that some rows keep their decisions whatever the others hold."""
    network = make(outputs)
    first = next(part for part in network.modules() if isinstance(part, nn.Linear))
    with torch.no_grad():
        first.weight[:, column] *= 10
    return people.balanced(network, x)[0]


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", ["corrected", "tanh", "mish"])
@pytest.mark.parametrize(
    "columns", [{"home": None}, {"job": ["a", "c"], "home": None}, {"age": AGES, "job": None}], ids=str
)
def test_categories_and_listed_values_are_exact_on_any_network(columns, name, outputs):
    x, make = people.rows(150), people.NETWORKS.get(name, lambda n: people.dense(n, nn.Mish()))
    network = leaning(make, outputs, x, 1)
    expected = by_trying_all(network, x, columns)
    assert 0 < expected.sum() < 150
    assert torch.equal(certify_unchanged(network, x, columns, people.SCHEMA), expected)


@pytest.mark.parametrize("name", ["affine", "corrected", "tanh"])
@pytest.mark.parametrize("columns", [["age"], ["pay", "home"]], ids=str)
def test_a_numeric_columns_whole_range_is_covered_soundly_and_closely(columns, name):
    x = people.rows(150)
    network = leaning(people.NETWORKS[name], 1, x, int("age" in columns))
    expected = by_trying_all(network, x, dict.fromkeys(columns))
    proven = certify_unchanged(network, x, columns, people.SCHEMA)
    assert not (proven & ~expected).any()
    assert 0 < 0.9 * expected.sum() <= proven.sum()


def test_a_narrow_dip_between_the_values_that_are_tried_is_not_missed():
    network = people.dense(1, nn.ReLU(), width=3).requires_grad_(False)
    network[0].weight.zero_()[:, 0] = 1
    network[0].bias.copy_(-torch.tensor([0.30, 0.301, 0.302]))
    network[2].weight.copy_(torch.tensor([[-1.0, 2, -1]]) * 1200)
    network[2].bias.fill_(1)
    x = people.rows(5)
    assert not certify_unchanged(network, x, ["age"], people.SCHEMA).any()
    assert certify_unchanged(network, x, ["age"], people.SCHEMA, threshold=-100).all()


@pytest.mark.parametrize(
    ("columns", "schema", "error", "cause"),
    [
        (["agee"], people.SCHEMA, InputError, "'agee'"),
        ([], people.SCHEMA, InputError, "one or more columns"),
        ({"job": []}, people.SCHEMA, InputError, "one or more values"),
        ({"job": ["z"]}, people.SCHEMA, InputError, "no category 'z'"),
        ({"age": ["old"]}, people.SCHEMA, InputError, "is numeric"),
        (["age"], people.SCHEMA, NoCertificateError, "Mish"),
        ([0], None, NoCertificateError, "List its values"),
    ],
)
def test_errors_name_their_cause(columns, schema, error, cause):
    with pytest.raises(error, match=cause):
        certify_unchanged(people.dense(1, nn.Mish()), people.rows(3), columns, schema)
