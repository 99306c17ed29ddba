"""A table's profile: what was counted in each column, the encoders fitted to that, and the rules between columns."""

from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import Field

from synthouse.synth.arrow import values
from synthouse.synth.columns import AnyColumn, Key
from synthouse.synth.columns.base import Column
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.conversion.conversions import Conversions
from synthouse.synth.history.structure import HISTORY, History
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.relational.link import Link
from synthouse.synth.rules import AnyRule
from synthouse.synth.storage.documents import ArrowField, Document
from synthouse.synth.window.timeline import Timeline


class Profile(Document):
    """All that is learned about a table before an engine is trained. It is stored, and is part of the model."""

    kind = "profile"

    rows: int  # in the whole source, with the holdout
    columns: list[ColumnProfile]
    rules: list[AnyRule] = Field(default_factory=list)  # in the order in which they are applied
    # The schema that is written, with its structs and blank columns. None in format 1, which had neither.
    output: list[ArrowField] | None = None
    conversions: Conversions = Conversions()  # between the columns of `output` and those that are modelled
    # Set for a windowed table. The rest of the profile then describes rows that were moved to the reference date.
    timeline: Timeline | None = None
    links: list[Link] = Field(default_factory=list)  # one for each reference to a parent table
    history: History | None = None  # None if the rows are drawn independently of each other
    policy: Policy = Policy()  # the privacy policy under which all of this was released
    is_made_up: bool = False  # the source is too small to learn from, so this describes stand-ins (see `stand_ins`)
    # Set by the audit: further `unchecked_columns`, such as those that were computed from the table's children.
    unbounded: list[str] = Field(default_factory=list)

    @cached_property
    def from_parents(self) -> set[str]:
        """The columns whose values a generated row gets from its parents."""
        return {name for link in self.links for name in link.from_parents}

    @cached_property
    def unchecked_columns(self) -> set[str]:
        """The columns whose generated values need not lie within their encoders' ranges or categories."""
        by_rules = {name for rule in self.rules for name in rule.unchecked_columns}
        by_rules |= self.history.computed if self.history else set()
        by_rules |= self.conversions.parts  # an element may come from another position of its list
        return by_rules | self.overwritten | self.from_parents | self.joined_columns | set(self.unbounded)

    @cached_property
    def overwritten(self) -> set[str]:
        """The columns that the engine draws, and that then take a parent's value in some rows."""
        return {name for link in self.links for name in link.overwritten}

    @cached_property
    def joined_columns(self) -> set[str]:
        """The columns that are attached from parent tables for modelling, and are not written."""
        return {field.name for link in self.links for field in link.joined_columns}

    @property
    def is_append_only(self) -> bool:
        return any(isinstance(encoder, Key) and encoder.is_append_only for encoder in self.encoders.values())

    @cached_property
    def parent_conditioning(self) -> list[Column]:
        """The encoders of the main parent's columns that the engine receives as conditioning columns."""
        return self.select([name for link in self.links for name in link.parent_conditioning])

    @cached_property
    def encoders(self) -> dict[str, AnyColumn]:
        """Each column's encoder, by name."""
        return {column.encoder.name: column.encoder for column in self.columns}

    @cached_property
    def drawn(self) -> dict[str, Column]:
        """The encoders of what an engine learns: the columns that no rule or parent sets, and the helper columns."""
        made = {name for rule in self.rules for name in rule.makes}
        masked = {name for rule in self.rules for name in rule.masks}
        own = {
            name: encoder.without_nulls() if name in masked else encoder
            for name, encoder in self.encoders.items()
            if name not in made | self.from_parents
        }
        # An engine needs something to draw, even if every column is made by a rule.
        return (own | {helper.name: helper for rule in self.rules for helper in rule.helpers}) or dict(self.encoders)

    def as_drawn(self, rows: pa.Table, rng: np.random.Generator) -> dict[str, pa.Array]:
        """Convert real rows to the `drawn` columns. Where an encoder has no null, nulls take other rows' values."""
        columns = {name: rows[name].combine_chunks() for name in self.encoders}
        for rule in self.rules:
            columns |= rule.helper_values(columns, self.encoders)
        return {
            name: columns[name] if encoder.has_nulls else values.fill_nulls_randomly(columns[name], rng)
            for name, encoder in self.drawn.items()
        }

    def to_output(self, columns: dict[str, pa.Array], rows: int) -> pa.RecordBatch:
        """Convert flat columns to the output's schema: spell values as the source does, and nest them again."""
        return self.conversions.write(columns, self.arrow_schema, rows)

    def select(self, names: list[str]) -> list[Column]:
        """Return the encoders of these columns."""
        return [self.encoders[name] for name in names]

    @property
    def flat_schema(self) -> pa.Schema:
        """The schema that is modelled, with nested columns flattened and with dates and numbers parsed."""
        return pa.schema([column.encoder.field for column in self.columns])

    @property
    def sample_schema(self) -> pa.Schema:
        """The schema of the training sample and of the holdout."""
        return self.flat_schema.append(pa.field(HISTORY, pa.uint64())) if self.history else self.flat_schema

    @property
    def arrow_schema(self) -> pa.Schema:
        """The schema that is written."""
        return self.flat_schema if self.output is None else pa.schema(self.output)
