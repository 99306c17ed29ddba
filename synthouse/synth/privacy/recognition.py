"""Recognises identifiers, personal data and free text, by a column's name and by a sample of its distinct values.

The values of such a column are made up instead of learned. A column's *cover* is the share of its non-null rows whose
value is common enough to be stored. A *measure* is a quantity, such as a price or a date, as opposed to an identifier.
"""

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
from synthouse.synth.summaries.column_summary import MAX_EXAMPLES, ColumnSummary

MAX_CATEGORY_CODES = 100  # a column with up to this many short codes is categorical, unless the codes identify people
MIN_CATEGORY_COVER = 0.2  # a text column with a lower cover than this holds identifiers or free text
MAX_FLAG_VALUES = 5
MAX_COUNTER_START = 5  # a row counter starts at 0 or 1, but the holdout may have taken its first rows
MIN_EXPECTED_REPEATS = 10  # a column of numbers is unique by design if chance would have given it this many repeats

# These patterns match a column's name in the form that `words_of` returns.
PERSON = (
    "customer|cust|client|patient|member|employee|emp|student|person|subscriber|driver|owner|contact|passenger|player"
)
TRANSLATED = "kunden?|klient|cliente|patienten|pacjent|paciente|mitarbeiter|personal|empleado|benutzer|usuario|konto"
SUBJECT_NOUN = f"{PERSON}|{TRANSLATED}|user|visitor|account|acct|card|device|policy|phone|mobile"
NUMBER = "id|key|no|nr|nbr|num|number|code|ref|nummer|numer|numero"
PERSONAL_ID = (
    rf"\b(({SUBJECT_NOUN}) ?({NUMBER})|ssn|iban|mrn|imei|passport( ({NUMBER}))?|(national|tax) id|user ?name|password)$"
)
ID = (
    r"(id|key|\b(uuid|guid|pk|token|session|login|hash|serial)"
    rf"|\b(order|invoice|ticket|transaction|booking|tracking|serial|reference|receipt|case|claim) ?({NUMBER}))$"
)
# Words that end in "id" without being identifiers.
NOT_AN_ID = r"(paid|\b(aid|bid|acid|solid|valid|invalid|grid|humid|liquid|lipid|fluid|mid|hybrid|covid|void|rapid))$"
CODE = rf"(\b({NUMBER}|{SUBJECT_NOUN}|zip|sku|ean|upc|isbn)|code)$"
PRODUCT_CODE = rf"\b(sku|ean|upc|isbn|product|item|stock|article|part) ?({NUMBER}|name)?$"
POSTCODE = rf"\b(zip|post|postal|plz|postleitzahl|cep) ?({NUMBER}|name)?$"
PUBLIC_CODE = rf"{PRODUCT_CODE}|{POSTCODE}"
# Names that say what is counted or measured, as `days_since_login` and `revenue_per_user` do.
QUANTITY = (
    r"\b(per|since|until|avg|average|mean|median|max|min|sum|total|pct|percent|ratio|rate|duration|age"
    r"|(second|minute|hour|day|week|month|year)s|^(n|num|count|number of))\b"
)
THINGS = (
    "brand|make|manufacturer|product|model|company|store|shop|branch|site|plant|warehouse|dept|department|room|route"
    "|hotel|team|school|university|airport|station|city|town|county|district|region|park|course"
)
THING = rf"\b({THINGS})( name| title)?$"
MEASURE = r"amount|price|cost|total|salary|wage|income|revenue|balance|value|count|size|bytes|cents|time|population"
CATEGORY = r"\b(category|cat|type|kind|class|group|segment|label|tag|brand|model|version|status|region|city)$"
FREE_TEXT = r"\b(comments?|notes?|remarks?|messages?|reviews?|feedback|text|body|memo|narrative)$"
BY_NAME: dict[Provider, str] = {
    "first_name": r"\b((first|given|middle|fore) ?name|fname|name (first|given))$",
    "last_name": r"\b((last|family|maiden|sur) ?name|lname|name (last|family))$",
    "name": rf"\b(full|{PERSON}|holder|doctor|manager|recipient|sender|author) ?name$",
}

