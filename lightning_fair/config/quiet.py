"""Silencing Lightning's notes that do not apply to tables."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lightning_fair.namespace import PACKAGES

# Whole batches are indexed in memory, figures are logged once an epoch, and the model is not compiled.
IRRELEVANT = (
    "does not have many workers",
    "is smaller than the logging interval",
    "LeafSpec",
    "GPU available but not used",
    # A resumed fit gets its run's callbacks from the checkpoint, and a test needs none of them.
    "callbacks used to create the checkpoint",
)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """The caller gets its log levels and warning filters back."""
    with warnings.catch_warnings(), ExitStack() as restore:
        for logger in map(logging.getLogger, PACKAGES):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        for text in IRRELEVANT:
            warnings.filterwarnings("ignore", f".*{text}")
        yield
