"""Finds identifiers, personal data and free text, by a column's name and by a sample of its different values."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.identifiers.check_digits import scheme_of
from synthouse.synth.privacy.layouts import as_text
from synthouse.synth.privacy.vocabulary import LARGE_LOCALES, are_names
from synthouse.synth.settings import Provider
from synthouse.synth.summaries.column_summary import ColumnSummary

MANY_CODES = 100  # up to this many short codes are categories, unless they number people
TEXT_COVER = 0.2  # strings of which a smaller share of rows may be stored are identifiers or free text
FIRST_OF_A_COUNTER = 5  # it starts at 0 or 1, but the holdout may have taken its first rows
MISSING_REPEATS = 10  # a column of numbers is unique by design if chance would have given it this many repeats

# These match a column's name, as lower-case words with one space between.
PERSON = (
    "customer|cust|client|patient|member|employee|emp|student|person|subscriber|driver|owner|contact|passenger|player"
)
ABROAD = "kunden?|klient|cliente|patienten|pacjent|paciente|mitarbeiter|personal|empleado|benutzer|usuario|konto"
HOLDING = f"{PERSON}|{ABROAD}|user|visitor|account|acct|card|device|policy|phone|mobile"
NUMBER = "id|key|no|nr|nbr|num|number|code|ref|nummer|numer|numero"
PERSONAL_ID = (
    rf"\b(({HOLDING}) ?({NUMBER})|ssn|iban|mrn|imei|passport( ({NUMBER}))?|(national|tax) id|user ?name|password)$"
)
ID = (
    r"(id|key|\b(uuid|guid|pk|token|session|login|hash|serial)"
    rf"|\b(order|invoice|ticket|transaction|booking|tracking|serial|reference|receipt|case|claim) ?({NUMBER}))$"
)
NO_ID = r"(paid|\b(aid|bid|acid|solid|valid|invalid|grid|humid|liquid|lipid|fluid|mid|hybrid|covid|void|rapid))$"
CODE = rf"(\b({NUMBER}|{HOLDING}|zip|sku|ean|upc|isbn)|code)$"
PRODUCT_CODE = rf"\b(sku|ean|upc|isbn|product|item|stock|article|part) ?({NUMBER}|name)?$"
PUBLIC_CODE = rf"{PRODUCT_CODE}|\b(zip|post|postal) ?({NUMBER}|name)?$"
MEASURE = r"amount|price|cost|total|salary|wage|income|revenue|balance|value|count|size|bytes|cents|time|population"
CATEGORY = r"\b(category|cat|type|kind|class|group|segment|label|tag|brand|model|version|status|region|city)$"
FREE_TEXT = r"\b(comments?|notes?|remarks?|messages?|reviews?|feedback|text|body|memo|narrative)$"
BY_NAME: dict[Provider, str] = {
    "first_name": r"\b((first|given|middle|fore) ?name|fname|name (first|given))$",
    "last_name": r"\b((last|family|maiden|sur) ?name|lname|name (last|family))$",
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
HOLDS_EMAIL = r"[\w.+-]@[\w-]+\.\pL{2}"
STRUCTURED = r"(?s)^\s*(\[.*\]|\{.*\})\s*$"
TWO_WORDS = r"^(?P<one>\pL[\pL\pM'-]+)(?:, |[ ._])(?:\pL[\pL\pM.'-]* )?(?P<other>\pL[\pL\pM'-]+)\d{0,4}$"
PERSON_NAME = r"^\pL[\pL'.-]*(,? \pL[\pL'.-]*){1,3}$"
OPAQUE = (
    r"^([\w-]*\d{7}[\w-]*|\d{3}-\d\d-\d{4}|[\da-fA-F]{8}[\da-fA-F-]{8,}|([\da-fA-F]{2,4}[:-]){5,7}[\da-fA-F]{1,4})$"
)


class DetectedKind(NamedTuple):
    """Why a column's values are made up, and as what."""

    reason: str
    provider: Provider | None = None  # None for an identifier
    repeats: bool = True  # whether values may
    counts_rows: bool = False  # it numbers the rows from the start, so its range gives nobody away
    scheme: str | None = None  # of check digits


def words_of(name: str) -> str:
    """`shipAddress_2` gives `ship address`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def recognise(field: pa.Field, summary: ColumnSummary, cover: float = 1) -> DetectedKind | None:
    """What the column holds, if it is not to be kept. `cover` is the share of rows whose value could be stored."""
    words, examples = words_of(field.name), summary.examples.values
    if values.is_text(field.type):
        texts = examples.filter(pc.not_equal(examples, ""))
        if not len(texts):
            return None
        found = _personal(words, texts) or _prose(words, texts, summary, cover) or _coded(words, texts, summary, cover)
        return found and with_form(found, field, summary)
    if not (len(examples) and values.largest_whole(field.type) and summary.grain and not summary.grain.decimals):
        return None
    found = _numbered(words, examples, summary, cover)
    return found and with_form(found, field, summary)


def with_form(reading: DetectedKind, field: pa.Field, summary: ColumnSummary) -> DetectedKind:
    """With the structure or the check digits that the column's values have, for the made-up ones to have them too."""
    texts = as_text(summary.examples.values)
    if not len(texts) or reading.provider not in (None, "text"):
        return reading
    if values.is_text(field.type) and reading.repeats and _share(texts, STRUCTURED) >= 0.8:
        return reading._replace(provider="json")
    scheme = scheme_of(texts)
    return reading._replace(provider=None, scheme=scheme) if scheme else reading


