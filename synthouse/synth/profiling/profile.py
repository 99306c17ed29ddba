"""A table's profile: what was counted in each column, what was decided from it, and the rules between columns."""

from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import Field

from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import nest
from synthouse.synth.columns import AnyColumn
from synthouse.synth.columns.base import Column
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.relational.link import Link
from synthouse.synth.rules import AnyRule
from synthouse.synth.storage.documents import ArrowField, Document
from synthouse.synth.summaries.spelling import spell
from synthouse.synth.window.timeline import Timeline


class Profile(Document):
    rows: int  # of the whole source
    columns: list[ColumnProfile]
    rules: list[AnyRule] = Field(default_factory=list)  # in the order in which they are applied
    output: list[ArrowField] | None = None  # with structs and blank columns; None in format 1, which had neither
    timeline: Timeline | None = None  # of a windowed table; all else then describes its rows at the anchor
    links: list[Link] = Field(default_factory=list)
    policy: Policy = Policy()  # under which all of this was released

    @cached_property
    def from_parents(self) -> set[str]:
        return {name for link in self.links for name in link.from_parents}

    @cached_property
    def joined_columns(self) -> set[str]:
        return {field.name for link in self.links for field in link.joined_columns}

    @cached_property
    def parent_conditioning(self) -> list[Column]:
        """What the engine is told about a row's main parent."""
        return self.select([name for link in self.links for name in link.parent_conditioning])

    @cached_property
    def plans(self) -> dict[str, AnyColumn]:
        return {column.plan.name: column.plan for column in self.columns}

    @cached_property
    def drawn(self) -> dict[str, Column]:
        """What an engine learns: the columns that no rule makes, and the rules' helpers."""
        made, masked = ({name for rule in self.rules for name in getattr(rule, role)} for role in ("makes", "masks"))
        own = {
            name: plan.without_nulls() if name in masked else plan
            for name, plan in self.plans.items()
            if name not in made | self.from_parents
        }
        # An engine needs something to draw, even if every column is made by a rule.
        return (own | {helper.name: helper for rule in self.rules for helper in rule.helpers}) or dict(self.plans)

    def as_drawn(self, rows: pa.Table, rng: np.random.Generator) -> dict[str, pa.Array]:
        """Real rows, in the columns that an engine learns."""
        columns = {name: rows[name].combine_chunks() for name in self.plans}
        for rule in self.rules:
            columns |= rule.observe(columns, self.plans)
        return {
            name: columns[name] if plan.has_nulls else values.without_nulls(columns[name], rng)
            for name, plan in self.drawn.items()
        }

    def as_stored(self, columns: dict[str, pa.Array], rows: int) -> pa.RecordBatch:
        """Flat columns, in the source's schema."""
        spelled = {
            each.plan.name: spell(columns[each.plan.name], each.spelled_with)
            for each in self.columns
            if each.spelled_with
        }
        return nest(columns | spelled, self.arrow_schema, rows)

    def select(self, names: list[str]) -> list[Column]:
        return [self.plans[name] for name in names]

    @property
    def flat_schema(self) -> pa.Schema:
        return pa.schema([column.plan.field for column in self.columns])

    @property
    def arrow_schema(self) -> pa.Schema:
        return self.flat_schema if self.output is None else pa.schema(self.output)
