import pytest
import torch

from lightning_fair.adversaries import PGD, TRS, perturb, withstands_attack
from lightning_fair.errors import InputError
from lightning_fair.networks.stack import Stack
from tests.networks import zoo

NAMES = ["affine", "mlp_softplus", "resnet", "embedded", "batch_norm", "frozen_layer", "shared_layer", "tied_weights"]


def train(network, x, y, copies=1):
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    for _ in range(2):
        optimizer.zero_grad()
        (zoo.true_margin(zoo.run(network, x), y).mean() * copies).backward()
        optimizer.step()


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", NAMES)
def test_a_stack_trains_as_its_members_would(name, outputs):
    members, unstacked = ([zoo.NETWORKS[name](outputs) for _ in range(3)] for _ in range(2))
    for part in (part for member in members for part in member.modules() if isinstance(part, torch.nn.Dropout)):
        part.p = 0.0
    stack, (x, y) = Stack(members), zoo.rows(15, outputs)
    train(stack, x, y, copies=3)
    stack.unstack_into(unstacked)
    for member, result, *block in zip(members, unstacked, x.chunk(3), y.chunk(3), strict=True):
        train(member, *block)
        torch.testing.assert_close(result.state_dict(), member.state_dict())


@pytest.mark.parametrize(
    "adversary", [TRS(route="lanczos"), PGD(steps=3), PGD(steps=1, head_start=True)], ids=["TRS", "PGD", "head"]
)
@pytest.mark.parametrize("name", [name for name in NAMES if name != "embedded"])
def test_a_stack_is_attacked_as_its_members_would_be(name, adversary):
    members = [zoo.NETWORKS[name](1).double() for _ in range(2)]
    x, y = zoo.rows(8, dtype=torch.float64)
    radius = torch.tensor([0.1, 0.3]).repeat_interleave(4)
    blocks = zip(members, x.chunk(2), y.chunk(2), radius.chunk(2), strict=True)
    expected = torch.cat([perturb(member, rows, labels, adversary, r) for member, rows, labels, r in blocks])
    torch.testing.assert_close(perturb(Stack(members), x, y, adversary, radius), expected)


def test_what_a_stack_cannot_do_is_refused():
    stack = Stack([zoo.plain(), zoo.plain()])
    with pytest.raises(InputError, match="equally many rows"):
        stack(torch.zeros(3, 4))
    with pytest.raises(InputError, match="equally many rows"):
        perturb(stack, *zoo.rows(3), TRS(), 0.1)
    with pytest.raises(InputError, match="one by one"):
        withstands_attack(stack, *zoo.rows(4), 0.1)
