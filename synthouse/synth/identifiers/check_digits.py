"""Recognises and computes the check digits of identifiers such as IBANs. python-stdnum knows each scheme's rules."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from string import ascii_uppercase, digits

import pyarrow as pa
import pyarrow.compute as pc
from stdnum import ean, iban, luhn
from stdnum.br import cpf
from stdnum.es import ccc, dni
from stdnum.gb import nhs
from stdnum.in_ import aadhaar
from stdnum.nl import bsn

SEPARATORS = r"[ .-]"
MIN_VALID_SHARE = 0.8  # the share of a column's tested values that must pass a scheme's check
MIN_VALID_VALUES = 8  # fewer would prove little, because one in ten numbers passes a check by chance
MAX_TESTED_VALUES = 100


@dataclass(frozen=True)
class Scheme:
    """One standard for check digits. Its pattern and its functions take a number as text without separators."""

    pattern: str  # a regular expression that the entire number matches
    is_valid: Callable[[str], bool]
    complete: Callable[[str], str]  # returns the number with correct check digits
    check_positions: Callable[[str], list[int]]  # the positions in a number that `complete` may change
    prefix_length: int = 0  # how many first characters, such as a country code, decide the layout of the rest

    def zero_check_digits(self, alphabets: list[str], example: str) -> list[str]:
        """Return a shape's alphabets (see `shapes.Shape`) with "0" at each position that `complete` may change.

        The other positions alone then keep the generated numbers distinct. The prefix is copied from `example`.
        """
        positions = [found.start() for found in re.finditer("[0-9A-Za-z]", example)]
        zeroed = {positions[index] for index in self.check_positions(re.sub(SEPARATORS, "", example))}
        alphabets = [*example[: self.prefix_length], *alphabets[self.prefix_length :]]
        return ["0" if position in zeroed else alphabet for position, alphabet in enumerate(alphabets)]

    def with_check_digits(self, texts: pa.Array) -> pa.Array:
        """Return these numbers with correct check digits, and with their separators where they were.

        python-stdnum is called once for each distinct number.
        """
        encoded = texts.dictionary_encode()
        layouts = pc.replace_substring_regex(encoded.dictionary, "[0-9A-Za-z]", "{}").to_pylist()
        compact = pc.replace_substring_regex(encoded.dictionary, SEPARATORS, "").to_pylist()
        completed = [layout.format(*self.complete(number)) for layout, number in zip(layouts, compact, strict=True)]
        return pa.array(completed, texts.type).take(encoded.indices)


def _scheme_by_search(pattern: str, is_valid: Callable[[str], bool], *ending: str) -> Scheme:
    """Return a scheme that completes a number by trying every ending until one is valid.

    `ending` has one alphabet for each of the last characters.
    """
    endings = ["".join(chars) for chars in product(*ending)]

    def complete(number: str) -> str:
        return next(filter(is_valid, (number[: -len(ending)] + each for each in endings)), number)

    return Scheme(pattern, is_valid, complete, lambda _: list(range(-len(ending), 0)))


# The positions of the check digits that some countries have inside an IBAN's account number. A Belgian IBAN is only
# valid if its bank code exists too, which is not ensured here.
NATIONAL_CHECK_POSITIONS = {"ES": [12, 13], "BE": [-2, -1], "ME": [-2, -1], "NO": [-2, -1]}


def _complete_iban(number: str) -> str:
    country, account = number[:2], number[4:]
    if country == "ES":
        account = account[:8] + ccc.calc_check_digits(account) + account[10:]
    elif country == "BE":
        account = f"{account[:-2]}{int(account[:-2]) % 97 or 97:02}"
    elif country in NATIONAL_CHECK_POSITIONS:
        accounts = (f"{account[:-2]}{ending:02}" for ending in range(100))
        account = next((each for each in accounts if iban.is_valid(_with_iban_digits(country, each))), account)
    return _with_iban_digits(country, account)


def _with_iban_digits(country: str, account: str) -> str:
    return country + iban.calc_check_digits(f"{country}00{account}") + account


# Where a check is modulo 11, some numbers have no valid check digit, so the digit before it is searched too.
SCHEMES = {
    "IBAN": Scheme(
        r"^[A-Z]{2}\d\d[A-Z\d]{11,30}$",
        lambda number: iban.is_valid(number, check_country=False),
        _complete_iban,
        lambda number: [2, 3, *NATIONAL_CHECK_POSITIONS.get(number[:2], [])],
        prefix_length=2,
    ),
    "EAN": _scheme_by_search(r"^(\d{8}|\d{12,14})$", ean.is_valid, digits),
    "Luhn": _scheme_by_search(r"^\d{8,19}$", luhn.is_valid, digits),
    "Aadhaar": _scheme_by_search(r"^\d{12}$", aadhaar.is_valid, digits),
    "BSN": _scheme_by_search(r"^\d{9}$", bsn.is_valid, digits, digits),
    "CPF": _scheme_by_search(r"^\d{11}$", cpf.is_valid, digits, digits),
    "DNI": _scheme_by_search(r"^\d{8}[A-Z]$", dni.is_valid, ascii_uppercase),
    "NHS": _scheme_by_search(r"^\d{10}$", nhs.is_valid, digits, digits),
}


def scheme_of(texts: pa.Array) -> str | None:
    """Return the name of the first scheme that nearly all of these distinct values obey, or None."""
    compact = pc.replace_substring_regex(texts[:MAX_TESTED_VALUES], SEPARATORS, "")
    for name, scheme in SCHEMES.items():
        matching = compact.filter(pc.match_substring_regex(compact, scheme.pattern)).to_pylist()
        needed = max(1 if name == "IBAN" else MIN_VALID_VALUES, MIN_VALID_SHARE * len(compact))
        if len(matching) >= needed and sum(map(scheme.is_valid, matching)) >= needed:
            return name
    return None
