"""The schema's rule for when two cells are the same, as RE2 patterns that an ONNX graph can match."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from lightning_fair.schema import value_key
from lightning_fair.schema.values import is_number

_SPACES = r"\s\p{Z}\v\x{1C}-\x{1F}\x{85}"
_INVISIBLES = r"\x{0}\x{200B}\x{FEFF}\x{AD}"
_PADDING = f"[{_SPACES}{_INVISIBLES}]*"
#: RE2 folds case letter by letter, so it misses the letters that fold to two.
_RESPELLINGS = {"sss": ("ßs", "sß"), "ss": ("ß",), "i\N{COMBINING DOT ABOVE}": ("İ",)}
_PIECE = re.compile("|".join([*_RESPELLINGS, "."]))


def _letters(patterns: Iterable[str]) -> str:
    return f"[{_INVISIBLES}]*".join(patterns)


def _piece(text: str) -> str:
    if text == " ":
        return f"[{_SPACES}]{_PADDING}"
    return f"(?:{'|'.join(_letters(map(re.escape, form)) for form in (text, *_RESPELLINGS.get(text, ())))})"


def _text_pattern(text: str) -> str:
    return _letters(map(_piece, _PIECE.findall(" ".join(text.split()))))


def _number_pattern(key: str) -> str:
    if key == "0":
        return r"[+-]?(?:0+(?:\.0*)?|\.0+)"
    # The key of a small number has an exponent.
    whole, _, fraction = f"{Decimal(key):f}".lstrip("-").partition(".")
    sign = "-" if key.startswith("-") else r"\+?"
    return rf"{sign}0*{whole.lstrip('0')}" + (rf"\.{fraction}0*" if fraction else r"(?:\.0*)?")


#: onnxruntime cannot load a pattern past a fixed size, which accented text reaches at some 5,000 characters.
LONGEST_CATEGORY = 1_000

RULE = (
    "A string matches a category whatever its letter case, outer or doubled spaces, and final full stops. "
    "A number in a string matches by value if it has a decimal point and no exponent, so 7, 007 and 7.0 are one "
    "category. Apply Unicode NFKC first if strings may hold compatibility characters, such as full-width letters. "
    "A string input that has a `unit` holds a number, with or without that unit."
)


def category_pattern(category: str) -> str:
    key = value_key(category)
    # RE2 knows no normal forms. The category as spelled covers any rarer letter that its key has folded away.
    forms = {
        unicodedata.normalize(form, text)
        for text in (key, category.rstrip(". ") or key)
        for form in ("NFC", "NFD", "NFKC")
    } | {category}
    patterns = [_text_pattern(text) for text in sorted(forms)]
    if is_number(key):
        patterns.append(_number_pattern(key))
    ending = f"[.{_SPACES}{_INVISIBLES}]*" if key.strip(". ") else _PADDING
    return f"(?i){_PADDING}(?:{'|'.join(patterns)}){ending}"


def any_of(always_missing: Iterable[str], values: Iterable[str] = ()) -> str:
    """A pattern for the words that always mean a gap, which take no final full stop, and for some other values."""
    gaps = f"(?i){_PADDING}(?:{'|'.join(map(_text_pattern, always_missing))}){_PADDING}"
    return "|".join([gaps, *(category_pattern(value) for value in values if value_key(value))])
