"""The encoder for personal data and free text, whose values are made up from Faker's words.

E-mail addresses, IP addresses, and phone and card numbers lie in reserved ranges, so they belong to nobody. Faker is
called only to build lists of words, from which whole columns are assembled with array operations. `made_up` explains
entities.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import starmap
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow.nesting import as_binary
from synthouse.synth.columns.base import RowSpan
from synthouse.synth.columns.made_up import MadeUp
from synthouse.synth.identifiers.shapes import KeyRange, Shape
from synthouse.synth.privacy.recognition import CARD, DetectedKind
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.seeds import derive, mix, permute, uniform
from synthouse.synth.settings import Provider

VOCABULARY_SIZE = 4096  # how many values are drawn for each list of names, words or sentences
DEFAULT_LOCALE = "en_US"
# The languages that put the family name first, each with the separator between the two names.
FAMILY_NAME_FIRST = {"hu": " ", "ja": " ", "ko": "", "vi": " ", "zh": ""}
# Below this many distinct values per row, the same people come back in several rows. Above it, they just share names.
REPEATING_RATIO = 0.9
SERIAL = Shape(low=100, above_real=100, high=1000, limit=2**62)  # serial numbers have three digits, or more if needed
DOMAINS = ["example.com", "example.net", "example.org"]  # reserved by RFC 2606
# North American area codes, without those of the forms N11 and N9X.
AREA_CODES = np.array([code for code in range(200, 990) if code % 100 != 11 and code // 10 % 10 != 9])
CARD_PREFIX = [4, 1, 1, 1, 1, 1]  # the first digits of the usual test card number
HOUSE_NUMBERS = 200
# What is left of a column's name without these words says whose name or address it holds: `billing`, `sender`.
NAME_WORDS = "(?i)first|given|fore|last|family|sur|full|name|e.?mail|address|[^a-z0-9]"


class Fake(MadeUp):
    """A text column that holds names, contact details, free text or JSON."""

    kind: Literal["fake"] = "fake"
    provider: Provider  # what the column holds, and so which of `MAKERS` makes its values
    layout: str = ""  # how a phone or card number is written, with `x` for each digit
    lengths: list[int]  # the deciles of the lengths of the source's texts
    templates: dict[str, float] = {}  # JSON texts with placeholders, each with its share  # noqa: RUF012
    locale: str = DEFAULT_LOCALE
    is_unique: bool = False  # no value repeats in the source

    @staticmethod
    def fit(column: ColumnRelease, detected: DetectedKind, locale: str | None) -> "Fake":
        assert detected.provider is not None
        is_subject = column.field.name in column.policy.subject_columns
        identifies_someone = detected.provider not in ("first_name", "last_name", "text", "json")
        return Fake(
            provider=detected.provider,
            reason=detected.reason,
            layout=column.digits_layout() if detected.provider in ("phone", "card") else "",
            lengths=column.length_deciles(),
            templates=column.templates() if detected.provider == "json" else {},
            locale=locale or DEFAULT_LOCALE,
            repeats=(identifies_someone or is_subject) and column.distinct < REPEATING_RATIO * column.present,
            is_unique=not column.has_repeats,
            **MadeUp.common_fields(column),
        )

    def make(self, entities: Ints, span: RowSpan) -> pa.Array:
        return MAKERS[self.provider](_Draw(self, entities, span)).cast(pa.large_string())

    def describe(self) -> str:
        return f"fake {self.provider.replace('_', ' ')}{self.describe_repeats()}"


class _Draw:
    """The random choices for one column. Each depends on the entity alone, so an entity's rows agree in every chunk."""

    def __init__(self, column: Fake, entities: Ints, span: RowSpan) -> None:
        self.column = column
        self.entities = entities
        self.span = span
        self.count = column.count(span.total)  # the number of entities in the whole batch
        self.seed = derive(span.seed, "fake", column.name)

    def random_below(self, limit: int, *topic: str) -> Ints:
        """Return a number below `limit` for each entity. Choices with different topics are independent."""
        return (mix(self.entities, derive(self.span.seed, *topic)) % np.uint64(limit)).astype(np.int64)

    def person(self, in_ascii: bool = False) -> tuple[pa.Array, pa.Array, int]:
        """Return each entity's first and last name, and the number of entities after which the pairs repeat.

        The choice is seeded by the column's name without `NAME_WORDS`. So `billing_name` and `billing_email` belong to
        one person, and `sender_name` to another.
        """
        firsts, lasts = (_vocabulary(method, self.column.locale) for method in ("first_name", "last_name"))
        capacity = len(firsts) * len(lasts)
        person = re.sub(NAME_WORDS, "", self.column.name).lower()
        first, last = np.divmod(permute(self.entities % capacity, capacity, derive(self.span.seed, person)), len(lasts))
        if in_ascii:
            firsts, lasts = (_ascii_vocabulary(method, self.column.locale) for method in ("first_name", "last_name"))
        return firsts.take(first), lasts.take(last), capacity

    def serial(self) -> Ints:
        """Return a short number for each entity, which no other entity has."""
        key_range = SERIAL.key_range(self.count)
        assert key_range is not None
        return self.numbers_in(key_range)

    def keep_unique(self, texts: pa.Array, capacity: int, separator: str = " ") -> pa.Array:
        """In a unique column, append 2, 3 and so on to the repeats of texts that recur every `capacity` entities."""
        if not self.column.is_unique or self.count <= capacity:
            return texts
        numbered = _join(texts, 1 + self.entities // capacity, separator=separator)
        return pc.if_else(self.entities < capacity, texts, numbered)

    def one_of(self, choices: pa.Array) -> pa.Array:
        """Return one of `choices` for each entity."""
        return self.keep_unique(choices.take(self.distinct_below(len(choices))), len(choices))

    def distinct_below(self, capacity: int) -> Ints:
        """Return a number below `capacity` for each entity. Numbers repeat only once all of them are used."""
        if self.count > capacity:
            return permute(self.entities % capacity, capacity, self.seed)
        return self.numbers_in(KeyRange(0, capacity)).astype(np.int64)

    def numbers_in(self, key_range: KeyRange) -> Ints:
        """Return a distinct number in this range for each entity. If there is room, other days get other numbers."""
        return key_range.numbers_for(self.entities, key_range.distinct_days(self.count), self.span.day, self.seed)


@cache
def _vocabulary(method: str, locale: str) -> pa.Array:
    """Return distinct values from one of Faker's methods. The seed is fixed, so every process gets the same list."""
    from faker import Faker  # imported here because most tables never need it

    faker = Faker(locale, use_weighting=False)
    faker.seed_instance(0)
    return pa.array([" ".join(getattr(faker, method)().split()) for _ in range(VOCABULARY_SIZE)]).unique()


@cache
def _ascii_vocabulary(method: str, locale: str) -> pa.Array:
    """Return `_vocabulary` in lower-case ASCII letters. A word in another script is replaced by an English one."""
    english = _vocabulary(method, DEFAULT_LOCALE).to_pylist()
    plain = (
        re.sub("[^a-z]", "", unicodedata.normalize("NFKD", name.casefold()))
        for name in _vocabulary(method, locale).to_pylist()
    )
    return pa.array([name or english[index % len(english)].lower() for index, name in enumerate(plain)])


def _join(*parts: pa.Array | Ints | str, separator: str = "") -> pa.Array:
    """Concatenate texts, numbers and constant strings, row by row."""
    texts = (part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts)
    return pc.binary_join_element_wise(*texts, separator)


def _digits(numbers: Ints, width: int) -> Ints:
    """Return the last `width` decimal digits of each number, as [rows, width]."""
    return numbers[:, None] // 10 ** np.arange(width - 1, -1, -1) % 10


def _format_digits(digits: Ints, layout: str) -> pa.Array:
    """Return a text for each row of `digits`, in which they replace the `x` characters of `layout`."""
    letters = np.tile(np.frombuffer(layout.encode(), np.uint8), (len(digits), 1))
    letters[:, letters[0] == ord("x")] = digits + ord("0")
    return as_binary(letters).cast(pa.binary()).cast(pa.string())


def _name(draw: _Draw) -> pa.Array:
    first, last, capacity = draw.person()
    separator = FAMILY_NAME_FIRST.get(draw.column.locale[:2])
    names = _join(first, last, separator=" ") if separator is None else _join(last, first, separator=separator)
    return draw.keep_unique(names, capacity)


def _username(draw: _Draw) -> pa.Array:
    first, last, _ = draw.person(in_ascii=True)
    return _join(first, ".", last, draw.serial())


def _email(draw: _Draw) -> pa.Array:
    domains = pa.array(DOMAINS).take(draw.random_below(len(DOMAINS), "domain", draw.column.name))
    return _join(_username(draw), "@", domains)


@cache
def _streets(locale: str) -> tuple[pa.Array, pa.Array]:
    """Return the text before the house number and the text after it, for some distinct streets."""
    splits = [re.split(r"\d+", address) for address in _vocabulary("street_address", locale).to_pylist()]
    # Prefer addresses without a second number, such as a flat's, if the locale has enough of them.
    with_one_number = [each for each in splits if len(each) == 2]
    halves = with_one_number if len(with_one_number) > VOCABULARY_SIZE / 10 else splits
    streets = dict.fromkeys((each[0], each[1].rstrip(" -/")) if each[1:] else (f"{each[0]} ", "") for each in halves)
    before, after = zip(*streets, strict=True)
    return pa.array(before), pa.array(after)


def _address(draw: _Draw) -> pa.Array:
    before, after = _streets(draw.column.locale)
    capacity = len(before) * HOUSE_NUMBERS
    street, house = np.divmod(draw.distinct_below(capacity), HOUSE_NUMBERS)
    return draw.keep_unique(_join(before.take(street), 1 + house, after.take(street)), capacity, "/")


def _phone(draw: _Draw) -> pa.Array:
    """Make phone numbers from 555-0100 to 555-0199, which North America reserves for fiction in every area."""
    layout = draw.column.layout
    widths = (10, 11) if draw.column.is_unique else (7, 10, 11)  # seven digits leave only 100 numbers
    if layout.count("x") not in widths or ("+" in layout and layout.count("x") != 11):
        layout = "+xxxxxxxxxxx"
    area, line = np.divmod(draw.distinct_below(100 * len(AREA_CODES)), 100)
    numbers = _format_digits(_digits(10**10 + AREA_CODES[area] * 10**7 + 5550100 + line, layout.count("x")), layout)
    return draw.keep_unique(numbers, 100 * len(AREA_CODES), " x")


def _card(draw: _Draw) -> pa.Array:
    """Make card numbers that begin like the test card's, and end in a valid Luhn check digit."""
    layout = draw.column.layout if re.match(CARD, draw.column.layout.replace("x", "0")) else "x" * 16
    width = layout.count("x") - len(CARD_PREFIX) - 1
    body = np.hstack([np.tile(CARD_PREFIX, (len(draw.entities), 1)), _digits(draw.distinct_below(10**width), width)])
    doubled = 2 * body[:, ::-2]
    luhn_sum = (doubled - 9 * (doubled > 9)).sum(1) + body[:, -2::-2].sum(1)
    return _format_digits(np.c_[body, -luhn_sum % 10], layout)


def _ip(draw: _Draw) -> pa.Array:
    """Make IP addresses in 198.18.0.0/15, which is reserved for benchmarks.

    A unique column that needs more addresses takes them from 240.0.0.0/4, which is also reserved.
    """
    start, size = 198 << 24 | 18 << 16, 2**17
    if draw.column.is_unique and draw.count > size:
        start, size = 240 << 24, 2**28
    numbers = start + draw.distinct_below(size)
    return _join(*(numbers >> shift & 255 for shift in (24, 16, 8, 0)), separator=".")


@cache
def _sentences(lengths: tuple[int, ...], locale: str) -> pa.Array:
    """Return distinct texts of random words, whose lengths follow the deciles in `lengths`."""
    rng = np.random.default_rng(0)
    words = " ".join(rng.choice(_vocabulary("word", locale).to_pylist(), VOCABULARY_SIZE))
    starts = rng.choice([match.end() for match in re.finditer(" ", words)], VOCABULARY_SIZE)
    sizes = np.interp(rng.random(VOCABULARY_SIZE), np.linspace(0, 1, len(lengths)), lengths).astype(int)
    text = words * (2 + max(lengths) // len(words))
    sentences = (text[start : start + size].strip().capitalize() for start, size in zip(starts, sizes, strict=True))
    return pa.array(sentences).unique()


def _json(draw: _Draw) -> pa.Array:
    """Make JSON texts by filling in one of the column's templates for each entity.

    The entity's serial number keeps its e-mail addresses, and in a unique column all its values, distinct from those of
    other entities.
    """
    templates = draw.column.templates
    serial = draw.serial()
    ends = np.cumsum(list(templates.values()))
    chosen = np.searchsorted(ends, uniform(draw.entities, draw.seed) * ends[-1])

    def part(index: int, text: str) -> pa.Array | Ints | str:
        if index % 2 == 0:  # `re.split` returns literal text and the names of placeholders in turn
            return text
        if text == "number":
            return serial if draw.column.is_unique else draw.random_below(100, "number", str(index))
        words = _ascii_vocabulary("last_name" if text == "email" else "word", draw.column.locale)
        word = words.take(draw.random_below(len(words), draw.column.name, str(index)))
        if text == "email":
            return _join(word, serial, "@", DOMAINS[0])
        return _join(word, serial) if draw.column.is_unique else word

    nothing = pa.repeat("", len(serial))  # gives one value per row even for a template without placeholders
    filled = (_join(nothing, *starmap(part, enumerate(re.split("<(email|word|number)>", each)))) for each in templates)
    return pc.choose(chosen, *filled)


MAKERS: dict[Provider, Callable[[_Draw], pa.Array]] = {
    "email": _email,
    "username": _username,
    "phone": _phone,
    "card": _card,
    "ip": _ip,
    "first_name": lambda draw: draw.person()[0],
    "last_name": lambda draw: draw.person()[1],
    "name": _name,
    "address": _address,
    "company": lambda draw: draw.one_of(_vocabulary("company", draw.column.locale)),
    "text": lambda draw: draw.one_of(_sentences(tuple(draw.column.lengths), draw.column.locale)),
    "json": _json,
}
