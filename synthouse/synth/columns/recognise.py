"""Finds identifiers, personal data and free text, by a column's name and by a sample of its different values."""

import re
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth import values
from synthouse.synth.settings import Provider
from synthouse.synth.summaries import ColumnSummary

MANY_CODES = 100  # up to this many short codes are categories, unless they number people
TEXT_COVER = 0.2  # strings of which a smaller share of rows may be stored are identifiers or free text
NAME_LOCALES = "en", "en_US", "en_IN", "de_DE", "es_ES", "fr_FR", "it_IT", "nl_NL", "pt_BR", "sv_SE", "tr_TR"

# These match a column's name, as lower-case words with one space between.
PERSON = "customer|cust|client|patient|member|employee|emp|student|person|subscriber|driver|owner|contact|passenger"
HOLDING = f"{PERSON}|user|visitor|account|acct|card|device|policy|phone|mobile"
NUMBER = "id|key|no|nr|nbr|num|number|code|ref"
PERSONAL_ID = (
    rf"\b(({HOLDING}) ?({NUMBER})|ssn|iban|mrn|imei|passport( ({NUMBER}))?|(national|tax) id|user ?name|password)$"
)
ID = (
    r"(id|key|\b(uuid|guid|pk|token|session|login|hash|serial)"
    rf"|\b(order|invoice|ticket|transaction|booking|tracking|serial|reference|receipt|case|claim) ?({NUMBER}))$"
)
NO_ID = r"(paid|\b(aid|bid|acid|solid|valid|invalid|grid|humid|liquid|lipid|fluid|mid|hybrid|covid|void|rapid))$"
CODE = rf"(\b({NUMBER}|{HOLDING}|zip|sku|ean|upc|isbn)|code)$"
CATEGORY = r"\b(category|cat|type|kind|class|group|segment|label|tag|brand|model|version|status|region|city)$"
FREE_TEXT = r"\b(comments?|notes?|remarks?|messages?|reviews?|feedback|text|body|memo|narrative)$"
BY_NAME: dict[Provider, str] = {
    "first_name": r"\b((first|given|middle|fore) ?name|fname)$",
    "last_name": r"\b((last|family|maiden|sur) ?name|lname)$",
    "name": rf"\b(full|{PERSON}|holder|doctor|manager|recipient|sender|author) ?name$",
}

# These match values. For each provider: a name and what its values must then look like, or else telling values.
DATE = (
    r"^(\d{4}[-/]\d\d?([-/]\d\d?([T ].*)?)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}( .*)?|(19|20)\d\d[01]\d([0-3]\d(\d\d){0,3})?)$"
)
CARD = r"^(\d[ -]?){12,18}\d$"
DIALLED = r"^\+?[\d ().-]{7,}( ?(x|ext\.?) ?\d+)?$"
STREET = "st|street|ave|avenue|rd|road|blvd|boulevard|dr|drive|ln|lane|way|ct|court|pl|place|terrace|apt|suite|rue"
PATTERNS: dict[Provider, tuple[str, str, str]] = {
    "email": (r"\be ?mail( address)?$", "@", r"^[^@\s]+@[^@\s]+\.\pL{2,}$"),
    "ip": (r"\bip( addr| address)?$", r"^[\da-fA-F]*[.:][\da-fA-F.:]+$", r"^(\d{1,3}\.){3}\d{1,3}$"),
    "card": (r"\b(card( number| no| num)?|pan|cc( number| num)?)$", CARD, r"^[3-6]\d{3}([ -]\d{4}){3}$"),
    "phone": (
        r"\b(phone|telephone|tel|mobile|cell|fax|msisdn)( number| no| num)?$",
        DIALLED,
        r"^(\+\d[\d ().-]{8,}|(1[ .-]|001-)?\(?\d{3}\)?[ .-]?\d{3}[ .-]\d{4})( ?x\d+)?$",
    ),
    "address": (
        r"(^|\b(home|street|billing|shipping|mailing|postal|delivery|customer|\w) )(address|addr)( line)?$|\bstreet$",
        r"\S \S",
        rf"(?i)^\d+\w?,? .*\b({STREET})\b|(str\.|stra(ß|ss)e|weg|gasse|laan|straat|gatan) \d+",
    ),
}
PERSON_NAME = r"^\pL[\pL'.-]*(,? \pL[\pL'.-]*){1,3}$"
OPAQUE = r"^([\w-]*\d{7}[\w-]*|\d{3}-\d\d-\d{4}|[\da-fA-F]{8}[\da-fA-F-]{8,})$"


