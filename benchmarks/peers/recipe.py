"""The usual recipe: what a user would assemble from Lightning, torchattacks and torchmetrics."""

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.loggers import CSVLogger
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import BinaryFairness

from benchmarks.peers.attackers import as_images, from_images, pgd_l2
from benchmarks.support.networks import Shape, build
from benchmarks.support.runs import rows_of
from lightning_fair.callbacks import EpochTimer
from lightning_fair.config import Run
from lightning_fair.networks import Architecture

DESCRIPTION = (
    "The usual recipe is a LightningModule with `DataLoader(TensorDataset)`, torchattacks' `PGDL2`, fused Adam, "
    "torchmetrics' `BinaryFairness.update` and one `self.log` a step."
)


class _OnImages(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(from_images(images))


class UsualRecipe(LightningModule):
    def __init__(self, network: nn.Module, radius: float, steps: int, size: float, lr: float) -> None:
        super().__init__()
        self.model, self.lr = _OnImages(network), lr
        self.attack = pgd_l2(self.model, radius, steps, size)
        self.fairness = BinaryFairness(num_groups=2, validate_args=False)

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        images, y, group = batch
        logits = self.model(self.attack.forward(images, y))
        loss = functional.cross_entropy(logits, y)
        self.fairness.update(logits.argmax(1), y, group)
        self.log("train/loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.lr, fused=True)


def fit_like(run: Run, hidden: tuple[int, ...], steps: int, size: float) -> EpochTimer:
    """Train on the rows of one of our runs, with its radius, batch size, learning rate and epochs."""
    x, y, group = rows_of(run.datamodule, "train")
    loader = DataLoader(TensorDataset(as_images(x), y, group), batch_size=run.datamodule.batch_size, shuffle=True)
    model = UsualRecipe(
        build(x.shape[1], 2, Shape(hidden=hidden)), run.model.radius, steps, size, run.model.lr or Architecture.lr
    )
    timer = EpochTimer()
    Trainer(
        max_epochs=run.trainer.max_epochs,
        accelerator="cpu",
        logger=CSVLogger(run.trainer.default_root_dir),
        callbacks=[timer],
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=False,
    ).fit(model, loader)
    return timer