# These patterns match values.
DATE = (
    r"^(\d{4}[-/]\d\d?([-/]\d\d?([T ].*)?)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}( .*)?|(19|20)\d\d[01]\d([0-3]\d(\d\d){0,3})?)$"
)
FLAG = r"(?i)^\s*(-?\d(\.0)?|[yntf]|yes|no|true|false|ja|nein|oui|non|s[ií]|on|off|n/?a|none|null|unknown|-|)\s*$"
CARD = r"^(\d[ -]?){12,18}\d$"
PHONE = r"^\+?[\d ().-]{7,}( ?(x|ext\.?) ?\d+)?$"
STREET = "st|street|ave|avenue|rd|road|blvd|boulevard|dr|drive|ln|lane|way|ct|court|pl|place|terrace|apt|suite|rue"
# For each provider: a pattern for the column's name, a loose one that the values must then match too, and a strict one
# by which the values alone are recognised.
PATTERNS: dict[Provider, tuple[str, str, str]] = {
    "email": (r"\be ?mail( address)?$", "@", r"^[^@\s]+@[^@\s]+\.\pL{2,}$"),
    "ip": (r"\bip( addr| address)?$", r"^[\da-fA-F]*[.:][\da-fA-F.:]+$", r"^(\d{1,3}\.){3}\d{1,3}$"),
    "card": (r"\b(card( number| no| num)?|pan|cc( number| num)?)$", CARD, r"^[3-6]\d{3}([ -]\d{4}){3}$"),
    "phone": (
        r"\b(phone|telephone|tel|mobile|cell|fax|msisdn)( number| no| num)?$",
        PHONE,
        r"^(\+\d[\d ().-]{8,}|(1[ .-]|001-)?\(?\d{3}\)?[ .-]?\d{3}[ .-]\d{4})( ?x\d+)?$",
    ),
    "address": (
        r"(^|\b(home|street|billing|shipping|mailing|postal|delivery|customer|\w) )(address|addr)( line)?$|\bstreet$",
        r"\S \S",
        rf"(?i)^\d+\w?,? .*\b({STREET})\b|(str\.|stra(ß|ss)e|weg|gasse|laan|straat|gatan) \d+",
    ),
}
CONTAINS_EMAIL = r"[\w.+-]@[\w-]+\.\pL{2}"
STRUCTURED = r"(?s)^\s*(\[.*\]|\{.*\})\s*$"
TWO_WORDS = r"^(?P<one>\pL[\pL\pM'-]+)(?:, |[ ._])(?:\pL[\pL\pM.'-]* )?(?P<other>\pL[\pL\pM'-]+)\d{0,4}$"
PERSON_NAME = r"^\pL[\pL'.-]*(,? \pL[\pL'.-]*){1,3}$"
# Values that look like identifiers by themselves: long numbers, US social security numbers, hashes and MAC addresses.
OPAQUE = (
    r"^([\w-]*\d{7}[\w-]*|\d{3}-\d\d-\d{4}|[\da-fA-F]{8}[\da-fA-F-]{8,}|([\da-fA-F]{2,4}[:-]){5,7}[\da-fA-F]{1,4})$"
)


class DetectedKind(NamedTuple):
    """Why a column's values are made up, and what kind of value replaces them."""

    reason: str  # the evidence in words for the user, such as "its name" or "its values"
    provider: Provider | None = None  # the kind of fake value to generate; None for an identifier
    repeats: bool = True  # whether made-up values may repeat
    counts_rows: bool = False  # the column numbers the rows from the start, so its range identifies nobody
    scheme: str | None = None  # the name of the values' scheme of check digits, if they have one


