import pytest
import torch

from lightning_fair import RobustModule
from lightning_fair.batch import Batch
from lightning_fair.networks import EmbeddedMLP
from lightning_fair.networks.members import member_logits, of_own_fold
from lightning_fair.training.loss import mean_loss, training_logits
from tests.training.cases import people, table, trainer


@pytest.mark.parametrize("hidden", [[], [6], [6, 4]])
@pytest.mark.parametrize("outputs", [1, 3])
def test_the_dense_network_is_the_mean_of_its_members(hidden, outputs):
    torch.manual_seed(0)
    network, x = EmbeddedMLP(hidden, members=3).build(2, outputs), torch.randn(9, 2)
    by_member = member_logits(network, x)
    assert by_member.std(1).min() > 0
    torch.testing.assert_close(network(x).squeeze(1), by_member.mean(1))
    dense = x
    for layer in network:
        dense = (
            torch.addmm(layer.as_dense()[1], dense, layer.as_dense()[0]) if hasattr(layer, "as_dense") else layer(dense)
        )
    torch.testing.assert_close(dense, network(x))


def test_a_member_learns_nothing_from_its_own_fold():
    torch.manual_seed(0)
    network, ids = EmbeddedMLP([4, 4], members=3).build(2, 1), torch.arange(8) % 2
    batch = Batch(torch.randn(8, 2), ids, ids, fold=torch.ones(8, dtype=torch.long))
    mean_loss(RobustModule().row_loss, *training_logits(network, batch), None).backward()
    for parameter in network.parameters():
        assert [bool(own.any()) for own in parameter.grad.chunk(3)] == [True, False, True]


def test_a_row_gets_its_own_folds_member_or_else_the_mean():
    by_member = torch.tensor([[1.0, 2.0, 6.0]] * 3)
    assert of_own_fold(by_member, torch.tensor([2, -1, 0])).tolist() == [6, 3, 1]


def test_rows_that_the_ensemble_has_learnt_by_heart_are_still_judged_as_new():
    frame = people(600).assign(hired=torch.randint(2, [600], generator=torch.Generator().manual_seed(0)))
    data = table(frame)
    module = RobustModule(EmbeddedMLP([64]).build(data.schema.width, 1, data.schema), None, lr=0.02)
    trainer(25).fit(module, data)
    batch = Batch.joined([*data.evaluation_loader("train"), *data.evaluation_loader("val")])
    seen, held_out = (
        (module.model.decide(batch.x, fold=fold).prediction == batch.y).float().mean() for fold in (None, batch.fold)
    )
    assert seen > 0.7
    assert held_out == pytest.approx(0.5, abs=0.06)


def test_a_wide_table_gets_fewer_bins_for_each_column():
    assert [EmbeddedMLP().build(inputs, 1)[0].width - inputs for inputs in (8, 128, 2000)] == [8 * 16, 1024, 0]
