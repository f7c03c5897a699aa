"""What Apple's GPUs lack is never asked of them. Tensors with no values stand in for the device."""


import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from lightning_fair.adversaries.stopwatch import Stopwatch
from lightning_fair.trust_region import solve_lanczos


class AsOnMps(TorchDispatchMode):
    factorised = False

    def __torch_dispatch__(self, operation, types, arguments=(), settings=None):
        result = operation(*arguments, **settings or {})
        if "eigh" in str(operation):
            self.factorised = True
            assert arguments[0].is_cpu
        assert not (isinstance(result, torch.Tensor) and result.is_mps and result.dtype == torch.float64)
        return result


def test_the_solver_factorises_on_the_cpu():
    solve_lanczos(torch.ones(2, 5), torch.neg, 0.1, steps=3)
    with FakeTensorMode(allow_non_fake_inputs=True), AsOnMps() as device:
        assert solve_lanczos(torch.ones(2, 5, device="mps"), torch.neg, 0.1, steps=3).is_mps
    assert device.factorised


def test_the_stopwatch_waits_and_uses_no_events(monkeypatch):
    waits = []
    monkeypatch.setattr(torch.mps, "synchronize", lambda: waits.append(1))
    monkeypatch.setattr(torch, "Event", pytest.fail)
    stopwatch = Stopwatch(torch.device("mps"))
    with stopwatch:
        pass
    assert (len(waits), stopwatch.seconds > 0) == (2, True)