def words_of(name: str) -> str:
    """Return a column's name as lower-case words with one space between them: `shipAddress_2` gives `ship address`."""
    name = re.sub(r"s?\[\d+\]$", "", name)  # an element of the list `emails` is an email
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def recognise(field: pa.Field, summary: ColumnSummary, cover: float = 1) -> DetectedKind | None:
    """Return what a column holds if its values must be made up, or None if they can be learned."""
    words, examples = words_of(field.name), summary.examples.values
    is_text = values.is_text(field.type)
    if not (len(examples) and (is_text or values.max_exact_integer(field.type))):
        return None
    if summary.distinct <= MAX_FLAG_VALUES and _matching_share(examples.cast(pa.string()), FLAG) == 1:
        return None
    if summary.distinct == 1 and not _is_somebodys(words, as_text(examples)):
        return None
    if is_text:
        texts = examples.filter(pc.not_equal(examples, ""))
        found = (
            _detect_personal_data(words, texts, may_be_names=not (re.search(THING, words) and cover > 0.9))
            or _detect_free_text(words, texts, summary, cover)
            or _detect_text_identifier(words, texts, summary, cover)
        )
        return found and with_structure(found, field, summary)
    if summary.grain is None or summary.grain.decimals:
        return None
    found = _detect_numeric_identifier(words, examples, summary, cover)
    return found and with_structure(found, field, summary)


def _is_somebodys(words: str, texts: pa.Array) -> bool:
    """Return whether a constant, which tells nobody apart, is still one person's, as in a statement of one account."""
    is_personal_id = re.search(PERSONAL_ID, words) and _matching_share(texts, OPAQUE)
    return bool(is_personal_id or _detect_personal_data(words, texts))


def with_structure(detected: DetectedKind, field: pa.Field, summary: ColumnSummary) -> DetectedKind:
    """Add the JSON structure or the check digits that a column's values have, so that made-up values get them too."""
    texts = as_text(summary.examples.values)
    if not len(texts) or detected.provider not in (None, "text"):
        return detected
    if values.is_text(field.type) and detected.repeats and _matching_share(texts, STRUCTURED) >= 0.8:
        return detected._replace(provider="json")
    scheme = scheme_of(texts)
    return detected._replace(provider=None, scheme=scheme) if scheme else detected


def identifies_a_person(name: str, detected: DetectedKind) -> bool:
    """Return whether a made-up column tells one person from another, as far as its name and its values show."""
    if detected.provider:
        return detected.provider not in ("first_name", "last_name", "company", "text", "json")
    if detected.scheme not in (None, "EAN"):
        return True
    return bool(re.search(rf"{PERSONAL_ID}|\b({SUBJECT_NOUN})$", words_of(name)))


def is_personal_data(field: pa.Field, distinct: pa.Array) -> bool:
    """Return whether a column with these distinct values holds names, contact details or people's identifiers."""
    words = words_of(field.name)
    if not (len(distinct) and values.is_text(field.type)) or re.search(THING, words):
        return bool(re.search(PERSONAL_ID, words))
    return bool(re.search(PERSONAL_ID, words) or _detect_personal_data(words, as_text(distinct[:MAX_EXAMPLES])))


def is_code(name: str, detected: DetectedKind) -> bool:
    """Return whether a column's identifiers are named as the codes of things are, such as products or branches."""
    return bool(
        re.search(rf"{PUBLIC_CODE}|code$|\b({THINGS}) ?({NUMBER})$", words_of(name))
    ) and not identifies_a_person(name, detected)


def is_postcode(name: str) -> bool:
    return bool(re.search(POSTCODE, words_of(name)))


