"""Reads the names of tables and columns for what they say about keys. Case and separators do not matter."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

ID_WORDS = {"id", "key", "sk", "pk", "fk", "ref", "uuid", "guid"}
GENERIC_KEYS = ID_WORDS | {"code", "cd", "no", "nr", "nbr", "num", "number"}
GENERIC_LABELS = {"name", "title", "label", "description", "type", "value", "index", "slug"}
LAYER_WORDS = {"dim", "fact", "fct", "stg", "raw", "src", "tbl", "ref", "lkp", "lookup", "table", "dataset", "master"}
IRREGULAR_PLURALS = {"people": "person", "children": "child"}
CALENDARS = {"calendar", "date", "day", "week", "month", "year", "time", "timeofday", "period"}
MIN_ABBREVIATION = 3

# These patterns match a name's words, with one space between them.
KEY_ENDING = rf"( ?({'|'.join(sorted(GENERIC_KEYS))}))?$"
KEY_LIKE = rf"\b({'|'.join(sorted(GENERIC_KEYS))})( \d+)?$|(key|code|\w{{4}}id|\w{{3}}num|number)$"
SEQUENCE = (
    rf"(\bline|\b(seq|sequence|position|pos|version|revision|step)){KEY_ENDING}|line ?(n|index)$|\bitem (no|number)$"
)
PERIOD = r"\b(year|season|quarter|month|week|day|date|period|round)\b"
STAFF = r"\b(employee|emp|staff|agent|rep|representative|sales ?(person|people|man)|clerk|doctor|teacher|instructor)s?$"
USERS = r"\b(users?|members?|persons?|people)$"
ROLE = r"^(?!(is|has|num|n) )(\w+ )?({})" + KEY_ENDING
SUPERIORS = "manager|mgr|boss|supervisor|superior|mentor|reports ?to"
SAME_TABLE_ROLES = ROLE.format("parent|predecessor|successor|reply ?to|referrer|referred ?by|invited ?by")
SUPERIOR_ROLES = ROLE.format(SUPERIORS)
STAFF_ROLES = ROLE.format(rf"{SUPERIORS}|rep|representative|agent|clerk|cashier|sales ?(person|man)|assignee|\w+ed by")
USER_ROLES = ROLE.format(
    r"owner|author|creator|sender|recipient|receiver|buyer|seller|follow(er|ee|ed)|assignee|\w+ed by"
)


class Claim(IntEnum):
    """How much of a table's name the name of a key repeats."""

    NONE = 0
    PARTIAL = 1  # as order_id in standing_orders
    FULL = 2  # as order_id in orders


class Strength(IntEnum):
    """How surely a column's name says that it refers to a key."""

    NONE = 0
    HINT = 1  # as `store` or `dept_id`
    ROLE = 2  # as `manager_id`
    NAME = 3  # as `customer_id`


class Evidence(NamedTuple):
    strength: Strength
    letters: int = 0  # how many agree, so that media_type_id prefers media_types to types