def names_a_person(name: str, reading: DetectedKind) -> bool:
    """Whether a column that is made up tells one person from another, as far as its name and its values say."""
    if reading.provider:
        return reading.provider not in ("first_name", "last_name", "company", "text", "json")
    return reading.scheme not in (None, "EAN") or bool(re.search(rf"{PERSONAL_ID}|\b({HOLDING})$", words_of(name)))


def spells_measures(texts: pa.Array) -> bool:
    """Whether these are dates, times of day or decimals."""
    return _share(texts, DATE) >= 0.9 or _share(texts, r"^-?\d+[.:]\d+(:\d+)?$") >= 0.5


def looks_issued(name: str, numbers: np.ndarray) -> bool:
    """Whether these different whole numbers are equally long and evenly spread, as no measure's are."""
    numbers = np.sort(numbers[numbers > 0])
    if len(numbers) < 2 or re.search(MEASURE, words_of(name)) or np.mean(numbers % 5 == 0) > 0.5:
        return False
    distance = np.abs((numbers - numbers[0]) / np.ptp(numbers) - np.linspace(0, 1, len(numbers))).max()
    widths = np.bincount(np.log10(numbers).astype(int) + 1)
    is_long = widths.argmax() >= 5 and widths.max() >= 0.85 * len(numbers)
    return bool(is_long and distance < 0.03 + 2 / np.sqrt(len(numbers)))


def _share(texts: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(texts, pattern)).as_py()


def _personal(words: str, texts: pa.Array) -> DetectedKind | None:
    scheme = scheme_of(texts)
    for provider, (name, plausible, telling) in PATTERNS.items():
        if re.search(name, words) and _share(texts, plausible) >= 0.5:
            return DetectedKind("its name", provider)
        only_looks_so = (provider == "ip" and "version" in words) or (provider == "phone" and scheme)
        if _share(texts, telling) >= 0.3 and not only_looks_so:
            return DetectedKind("its values", provider)
    if _share(texts, HOLDS_EMAIL) >= 0.1:
        return DetectedKind("its values", "text")
    if scheme:
        is_card = scheme == "Luhn" and _share(texts, CARD) >= 0.8
        if is_card or scheme != "EAN":  # a product's number is a code like any other
            return DetectedKind("its values", "card" if is_card else None)
    for provider, name in BY_NAME.items():
        if re.search(name, words):
            return DetectedKind("its name", provider)
    return _names(words, texts) or _full_names(texts) or _logins(texts)


def _full_names(texts: pa.Array) -> DetectedKind | None:
    """A first and a last name of any language, in either order: `Anna Nowak`, or the login `anna.nowak`."""
    if len(texts) < 10 or _share(texts, TWO_WORDS) < 0.7:
        return None
    one, other = pc.extract_regex(texts, TWO_WORDS).drop_null().flatten()
    is_name = [
        pc.and_(are_names(first, "first_names"), are_names(last, "last_names"))
        for first, last in ((one, other), (other, one))
    ]
    if pc.mean(pc.or_(*is_name)).as_py() < 0.5:
        return None
    return DetectedKind("its values", "name" if _share(texts, " ") >= 0.5 else "username")


def _logins(texts: pa.Array) -> DetectedKind | None:
    """Names that are written as one word, such as `annanowak`, `nowakanna` or `anowak7`."""
    if len(texts) < 20 or _share(texts, r"^\p{Ll}{4,}\d{0,4}$") < 0.7:
        return None
    letters, is_login = pc.utf8_rtrim(texts, "0123456789"), np.zeros(len(texts), bool)
    for cut in range(1, 10):
        start, end = pc.utf8_slice_codeunits(letters, 0, cut), pc.utf8_slice_codeunits(letters, cut)
        for first, last in (start, end), (end, start):
            is_first = np.array(are_names(first, "first_names", LARGE_LOCALES)) | (cut == 1 and first is start)
            is_last = pc.and_(are_names(last, "last_names", LARGE_LOCALES), pc.greater(pc.utf8_length(last), 3))
            is_login |= is_first & np.array(is_last)
    return DetectedKind("its values", "username") if is_login.mean() >= 0.5 else None