def are_codes_in_digits(name: str, texts: pa.Array, numbers: pa.Array, is_bare: bool) -> bool:
    """Return whether whole numbers that are stored as text are identifiers or codes, and not a measure.

    `texts` are the distinct values, `numbers` the parsed rows, and `is_bare` says that they have no currency sign.
    """
    words, summary = words_of(name), ColumnSummary.of(numbers)
    if is_bare and _detect_personal_data(words, texts[:MAX_EXAMPLES]):
        return True
    if re.search(MEASURE, words) and not re.search(rf"\b({NUMBER})$", words):
        return False
    widths = np.bincount(pc.utf8_length(texts))
    is_even = widths.argmax() >= 5 and widths.max() >= 0.85 * len(texts) and not _thin_out(summary)
    if is_bare and (is_even or re.search(rf"{PUBLIC_CODE}|code$", words)):
        return True
    return recognise(pa.field(name, numbers.type), summary) is not None


def look_like_measures(texts: pa.Array) -> bool:
    """Return whether these texts are dates, times of day or decimals."""
    return _matching_share(texts, DATE) >= 0.9 or _matching_share(texts, r"^-?\d+[.:]\d+(:\d+)?$") >= 0.5


def look_like_issued_ids(name: str, numbers: np.ndarray) -> bool:
    """Return whether these distinct whole numbers are equally long and evenly spread, unlike a measure's values."""
    numbers = np.sort(numbers[numbers > 0])
    if len(numbers) < 2 or re.search(MEASURE, words_of(name)) or np.mean(numbers % 5 == 0) > 0.5:
        return False
    distance = np.abs((numbers - numbers[0]) / np.ptp(numbers) - np.linspace(0, 1, len(numbers))).max()
    widths = np.bincount(np.log10(numbers).astype(int) + 1)
    is_long = widths.argmax() >= 5 and widths.max() >= 0.85 * len(numbers)
    return bool(is_long and distance < 0.03 + 2 / np.sqrt(len(numbers)))


def _matching_share(texts: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(texts, pattern)).as_py()


def _detect_personal_data(words: str, texts: pa.Array, may_be_names: bool = True) -> DetectedKind | None:
    """Detect contact details, card numbers, numbers with check digits, names and logins.

    Brands and schools are often named after people. For such a column, pass False for `may_be_names`.
    """
    scheme = scheme_of(texts)
    for provider, (name, loose, strict) in PATTERNS.items():
        if re.search(name, words) and _matching_share(texts, loose) >= 0.5:
            return DetectedKind("its name", provider)
        is_lookalike = (provider == "ip" and "version" in words) or (provider == "phone" and scheme)
        if _matching_share(texts, strict) >= 0.3 and not is_lookalike:
            return DetectedKind("its values", provider)
    if _matching_share(texts, CONTAINS_EMAIL) >= 0.1:
        return DetectedKind("its values", "text")
    if scheme:
        is_card = scheme == "Luhn" and _matching_share(texts, CARD) >= 0.8
        if is_card or scheme != "EAN":  # an EAN is a product's number, and is treated like any other code
            return DetectedKind("its values", "card" if is_card else None)
    for provider, name in BY_NAME.items():
        if re.search(name, words):
            return DetectedKind("its name", provider)
    if not may_be_names:
        return None
    return _detect_names(words, texts) or _detect_full_names(texts) or _detect_logins(texts)


def _detect_full_names(texts: pa.Array) -> DetectedKind | None:
    """Detect a first and a last name of any language, in either order: `Anna Nowak`, or the login `anna.nowak`."""
    if len(texts) < 10 or _matching_share(texts, TWO_WORDS) < 0.7:
        return None
    one, other = pc.extract_regex(texts, TWO_WORDS).drop_null().flatten()
    is_name = [
        pc.and_(are_names(first, "first_names"), are_names(last, "last_names"))
        for first, last in ((one, other), (other, one))
    ]
    if pc.mean(pc.or_(*is_name)).as_py() < 0.5:
        return None
    return DetectedKind("its values", "name" if _matching_share(texts, " ") >= 0.5 else "username")


