"""Tables of people as Lightning datamodules, whose batches are `(x, y, group)`."""

from lightning_fair.datamodules.adult import AdultDataModule
from lightning_fair.datamodules.base import BaseTabularDataModule
from lightning_fair.datamodules.lsat import LSATDataModule
from lightning_fair.datamodules.sources import ParquetStream, Tables
from lightning_fair.datamodules.tabular import TabularDataModule
from lightning_fair.datamodules.unfair2d import Unfair2DDataModule

__all__ = [
    "AdultDataModule",
    "BaseTabularDataModule",
    "LSATDataModule",
    "ParquetStream",
    "Tables",
    "TabularDataModule",
    "Unfair2DDataModule",
]
