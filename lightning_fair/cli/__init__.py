"""The `lightning-fair` command. Each verb's module is imported only when it runs, as Lightning is slow to load."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from lightning_fair.errors import InputError

#: Each verb's module and summary.
VERBS = {
    "fit": ("train", "Train a classifier, and report on its validation rows."),
    "validate": ("train", "Attack and audit a trained model on its validation rows."),
    "test": ("train", "Attack and audit a trained model on its test rows."),
    "predict": ("predict", "Score a table with a trained model."),
    "audit": ("audit", "Audit any model from a table of its predictions."),
    "study": ("study", "Train a grid of runs over many seeds, and compare them."),
    "export": ("export", "Write a trained model as ONNX."),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit code: 0, 1 if a limit or a run of a study failed, or 2 for bad input."""
    args = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="lightning-fair",
        description="Train, attack and audit classifiers on tables of people.",
        epilog="Each command has a --help of its own.",
    )
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for name, (_, summary) in VERBS.items():
        verbs.add_parser(name, help=summary)
    verb = parser.parse_args(args[:1]).verb
    module = VERBS[verb][0]
    # As `python -m` does, so that a config or a checkpoint can name classes of the user's own in this folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            command = importlib.import_module(f"lightning_fair.cli.{module}")
            return command.main(args if module != verb else args[1:])
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if (cause := _users_cause(error)) is None:
            raise
        print(f"Error: {cause}", file=sys.stderr)
        return 2


def _users_cause(error: BaseException | None) -> str | None:
    """The message of the innermost error that the user can mend. Parsers wrap them in errors of their own."""
    if error is None:
        return None
    inner = _users_cause(error.__cause__) if not isinstance(error, InputError | OSError) else None
    if isinstance(error, OSError):
        return ": ".join(filter(None, [error.strerror, error.filename and str(error.filename)])) or str(error)
    # Lightning's own error for wrong Trainer settings, known by name so that Lightning need not be loaded.
    if isinstance(error, InputError) or type(error).__name__ == "MisconfigurationException":
        return str(error)
    return inner