def _names(words: str, texts: pa.Array) -> DetectedKind | None:
    """Many places are named after people, so without a hint in the column's name it takes more."""
    bare = words == "name"
    hinted = bare or bool(re.search(rf"\b({PERSON}|user|by)$", words))
    if len(texts) < (1 if hinted else 5 if words.endswith("name") else 20) or _share(texts, r"\d") > 0.5:
        return None
    if _share(texts, PERSON_NAME) >= 0.7:
        given = pc.replace_substring_regex(texts, r"(?i)^(?:[^,]+, )?(?:(?:mr|mrs|ms|miss|dr)\.? )?(\S+).*$", r"\1")
        known = pc.mean(are_names(given, "first_names", LARGE_LOCALES)).as_py()
        return (
            DetectedKind("its values", "name")
            if known >= (0.3 if hinted else 0.6) or (bare and len(texts) >= 20)
            else None
        )
    providers: tuple[Provider, ...] = "first_name", "last_name"
    shares = {each: pc.mean(are_names(texts, f"{each}s", LARGE_LOCALES)).as_py() for each in providers}
    best = max(providers, key=shares.__getitem__)
    return DetectedKind("its values", best) if shares[best] >= (0.5 if hinted else 0.75) else None


def _prose(words: str, texts: pa.Array, summary: ColumnSummary, cover: float) -> DetectedKind | None:
    length = 1 + pc.mean(pc.count_substring_regex(texts, r"\s+")).as_py()
    if cover > 0.98 and summary.distinct <= 32:
        return None  # a few set phrases
    if re.search(FREE_TEXT, words):
        return DetectedKind("its name", "text")
    is_rare = cover < TEXT_COVER
    return DetectedKind("its values", "text") if length >= 8 or (length >= 1.5 and is_rare) else None


def _coded(words: str, texts: pa.Array, summary: ColumnSummary, cover: float) -> DetectedKind | None:
    is_many = summary.distinct > MANY_CODES
    if re.search(PERSONAL_ID, words) or (is_many and re.search(ID, words) and _is_id(words, texts)):
        return DetectedKind("its name")
    if cover < TEXT_COVER:
        return DetectedKind("its values")
    if spells_measures(texts):
        return None
    has_digits = _share(texts, r"^\S*\d\S*$") >= 0.9
    if re.search(CODE, words) and (is_many or (has_digits and re.search(rf"\b({HOLDING})$", words))):
        return DetectedKind("its name") if has_digits or "code" not in words or _share(texts, r"\d") >= 0.9 else None
    is_code = has_digits and (is_many or _share(texts, OPAQUE) >= 0.9)
    return DetectedKind("its values") if is_code and not re.search(CATEGORY, words) else None


def _is_id(words: str, texts: pa.Array) -> bool:
    return not re.search(NO_ID, words) and _share(texts, DATE) < 0.9


def _numbered(words: str, examples: pa.Array, summary: ColumnSummary, cover: float) -> DetectedKind | None:
    """A number is a measure unless much says otherwise."""
    assert summary.histogram is not None
    numbers = np.abs(values.to_numbers(examples))
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return None
    texts = pa.array([f"{number:.0f}" for number in numbers])
    widths = np.bincount(pc.utf8_length(texts))
    width = int(widths.argmax()) if widths.max() >= 0.9 * len(texts) else 0
    is_many = summary.distinct > MANY_CODES or cover < TEXT_COVER
    if re.search(PERSONAL_ID, words):
        return DetectedKind("its name")
    is_date = width >= 6 and _share(texts, DATE) >= 0.9
    if is_many and re.search(ID, words) and not re.search(rf"{NO_ID}|\byear\b", words) and not is_date:
        return DetectedKind("its name")
    if is_date:
        return None
    if re.search(CODE, words) and width >= 4 and (is_many or re.search(rf"\b({HOLDING})$", words)):
        return DetectedKind("its name")
    low, high = summary.histogram.low, summary.histogram.high
    is_dense = low >= 0 and high - low < 1.25 * summary.present  # the holdout leaves gaps
    if not summary.has_repeats and is_dense and summary.present > 3 * MANY_CODES and width < 16:
        return DetectedKind("its values", counts_rows=low <= FIRST_OF_A_COUNTER)
    is_epoch = width in (10, 13) and _share(texts, "^1") >= 0.9
    is_long = 8 <= width < 16 and summary.grain is not None and summary.grain.step == 1 and not is_epoch
    if is_long and is_many and summary.present >= 2 * summary.distinct:
        return DetectedKind("its values")
    if width >= 8 and not is_epoch and scheme_of(as_text(examples)) not in (None, "EAN"):
        return DetectedKind("its values")
    if summary.has_repeats or summary.distinct <= MANY_CODES or not 4 <= width < 16 or is_epoch:
        return None
    # Among the examples, a measure with this many rows would have had repeats.
    lower, upper = np.quantile(numbers, [0.25, 0.75])
    by_chance = len(numbers) * summary.present / (4 * (upper - lower) + 1)
    is_key = by_chance >= MISSING_REPEATS and not re.search(MEASURE, words)
    return DetectedKind("its values") if is_key or looks_issued(words, numbers) else None
