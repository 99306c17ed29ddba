"""Keeps generated rows from repeating a key: by construction where that is possible, and else by drawing again."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns import Key, Numeric
from synthouse.synth.columns.base import Column
from synthouse.synth.relational.keys import has_key, key_hashes
from synthouse.synth.relational.link import Link, main_link
from synthouse.synth.relational.spreading import is_first
from synthouse.synth.rules.base import Columns, DraftRows, Encoders, Rule

ROUNDS_IN_RANGE = 3  # how often a row is drawn before `KeyOverflow` moves it


class UniqueKeys:
    """Remembers the hashes of the keys that a chunk's rows have taken. It implements `rules.enforce.Claims`."""

    def __init__(self, keys: list[list[str]]) -> None:
        self._keys = keys
        self._taken: list[Ints] = [np.zeros(0, np.uint64) for _ in keys]  # each in ascending order

    def are_free(self, columns: Columns) -> Flags:
        """Return which rows have no key that is taken."""
        return np.logical_and.reduce(
            [
                np.searchsorted(taken, hashes) == np.searchsorted(taken, hashes, "right")
                for key, taken in zip(self._keys, self._taken, strict=True)
                for hashes in [key_hashes(columns, key)]
            ]
        )

    def claim(self, columns: Columns, rows: Ints) -> Ints:
        """Take the keys of these rows, and return the rows that repeat no key of an earlier one among them."""
        hashed = [(key_hashes(columns, key), has_key(columns, key)) for key in self._keys]
        for hashes, present in hashed:
            rows = rows[is_first(hashes[rows]) | ~present[rows]]
        for index, (hashes, present) in enumerate(hashed):
            # A stable sort merges the two ascending runs in linear time.
            self._taken[index] = np.sort(np.r_[self._taken[index], np.sort(hashes[rows[present[rows]]])], kind="stable")
        return rows


def is_unique_by_construction(key: list[str], encoders: Encoders, links: Sequence[Link]) -> bool:
    """Return whether generated rows cannot repeat this key, so that they need not be compared with each other.

    That is so if it has a column of fresh identifiers, or is the key of a main parent with one child or a line number,
    or has a deferred foreign key that gives each parent one child.
    """
    from_parents = {name for link in links for name in link.from_parents + link.overwritten}
    if any(is_fresh(encoders[name]) for name in key if name not in from_parents):
        return True
    for link in (link for link in links if set(link.reference.columns) <= set(key)):
        role, is_unique = link.reference.role, link.reference.is_unique
        if (role == "main" and (is_unique or link.line in key)) or (role == "deferred" and is_unique):
            return True
    return False


def is_fresh(encoder: Column) -> bool:
    """Return whether every generated row gets a value of its own in this column."""
    return isinstance(encoder, Key) and not encoder.repeats and encoder.entities is None


def columns_to_make_fresh(keys: list[list[str]], encoders: Encoders, links: Sequence[Link]) -> list[str]:
    """Return an identifier for each key that drawing a row again would not change, and that could repeat otherwise."""
    fixed = {name for link in links if link.reference.role == "main" for name in link.reference.columns}
    from_parents = {name for link in links for name in link.from_parents}
    found = []
    for key in (key for key in keys if not is_unique_by_construction(key, encoders, links)):
        identifiers = [name for name in key if isinstance(encoders[name], Key) and name not in from_parents]
        found += identifiers[-1:] if set(key) <= {*fixed, *identifiers} else []
    return found


class KeyOverflow(Rule):
    """Moves a whole number or a date ever farther from its drawn value, in rows that keep repeating a key.

    A key such as a calendar's date fills its range, so the last rows find no free value in it. It is never stored.
    """

    holds_once_applied = True

    column: str

    @property
    def name(self) -> str:
        return f"{self.column} is free"

    @property
    def reads(self) -> list[str]:
        return [self.column]

    def apply(self, draft: DraftRows) -> None:
        if draft.round_number >= ROUNDS_IN_RANGE:
            array, reach = draft.columns[self.column], 2 ** min(draft.round_number - ROUNDS_IN_RANGE + 1, 20)
            plain = values.to_plain(array)
            moved = pc.add(plain, pa.array(draft.rng.integers(-reach, reach + 1, len(plain))))
            is_valid = pc.greater(moved, 0) if array.type != pa.date32() else moved.is_valid()
            is_valid = pc.and_(is_valid, pc.less_equal(moved, values.max_exact_integer(array.type) or 2**31 - 1))
            draft.columns[self.column] = values.from_plain(pc.if_else(is_valid, moved, plain), array.type)


def overflowing_columns(keys: list[list[str]], drawn: Mapping[str, Column], links: Sequence[Link]) -> list[str]:
    """Return the columns that get a `KeyOverflow`. Under a main parent, a row without a free key is left out."""
    found = [
        name
        for key in keys
        for name in key
        if isinstance(encoder := drawn.get(name), Numeric) and not encoder.is_discrete
        if encoder.field.type == pa.date32() or pa.types.is_signed_integer(encoder.field.type)
    ]
    return [] if main_link(links) else list(dict.fromkeys(found))
