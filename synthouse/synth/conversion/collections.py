"""Spreads a list or a map over flat columns, its *parts*, and puts generated parts together again.

The first part is the length, which is null where the collection is. A list has a part for each of its first positions,
such as `tags[1]`. A map has one for each key, such as `size['width']`, or else is treated as a list of its entries.
"""

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column
from synthouse.synth.storage.documents import ArrowField, Record

MAX_REPLACEMENTS = 12  # how often another element is tried in place of one that repeats, before it is left out


class Collection(Record):
    field: ArrowField  # as it is stored, under its flat name

    @property
    def parts(self) -> list[pa.Field]:
        return [pa.field(f"{self.field.name}[length]", pa.int64())]

    def _build(self, rows: Ints, elements: pa.Array, lengths: pa.Array) -> pa.Array:
        """Return the collection of each row, given all elements in order and the row of each."""
        type, is_null = self.field.type, pa.array(values.nulls(lengths))
        offsets = pa.array(np.searchsorted(rows, np.arange(len(lengths) + 1)), pa.int32())
        if pa.types.is_map(type):
            return pa.MapArray.from_arrays(offsets, *elements.flatten(), type, mask=is_null)
        return pa.ListArray.from_arrays(offsets, elements, mask=is_null).cast(type)


class ByPosition(Collection):
    """A list, or a map whose keys are too varied to be columns."""

    kind: Literal["by position"] = "by position"
    positions: int
    is_set: bool  # no list of the source repeats an element
    has_null_elements: bool

    @property
    def parts(self) -> list[pa.Field]:
        name, type = self.field.name, element_type(self.field.type)
        return super().parts + [pa.field(f"{name}[{position + 1}]", type) for position in range(self.positions)]

    def unpack(self, array: pa.Array) -> list[pa.Array]:
        lengths, _, elements = elements_of(array)
        sizes = lengths.fill_null(0).to_numpy()
        starts = sizes.cumsum() - sizes
        return [
            lengths,
            *(elements.take(pa.array(starts + each, mask=sizes <= each)) for each in range(self.positions)),
        ]

    def pack(self, parts: list[pa.Array]) -> pa.Array:
        """An element that is missing, repeats in a set or lies beyond the parts is taken from another row."""
        lengths, drawn, rng = parts[0], pa.concat_arrays(parts[1:]), np.random.default_rng(0)
        sizes = lengths.fill_null(0).to_numpy().clip(0)
        rows = np.repeat(np.arange(len(sizes)), sizes)
        positions = np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows]
        chosen = np.minimum(positions, self.positions - 1) * len(sizes) + rows
        is_valid = ~values.nulls(drawn) | self.has_null_elements
        is_wrong, spare = (positions >= self.positions) | ~is_valid[chosen], np.flatnonzero(is_valid)
        for _ in range(MAX_REPLACEMENTS if len(spare) else 0):
            chosen[is_wrong] = rng.choice(spare, np.count_nonzero(is_wrong))
            is_wrong = repeats(rows, drawn.take(chosen), self.field.type) if self.is_set else np.zeros_like(is_wrong)
            if not is_wrong.any():
                break
        if pa.types.is_fixed_size_list(self.field.type):
            is_wrong[:] = False
        return self._build(rows[~is_wrong], drawn.take(chosen[~is_wrong]), lengths)


class ByKey(Collection):
    """A map with a few common keys. Its other keys are left out, and so are entries whose value is null."""

    kind: Literal["by key"] = "by key"
    keys: list[str | None]  # as JSON text, in the order in which they are written

    @property
    def parts(self) -> list[pa.Field]:
        return super().parts + [pa.field(f"{self.field.name}[{key!r}]", self.field.type.item_type) for key in self.keys]

    def unpack(self, array: pa.Array) -> list[pa.Array]:
        lengths, rows, entries = elements_of(array)
        keys, items = entries.flatten()
        known = pc.index_in(values.to_plain(keys), values.from_json(self.keys, keys.type)).fill_null(-1).to_numpy()
        found = np.full((len(self.keys) + 1, len(array)), -1)  # the last line takes the unknown keys
        found[known, rows] = np.arange(len(rows))
        return [lengths, *(items.take(pa.array(each, mask=each < 0)) for each in found[:-1])]

    def pack(self, parts: list[pa.Array]) -> pa.Array:
        lengths, type = parts[0], self.field.type
        rows, known = np.nonzero(~np.stack([values.nulls(part) | values.nulls(lengths) for part in parts[1:]], axis=1))
        keys = values.from_plain(values.from_json(self.keys, type.key_type), type.key_type).take(known)
        items = pa.concat_arrays(parts[1:]).take(known * len(lengths) + rows)
        return self._build(rows, pa.StructArray.from_arrays([keys, items], ["key", "value"]), lengths)


def element_type(type: pa.DataType) -> pa.DataType:
    """Return the type of a list's elements, or of a map's entries."""
    if pa.types.is_map(type):
        return pa.struct([type.key_field.with_name("key"), type.item_field.with_name("value")])
    return type.value_type


def elements_of(array: pa.Array) -> tuple[pa.Array, Ints, pa.Array]:
    """Return the length of each collection, the row of each element, and all elements in order."""
    if pa.types.is_map(array.type):
        entry = pa.struct([array.type.key_field, array.type.item_field])
        array = array.cast(pa.list_(entry))
    lengths = pc.list_value_length(array).cast(pa.int64())
    return lengths, np.repeat(np.arange(len(array)), lengths.fill_null(0).to_numpy()), array.flatten()


def repeats(rows: Ints, elements: pa.Array, type: pa.DataType) -> Flags:
    """Return which elements repeat an earlier one of their row. Of the entries of a map, only the keys count."""
    elements = elements.field(0) if pa.types.is_map(type) else elements
    if not values.is_modelled(elements.type):
        return np.zeros(len(rows), bool)
    return pd.DataFrame({"row": rows, "element": hash_column(elements)}).duplicated().to_numpy()
