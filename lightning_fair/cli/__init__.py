"""The `lightning-fair` command. Each verb's module is imported only when it runs, as Lightning is slow to load."""

import argparse
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lightning_fair.environment import environment
from lightning_fair.errors import InputError, printable
from lightning_fair.loading import load

#: Each verb's module and summary.
VERBS = {
    "fit": ("train", "Train a classifier, and report on its validation rows."),
    "validate": ("train", "Attack and audit a trained model on its validation rows."),
    "test": ("train", "Attack and audit a trained model on its test rows."),
    "tune": ("train", "Give a trained model another limit or decision rule, without training."),
    "predict": ("predict", "Score a table with a trained model."),
    "audit": ("audit", "Audit any model from a table of its predictions."),
    "study": ("study", "Train a grid of runs over many seeds, and compare them."),
    "export": ("export", "Write a trained model as ONNX."),
}
TRUST_HELP = "With --trust MODULE, a checkpoint may import that module, if it is not from a fit of your own here."


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, 1 if a limit or a run of a study failed, or 2 for bad input. Ctrl-C gives 130, SIGTERM 143."""
    args = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="lightning-fair",
        description="Train, attack and audit classifiers on tables of people.",
        epilog=f"Each command has a --help of its own. {TRUST_HELP}",
    )
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for name, (_, summary) in VERBS.items():
        verbs.add_parser(name, help=summary)
    verb = parser.parse_args(args[:1]).verb
    module = VERBS[verb][0]
    shared = argparse.ArgumentParser(prog=f"lightning-fair {verb}", add_help=False, allow_abbrev=False)
    shared.add_argument("--trust", metavar="MODULE", action="append", default=[])
    options, args = shared.parse_known_args(args)
    # As `python -m` does, so that a config or a checkpoint can name classes of the user's own in this folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        with _process_settings(options.trust):
            command = load(f"lightning_fair.cli.{module}")
            return command.main(args if module != verb else args[1:])
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if (cause := _users_cause(error)) is None:
            raise
        print(f"Error: {printable(cause)}", file=sys.stderr)
        return 2


@contextmanager
def _process_settings(trusted: Sequence[str]) -> Iterator[None]:
    """For as long as a command runs."""
    with warnings.catch_warnings(), ExitStack() as restore:
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {printable(message)}", file=sys.stderr)
        if trusted:
            # In the environment, where the command's worker processes find it too.
            modules = ",".join([os.environ.get("LIGHTNING_FAIR_TRUST", ""), *trusted])
            restore.enter_context(environment(LIGHTNING_FAIR_TRUST=modules))
        if threading.current_thread() is threading.main_thread():
            # Lightning alone would look for the signal only between steps. An exit also removes half-written files.
            handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            restore.callback(signal.signal, signal.SIGTERM, handler)
        yield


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