class Reading(NamedTuple):
    reason: str
    provider: Provider | None = None  # None for an identifier
    repeats: bool = True  # whether values may
    counts_rows: bool = False  # every number of a range occurs once, so the range itself gives nobody away


def words_of(name: str) -> str:
    """`shipAddress_2` gives `ship address`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def recognise(field: pa.Field, summary: ColumnSummary, min_count: int) -> Reading | None:
    words, examples = words_of(field.name), summary.examples.values
    if values.is_text(field.type):
        texts = examples.filter(pc.not_equal(examples, ""))
        if not len(texts):
            return None
        return (
            _personal(words, texts)
            or _prose(words, texts, summary, min_count)
            or _coded(words, texts, summary, min_count)
        )
    if not (len(examples) and values.largest_whole(field.type) and summary.grain and not summary.grain.decimals):
        return None
    return _numbered(words, examples, summary, min_count)


def _share(texts: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(texts, pattern)).as_py()


def _personal(words: str, texts: pa.Array) -> Reading | None:
    for provider, (name, plausible, telling) in PATTERNS.items():
        if re.search(name, words) and _share(texts, plausible) >= 0.5:
            return Reading("its name", provider)
        if _share(texts, telling) >= 0.3 and not (provider == "ip" and "version" in words):
            return Reading("its values", provider)
    if len(texts) >= 5 and _share(texts, CARD) >= 0.8 and _luhn_share(texts) >= 0.8:
        return Reading("its values", "card")
    for provider, name in BY_NAME.items():
        if re.search(name, words):
            return Reading("its name", provider)
    return _names(words, texts)


def _luhn_share(texts: pa.Array) -> float:
    digits = pc.utf8_lpad(pc.replace_substring_regex(texts, r"\D", ""), 19, "0")
    matrix = np.frombuffer("".join(text[-19:] for text in digits.to_pylist()).encode(), np.uint8).reshape(-1, 19) - 48
    return float(np.mean(luhn_digit(matrix[:, :-1]) == matrix[:, -1]))


def luhn_digit(digits: np.ndarray) -> np.ndarray:
    """[numbers, digits] -> the check digit that ends each."""
    doubled = 2 * digits[:, ::-2].astype(int)
    return -((doubled - 9 * (doubled > 9)).sum(1) + digits[:, -2::-2].sum(1, dtype=int)) % 10


@cache
def _known_names(kind: str) -> pa.Array:
    providers = (import_module(f"faker.providers.person.{locale}").Provider for locale in NAME_LOCALES)
    return pc.utf8_lower(
        pa.array({name for provider in providers for name in getattr(provider, kind)}, pa.large_string())
    )


def _names(words: str, texts: pa.Array) -> Reading | None:
    """Many places are named after people, so without a hint in the column's name it takes more."""
    bare = words == "name"
    hinted = bare or bool(re.search(rf"\b({PERSON}|user|by)$", words))
    if len(texts) < (1 if hinted else 5 if words.endswith("name") else 20) or _share(texts, r"\d") > 0.5:
        return None
    lower = pc.utf8_lower(texts)
    if _share(texts, PERSON_NAME) >= 0.7:
        given = pc.replace_substring_regex(lower, r"^(?:[^,]+, )?(?:(?:mr|mrs|ms|miss|dr)\.? )?(\S+).*$", r"\1")
        known = pc.mean(pc.is_in(given, _known_names("first_names"))).as_py()
        return (
            Reading("its values", "name") if known >= (0.3 if hinted else 0.6) or (bare and len(texts) >= 20) else None
        )
    providers: tuple[Provider, ...] = "first_name", "last_name"
    shares = {each: pc.mean(pc.is_in(lower, _known_names(f"{each}s"))).as_py() for each in providers}
    best = max(providers, key=shares.__getitem__)
    return Reading("its values", best) if shares[best] >= (0.5 if hinted else 0.75) else None


