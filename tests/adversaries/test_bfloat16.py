import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from lightning_fair import InputError, Region
from lightning_fair.adversaries import PGD, perturb


@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU, nn.Softplus])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("region", [None, Region(fixed=[0], scale={1: 0.5})])
@pytest.mark.parametrize("head_start", [False, True])
def test_coarse_passes_attack_about_as_well_and_stay_in_the_region(activation, classes, region, head_start):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(20, 32), activation(), nn.Linear(32, 32), activation(), nn.Linear(32, classes))
    x, y = torch.randn(200, 20), torch.randint(classes, [200])
    coarse, fine = (
        perturb(network, x, y, PGD(3, adaptive=False, derivatives=source, head_start=head_start), 0.3, region)
        for source in ("bfloat16", "auto")
    )
    gains = [cross_entropy(network(rows), y) - cross_entropy(network(x), y) for rows in (coarse, fine)]
    assert coarse.dtype == torch.float32
    assert not torch.equal(coarse, fine)
    assert gains[0] > 0.99 * gains[1] > 0
    assert (coarse - x).norm(dim=1).max() < 0.3 + 1e-5
    assert region is None or torch.equal(coarse[:, 0], x[:, 0])


def test_coarse_losses_are_never_compared():
    with pytest.raises(InputError, match="adaptive=False"):
        PGD(derivatives="bfloat16")


def test_raw_values_behind_a_batch_norm_keep_their_differences():
    torch.manual_seed(0)
    norm = nn.BatchNorm1d(4)
    norm.running_mean += 2000
    network = nn.Sequential(norm, nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
    x, y = torch.randn(200, 4), torch.randint(2, [200])
    coarse, fine = (
        perturb(network, x + 2000, y, PGD(2, adaptive=False, derivatives=source), 0.2) - (x + 2000)
        for source in ("bfloat16", "autodiff")
    )
    assert torch.cosine_similarity(coarse, fine).mean() > 0.99
