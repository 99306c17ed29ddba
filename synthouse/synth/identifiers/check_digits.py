"""Identifiers with check digits, such as IBANs. python-stdnum knows each scheme's rules."""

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
MOSTLY_VALID = 0.8
FEWEST_VALUES, MOST_VALUES = 8, 100  # one in ten numbers passes a check by chance


@dataclass(frozen=True)
class Scheme:
    pattern: str  # without separators
    is_valid: Callable[[str], bool]
    complete: Callable[[str], str]  # sets the blanks of a number
    blanks: Callable[[str], list[int]]  # the places that `complete` may change, given one number
    fixed_start: int = 0  # so many characters, such as a country's code, decide the layout of the rest

    def with_blanks(self, alphabets: list[str], example: str) -> list[str]:
        """A shape's alphabets with zeros in the blanks, so that the other places alone keep numbers distinct."""
        places = [found.start() for found in re.finditer("[0-9A-Za-z]", example)]
        blanks = {places[blank] for blank in self.blanks(re.sub(SEPARATORS, "", example))}
        alphabets = [*example[: self.fixed_start], *alphabets[self.fixed_start :]]
        return ["0" if place in blanks else alphabet for place, alphabet in enumerate(alphabets)]

    def completed(self, texts: pa.Array) -> pa.Array:
        """These numbers with their check digits. The library is called once for each different one."""
        encoded = texts.dictionary_encode()
        layouts = pc.replace_substring_regex(encoded.dictionary, "[0-9A-Za-z]", "{}").to_pylist()
        compact = pc.replace_substring_regex(encoded.dictionary, SEPARATORS, "").to_pylist()
        whole = [layout.format(*self.complete(number)) for layout, number in zip(layouts, compact, strict=True)]
        return pa.array(whole, texts.type).take(encoded.indices)


def _searched(pattern: str, is_valid: Callable[[str], bool], *ending: str) -> Scheme:
    """A scheme whose numbers become valid with one of the endings that these alphabets spell."""
    endings = ["".join(chars) for chars in product(*ending)]

    def complete(number: str) -> str:
        return next(filter(is_valid, (number[: -len(ending)] + each for each in endings)), number)

    return Scheme(pattern, is_valid, complete, lambda _: list(range(-len(ending), 0)))


# Some countries have check digits of their own inside an IBAN. Belgium's bank codes must also exist, and are not set.
NATIONAL_BLANKS = {"ES": [12, 13], "BE": [-2, -1], "ME": [-2, -1], "NO": [-2, -1]}


def _complete_iban(number: str) -> str:
    country, account = number[:2], number[4:]
    if country == "ES":
        account = account[:8] + ccc.calc_check_digits(account) + account[10:]
    elif country == "BE":
        account = f"{account[:-2]}{int(account[:-2]) % 97 or 97:02}"
    elif country in NATIONAL_BLANKS:
        accounts = (f"{account[:-2]}{ending:02}" for ending in range(100))
        account = next((each for each in accounts if iban.is_valid(_with_iban_digits(country, each))), account)
    return _with_iban_digits(country, account)


def _with_iban_digits(country: str, account: str) -> str:
    return country + iban.calc_check_digits(f"{country}00{account}") + account


# Where a check is modulo 11, some numbers have no check digit, so the digit before it is left open too.
SCHEMES = {
    "IBAN": Scheme(
        r"^[A-Z]{2}\d\d[A-Z\d]{11,30}$",
        lambda number: iban.is_valid(number, check_country=False),
        _complete_iban,
        lambda number: [2, 3, *NATIONAL_BLANKS.get(number[:2], [])],
        fixed_start=2,
    ),
    "EAN": _searched(r"^(\d{8}|\d{12,14})$", ean.is_valid, digits),
    "Luhn": _searched(r"^\d{8,19}$", luhn.is_valid, digits),
    "Aadhaar": _searched(r"^\d{12}$", aadhaar.is_valid, digits),
    "BSN": _searched(r"^\d{9}$", bsn.is_valid, digits, digits),
    "CPF": _searched(r"^\d{11}$", cpf.is_valid, digits, digits),
    "DNI": _searched(r"^\d{8}[A-Z]$", dni.is_valid, ascii_uppercase),
    "NHS": _searched(r"^\d{10}$", nhs.is_valid, digits, digits),
}


def scheme_of(texts: pa.Array) -> str | None:
    """The scheme that nearly all of these different values obey."""
    compact = pc.replace_substring_regex(texts[:MOST_VALUES], SEPARATORS, "")
    for name, scheme in SCHEMES.items():
        fitting = compact.filter(pc.match_substring_regex(compact, scheme.pattern)).to_pylist()
        fewest = max(1 if name == "IBAN" else FEWEST_VALUES, MOSTLY_VALID * len(compact))
        if len(fitting) >= fewest and sum(map(scheme.is_valid, fitting)) >= fewest:
            return name
    return None
