"""Silencing Lightning's notes that do not apply to tables."""

import logging
import warnings

# Whole batches are indexed in memory, figures are logged once an epoch, and the model is not compiled.
IRRELEVANT = (
    "does not have many workers",
    "is smaller than the logging interval",
    "LeafSpec",
    "GPU available but not used",
    # A resumed fit gets its run's callbacks from the checkpoint, and a test needs none of them.
    "callbacks used to create the checkpoint",
)


def quieten_lightning() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for text in IRRELEVANT:
        warnings.filterwarnings("ignore", f".*{text}")
