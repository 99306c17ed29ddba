"""The first look at a table, which decides how its columns are read and who its subjects are.

Both come from one discovery sample. Lists and maps take a second pass, because far fewer of them fit into a sample.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import flat_columns, is_collection
from synthouse.synth.arrow.scan import RowBatch, Scan
from synthouse.synth.conversion.collections import ByKey, ByPosition, elements_of, repeats
from synthouse.synth.conversion.conversions import AnyCollection, AnySpelling, Conversions
from synthouse.synth.privacy.discovery import columns_to_search, with_subjects
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.profiling.selection import ColumnSelection, read_as_stored
from synthouse.synth.profiling.spellings import SampledColumn
from synthouse.synth.rules.base import Columns
from synthouse.synth.settings import ColumnSettings, TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.discovery_sample import DiscoverySample
from synthouse.synth.summaries.subject_counts import RowSubjects

COLLECTION_COLUMNS = 200  # a list or a map counts as this many columns towards the size of a sample
MAX_POSITIONS, MAX_NESTED_POSITIONS = 32, 4  # that a list models; later elements are taken from other rows
MIN_POSITION_ROWS, MIN_POSITION_SHARE = 200, 0.2  # a position needs this many sampled rows, or this share of the lists
MAX_MAP_KEYS = 64
MIN_KEY_COVER = 0.8  # the share of a map's entries that its common keys must have for them to become columns
MAX_CLASSES = 32  # a label or a stratum with up to this many values keeps them as they are stored


@dataclass(frozen=True)
class Survey:
    selection: ColumnSelection
    rows: int
    settings: TableSettings

    def run(self, scan: Scan) -> tuple[Conversions, Policy]:
        """Return the table's conversions, and its policy with its subjects. `scan` must read the columns as stored."""
        flat, settings = self.selection.flat, self.settings
        searched, spellable = columns_to_search(flat, settings), self._spellable()
        schema = pa.schema(field for field in flat if field.name in searched or field.name in spellable)
        share = DiscoverySample.share(self.rows, max(len(schema), 1))

        def settle(_: int, whole: DiscoverySample) -> tuple[dict[str, AnySpelling], Policy]:
            stored, policy = whole.shuffled(), Policy.of(settings)
            spellings = self._spellings({name: stored[name] for name in spellable}, policy)
            read = stored | {name: spelling.read(stored[name]) for name, spelling in spellings.items()}
            policy = with_subjects({name: read[name] for name in searched}, share, settings)
            subjects = policy.row_subjects(RowBatch(pa.record_batch(read)))
            return self._released(spellings, {name: stored[name] for name in spellable}, policy, subjects), policy

        spellings, policy = {}, Policy.of(settings)
        if len(schema):
            [(spellings, policy)] = scan(schema, lambda batch: [DiscoverySample.of(batch, share)], settle)
        found = self._collections(scan, policy) if self.selection.collections else Conversions()
        return found.replace(spellings=spellings | found.spellings), policy

    def _spellable(self) -> list[str]:
        """Return the columns of text and whole numbers that the config does not take as they are stored."""
        flat, settings = self.selection.flat, self.settings
        kept = {SUBJECT, *settings.forced_categorical, *settings.parent_keys, *read_as_stored(flat, settings)}
        kept |= set(settings.from_parents) - set(settings.joined_columns)  # they are written as the parent has them
        return [
            field.name
            for field in flat
            if field.name not in kept and not settings.is_link_column(field.name) and self._may_be_spelled(field)
        ]

    def _may_be_spelled(self, field: pa.Field) -> bool:
        config, type = self.settings.column(field.name), values.value_type(field.type)
        if config.public or config.asks_for_categories or config.kind in ("key", "constant"):
            return False
        if pa.types.is_dictionary(field.type) and field.type.ordered:
            return False
        is_number = pa.types.is_integer(type) or type in (pa.float32(), pa.float64())
        return values.is_text(type) or (is_number and bool(config.format or not config.asks_for_numbers))

    def _spellings(self, stored: Columns, policy: Policy) -> dict[str, AnySpelling]:
        """Return the spellings of dates and numbers, and of identifiers and personal data that have placeholders."""
        found, settings = {}, self.settings
        for name, array in stored.items():
            column, is_kept = (
                SampledColumn(name, array, settings.column(name), policy),
                name in settings.keeps_real_values,
            )
            is_made_up = column.config.asks_for_made_up or name == settings.privacy.subject
            is_class = is_kept and not column.config.format and len(array.unique()) <= MAX_CLASSES
            spelling = None if is_made_up or is_class else column.spelling()
            if spelling := spelling or (None if is_kept else column.with_placeholders_only(is_made_up)):
                found[name] = spelling
        return found

    def _released(
        self, spellings: dict[str, AnySpelling], stored: Columns, policy: Policy, subjects: RowSubjects | None
    ) -> dict[str, AnySpelling]:
        """Keep the placeholders that enough subjects have, and add those of the subjects' own identifiers."""
        found, in_keys = {}, {name for key in self.settings.unique_keys for name in key}
        for name, array in stored.items():
            column = SampledColumn(name, array, self.settings.column(name), policy, subjects)
            spelling: AnySpelling | None = None
            if name in spellings:
                spelling = column.released(spellings[name])
            elif any(each.is_identifier and each.columns == [name] for each in policy.subjects):
                spelling = column.with_placeholders_only(is_made_up=True)
            # Nulls never repeat a key, but the placeholders that are written for them would.
            if spelling and not (spelling.placeholders and name in in_keys):
                found[name] = spelling
        return found

    def _collections(self, scan: Scan, policy: Policy) -> Conversions:
        """Return the layouts of the lists and maps at any depth, and the spellings of their elements."""
        fields = self.selection.collections
        schema = pa.schema([*fields, *(each for each in self.selection.flat if each.name in policy.subject_columns)])
        share = DiscoverySample.share(self.rows, COLLECTION_COLUMNS * len(fields))

        def settle(_: int, whole: DiscoverySample) -> Conversions:
            sample = whole.shuffled()
            subjects = policy.row_subjects(RowBatch(pa.record_batch(sample)))
            pending, collections, parts = {each.name: sample[each.name] for each in fields}, {}, Columns()
            while pending:
                name, array = pending.popitem()
                collection = collections[name] = _layout(name, array, policy, subjects, name in sample)
                unpacked = pa.record_batch(collection.unpack(array)[1:], names=[x.name for x in collection.parts[1:]])
                for part, elements in flat_columns(unpacked).items():
                    (pending if is_collection(elements.type) else parts)[part] = elements
            texts = {name: array for name, array in parts.items() if array.type in (pa.string(), pa.large_string())}
            spellings = self._released(self._spellings(texts, policy), texts, policy, subjects)
            return Conversions(spellings=spellings, collections=collections)

        [found] = scan(schema, lambda batch: [DiscoverySample.of(batch, share)], settle)
        return found


