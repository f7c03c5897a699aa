import pytest
import torch
from hessQuik.activations import hessQuikActivationFunction

from lightning_fair.adversaries.derivatives.hessquik import hessquik_is_right
from lightning_fair.errors import InputError
from lightning_fair.networks import MLP, Affine, EmbeddedMLP, ResNet
from lightning_fair.networks.embedding import PiecewiseLinear
from lightning_fair.networks.logits import logits_of
from lightning_fair.schema import CategoricalColumn, Grouping, Label, NumericColumn, Schema

HESSQUIK = [Affine(), MLP(), MLP(activation="softplus"), MLP(activation="sigmoid"), ResNet()]


@pytest.mark.parametrize("architecture", [*HESSQUIK, EmbeddedMLP()], ids=repr)
def test_first_logits_are_small_and_take_both_signs(architecture):
    x = torch.randn(200, 100)
    assert logits_of(architecture.build(100, 1), x).shape == (200,)
    logits = logits_of(architecture.build(100, 30), x)
    assert logits.shape == (200, 30)
    assert logits.min() < 0 < logits.max()
    assert logits.std() < 1


@pytest.mark.parametrize("architecture", HESSQUIK, ids=repr)
def test_no_activation_is_shared_within_or_between_networks(architecture):
    networks = [architecture.build(3, 1) for _ in range(2)]
    first, second = ({p for p in net.modules() if isinstance(p, hessQuikActivationFunction)} for net in networks)
    assert first
    assert not first & second
    assert hessquik_is_right(networks[0])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: MLP(hidden=(4, 0)), "width"),
        (lambda: MLP(activation="relu"), "activation 'relu'"),
        (lambda: ResNet(depth=-1), "depth"),
        (lambda: EmbeddedMLP(dropout=1.5), "dropout"),
    ],
)
def test_bad_settings_name_their_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def embedding_of(*columns):
    schema = Schema(columns, Label("y", ("no", "yes")), Grouping(("sex",), ("F", "M")))
    return PiecewiseLinear(schema.width, schema)


def test_each_ramp_rises_across_its_own_bin_and_is_zero_at_the_median():
    age = NumericColumn("age", knots=(0.0, 1.0, 3.0), knot_ranks=(0.0, 0.5, 1.0))
    x = torch.tensor([[1, 0, -5], [1, 0, 0.5], [1, 0, 1], [0, 1, 2.5], [0, 1, 9]])
    ramps = torch.tensor([[-1, 0], [-0.5, 0], [0, 0], [0, 0.75], [0, 1]])
    embedded = embedding_of(CategoricalColumn("job", ("a", "b")), age)(x)
    torch.testing.assert_close(embedded, torch.cat([x, ramps], dim=1))


def test_a_column_with_no_knots_passes_through():
    x = torch.randn(3, 1)
    assert torch.equal(embedding_of(NumericColumn("one"))(x), x)
