"""Built-in networks, and the conventions for any network's output."""

from lightning_fair.networks.architectures import MLP, Affine, Architecture, EmbeddedMLP, GivenScore, ResNet

__all__ = ["MLP", "Affine", "Architecture", "EmbeddedMLP", "GivenScore", "ResNet"]
