"""The one error type for causes that the user can mend."""

from collections.abc import Collection, Iterable
from itertools import islice


class InputError(ValueError):
    """A file, a value or a setting is wrong. The command line prints the message with no traceback."""


def listed(values: Iterable[object], most: int = 12) -> str:
    """Quote the first few values for a message."""
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def printable(text: object) -> str:
    """With control characters spelt out, so that a name in a table cannot steer the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in str(text))


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Choose from {listed(choices)}.")


def require_between(name: str, value: float, low: float, high: float | None = None) -> None:
    """Refuse NaN, infinities, and values outside the closed range."""
    if not (low <= value < float("inf") and (high is None or value <= high)):
        allowed = f"a finite number of at least {low}" if high is None else f"between {low} and {high}"
        raise InputError(f"{name} must be {allowed}, not {value}.")
