"""`fit`, `validate` and `test`."""

from lightning_fair.config import Run
from lightning_fair.config.quiet import quieten_lightning
from lightning_fair.namespace import pl


def main(argv: list[str]) -> int:
    quieten_lightning()
    run, exit_code = Run(argv[1:], verb=argv[0]), 1
    try:
        run.execute()
        exit_code = 0
    finally:
        # Lightning leaves a W&B run open, and the next command in this process would log into it.
        if any(isinstance(logger, pl.loggers.WandbLogger) for logger in run.trainer.loggers):
            import wandb

            wandb.finish(exit_code)
    return 0
