import math

import numpy as np
import pytest
import torch
from torch import nn

from lightning_fair.adversaries import TRS, RandomDirection, perturb
from lightning_fair.adversaries.regions import Region
from lightning_fair.config import Run
from lightning_fair.errors import InputError
from lightning_fair.schema import CategoricalColumn, Grouping, Label, NumericColumn, Schema

close = torch.testing.assert_close


def schema_of(*columns):
    return Schema(columns, Label("income", ("low", "high")), Grouping(("sex",), ("Female", "Male")))


ROLE = CategoricalColumn("role", ("Husband", "Wife", "Child"))
#: The inputs are age, Husband, Wife, Child, hours, and "hours is missing".
SCHEMA = schema_of(NumericColumn("age"), ROLE, NumericColumn("hours", marks_missing=True))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def matrix(region, learned=None):
    """The columns of `A`, as rows."""
    basis = region.basis(6, SCHEMA, learned)
    return basis.push(torch.eye(basis.size, dtype=torch.float64))


def attacked(x, region=None, radius=0.1):
    return perturb(nn.Linear(x.shape[1], 1), x, torch.ones(len(x)), TRS(), radius, region)


def test_nothing_is_clamped():
    x = torch.tensor([[-2, 3, 0.5]])
    assert (attacked(x) - x).norm() == pytest.approx(0.1, abs=1e-6)


def test_a_schema_with_no_range_keeps_the_plain_ball():
    with_range = schema_of(NumericColumn("age", seen=(0, 1)))
    assert Region().basis(6, SCHEMA).is_round
    assert Region(bounds=False).basis(1, with_range).is_round
    assert attacked(torch.tensor([[0.5]]), Region().basis(1, with_range), radius=3).item() in (0, 1)


def test_an_open_bound_survives_the_command_line():
    region = Run(["--model.region.bounds={x1: [0, null], x2: [-.inf, 1]}"]).model.region
    low, high = region.basis(2, schema_of(NumericColumn("x1"), NumericColumn("x2"))).limits
    assert (low.tolist(), high.tolist()) == ([0, -math.inf], [math.inf, 1])


def test_every_named_column_is_listed_once():
    settings = {"by": {"d": 1}, "bounds": {"e": [0, 1]}, "only_up": "f", "only_down": ["g"], "whole": ["h", "a"]}
    region = Region({"a": 1}, ["b"], between={"c": [1, 2]}, swaps=1, swappable=["i"], **settings)
    assert region.named_columns == list("abcdefghi")


def test_yamls_booleans_and_null_match_the_tables_words():
    assert Region(group_radius={True: 0.5, None: 1}).radii(0.25, ["None", "no", "yes"]).tolist() == [1, 0.25, 0.5, 0.25]
    schema = schema_of(CategoricalColumn("married", ("no", "unsure", "yes")))
    (direction,) = Region(between={"married": [True, False]}).basis(3, schema).directions
    assert direction.bool().tolist() == [True, False, True]


def test_by_default_categories_and_missing_marks_stay():
    x = torch.tensor([[0.3, 0, 1, 0, -1, 1]])
    assert (attacked(x, Region().basis(6, SCHEMA)) != x)[0].tolist() == [True, False, False, False, True, False]


@pytest.mark.parametrize("scale", [[0.1, 0, 0.3], np.array([0.1, 0, 0.3]), {0: 0.1, "1": 0, 2: 0.3}], ids=repr)
def test_scales_make_an_ellipse_and_zero_fixes_a_column(scale):
    delta = attacked(torch.zeros(4, 3), Region(scale=scale), radius=2)
    assert not delta[:, 1].any()
    close((delta[:, ::2] / torch.tensor([0.1, 0.3])).norm(dim=1), torch.full([4], 2.0))


