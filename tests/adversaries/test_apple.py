"""What Apple's GPUs lack is never asked of them. A tensor subclass stands in for the device."""

import pytest
import torch

from lightning_fair.adversaries.stopwatch import Stopwatch
from lightning_fair.trust_region import solve_exact, solve_lanczos


class AsOnMps(torch.Tensor):
    is_mps = True

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), settings=None):
        assert function not in (torch.linalg.eigh, torch.Tensor.double)
        return super().__torch_function__(function, types, arguments, settings)


def test_the_solvers_factorise_on_the_cpu():
    gradient, hessian = torch.randn(2, 5), torch.randn(2, 5, 5)
    on_device = gradient.as_subclass(AsOnMps)
    assert torch.equal(
        solve_exact(on_device, hessian.as_subclass(AsOnMps), 0.1).step, solve_exact(gradient, hessian, 0.1).step
    )
    assert torch.equal(*(solve_lanczos(start, torch.neg, 0.1, steps=3) for start in (on_device, gradient)))


def test_the_stopwatch_waits_and_uses_no_events(monkeypatch):
    waits = []
    monkeypatch.setattr(torch.mps, "synchronize", lambda: waits.append(1))
    monkeypatch.setattr(torch, "Event", pytest.fail)
    stopwatch = Stopwatch(torch.device("mps"))
    with stopwatch:
        pass
    assert (len(waits), stopwatch.seconds > 0) == (2, True)
