"""`fit`, `validate` and `test`."""

from lightning_fair.config import Run
from lightning_fair.config.quiet import quieten_lightning


def main(argv: list[str]) -> int:
    quieten_lightning()
    Run(argv[1:], verb=argv[0]).execute()
    return 0
