"""Choosing where derivatives come from, and keeping the network as it was while they are taken."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from lightning_fair.adversaries.basis import Basis
from lightning_fair.adversaries.derivatives.autodiff import AutodiffObjective
from lightning_fair.adversaries.derivatives.chain import ChainObjective
from lightning_fair.adversaries.derivatives.coarse import CoarseChainObjective
from lightning_fair.adversaries.derivatives.embedded import EmbeddedChainObjective
from lightning_fair.adversaries.derivatives.hessquik import HessQuikObjective, hessquik_is_right
from lightning_fair.adversaries.derivatives.layers import chain_of
from lightning_fair.adversaries.derivatives.objective import Objective
from lightning_fair.networks.corrected import Corrected
from lightning_fair.networks.logits import RowLoss
from lightning_fair.networks.modes import in_eval_mode

SOURCES = ("auto", "autodiff", "hessquik")
#: As auto, with plain layers run in bfloat16. Its gradients are good, but its values too coarse to compare.
BFLOAT16 = "bfloat16"


def uncompiled(network: nn.Module) -> nn.Module:
    """The network inside a `torch.compile` wrapper, whose layers can be read."""
    # By name, since the wrapper's class takes a second to import.
    return network.get_submodule("_orig_mod") if type(network).__name__ == "OptimizedModule" else network


def open_objective(
    network: nn.Module, x: Tensor, y: Tensor, basis: Basis, loss: RowLoss | None = None, source: str = "auto"
) -> AbstractContextManager[Objective]:
    """Yield the objective for detached rows, in full precision and eval mode, whatever mode the caller is in."""
    network = uncompiled(network)
    may_chain = source in ("auto", BFLOAT16) and loss is None and x.ndim == 2
    # The written-out chain rule heeds no mode but autocast. Switching them costs as much as an affine attack.
    if may_chain and not _is_autocasting(x) and (chain := _chain(network, x, y, basis, source)):
        return nullcontext(chain)
    return _with_modes_set(network, x, y, basis, loss, source, may_chain and _is_autocasting(x))


def _chain(network: nn.Module, x: Tensor, y: Tensor, basis: Basis, source: str) -> Objective | None:
    if (chain := chain_of(network)) is None:
        return None
    if chain.ramps:
        return EmbeddedChainObjective(network, x, y, basis, chain.ramps, chain.layers)
    return (CoarseChainObjective if source == BFLOAT16 and type(network) is not Corrected else ChainObjective)(
        network, x, y, basis, chain.layers
    )


def _is_autocasting(x: Tensor) -> bool:
    device_type = "cpu" if x.is_cpu else x.device.type
    return torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)


@contextmanager
def _with_modes_set(
    network: nn.Module, x: Tensor, y: Tensor, basis: Basis, loss: RowLoss | None, source: str, may_chain: bool
) -> Iterator[Objective]:
    with ExitStack() as modes:
        if _is_autocasting(x):
            modes.enter_context(torch.autocast(x.device.type, enabled=False))
            # Autocast lets rows and weights differ in type, and nothing reconciles them once it is off.
            weight = next((weight for weight in network.parameters() if weight.is_floating_point()), x)
            if x.is_floating_point() and weight.dtype != x.dtype:
                x = x.to(weight.dtype)
                basis = basis.to(x)
        if torch.is_inference_mode_enabled():
            modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.no_grad())
        # Autograd refuses tensors that were made in inference mode.
        x, y = (tensor.clone() if tensor.is_inference() else tensor for tensor in (x, y))
        if may_chain and (chain := _chain(network, x, y, basis, source)):
            yield chain
            return
        modes.enter_context(in_eval_mode(network))
        # Any part may be compiled, and compiled graphs have no second derivatives. Asking would load the compiler.
        if "torch._dynamo" in sys.modules:
            modes.enter_context(torch.compiler.set_stance("force_eager"))
        # cuDNN's recurrent kernels have no backward pass in eval mode.
        if x.is_cuda and any(isinstance(part, nn.RNNBase) for part in network.modules()):
            modes.enter_context(torch.backends.cudnn.flags(enabled=False))
        kind = HessQuikObjective if source == "hessquik" and hessquik_is_right(network) else AutodiffObjective
        yield kind(network, x, y, basis, loss)
