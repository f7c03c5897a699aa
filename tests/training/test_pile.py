import pytest
import torch

from lightning_fair.training.pile import MOST_LOOSE, Pile


@pytest.mark.parametrize("batches", [1, MOST_LOOSE, 3 * MOST_LOOSE + 5])
def test_a_pile_gives_back_every_row_in_order(batches):
    rows, pile = torch.randn(2 * batches, 3), Pile()
    assert not pile
    for index, batch in enumerate(rows.split(2)):
        pile.add(batch, torch.tensor(index))
    both = Pile.of([pile, Pile(), pile])
    torch.testing.assert_close(pile.columns(), (rows, torch.arange(batches)))
    torch.testing.assert_close(both.columns(), (rows.repeat(2, 1), torch.arange(batches).repeat(2)))
