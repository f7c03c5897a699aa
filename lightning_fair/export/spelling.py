"""The schema's rule for when two cells are the same, as RE2 patterns that an ONNX graph can match."""

import re
import unicodedata

from lightning_fair.schema import value_key
from lightning_fair.schema.values import MISSING

_SPACE = r"[\s\p{Z}\v\x{85}]"
_INVISIBLE = r"[\x{200B}\x{FEFF}\x{AD}]"
_PADDING = f"(?:{_SPACE}|{_INVISIBLE})*"

NUMBER = r"\s*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)\s*"
MISSING_CELL = f"(?i){_PADDING}(?:{'|'.join(map(re.escape, sorted(MISSING)))}){_PADDING}"

RULE = (
    "A string matches a category whatever its letter case, outer or doubled spaces, and final full stops. "
    "A number in a string matches by value if it has a decimal point and no exponent, so 7, 007 and 7.0 are one "
    "category. Apply Unicode NFKC first if strings may hold compatibility characters, such as full-width letters."
)


def category_pattern(category: str) -> str:
    key = value_key(category)
    # RE2 folds case letter by letter and knows no normal forms, so it would not find the key "strasse" in "Straße".
    forms = {
        unicodedata.normalize(form, text)
        for text in (key, category.rstrip(". ") or key)
        for form in ("NFC", "NFD", "NFKC")
    } | {category}
    patterns = [f"{_SPACE}+".join(map(re.escape, text.split())) for text in sorted(forms)]
    if number := re.fullmatch(r"(-?)([0-9]+)(?:\.([0-9]+))?", key):
        minus, whole, fraction = number.groups()
        sign = "[+-]?" if key == "0" else minus or r"\+?"
        patterns.append(rf"{sign}0*{whole.lstrip('0')}\.{fraction}0*" if fraction else rf"{sign}0*{whole}(?:\.0*)?")
    stops = rf"(?:\.|{_SPACE})*" if key.strip(". ") else ""
    return f"(?i){_PADDING}(?:{'|'.join(patterns)}){stops}{_PADDING}"
