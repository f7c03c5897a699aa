"""The process of the `lightning-fair` command."""

import sys

from lightning_fair.cli import main as run

if __name__ == "__main__":
    sys.exit(run())
