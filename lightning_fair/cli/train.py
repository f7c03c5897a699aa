"""`fit`, `validate`, `test` and `tune`."""

from lightning_fair.config import Run
from lightning_fair.config.quiet import quiet_lightning
from lightning_fair.namespace import pl


def main(argv: list[str]) -> int:
    with quiet_lightning():
        run, exit_code = Run(argv[1:], verb=argv[0]), 1
        loggers = run.trainer.loggers
        try:
            exit_code = run.execute()
        finally:
            # Lightning leaves a W&B run open, and the next command in this process would log into it.
            if any(isinstance(logger, pl.loggers.WandbLogger) for logger in loggers):
                import wandb

                wandb.finish(exit_code)
    return exit_code
