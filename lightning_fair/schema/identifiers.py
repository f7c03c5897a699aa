"""Columns that say who or when, and not what someone is like: identifiers, contact details and dates."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_fair.schema.values import spelling
from lightning_fair.tables.cells import factorize

#: Up to this many values, a column such as `department_id` or 0, 1, 2, 3+ is a set of answers.
FEW_VALUES = 20
#: Hundreds of values that each have fewer rows than this are people who appear more than once.
ROWS_PER_PERSON = 10
HOLDS_DATES = "holds dates; to use them, give a number such as an age in days"

# These patterns are for a name's words, in lower case and joined by underscores.
_PERSON = (
    "person|people|individual|customer|cust|client|patient|employee|emp|staff|worker|user|applicant|candidate|member"
    "|student|pupil|borrower|subject|participant|respondent|defendant|claimant|tenant|driver|holder|account|acct"
)
_NUMBER = "id|uuid|guid|key|ref|number|num|no|nr"
_PERSON_KEY = (
    rf"(^|_)({_PERSON})_?({_NUMBER})$|^id_({_PERSON}|number|no|nr)$|^(id|pid|uid|uuid|guid|identifier)$"
    r"|(^|_)(ssn|mrn|(national|tax|personal)_id(_number)?)$"
)
_ANY_KEY = (
    rf"{_PERSON_KEY}|_(id|uuid|guid|identifier)$|^(index|idx|row|key|#|no|nr)$"
    rf"|^(row|case|record|serial|application|loan|policy|claim)_?({_NUMBER})$"
)
_CONTACT = (
    r"(^|_)(e_?mail|(tele|cell)?phone|tel|mobile|cell|fax|passport|iban|(social_security|national_insurance|nhs))"
    rf"(_?({_NUMBER}|address))?(_?[0-9])?$|^((full|user|{_PERSON})_?)?name$|^({_PERSON})$"
)
_PERSONAL = rf"{_CONTACT}|(^|_)((first|last|middle|maiden|given|family|sur)_?name|address|ids)$|^id_"
_PLACE_OR_KIND = (
    "dep(artmen)?t|team|branch|store|shop|office|site|school|class|hospital|clinic|company|firm|employer|agen|manager"
    "|doctor|region|city|county|district|state|country|area|zone|tract|zip|post|location|product|item|job|role|type"
    "|category|group|plan|course|campaign"
)
_COUNT = r"^(n|nb|num|number_of|count|total|minutes|hours|days|weeks|months|years)_|_(per|since)_"
_SHORT_AMOUNTS = "age|pay|cost|value|debt|amt|score"
_AMOUNT = rf"{_COUNT}|salar|income|wage|earning|price|balance|amount|revenue|(^|_)({_SHORT_AMOUNTS})(_|$)"
_DAY = r"(^|_)(date|dob|birthdate|birthday|timestamp|datetime)(_|$)|ed_(at|on)$"
_CODE = r"(^|_)(zip|postal|(zip|post)?code)$"

_CONTACT_CELL = re.compile(
    r"[^@\s]+@[^@\s]+\.[a-z]+"  # e-mail
    r"|(\+[0-9]{1,3}[ .-]?)?(\([0-9]{2,5}\) ?|[0-9]{2,5}[ -])[0-9]{2,4}[ -][0-9]{4}"  # telephone, social security
    r"|[0-9]{3}\.[0-9]{3}\.[0-9]{4}|(\+|0)[0-9]([ ()/-]{0,2}[0-9]){7,}"  # telephone
    r"|[a-z]{2}[0-9]{2}( ?[0-9a-z]{4}){2}( ?[0-9]{1,4}){1,5}"  # IBAN
    r"|(?![0-9]{1,3}(\.[0-9]{3}){3})[0-9]{1,3}(\.[0-9]{1,3}){3}"  # IP address, unless it could be an amount
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",  # UUID
    re.IGNORECASE,
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DAYS = [
    r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
    # The month may be a word of any language here, as the numbers around it leave little doubt.
    r"[0-9]{1,2}(?:[-/. ]|\. )(?:[0-9]{1,2}|[A-Za-zÀ-ž]{3,9})(?:[-/. ]|[.,] )[0-9]{2,4}",
    rf"[0-9]{{1,2}}{_MONTH}[0-9]{{2,4}}",
    rf"{_MONTH} [0-9]{{1,2}}(?:st|nd|rd|th)?,? [0-9]{{4}}",
]
#: A day, with or without a weekday before it and a time after it.
_DATE_CELL = re.compile(rf"(?:[A-Za-z]{{3,10}}, )?(?:{'|'.join(_DAYS)})(?:(?:[T :]|, )[0-9]{{1,2}}:.*)?")
_DATE_NUMBER = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([0-9]{6})?")
#: Letters and digits in one word, as in K-1042.
_CODE_CELL = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w-]+")
_WORD_CELL = re.compile(r"[^\W\d_]+")
_SHORT_NUMBER = re.compile(r"[-+]?[0-9]{1,5}|[-+]?[0-9]*[.,][0-9]+")
#: A pattern is tried on this many of a column's distinct cells.
_EXAMPLES = 60


class Cells:
    """A column's name and distinct cells, with the questions that decide whether it is an identifier."""

    def __init__(self, name: str, series: pd.Series) -> None:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
        self._words = "_".join(re.findall(r"[^\W_]+|^#$", spaced.lower()))
        codes, self.distinct = factorize(series)
        self.counts = np.bincount(codes + 1, minlength=len(self.distinct) + 1)[1:]
        self.filled = int(self.counts.sum())
        chosen = slice(None, None, len(self.distinct) // _EXAMPLES + 1)
        self.examples = [spelling(cell)[:100] for cell in self.distinct[chosen].tolist()]

    def _named(self, pattern: str) -> bool:
        return re.search(pattern, self._words) is not None

    def _share(self, pattern: re.Pattern[str]) -> float:
        return sum(pattern.fullmatch(cell) is not None for cell in self.examples) / max(len(self.examples), 1)

    def named_as_key(self) -> bool:
        return self._named(_ANY_KEY) and not self._named(_COUNT)

    def named_as_code(self) -> bool:
        return self._named(_CODE)

    def named_as_amount(self) -> bool:
        return self._named(_AMOUNT)

    def _named_as(self, pattern: str) -> bool:
        """Such a name also fits a measurement, as `spend_on_phone` does, so the cells must bear it out."""
        return self._named(pattern) and not self._named(_AMOUNT) and self._share(_SHORT_NUMBER) < 0.5

    def hold_dates(self) -> bool:
        if self._share(_DATE_CELL) > 0.5:
            return True
        # Amounts near 20 million would not all have a month and a day in the right places.
        return len(self.distinct) > 2 and self._share(_DATE_NUMBER) > 0.9

    def hold_day_numbers(self, numbers: NDArray[np.float64]) -> bool:
        """Whether these are a spreadsheet's days since 1900, or Unix time. Only the name tells them from amounts."""
        typical = np.median(numbers) if self._named(_DAY) and not self._named(_AMOUNT) else 0
        return bool(10_000 < typical < 60_000 or typical > 1e8)

    def hold_contacts(self) -> bool:
        return self._share(_CONTACT_CELL) > 0.5 and not self._named(_AMOUNT) and not self.hold_dates()

    def identify(self) -> bool:
        """Whether the name, or the form of the cells, shows an identifier or a contact detail."""
        many = len(self.distinct) > min(self.filled / 2, FEW_VALUES)
        return self.hold_contacts() or (many and (self.named_as_key() or self._named_as(_PERSONAL)))

    def count_rows(self, numbers: NDArray[np.float64]) -> bool:
        """Whether these numbers, in the table's order, are serial numbers by their values alone."""
        if self._named(_AMOUNT) or (numbers % 1).any():
            return False
        # A card or telephone number recurs with its owner.
        if len(self.distinct) > FEW_VALUES and numbers.min() >= 1e8 and numbers.max() < 10 * numbers.min():
            return True
        if len(self.distinct) < len(numbers):
            return False
        reach, steps = np.ptp(numbers) + 1, np.diff(numbers)
        # Measurements packed so closely would repeat about this many times, as birthdays do.
        expected_repeats = len(numbers) ** 2 / (2 * reach)
        serial = len(numbers) > reach / 4 or (steps > 0).all() or (steps < 0).all()
        return bool(expected_repeats > 10 and serial)

    def name_people(self) -> bool:
        """Whether the name, or the form of the cells, says that these stand for people."""
        keyed = self._named(rf"{_PERSON_KEY}|^({_PERSON})$") and not self._named(_COUNT)
        # Many people share a name of one word.
        return keyed or (self._named_as(_CONTACT) and self._share(_WORD_CELL) < 0.5) or self.hold_contacts()

    def may_name_people(self) -> bool:
        """Whether this is some other key or code, which may be a person's or their loan's."""
        coded = self._share(_CODE_CELL) > 0.9
        return (coded or self.named_as_key()) and not self._named(_PLACE_OR_KIND)
