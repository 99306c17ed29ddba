"""The encoder that treats several columns as one, so that only the source's combinations of values are generated."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_rows
from synthouse.synth.columns.base import PROTECTED, Codes, RowSpan
from synthouse.synth.columns.categorical import Choice, assign_slots
from synthouse.synth.storage.documents import ArrowField, Record


class Member(Record):
    """One of the columns that a `Joint` combines."""

    field: ArrowField
    values: list[str | None]  # the column's distinct values, as JSON text
    picks: list[int]  # for each piece, the index of its value in `values`

    @cached_property
    def plain(self) -> pa.Array:
        """The distinct values, as plain values."""
        return values.from_json(self.values, self.field.type)

    @cached_property
    def typed(self) -> pa.Array:
        """This column's value in each piece, in the column's own type."""
        return values.from_plain(self.plain, self.field.type).take(self.picks)

    @property
    def numbers(self) -> Floats:
        """The distinct values as floats, or NaN for each if the column is not numeric."""
        return values.to_numbers(self.plain) if values.is_number(self.field.type) else np.full(len(self.values), np.nan)


class Joint(Choice):
    """The helper column of a `Combinations` rule. Each piece is one combination of its members' values.

    It encodes a struct array that has a field for each member. It decodes to the index of a piece, from which the rule
    looks up each member's value.
    """

    parts: list[Member]

    @staticmethod
    def fit(
        name: str,
        fields: list[pa.Field],
        plain: list[pa.Array],
        ordered: list[pa.Array],
        counts: Ints,
        pool_below: float,
    ) -> "Joint":
        """Fit the encoder to some combinations, of which `counts` has the numbers of rows.

        `fields`, `plain` and `ordered` have one entry for each member: its field, its value in each combination, and
        its distinct values in their natural order. Combinations with fewer than `pool_below` rows share the pool.
        """
        encoded = [
            (distinct, pc.index_in(array, distinct).to_numpy()) for array, distinct in zip(plain, ordered, strict=True)
        ]
        # Sort by the member with the fewest values first, so that neighbouring pieces in a shared slot agree in it.
        order = np.lexsort([picks for _, picks in sorted(encoded, key=lambda each: -len(each[0]))])
        shares = counts[order] / counts.sum()
        slots, pool = assign_slots(shares, counts[order] < pool_below, np.zeros(len(order), bool), "auto")
        parts = [
            Member(field=field, values=values.to_json(distinct), picks=picks[order].tolist())
            for field, (distinct, picks) in zip(fields, encoded, strict=True)
        ]
        return Joint(field=pa.field(name, pa.int64()), shares=shares.tolist(), slots=slots, pool=pool, parts=parts)

    @property
    def numbers(self) -> Floats:
        """The numbers of a member whose values rise strictly from piece to piece, or NaN if there is no such member."""
        candidates = (part.numbers[part.picks] for part in sorted(self.parts, key=lambda part: -len(part.values)))
        return next((each for each in candidates if (np.diff(each) > 0).all()), super().numbers)

    @property
    def members(self) -> list[tuple[Ints, Floats]]:
        return [(np.array(part.picks), part.numbers) for part in self.parts]

    @cached_property
    def _hashes(self) -> pa.Array:
        return pa.array(hash_rows([part.typed for part in self.parts]))

    def find(self, array: pa.Array) -> Ints:
        return pc.index_in(hash_rows(array.flatten()), self._hashes).fill_null(PROTECTED).to_numpy()

    def decode(self, codes: Codes, span: RowSpan) -> pa.Array:
        return pa.array(self.pieces(codes), pa.int64())

    def describe(self) -> str:
        return f"{len(self.shares):,} observed"