def _detect_logins(texts: pa.Array) -> DetectedKind | None:
    """Detect names that are written as one word, such as `annanowak`, `nowakanna` or `anowak7`."""
    if len(texts) < 20 or _matching_share(texts, r"^\p{Ll}{4,}\d{0,4}$") < 0.7:
        return None
    letters, is_login = pc.utf8_rtrim(texts, "0123456789"), np.zeros(len(texts), bool)
    for cut in range(1, 10):
        start, end = pc.utf8_slice_codeunits(letters, 0, cut), pc.utf8_slice_codeunits(letters, cut)
        for first, last in (start, end), (end, start):
            is_first = np.array(are_names(first, "first_names", LARGE_LOCALES)) | (cut == 1 and first is start)
            is_last = pc.and_(are_names(last, "last_names", LARGE_LOCALES), pc.greater(pc.utf8_length(last), 3))
            is_login |= is_first & np.array(is_last)
    return DetectedKind("its values", "username") if is_login.mean() >= 0.5 else None


def _detect_names(words: str, texts: pa.Array) -> DetectedKind | None:
    """Detect first, last or full names by looking them up in Faker's lists.

    Many places are named after people, so it takes more evidence if the column's name gives no hint.
    """
    bare = words == "name"
    hinted = bare or bool(re.search(rf"\b({PERSON}|user|by)$", words))
    if hinted:
        min_texts = 1
    elif words.endswith("name"):
        min_texts = 5
    else:
        min_texts = 20
    if len(texts) < min_texts or _matching_share(texts, r"\d") > 0.5:
        return None
    if _matching_share(texts, PERSON_NAME) >= 0.7:
        first_names = pc.replace_substring_regex(
            texts, r"(?i)^(?:[^,]+, )?(?:(?:mr|mrs|ms|miss|dr)\.? )?(\S+).*$", r"\1"
        )
        known = pc.mean(are_names(first_names, "first_names", LARGE_LOCALES)).as_py()
        is_name = known >= (0.3 if hinted else 0.6) or (bare and len(texts) >= 20)
        return DetectedKind("its values", "name") if is_name else None
    providers: tuple[Provider, ...] = "first_name", "last_name"
    shares = {each: pc.mean(are_names(texts, f"{each}s", LARGE_LOCALES)).as_py() for each in providers}
    best = max(providers, key=shares.__getitem__)
    return DetectedKind("its values", best) if shares[best] >= (0.5 if hinted else 0.75) else None


def _detect_free_text(words: str, texts: pa.Array, summary: ColumnSummary, cover: float) -> DetectedKind | None:
    mean_words = 1 + pc.mean(pc.count_substring_regex(texts, r"\s+")).as_py()
    if cover > 0.98 and summary.distinct <= 32:
        return None  # a few fixed phrases are categories
    if re.search(FREE_TEXT, words):
        return DetectedKind("its name", "text")
    is_rare = cover < MIN_CATEGORY_COVER
    return DetectedKind("its values", "text") if mean_words >= 8 or (mean_words >= 1.5 and is_rare) else None


def _detect_text_identifier(words: str, texts: pa.Array, summary: ColumnSummary, cover: float) -> DetectedKind | None:
    is_many = summary.distinct > MAX_CATEGORY_CODES
    if re.search(PERSONAL_ID, words) or (is_many and re.search(ID, words) and _is_id(words, texts)):
        return DetectedKind("its name")
    if cover < MIN_CATEGORY_COVER:
        return DetectedKind("its values")
    if look_like_measures(texts):
        return None
    has_digits = _matching_share(texts, r"^\S*\d\S*$") >= 0.9
    if re.search(CODE, words) and (is_many or (has_digits and re.search(rf"\b({SUBJECT_NOUN})$", words))):
        is_identifier = has_digits or "code" not in words or _matching_share(texts, r"\d") >= 0.9
        return DetectedKind("its name") if is_identifier else None
    is_code = has_digits and (is_many or _matching_share(texts, OPAQUE) >= 0.9)
    return DetectedKind("its values") if is_code and not re.search(CATEGORY, words) else None


def _is_id(words: str, texts: pa.Array) -> bool:
    return not re.search(NOT_AN_ID, words) and _matching_share(texts, DATE) < 0.9


