"""Personal data and free text, made up from Faker's words. Addresses and numbers lie in ranges that nobody has."""

import re
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.columns.base import Span
from synthouse.synth.columns.made_up import MadeUp
from synthouse.synth.columns.recognise import CARD, Reading, luhn_digit
from synthouse.synth.columns.shapes import Room, Shape, commonest_layout
from synthouse.synth.nesting import as_binary
from synthouse.synth.seeds import derive, mix, permute
from synthouse.synth.settings import Provider
from synthouse.synth.summaries import ColumnSummary

POOL = 4096
REPEATING = 0.9  # with fewer different values a row, rows repeat a person and not just a common name
SERIAL = Shape(low=100, free=100, high=1000, limit=2**62)
DOMAINS = ["example.com", "example.net", "example.org"]  # RFC 2606
AREA_CODES = np.array([code for code in range(200, 990) if code % 100 != 11 and code // 10 % 10 != 9])
CARD_PREFIX = [4, 1, 1, 1, 1, 1]  # that of the usual test card
NAME_WORDS = "(?i)first|given|fore|last|family|sur|full|name|e.?mail|address|[^a-z0-9]"


class Fake(MadeUp):
    kind: Literal["fake"] = "fake"
    provider: Provider
    layout: str = ""  # of a phone or card number, with `x` for each digit
    lengths: list[int]  # the deciles of the source's

    @staticmethod
    def fit(field: pa.Field, summary: ColumnSummary, reading: Reading) -> "Fake":
        assert reading.provider is not None
        texts, layout = summary.examples.values, ""
        if reading.provider in ("phone", "card"):
            layout = commonest_layout(texts.filter(pc.match_substring_regex(texts, r"^[\d ().+-]+$")))[0]
        lengths = np.quantile(pc.utf8_length(texts) if len(texts) else [20], np.linspace(0.1, 0.9, 9))
        names_one = reading.provider not in ("first_name", "last_name", "text")
        repeats = names_one and summary.distinct < REPEATING * summary.present
        return Fake(
            provider=reading.provider,
            reason=reading.reason,
            layout=layout,
            lengths=lengths.astype(int).tolist(),
            repeats=repeats,
            **MadeUp.basics(field, summary),
        )

    def make(self, entities: Ints, span: Span) -> pa.Array:
        return MAKERS[self.provider](_Draw(self, entities, span)).cast(pa.large_string())

    def describe(self) -> str:
        return f"fake {self.provider.replace('_', ' ')}{self.describe_repeats()}"


class _Draw:
    """Choices that depend on the entity alone, so that its rows agree in every chunk."""

    def __init__(self, column: Fake, entities: Ints, span: Span) -> None:
        self.column, self.entities, self.span = column, entities, span
        self.count, self.seed = column.count(span.total), derive(span.seed, "fake", column.name)

    def below(self, limit: int, *topic: str) -> Ints:
        return (mix(self.entities, derive(self.span.seed, *topic)) % np.uint64(limit)).astype(np.int64)

    def word(self, method: str) -> pa.Array:
        """`billing_name` and `billing_email` are one person's, and `sender_name` is another's."""
        person = re.sub(NAME_WORDS, "", self.column.name) if method.endswith("st_name") else self.column.name
        return _pool(method).take(self.below(POOL, method, person.lower()))

    def spread(self, room: int) -> Ints:
        """Numbers below `room`, which repeat only once all are used."""
        if self.count > room:
            return permute(self.entities % room, room, self.seed)
        return self.placed_in(Room(0, room)).astype(np.int64)

    def placed_in(self, room: Room) -> Ints:
        return room.place(self.entities, room.days(self.count), self.span.day, self.seed)


@cache
def _pool(method: str) -> pa.Array:
    from faker import Faker  # most tables never need it

    faker = Faker("en_US")
    faker.seed_instance(0)
    return pa.array([getattr(faker, method)() for _ in range(POOL)])


def _joined(*parts: pa.Array | Ints | str, between: str = "") -> pa.Array:
    texts = (part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts)
    return pc.binary_join_element_wise(*texts, between)


def _digits(numbers: Ints, width: int) -> Ints:
    return numbers[:, None] // 10 ** np.arange(width - 1, -1, -1) % 10


def _laid_out(digits: Ints, layout: str) -> pa.Array:
    letters = np.tile(np.frombuffer(layout.encode(), np.uint8), (len(digits), 1))
    letters[:, letters[0] == ord("x")] = digits + ord("0")
    return as_binary(letters).cast(pa.binary()).cast(pa.string())


def _email(draw: _Draw) -> pa.Array:
    room = SERIAL.room(draw.count)
    assert room is not None
    serial = draw.placed_in(room)
    domain = pa.array(DOMAINS).take(draw.below(len(DOMAINS), "domain", draw.column.name))
    return pc.utf8_lower(_joined(draw.word("first_name"), ".", draw.word("last_name"), serial, "@", domain))


def _phone(draw: _Draw) -> pa.Array:
    """North America keeps 555-0100 to 555-0199 of every area for fiction."""
    layout = draw.column.layout
    if layout.count("x") not in (7, 10, 11) or ("+" in layout and layout.count("x") != 11):
        layout = "+xxxxxxxxxxx"
    area, line = np.divmod(draw.spread(100 * len(AREA_CODES)), 100)
    return _laid_out(_digits(10**10 + AREA_CODES[area] * 10**7 + 5550100 + line, layout.count("x")), layout)


def _card(draw: _Draw) -> pa.Array:
    layout = draw.column.layout if re.match(CARD, draw.column.layout.replace("x", "0")) else "x" * 16
    width = layout.count("x") - len(CARD_PREFIX) - 1
    body = np.hstack([np.tile(CARD_PREFIX, (len(draw.entities), 1)), _digits(draw.spread(10**width), width)])
    return _laid_out(np.c_[body, luhn_digit(body)], layout)


def _ip(draw: _Draw) -> pa.Array:
    """198.18.0.0/15 is kept for benchmarks."""
    numbers = draw.spread(2**17)
    return _joined("198", 18 + (numbers >> 16), numbers >> 8 & 255, numbers & 255, between=".")


@cache
def _sentences(lengths: tuple[int, ...]) -> pa.Array:
    rng, words = np.random.default_rng(0), " ".join(_pool("word").to_pylist())
    starts = rng.choice([match.end() for match in re.finditer(" ", words)], POOL)
    sizes = np.interp(rng.random(POOL), np.linspace(0, 1, len(lengths)), lengths).astype(int)
    text = words * (2 + max(lengths) // len(words))
    return pa.array(
        [text[start : start + size].strip().capitalize() for start, size in zip(starts, sizes, strict=True)]
    )


MAKERS: dict[Provider, Callable[[_Draw], pa.Array]] = {
    "email": _email,
    "phone": _phone,
    "card": _card,
    "ip": _ip,
    "first_name": lambda draw: draw.word("first_name"),
    "last_name": lambda draw: draw.word("last_name"),
    "name": lambda draw: _joined(draw.word("first_name"), draw.word("last_name"), between=" "),
    "address": lambda draw: _joined(1 + draw.spread(9999), draw.word("street_name"), between=" "),
    "company": lambda draw: draw.word("company"),
    "text": lambda draw: _sentences(tuple(draw.column.lengths)).take(draw.below(POOL, "text", draw.column.name)),
}
