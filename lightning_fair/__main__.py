"""The process of the `lightning-fair` command."""

import gc
import sys

from lightning_fair.cli import main

# Full collections find nothing among the million objects that torch and Lightning make as they load. At Python's
# usual rate, they take a tenth of a small fit's time.
FULL_COLLECTION_INTERVAL = 1000


def run() -> int:
    gc.set_threshold(*gc.get_threshold()[:2], FULL_COLLECTION_INTERVAL)
    return main()


if __name__ == "__main__":
    sys.exit(run())
