"""Personal data and free text, made up from Faker's words. Addresses and numbers lie in ranges that nobody has."""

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

POOL = 4096
DEFAULT_LOCALE = "en_US"
FAMILY_NAME_FIRST = {"hu": " ", "ja": " ", "ko": "", "vi": " ", "zh": ""}  # by language, with what stands between
REPEATING = 0.9  # with fewer different values a row, rows repeat a person and not just a common name
SERIAL = Shape(low=100, free=100, high=1000, limit=2**62)
DOMAINS = ["example.com", "example.net", "example.org"]  # RFC 2606
AREA_CODES = np.array([code for code in range(200, 990) if code % 100 != 11 and code // 10 % 10 != 9])
CARD_PREFIX = [4, 1, 1, 1, 1, 1]  # that of the usual test card
HOUSE_NUMBERS = 200
NAME_WORDS = "(?i)first|given|fore|last|family|sur|full|name|e.?mail|address|[^a-z0-9]"


class Fake(MadeUp):
    kind: Literal["fake"] = "fake"
    provider: Provider
    layout: str = ""  # of a phone or card number, with `x` for each digit
    lengths: list[int]  # the deciles of the source's
    templates: dict[str, float] = {}  # of JSON, with their shares  # noqa: RUF012
    locale: str = DEFAULT_LOCALE
    is_unique: bool = False  # no value repeats in the source

    @staticmethod
    def fit(column: ColumnRelease, reading: DetectedKind, locale: str | None) -> "Fake":
        assert reading.provider is not None
        is_subject = column.field.name in column.policy.subject_columns
        names_one = reading.provider not in ("first_name", "last_name", "text", "json")
        return Fake(
            provider=reading.provider,
            reason=reading.reason,
            layout=column.digits_layout() if reading.provider in ("phone", "card") else "",
            lengths=column.length_deciles(),
            templates=column.templates() if reading.provider == "json" else {},
            locale=locale or DEFAULT_LOCALE,
            repeats=(names_one or is_subject) and column.distinct < REPEATING * column.present,
            is_unique=not column.has_repeats,
            **MadeUp.basics(column),
        )

    def make(self, entities: Ints, span: RowSpan) -> pa.Array:
        return MAKERS[self.provider](_Draw(self, entities, span)).cast(pa.large_string())

    def describe(self) -> str:
        return f"fake {self.provider.replace('_', ' ')}{self.describe_repeats()}"


class _Draw:
    """Choices that depend on the entity alone, so that its rows agree in every chunk."""

    def __init__(self, column: Fake, entities: Ints, span: RowSpan) -> None:
        self.column, self.entities, self.span = column, entities, span
        self.count, self.seed = column.count(span.total), derive(span.seed, "fake", column.name)

    def below(self, limit: int, *topic: str) -> Ints:
        return (mix(self.entities, derive(self.span.seed, *topic)) % np.uint64(limit)).astype(np.int64)

    def person(self, in_ascii: bool = False) -> tuple[pa.Array, pa.Array, int]:
        """First and last names, and after how many entities a pair of them comes again.

        `billing_name` and `billing_email` are one person's, and `sender_name` is another's.
        """
        firsts, lasts = (_pool(method, self.column.locale) for method in ("first_name", "last_name"))
        room, person = len(firsts) * len(lasts), re.sub(NAME_WORDS, "", self.column.name).lower()
        first, last = np.divmod(permute(self.entities % room, room, derive(self.span.seed, person)), len(lasts))
        if in_ascii:
            firsts, lasts = (_ascii_pool(method, self.column.locale) for method in ("first_name", "last_name"))
        return firsts.take(first), lasts.take(last), room

    def serial(self) -> Ints:
        """Short numbers that no two entities share."""
        room = SERIAL.room(self.count)
        assert room is not None
        return self.placed_in(room)

    def kept_unique(self, texts: pa.Array, room: int, between: str = " ") -> pa.Array:
        """For texts that come again after `room` entities. In a unique column, the later rounds are numbered."""
        if not self.column.is_unique or self.count <= room:
            return texts
        return pc.if_else(self.entities < room, texts, _joined(texts, 1 + self.entities // room, between=between))

    def one_of(self, pool: pa.Array) -> pa.Array:
        return self.kept_unique(pool.take(self.spread(len(pool))), len(pool))

    def spread(self, room: int) -> Ints:
        """Numbers below `room`, which repeat only once all are used."""
        if self.count > room:
            return permute(self.entities % room, room, self.seed)
        return self.placed_in(KeyRange(0, room)).astype(np.int64)

    def placed_in(self, room: KeyRange) -> Ints:
        return room.place(self.entities, room.days(self.count), self.span.day, self.seed)


@cache
def _pool(method: str, locale: str) -> pa.Array:
    """The different values of one of Faker's methods."""
    from faker import Faker  # most tables never need it

    faker = Faker(locale, use_weighting=False)
    faker.seed_instance(0)
    return pa.array([" ".join(getattr(faker, method)().split()) for _ in range(POOL)]).unique()


@cache
def _ascii_pool(method: str, locale: str) -> pa.Array:
    """The same words in plain lower-case letters. One in another script gives way to an English one."""
    english = _pool(method, DEFAULT_LOCALE).to_pylist()
    plain = (
        re.sub("[^a-z]", "", unicodedata.normalize("NFKD", name.casefold()))
        for name in _pool(method, locale).to_pylist()
    )
    return pa.array([name or english[place % len(english)].lower() for place, name in enumerate(plain)])


def _joined(*parts: pa.Array | Ints | str, between: str = "") -> pa.Array:
    texts = (part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts)
    return pc.binary_join_element_wise(*texts, between)


def _digits(numbers: Ints, width: int) -> Ints:
    return numbers[:, None] // 10 ** np.arange(width - 1, -1, -1) % 10


def _laid_out(digits: Ints, layout: str) -> pa.Array:
    letters = np.tile(np.frombuffer(layout.encode(), np.uint8), (len(digits), 1))
    letters[:, letters[0] == ord("x")] = digits + ord("0")
    return as_binary(letters).cast(pa.binary()).cast(pa.string())


def _name(draw: _Draw) -> pa.Array:
    (first, last, room), between = draw.person(), FAMILY_NAME_FIRST.get(draw.column.locale[:2])
    names = _joined(first, last, between=" ") if between is None else _joined(last, first, between=between)
    return draw.kept_unique(names, room)


def _username(draw: _Draw) -> pa.Array:
    first, last, _ = draw.person(in_ascii=True)
    return _joined(first, ".", last, draw.serial())


def _email(draw: _Draw) -> pa.Array:
    return _joined(_username(draw), "@", pa.array(DOMAINS).take(draw.below(len(DOMAINS), "domain", draw.column.name)))


@cache
def _streets(locale: str) -> tuple[pa.Array, pa.Array]:
    """What stands before the house number, and what after it, in each of some different addresses."""
    pieces = [re.split(r"\d+", address) for address in _pool("street_address", locale).to_pylist()]
    plain = [each for each in pieces if len(each) == 2]  # without a flat's number, where the locale has such addresses
    halves = plain if len(plain) > POOL / 10 else pieces
    streets = dict.fromkeys((each[0], each[1].rstrip(" -/")) if each[1:] else (f"{each[0]} ", "") for each in halves)
    before, after = zip(*streets, strict=True)
    return pa.array(before), pa.array(after)


def _address(draw: _Draw) -> pa.Array:
    before, after = _streets(draw.column.locale)
    street, house = np.divmod(draw.spread(len(before) * HOUSE_NUMBERS), HOUSE_NUMBERS)
    return draw.kept_unique(
        _joined(before.take(street), 1 + house, after.take(street)), len(before) * HOUSE_NUMBERS, "/"
    )


def _phone(draw: _Draw) -> pa.Array:
    """North America keeps 555-0100 to 555-0199 of every area for fiction."""
    layout = draw.column.layout
    widths = (10, 11) if draw.column.is_unique else (7, 10, 11)  # seven digits leave only 100 numbers
    if layout.count("x") not in widths or ("+" in layout and layout.count("x") != 11):
        layout = "+xxxxxxxxxxx"
    area, line = np.divmod(draw.spread(100 * len(AREA_CODES)), 100)
    numbers = _laid_out(_digits(10**10 + AREA_CODES[area] * 10**7 + 5550100 + line, layout.count("x")), layout)
    return draw.kept_unique(numbers, 100 * len(AREA_CODES), " x")


def _card(draw: _Draw) -> pa.Array:
    layout = draw.column.layout if re.match(CARD, draw.column.layout.replace("x", "0")) else "x" * 16
    width = layout.count("x") - len(CARD_PREFIX) - 1
    body = np.hstack([np.tile(CARD_PREFIX, (len(draw.entities), 1)), _digits(draw.spread(10**width), width)])
    doubled = 2 * body[:, ::-2]  # Luhn's check, for a whole column at once
    return _laid_out(np.c_[body, -((doubled - 9 * (doubled > 9)).sum(1) + body[:, -2::-2].sum(1)) % 10], layout)


def _ip(draw: _Draw) -> pa.Array:
    """198.18.0.0/15 is kept for benchmarks. A unique column that needs more takes the reserved 240.0.0.0/4."""
    start, size = (240 << 24, 2**28) if draw.column.is_unique and draw.count > 2**17 else (198 << 24 | 18 << 16, 2**17)
    numbers = start + draw.spread(size)
    return _joined(*(numbers >> shift & 255 for shift in (24, 16, 8, 0)), between=".")


@cache
def _sentences(lengths: tuple[int, ...], locale: str) -> pa.Array:
    rng = np.random.default_rng(0)
    words = " ".join(rng.choice(_pool("word", locale).to_pylist(), POOL))
    starts = rng.choice([match.end() for match in re.finditer(" ", words)], POOL)
    sizes = np.interp(rng.random(POOL), np.linspace(0, 1, len(lengths)), lengths).astype(int)
    text = words * (2 + max(lengths) // len(words))
    sentences = (text[start : start + size].strip().capitalize() for start, size in zip(starts, sizes, strict=True))
    return pa.array(sentences).unique()


def _json(draw: _Draw) -> pa.Array:
    """Each entity takes one of the templates. Its serial number keeps the values in it apart from all others'."""
    templates, serial = draw.column.templates, draw.serial()
    ends = np.cumsum(list(templates.values()))
    chosen = np.searchsorted(ends, uniform(draw.entities, draw.seed) * ends[-1])

    def part(place: int, text: str) -> pa.Array | Ints | str:
        if place % 2 == 0:
            return text
        if text == "number":
            return serial if draw.column.is_unique else draw.below(100, "number", str(place))
        words = _ascii_pool("last_name" if text == "email" else "word", draw.column.locale)
        word = words.take(draw.below(len(words), draw.column.name, str(place)))
        if text == "email":
            return _joined(word, serial, "@", DOMAINS[0])
        return _joined(word, serial) if draw.column.is_unique else word

    nothing = pa.repeat("", len(serial))
    filled = (
        _joined(nothing, *starmap(part, enumerate(re.split("<(email|word|number)>", each)))) for each in templates
    )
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
    "company": lambda draw: draw.one_of(_pool("company", draw.column.locale)),
    "text": lambda draw: draw.one_of(_sentences(tuple(draw.column.lengths), draw.column.locale)),
    "json": _json,
}
