"""Describes a table's subjects. A subject is whoever rows are about: a customer, a patient, an account."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column, hash_rows
from synthouse.synth.seeds import mix
from synthouse.synth.storage.documents import Record

SUBJECT = "[subject]"  # the column that a join adds to a child table, with the hash of each row's subject
# Matches the usual placeholders for a missing identifier.
PLACEHOLDER = r"(?i)^(\s*|-1?|\?|n/?a|nan|null|none|unknown|guest|anonymous)$"


class Subject(Record):
    """One kind of subject in a table. It names columns and holds none of their values, so it can be stored."""

    columns: list[str]  # their values together tell one subject from another
    is_declared: bool = False  # the config names it in `privacy.subject`
    is_identifier: bool = True  # the single column is an identifier and not an attribute, so its values are made up
    rows_per_subject: float = 1  # how many rows the subject of an average row has
    is_capped: bool = False  # a few subjects have so many rows that only some of those are learned from
    zero_is_placeholder: bool = False  # 0 is a placeholder for a missing identifier

    @property
    def name(self) -> str:
        """The name of this kind of subject in messages."""
        return "the topmost parent" if self.columns == [SUBJECT] else " with ".join(self.columns)

    @property
    def is_predefined(self) -> bool:
        """Whether this subject comes from the config or from a parent table, and not from the search."""
        return self.is_declared or self.columns == [SUBJECT]

    def hashes(self, rows: pa.RecordBatch | pa.Table, identities: Ints) -> Ints:
        """Return the hash of each row's subject.

        A row without a subject counts as a subject of its own, and gets its entry in `identities`.
        """
        arrays = [rows[name] for name in self.columns]
        if self.columns == [SUBJECT]:
            joined = values.to_plain(arrays[0]).fill_null(0).to_numpy().view(np.uint64)
            return np.where(values.nulls(arrays[0]), identities, joined)
        hashes = hash_column(arrays[0]) if len(arrays) == 1 else hash_rows(arrays)
        return np.where(self.is_absent(rows), identities, hashes)

    def is_absent(self, rows: pa.RecordBatch | pa.Table) -> Flags:
        """Return which rows have no subject, because each subject column holds null or a placeholder."""
        return np.logical_and.reduce([is_missing_id(rows[name], self.zero_is_placeholder) for name in self.columns])


def is_missing_id(array: pa.Array, zero_is_placeholder: bool = False) -> Flags:
    """Return which values are null, or a usual placeholder for a missing identifier."""
    plain = values.to_plain(array)
    if values.is_text(plain.type):
        encoded = plain.dictionary_encode()
        is_placeholder = pc.match_substring_regex(encoded.dictionary, PLACEHOLDER).take(encoded.indices)
        return is_placeholder.fill_null(True).to_numpy(zero_copy_only=False)
    if not values.max_exact_integer(array.type):
        return values.nulls(plain)
    numbers = values.to_numbers(plain)
    return np.isnan(numbers) | (numbers == -1) | ((numbers == 0) & zero_is_placeholder)


def row_numbers(count: int) -> Ints:
    """Return the `identities` that `Subject.hashes` needs, for `count` rows that are all in memory."""
    return mix(np.arange(count), 0)
