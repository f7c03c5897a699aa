"""A trained model as plain data, and the checkpoint format that holds it. Nothing here loads Lightning."""

from lightning_fair.model.model import Decisions, Model

__all__ = ["Decisions", "Model"]