def _layout(name: str, array: pa.Array, policy: Policy, subjects: RowSubjects | None, is_outer: bool) -> AnyCollection:
    field, (lengths, rows, elements) = pa.field(name, array.type), elements_of(array)
    if pa.types.is_map(array.type) and len(rows) and values.is_modelled(array.type.key_type):
        keys = elements.field(0)
        summary = ColumnSummary.of(keys, categorical=True, row_subjects=subjects and subjects[rows])
        release = ColumnRelease.of(pa.field(name, keys.type), summary, policy)
        common, counts = release.common
        if len(common) <= MAX_MAP_KEYS and release.cover >= MIN_KEY_COVER and not release.detect_kind(ColumnSettings()):
            return ByKey(field=field, keys=values.to_json(common.take(np.argsort(-counts, kind="stable"))))
    sizes = np.sort(lengths.fill_null(0).to_numpy())
    enough = max(1, min(MIN_POSITION_ROWS, int(MIN_POSITION_SHARE * np.count_nonzero(sizes))))
    return ByPosition(
        field=field,
        positions=int(np.clip(sizes[-enough], 1, MAX_POSITIONS if is_outer else MAX_NESTED_POSITIONS)),
        is_set=pa.types.is_map(array.type) or not repeats(rows, elements, array.type).any(),
        has_null_elements=bool(elements.null_count),
    )