@pytest.mark.parametrize(
    ("region", "scales"),
    [
        (Region(scale={" AGE": 2}), [2, 0, 0, 0, 1, 0]),
        (Region(scale={"hours": 3, "role": 0.5}), [1, 0.5, 0.5, 0.5, 3, 0]),
        (Region(scale={"age": 2}, default_scale=0), [2, 0, 0, 0, 0, 0]),
        (Region(fixed="age", scale={"age": 2}), [0, 0, 0, 0, 1, 0]),
        (Region(scale=[1] * 6, fixed=["role", "hours"]), [1, 0, 0, 0, 0, 0]),
    ],
)
def test_columns_are_scaled_and_fixed_by_name(region, scales):
    axes = matrix(region)
    close(axes.T @ axes, torch.tensor(scales, dtype=torch.float64).square().diag())


def test_one_column_is_fixed_by_position():
    assert attacked(torch.zeros(1, 3), Region(fixed=0))[0].bool().tolist() == [False, True, True]


def test_a_named_subspace_turns_one_value_into_another_at_length_root_two():
    (axis,) = matrix(Region(between={"role": ["husband", "Wife"]}))
    close(axis * axis[1].sign() * math.sqrt(2), torch.tensor([0, 1, -1, 0, 0, 0], dtype=torch.float64))


def test_three_named_values_span_a_plane_beside_the_scaled_columns():
    axes = matrix(Region(between={"role": ROLE.categories}, sensitive_scale=2, default_scale=0.5))
    plane = 4 * (torch.eye(3) - 1 / 3)
    expected = torch.block_diag(torch.tensor(0.25), plane, torch.tensor(0.25), torch.tensor(0.0))
    close(axes.T @ axes, expected.double())


def test_pull_is_the_transpose_of_push():
    region = Region(between={"role": ["Husband", "Wife"]}, scale={"age": 3, "role": 0.5})
    close(region.basis(6, SCHEMA).pull(torch.eye(6, dtype=torch.float64)), matrix(region).T)


def proxies(groups=2):
    group = torch.arange(900) % groups
    x = torch.randn(900, 6)
    x[:, 0] += 2 * (group == 1)
    x[:, 4] += 2 * (group == groups - 1)
    return x, group


def test_the_learned_direction_follows_the_proxies_and_ignores_rows_with_no_group():
    region, (x, group) = Region(learn_sensitive=True), proxies()
    learned = region.learn_directions(x, group, SCHEMA)
    (axis,) = matrix(region, learned)
    assert abs(axis[0] + axis[4]) / math.sqrt(2) > 0.98
    close(region.learn_directions(torch.cat([x, x + 9]), torch.cat([group, group * 0 - 1]), SCHEMA), learned)


def test_a_fixed_column_stays_out_of_the_learned_direction():
    region = Region(learn_sensitive=True, fixed=["age"])
    (axis,) = matrix(region, region.learn_directions(*proxies(), SCHEMA))
    assert axis[0] == 0
    assert abs(axis[4]) > 0.95


def test_three_groups_give_two_directions():
    region = Region(learn_sensitive=True)
    axes = matrix(region, region.learn_directions(*proxies(3), SCHEMA))
    close(axes @ axes.T, torch.eye(2, dtype=torch.float64))
    assert axes[:, [0, 4]].square().sum() > 1.9


def test_group_radii_are_by_name_and_the_last_is_for_no_group():
    assert Region(group_radius={"male ": 0.5}).radii(0.25, ["Female", "Male"]).tolist() == [0.25, 0.5, 0.25]


@pytest.mark.parametrize(
    "radius", [2, np.int64(2), np.float32(2), np.array(2), np.full(3, 2.0), [2, 2, 2], torch.tensor(2)], ids=repr
)
def test_a_radius_may_be_any_kind_of_number(radius):
    moved = perturb(nn.Linear(2, 1), torch.zeros(3, 2), torch.ones(3), RandomDirection(), radius, Region([0.5, 0.5]))
    close(moved.norm(dim=1), torch.ones(3))