def _is_named_measure(words: str, width: int, summary: ColumnSummary) -> bool:
    """Return whether a column only ends in a word such as `login` or `user`, and holds a measure all the same."""
    if re.search(rf"\b(({SUBJECT_NOUN}) ?)?({NUMBER})$|^({SUBJECT_NOUN})$", words) or width >= 8:
        return False
    return bool(re.search(QUANTITY, words)) or (not re.search(PERSONAL_ID, words) and _thin_out(summary))


def _thin_out(summary: ColumnSummary) -> bool:
    """Return whether numbers crowd somewhere and grow sparse in a tail, as a measure's do.

    Identifiers are issued evenly or in blocks, so their distinct values do not, however often some of them recur.
    """
    numbers = values.to_numbers(summary.examples.values)
    if np.count_nonzero(np.isfinite(numbers)) < 20:
        return False
    low, lower, upper, high = np.nanquantile(numbers, [0.01, 0.25, 0.75, 0.99])
    gaps = np.diff(np.sort(numbers[(numbers >= low) & (numbers <= high)]))
    return bool(upper - lower < 0.4 * (high - low) and gaps.max() < 0.15 * (high - low))


def _detect_numeric_identifier(
    words: str, examples: pa.Array, summary: ColumnSummary, cover: float
) -> DetectedKind | None:
    """Detect identifiers among whole numbers. A number is taken for a measure unless strong evidence says otherwise."""
    assert summary.histogram is not None
    numbers = np.abs(values.to_numbers(examples))
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return None
    texts = pa.array([f"{number:.0f}" for number in numbers])
    widths = np.bincount(pc.utf8_length(texts))
    # The number of digits that nearly all values have, or 0 if it varies.
    width = int(widths.argmax()) if widths.max() >= 0.9 * len(texts) else 0
    is_many = summary.distinct > MAX_CATEGORY_CODES or cover < MIN_CATEGORY_COVER
    if _is_named_measure(words, width, summary):
        words = "value"
    if re.search(PERSONAL_ID, words):
        return DetectedKind("its name")
    is_date = width >= 6 and _matching_share(texts, DATE) >= 0.9
    if is_many and re.search(ID, words) and not re.search(rf"{NOT_AN_ID}|\byear\b", words) and not is_date:
        return DetectedKind("its name")
    if is_date:
        return None
    if re.search(CODE, words) and width >= 4 and (is_many or re.search(rf"\b({SUBJECT_NOUN})$", words)):
        return DetectedKind("its name")
    low, high = summary.histogram.low, summary.histogram.high
    is_dense = low >= 0 and high - low < 1.25 * summary.present  # the holdout leaves gaps
    if not summary.has_repeats and is_dense and summary.present > 3 * MAX_CATEGORY_CODES and width < 16:
        return DetectedKind("its values", counts_rows=low <= MAX_COUNTER_START)
    is_epoch = width in (10, 13) and _matching_share(texts, "^1") >= 0.9
    is_long = 8 <= width < 16 and summary.grain is not None and summary.grain.step == 1 and not is_epoch
    if is_long and is_many and summary.present >= 2 * summary.distinct:
        return DetectedKind("its values")
    if width >= 8 and not is_epoch and scheme_of(as_text(examples)) not in (None, "EAN"):
        return DetectedKind("its values")
    if summary.has_repeats or summary.distinct <= MAX_CATEGORY_CODES or not 4 <= width < 16 or is_epoch:
        return None
    # Estimate how many repeats the examples would have had by chance, if the column were a measure with this many rows.
    lower, upper = np.quantile(numbers, [0.25, 0.75])
    by_chance = len(numbers) * summary.present / (4 * (upper - lower) + 1)
    is_key = by_chance >= MIN_EXPECTED_REPEATS and not re.search(MEASURE, words)
    return DetectedKind("its values") if is_key or look_like_issued_ids(words, numbers) else None
