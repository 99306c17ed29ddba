"""Guesses the spellings that some dates or times may have, from the look of a few of them."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import product
from pkgutil import iter_modules

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.arrow.local_time import known_zones
from synthouse.synth.conversion.dates import FRACTIONS, WITH_OFFSET, DateSpelling, offsets_in, seconds_of
from synthouse.synth.conversion.spelling import matches

MONTHS = ["January", "February", "March", "April", "May", "June"]
MONTHS += ["July", "August", "September", "October", "November", "December"]
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
TIME = re.compile(r"(?<!\d)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>[.,]\d{1,9})?)?(?P<half> ?[AaPp][Mm])?")
TOKEN = re.compile(r"\d+|[^\W\d_]+|.")
LITERAL = re.compile(r"[-/., T年月日]|at|de")
ORDERS = ["ymd", "mdy", "dmy", "ym", "my"]  # of the year, the month and the day
# By pattern: what the digits of a date or a time look like, once they have their leading zeros.
YEAR, MONTH, DAY, CLOCK = r"(18|19|20|21)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-4])[0-5]\d"
DIGITS_ONLY = {
    "%Y%m%d": (8, YEAR + MONTH + DAY),
    "%d%m%Y": (8, DAY + MONTH + YEAR),
    "%m%d%Y": (8, MONTH + DAY + YEAR),
    "%Y%m": (6, YEAR + MONTH),
    "%y%m%d": (6, rf"\d\d{MONTH}{DAY}"),
    "%d%m%y": (6, rf"{DAY}{MONTH}\d\d"),
    "%m%d%y": (6, rf"{MONTH}{DAY}\d\d"),
    "%Y%m%d%H%M": (12, YEAR + MONTH + DAY + CLOCK),
    "%Y%m%d%H%M%S": (14, rf"{YEAR}{MONTH}{DAY}{CLOCK}[0-5]\d"),
    "%H%M": (4, CLOCK),
}
MIN_DIGITS_VALUES = 13  # fewer distinct numbers could all look like dates by chance
MIN_DIGITS_FIT = 0.85  # the share of the distinct texts that must look like a pattern for it to be tried
EXAMPLES = 5  # how many texts suggest patterns
TYPICAL_YEAR = 2000  # years of two digits are placed in the century that brings them closest to this one
ZONE_ROWS = 32  # a zone is tried on this many instants before it is tried on all


def candidates(name: str, texts: pa.Array, pattern: str | None = None) -> Iterator[DateSpelling]:
    """Yield the spellings that these distinct texts may have, the likeliest first, or only those of `pattern`."""
    has_offsets = matches(texts, r"\d:\d\d").any() and matches(texts, WITH_OFFSET).mean() > 0.5
    pattern = re.sub(" ?(%z|%Z|Z)$", "", pattern) if pattern and has_offsets else pattern
    walls = pc.extract_regex(texts, WITH_OFFSET).drop_null().field("wall") if has_offsets else texts
    examples = walls.filter(matches(walls, "[1-8]"))[:EXAMPLES].to_pylist()
    patterns = [pattern] if pattern else [*_digits_patterns(walls), *(x for each in examples for x in _patterns(each))]
    for each in dict.fromkeys(patterns):
        spelling = DateSpelling.of(name, each)
        if has_offsets and not pa.types.is_timestamp(spelling.field.type):
            continue
        spelling = _with_century(spelling.replace(**_details(each, walls)), walls)
        yield _with_offsets(spelling, texts) if has_offsets else spelling


def _digits_patterns(texts: pa.Array) -> Iterator[str]:
    if np.count_nonzero(matches(texts, r"^\d{3,}$")) >= max(MIN_DIGITS_VALUES, len(texts) / 2):
        lengths = pc.utf8_length(texts).to_numpy()
        for pattern, (width, look) in DIGITS_ONLY.items():
            is_long = np.mean(lengths >= width - 1) >= 0.7
            if is_long and matches(pc.utf8_lpad(texts, width, "0"), f"^{look}$").mean() >= MIN_DIGITS_FIT:
                yield pattern


def _patterns(text: str) -> Iterator[str]:
    """Yield the patterns that could have written one text, which has no offset."""
    if compact := re.fullmatch(r"\d{8}([T _-])\d\d(:?)\d\d:?\d\d(Z?)", text):
        yield compact.expand(r"%Y%m%d\1%H\2%M\2%S\3")
    time = TIME.search(text)
    before, after = (text[: time.start()], text[time.end() :]) if time else (text, "")
    clocks = [""]
    if time:
        fraction = time["fraction"] and time["fraction"][0] + list(FRACTIONS)[(len(time["fraction"]) - 2) // 3]
        rest = ":%M" + ":%S" * bool(time["seconds"]) + (fraction or "") + re.sub(r"\w+", "%p", time["half"] or "")
        clocks = [f"%{flag}{'I' if time['half'] else 'H'}{rest}" for flag in ("", "-")]
    if time and not (before or after):
        yield from clocks
        return
    tokens = [*TOKEN.findall(before), "", *TOKEN.findall(after)]  # the empty token stands for the time
    fields = [index for index, x in enumerate(tokens) if x and not (LITERAL.fullmatch(x) or _weekday_code(x))]
    # Where day and month cannot be told apart, dots suggest that the day comes first, and anything else the month.
    for order in sorted(ORDERS, key=lambda order: order == "mdy" and "." in before):
        if len(order) == len(fields) and not (time and "d" not in order):
            options = [[_weekday_code(token) or token] if token else clocks for token in tokens]
            for index, field in zip(fields, order, strict=True):
                options[index] = _codes(field, tokens[index])
            yield from filter(_is_ordinary, map("".join, product(*options)))


def _codes(field: str, token: str) -> list[str]:
    """Return the codes by which a token could be the year, the month or the day."""
    if not (token.isascii() and token.isdigit()):
        return ["%b", "%B"] if field == "m" and token.isalpha() and _is_month(token) else []
    if field == "y":
        return {2: ["%y"], 4: ["%Y"]}.get(len(token), [])
    return [f"%{field}", f"%-{field}"] if len(token) <= 2 else []


def _is_ordinary(pattern: str) -> bool:
    """Return False for patterns that more often match versions, fractions and decimals, such as 1.2.10 or 3/16."""
    if re.search("%[bB]", pattern):
        return True
    if "d" not in pattern:
        return "%Y" in pattern and not re.search("[., ]", pattern)
    return not ("%y" in pattern and "%-" in pattern.split(" ")[0] and "." in pattern)


def _weekday_code(token: str) -> str | None:
    return "%A" if token in WEEKDAYS else "%a" if token in [day[:3] for day in WEEKDAYS] else None


def _is_month(word: str) -> bool:
    return any(name.lower().startswith(word.lower()) for names in _month_names() for name in names) and len(word) > 2


def _month_names() -> Iterator[list[str]]:
    """Yield the names of the months in English, and then in each language that Faker has them in."""
    yield MONTHS
    yield from _foreign_month_names()


@cache
def _foreign_month_names() -> list[list[str]]:
    package = import_module("faker.providers.date_time")
    providers = (import_module(f"{package.__name__}.{each.name}").Provider for each in iter_modules(package.__path__))
    return [list(each.MONTH_NAMES.values()) for each in providers if hasattr(each, "MONTH_NAMES")]


def _details(pattern: str, texts: pa.Array) -> dict[str, object]:
    """Return the fields of a `DateSpelling` that a pattern cannot express."""
    words, details = _month_words(pattern, texts) if re.search("%[bB]", pattern) else {}, dict[str, object]()
    if "%p" in pattern and matches(texts, "[ap]m").any():
        words |= {"AM": "am", "PM": "pm"}
    if pattern == "%H%M" and matches(texts, "^2400$").any() and not matches(texts, "^0+$").any():
        words = {"0000": "2400"}
    if re.fullmatch("(%[YymdHMS])+", pattern):
        width = 2 * pattern.count("%") + 2 * ("%Y" in pattern)
        details["width"] = 0 if matches(texts, r"^0\d*[1-9]").any() else width
    if any(code in pattern for code in FRACTIONS):
        fractions = pc.extract_regex(texts, r":\d\d[.,](?P<digits>\d+)").drop_null().field("digits")
        decimals = pc.max(pc.utf8_length(fractions)).as_py() or 0
        details["second_decimals"] = decimals if decimals % 3 else None
    return details | {"words": words}


def _month_words(pattern: str, texts: pa.Array) -> dict[str, str]:
    """Return the column's word for each English month, in the language and the case that explain most of its words."""
    seen = set(re.findall(r"[^\W\d_]{3,}", " ".join(texts.to_pylist())))
    seen = {word for word in seen if not _weekday_code(word) and _is_month(word)}
    length = 3 if "%b" in pattern else None
    best = english = [name[:length] for name in MONTHS]
    for names in _month_names():
        for case in str.title, str.upper, str.lower:
            own = [case(name[:length]) for name in names]
            if len(set(own)) == len(english) and len(seen.intersection(own)) > len(seen.intersection(best)):
                best = own
        if seen <= set(best):
            break
    return {} if best is english else dict(zip(english, best, strict=True))