def _prose(words: str, texts: pa.Array, summary: ColumnSummary, min_count: int) -> Reading | None:
    length = 1 + pc.mean(pc.count_substring_regex(texts, r"\s+")).as_py()
    cover = summary.cover(min_count)
    if cover > 0.98 and summary.distinct <= 32:
        return None  # a few set phrases
    if re.search(FREE_TEXT, words):
        return Reading("its name", "text")
    is_rare = cover < TEXT_COVER and summary.present >= min_count
    return Reading("its values", "text") if length >= 8 or (length >= 1.5 and is_rare) else None


def _coded(words: str, texts: pa.Array, summary: ColumnSummary, min_count: int) -> Reading | None:
    is_rare = summary.cover(min_count) < TEXT_COVER and summary.present >= min_count
    is_many = summary.distinct > MANY_CODES
    if re.search(PERSONAL_ID, words) or (is_many and re.search(ID, words) and _is_id(words, texts)):
        return Reading("its name")
    if is_rare:
        return Reading("its values")
    if _share(texts, DATE) >= 0.9 or _share(texts, r"^-?\d+[.:]\d+(:\d+)?$") >= 0.5:
        return None
    has_digits = _share(texts, r"^\S*\d\S*$") >= 0.9
    if re.search(CODE, words) and (is_many or (has_digits and re.search(rf"\b({HOLDING})$", words))):
        return Reading("its name") if has_digits or "code" not in words or _share(texts, r"\d") >= 0.9 else None
    is_code = has_digits and (is_many or _share(texts, OPAQUE) >= 0.9)
    return Reading("its values") if is_code and not re.search(CATEGORY, words) else None


def _is_id(words: str, texts: pa.Array) -> bool:
    return not re.search(NO_ID, words) and _share(texts, DATE) < 0.9


def _numbered(words: str, examples: pa.Array, summary: ColumnSummary, min_count: int) -> Reading | None:
    """A number is a measure unless much says otherwise."""
    assert summary.histogram is not None
    numbers = np.abs(values.to_numbers(examples))
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return None
    texts = pa.array([f"{number:.0f}" for number in numbers])
    widths = np.bincount(pc.utf8_length(texts))
    width = int(widths.argmax()) if widths.max() >= 0.9 * len(texts) else 0
    is_many = summary.distinct > MANY_CODES or (summary.present >= min_count and summary.cover(min_count) < TEXT_COVER)
    if re.search(PERSONAL_ID, words):
        return Reading("its name")
    is_date = width >= 6 and _share(texts, DATE) >= 0.9
    if is_many and re.search(ID, words) and not re.search(NO_ID, words) and not is_date:
        return Reading("its name")
    if is_date:
        return None
    if re.search(CODE, words) and width >= 4 and (is_many or re.search(rf"\b({HOLDING})$", words)):
        return Reading("its name")
    low, high = summary.histogram.low, summary.histogram.high
    is_dense = low >= 0 and high - low < 1.25 * summary.present  # the holdout leaves gaps
    if not summary.has_repeats and is_dense and summary.present > 3 * MANY_CODES and width < 16:
        return Reading("its values", counts_rows=True)
    is_epoch = width in (10, 13) and _share(texts, "^1") >= 0.9
    is_long = 8 <= width < 16 and summary.grain is not None and summary.grain.step == 1 and not is_epoch
    is_card = 13 <= width <= 19 and len(texts) >= 5 and _luhn_share(examples.cast(pa.string())) >= 0.8
    return (
        Reading("its values") if is_card or (is_long and is_many and summary.present >= 2 * summary.distinct) else None
    )