@cache
def words(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words. Unlike `words_of`, this keeps digits and letters of every script."""
    return tuple(word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+", name))


def squash(name: str) -> str:
    """Return the form in which `InvoiceLine`, `invoice_line` and `INVOICELINE` are equal."""
    return "".join(words(name))


class TableNames:
    """The names of one table and of its columns."""

    def __init__(self, table: str, columns: list[str]) -> None:
        self.words = tuple(word for word in words(table) if word not in LAYER_WORDS) or words(table)
        self.entities = _singulars("".join(self.words))  # what one row is called
        self.partial_entities = {each for tail in _tails(self.words[1:]) for each in _singulars(tail)}
        self._columns = _without_prefix(columns)
        self._squashed = {column: "".join(own) for column, own in self._columns.items()}
        self._runs = {column: _runs(own) for column, own in self._columns.items()}

    def squashed(self, column: str) -> str:
        return self._squashed[column]

    def matches(self, pattern: str, column: str) -> bool:
        return bool(re.search(pattern, " ".join(self._columns[column])))

    @property
    def is_staff(self) -> bool:
        """Whether the table lists those who serve the people that a warehouse is about."""
        return bool(re.search(STAFF, " ".join(self.words)))

    @property
    def is_calendar(self) -> bool:
        """Whether the table lists dates or times of day, as a star schema's date dimension does."""
        return not self.entities.isdisjoint(CALENDARS)

    def claim(self, column: str) -> Claim:
        """Return how clearly a column is named as this table's own key."""
        stems = {self.squashed(column).removesuffix(word) for word in GENERIC_KEYS if self.matches(f"{word}$", column)}
        if self.squashed(column) in ID_WORDS or stems & self.entities:
            return Claim.FULL
        is_short = any(_abbreviates(stem, entity) for stem in stems for entity in self.entities)
        return Claim.PARTIAL if "" in stems or stems & self.partial_entities or is_short else Claim.NONE

    def mentions(self, other: "TableNames") -> bool:
        """Return whether this table's name contains the other's, as a link table's does."""
        return not other.entities.isdisjoint(_runs(self.words) | {"".join(self.words)})

    def names_table(self, column: str, other: "TableNames") -> bool:
        """Return whether a column's name contains the other table's."""
        return not other.entities.isdisjoint(self._runs[column])

    def ends_like(self, column: str, other: "TableNames", key: str) -> bool:
        """Return whether a column is named as the other table's is, perhaps with a role or that table in front."""
        own, theirs = self._columns[column], other.squashed(key)
        if theirs in GENERIC_KEYS:
            return any(entity + theirs in _tails(own) for entity in other.entities | other.partial_entities)
        return theirs in _tails(own)

    def evidence(self, column: str, parent: "TableNames", key: str, is_own_key: bool) -> Evidence:
        """Say how surely a column's name refers to a unique column of `parent`, which may be the parent's own key."""
        own, theirs, runs = self.squashed(column), parent.squashed(key), self._runs[column]
        entities = parent.entities | (
            parent.partial_entities if parent is not self or own.startswith("parent") else set()
        )
        # If the parent has a column of the same name, such as a room_number beside its id, only that one is meant.
        taken = set(parent._squashed.values()) - {theirs}

        def found(names: Iterable[str]) -> list[int]:
            return [len(name) for name in names if name in runs and name not in taken]

        is_specific = theirs not in GENERIC_KEYS | GENERIC_LABELS
        named = found(entity + theirs for entity in entities)
        if is_specific and parent.matches(KEY_LIKE, key) and (is_own_key or own == theirs):
            named += found([theirs])
        if is_own_key:
            named += found(entity + word for entity in entities for word in ID_WORDS)
        if named:
            return Evidence(Strength.NAME, max(named))
        if (is_specific and own == theirs) or (own in parent.entities and own not in taken):
            return Evidence(Strength.HINT, len(own))
        if not is_own_key:
            return Evidence(Strength.NONE)
        if self._plays_role(column, parent):
            return Evidence(Strength.ROLE)
        hinted = found(entity + word for entity in entities for word in GENERIC_KEYS)
        hinted += found(_tails(self._columns[column]) & parent.entities)
        if hinted or (own not in taken and self._is_shortened(column, parent)):
            return Evidence(Strength.HINT, max(hinted, default=0))
        return Evidence(Strength.NONE)

    def _plays_role(self, column: str, parent: "TableNames") -> bool:
        is_users = bool(re.search(USERS, " ".join(parent.words)))
        if parent is self and self.matches(SAME_TABLE_ROLES, column):
            return True
        if parent.is_staff:
            return self.matches(STAFF_ROLES, column)
        return is_users and (self.matches(USER_ROLES, column) or self.matches(SUPERIOR_ROLES, column))

    def _is_shortened(self, column: str, parent: "TableNames") -> bool:
        """Whether the name abbreviates the parent's, as `dept_no`, or runs into it, as `shiptoaddressid`."""
        own, split = self.squashed(column), self._columns[column]
        if (
            parent.words and len(split) > 1 and split[-1] in ID_WORDS
        ):  # it may have a role in front, as bill_addr_sk has
            short, last = split[-2], parent.words[-1]
            initials = "".join(word[0] for word in parent.words[:-1])
            starts = short, short.removeprefix(initials)  # addr and caddr both stand for customer_address
            if any(len(start) >= MIN_ABBREVIATION and last.startswith(start) for start in starts):
                return True
        stems = [own.removesuffix(word) for word in GENERIC_KEYS if own.endswith(word)]
        return any(_abbreviates(stem, entity) or stem.endswith(entity) for stem in stems for entity in parent.entities)


def _without_prefix(columns: list[str]) -> dict[str, tuple[str, ...]]:
    """Split each name into words, less a short prefix that all of them have, as TPC-H's `o_` and `ps_`."""
    split = {column: words(column) for column in columns}
    prefixes = {own[0] if len(own) > 1 else "" for own in split.values()}
    has_prefix = len(split) > 1 and len(prefixes) == 1 and 0 < len(min(prefixes)) <= 3
    if has_prefix and prefixes.isdisjoint(ID_WORDS) and all(own[1] not in GENERIC_KEYS for own in split.values()):
        split = {column: own[1:] for column, own in split.items()}
    # id_customer says the same as customer_id.
    return {column: (*own[1:], own[0]) if own and own[0] in ("id", "fk") else own for column, own in split.items()}


def _singulars(name: str) -> set[str]:
    """Return the name with whatever its singular might be. A wrong guess matches no column, so it does no harm."""
    irregular = {name.replace(plural, singular) for plural, singular in IRREGULAR_PLURALS.items()}
    return {name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name), *irregular} - {""}


def _tails(own: tuple[str, ...]) -> set[str]:
    return {"".join(own[first:]) for first in range(len(own))}


def _runs(own: tuple[str, ...]) -> set[str]:
    """Return every run of consecutive words, squashed."""
    return {run for last in range(len(own)) for run in _tails(own[: last + 1])}


def _abbreviates(short: str, full: str) -> bool:
    """Whether `short` has the first letter of `full`, and then some of the others in their order."""
    letters = iter(full)
    return len(short) >= MIN_ABBREVIATION and short[0] == full[0] and all(letter in letters for letter in short)
