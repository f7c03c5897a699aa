import pytest
import torch

from lightning_fair.errors import InputError
from lightning_fair.networks.logits import cross_entropy, logits_of, margin, predicted_class, probabilities
from tests.networks import zoo


@pytest.mark.parametrize("outputs", [1, 2, 5])
def test_cross_entropy_is_the_softplus_of_the_margin(outputs):
    logits, y = zoo.rows(20, outputs, (outputs,), torch.float64)
    logits = logits.squeeze(1) * 3
    torch.testing.assert_close(torch.nn.functional.softplus(margin(logits, y)), cross_entropy(logits, y))
    chances = probabilities(logits)
    of_truth = torch.where(y == 1, chances, 1 - chances) if outputs == 1 else chances[torch.arange(20), y]
    torch.testing.assert_close(-of_truth.log(), cross_entropy(logits, y))


def test_a_small_bfloat16_logit_still_decides():
    logits = torch.tensor([0.005, -0.005], dtype=torch.bfloat16)
    assert predicted_class(logits).tolist() == [1, 0]
    assert (probabilities(logits) > 0.5).tolist() == [True, False]


@pytest.mark.parametrize(
    ("count", "given", "read"),
    [(3, (3,), (3,)), (3, (3, 1), (3,)), (3, (3, 4), (3, 4)), (1, (1, 1), (1,)), (1, (), (1,)), (1, (4,), (1, 4))],
)
def test_the_shapes_that_are_logits(count, given, read):
    assert logits_of(lambda _: torch.zeros(given), torch.zeros(count, 2)).shape == read


@pytest.mark.parametrize("output", [torch.zeros(3, 2, 2), torch.zeros(()), torch.zeros(2, 3), {"logits": 0}])
def test_any_other_output_is_refused(output):
    with pytest.raises(InputError, match=r"output has (shape|type dict).* for 3 rows"):
        logits_of(lambda _: output, torch.zeros(3, 2))
