"""Columns with a fixed set of values. Null is one more value."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns.base import PROTECTED, Codes, Column, RowSpan, shares_beside_nulls
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.settings import Encoding

WIDEST_ONE_HOT = 128
OWN_SLOT_SHARE = 0.001  # in a wider column, the commonest values keep a slot of their own if they have this share


class Choice(Column):
    """A piece has a slot of its own (one-hot), or an interval of a shared slot (uniform encoding).

    Pieces that the sample will hardly hold share the *pool*, a slot whose ranks are noise: the engine learns nothing
    about their few rows, and they come back by frequency.
    """

    @property
    def stand_in_shares(self) -> Floats:
        """The odds of each piece to replace a protected value."""
        return np.array(self.shares)

    def encode(self, array: pa.Array, rng: np.random.Generator) -> Codes:
        pieces, odds = self.find(array).copy(), self.stand_in_shares
        protected = pieces == PROTECTED
        pieces[protected] = rng.choice(len(odds), np.count_nonzero(protected), p=odds / odds.sum())
        fractions = rng.random(len(pieces))
        slots, ranks = self.place(pieces, fractions)
        return Codes(slots, np.where(slots == self.pool, fractions, ranks))

    def pieces(self, codes: Codes) -> Ints:
        return self.locate(codes)[0] if self.width < len(self.slots) else codes.slots


def assign_slots(shares: Floats, pooled: Flags, apart: Flags, encoding: Encoding) -> tuple[list[int], int | None]:
    """Each piece's slot, and the pool. Only `uniform` makes a piece that is `apart` share one."""
    if encoding == "auto" and np.count_nonzero(~pooled) > WIDEST_ONE_HOT:
        shared = (shares <= max(OWN_SLOT_SHARE, np.sort(shares)[-WIDEST_ONE_HOT])) & ~apart
    else:
        shared = np.full(len(shares), encoding == "uniform")
    groups = np.select([pooled, shared], [len(shares) + 1, len(shares)], np.arange(len(shares)))
    slots = np.unique(groups, return_inverse=True)[1]
    return slots.tolist(), int(slots.max()) if pooled.any() else None


class Categorical(Choice):
    kind: Literal["categorical", "constant"]
    categories: list[str | None]  # in their natural order

    @staticmethod
    def fit(column: ColumnRelease, encoding: Encoding = "onehot", pool_below: float = 0) -> "Categorical":
        field, (found, counts) = column.field, column.common
        categories = values.to_json(found) + [None] * bool(column.nulls)
        if not categories:
            raise InputError(
                f"No value of column {field.name!r} is held by {column.policy.threshold}, so none may be reproduced. "
                "Drop the column, declare it public: true, or change privacy."
            )
        shares = np.array(shares_beside_nulls(counts, column.nulls, column.rows))
        is_null = np.arange(len(shares)) == len(counts)
        slots, pool = assign_slots(shares, (shares * column.rows < pool_below) & ~is_null, is_null, encoding)
        return Categorical(
            kind="categorical" if len(categories) > 1 else "constant",
            field=field,
            categories=categories,
            shares=shares.tolist(),
            slots=slots,
            pool=pool,
        )

    def only_commonest(self) -> "Categorical":
        commonest = self.categories[np.argmax(self.shares)]
        return Categorical(kind="constant", field=self.field, categories=[commonest], shares=[1.0], slots=[0])

    @cached_property
    def plain(self) -> pa.Array:
        return values.from_json(self.categories, self.field.type)

    @cached_property
    def typed(self) -> pa.Array:
        return values.from_plain(self.plain, self.field.type)

    @property
    def has_nulls(self) -> bool:
        return self.categories[-1] is None

    def _without_null_value(self) -> dict[str, Any]:
        return {"categories": self.categories[:-1]}

    @property
    def numbers(self) -> Floats:
        return values.to_numbers(self.plain) if values.is_number(self.field.type) else super().numbers

    def find(self, array: pa.Array) -> Ints:
        return pc.index_in(values.to_plain(array), self.plain).fill_null(PROTECTED).to_numpy()

    @property
    def stand_in_shares(self) -> Floats:
        odds = super().stand_in_shares
        if self.can_lose_nulls:
            odds[-1] = 0  # a protected value becomes another value, not a null
        return odds

    def decode(self, codes: Codes, span: RowSpan) -> pa.Array:
        return self.typed.take(self.pieces(codes))

    def describe(self) -> str:
        if self.kind == "constant":
            return "constant"
        sizes = np.bincount(self.slots)
        pooled = 0 if self.pool is None else sizes[self.pool]
        uniform = sizes[: self.pool][self.ranked[: self.pool]].sum()
        counts = {"one-hot": len(self.slots) - uniform - pooled, "uniform": uniform, "pooled": pooled}
        return ", ".join(["categorical", *(f"{count:,} {how}" for how, count in counts.items() if count)])