@pytest.mark.parametrize("radius", [-0.1, math.nan, math.inf, np.array([0.1, -1]), torch.tensor([math.nan, 1])])
@pytest.mark.parametrize("adversary", [TRS(), None])
def test_a_bad_radius_is_refused(radius, adversary):
    with pytest.raises(InputError, match="radius must be a finite number"):
        perturb(nn.Linear(2, 1), torch.zeros(2, 2), torch.ones(2), adversary, radius)


SPOUSES = {"role": ["Husband", "Wife"]}


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda: Region(scale={"age": -1}), "scale of column 'age'"),
        (lambda: Region(scale=[1, math.nan]), "scale of column 1"),
        (lambda: Region(scale=0.5), "default_scale"),
        (lambda: Region(by={"age": -2}), "move of column 'age'"),
        (lambda: Region(bounds={"age": [60, 20]}), "column 'age' are the wrong way round"),
        (lambda: Region(bounds=[1, 0]), "wrong way round"),
        (lambda: Region(bounds={"age": 60}), r"\[low, high\]"),
        (lambda: Region(swaps=-1), "swaps"),
        (lambda: Region(swaps=1.5), "whole number"),
        (lambda: Region(swappable=["role"]), "Set swaps"),
        (lambda: matrix(Region(by={"agee": 1})), "column 'agee'"),
        (lambda: matrix(Region(only_up=["role"])), "'role' is categorical"),
        (lambda: matrix(Region(swaps=1, swappable=["age"])), "'age' is numeric"),
        (lambda: matrix(Region(swaps=1, fixed=["role"])), "no categorical column is free"),
        (lambda: matrix(Region(swaps=1, swappable=["role"], between=SPOUSES)), "Choose one"),
        (lambda: matrix(Region(fixed=["hours"], only_up=["age"], only_down=["age"])), "fixes every column"),
        (lambda: attacked(torch.zeros(1, 3), Region(swaps=1)), "needs swappable"),
        (lambda: Region(default_scale=math.nan), "default_scale"),
        (lambda: Region(group_radius={"Male": -1}), "radius of group 'Male'"),
        (lambda: Region(between={"role": ["Wife", "wife"]}), "two or more values"),
        (lambda: Region(between={"children": ["1", "1.0"]}), "two or more values"),
        (lambda: Region(between={"role": "Wife"}), "two or more values"),
        (lambda: matrix(Region(fixed=["agee"])), "column 'agee'"),
        (lambda: matrix(Region(scale={"agee": 1})), "column 'agee'"),
        (lambda: matrix(Region(between={"role": ["Wife", "Aunt"]})), "no category 'Aunt'"),
        (lambda: matrix(Region(between={"age": [1, 2]})), "is numeric"),
        (lambda: matrix(Region(scale=[1, 1])), "2 scales for 6 inputs"),
        (lambda: matrix(Region(fixed=["age", "hours"])), "fixes every column"),
        (lambda: matrix(Region(between=SPOUSES, fixed=["role"])), "fixes every column"),
        (lambda: matrix(Region(between=SPOUSES, sensitive_scale=0)), "fixes every column"),
        (lambda: Region().basis(3, schema_of(ROLE)), "fixes every column"),
        (lambda: matrix(Region(learn_sensitive=True)), "needs training rows"),
        (lambda: Region().learn_directions(torch.randn(4, 2), torch.tensor([0, 0, -1, 0])), "two groups"),
        (lambda: Region(group_radius={"Other": 1}).radii(0.1, ["Female"]), "unknown group 'Other'"),
        (lambda: attacked(torch.zeros(1, 3), Region(fixed=["age"])), "unknown column 'age'"),
        (lambda: attacked(torch.zeros(1, 3), Region(fixed=[3])), "use 0 to 2"),
        (lambda: attacked(torch.zeros(1, 3), Region(between=SPOUSES)), "unknown column 'role'"),
        (lambda: attacked(torch.zeros(1, 3), Region(group_radius={0: 1})), "one radius per row"),
        (lambda: attacked(torch.zeros(1, 3), Region().basis(4)), "covers 4 inputs"),
    ],
)
def test_a_bad_region_names_its_cause(act, cause):
    with pytest.raises(InputError, match=cause):
        act()