def _with_century(spelling: DateSpelling, texts: pa.Array) -> DateSpelling:
    """Begin the century of two-digit years in the middle of the widest gap between the years that occur."""
    parsed = spelling.parse(texts).drop_null() if "%y" in spelling.pattern else None
    if not parsed:
        return spelling
    years = np.unique(years_of(parsed) % 100)
    gaps = np.diff(years, append=years[0] + 100)
    start = int(years[gaps.argmax()] + (gaps.max() + 1) // 2)
    return spelling.replace(first_year=start + 100 * round((TYPICAL_YEAR - 50 - start) / 100))


def years_of(parsed: pa.Array) -> np.ndarray:
    """Return the year of each date, timestamp or count of months. The array has no nulls."""
    return 1970 + parsed.to_numpy() // 12 if pa.types.is_integer(parsed.type) else pc.year(parsed).to_numpy()


def _with_offsets(spelling: DateSpelling, texts: pa.Array) -> DateSpelling:
    """Give a spelling the offsets of these texts, and a time zone that has them at those times if there is one."""
    unit, offsets = spelling.field.type.unit, pc.extract_regex(texts, WITH_OFFSET).flatten()[1]
    distinct, counts = pc.value_counts(offsets.drop_null()).flatten()
    shares = dict(zip(distinct.to_pylist(), counts.to_numpy() / pc.sum(counts).as_py(), strict=True))
    spelling = spelling.replace(field=spelling.field.with_type(pa.timestamp(unit, "UTC")), offsets=shares)
    instants = spelling.parse(texts)
    instants, seconds = instants.drop_null(), seconds_of(offsets)[~values.nulls(instants)]

    def fits(zone: str) -> bool:
        return all(np.array_equal(offsets_in(instants[:x], zone), seconds[:x]) for x in (ZONE_ROWS, len(seconds)))

    fixed = ["UTC", *(f"Etc/GMT{hours:+}" for hours in range(-14, 13))]
    zone = next(filter(fits, (*fixed, *known_zones())), None)
    return spelling.replace(field=spelling.field.with_type(pa.timestamp(unit, zone or "UTC")), follows_zone=bool(zone))
