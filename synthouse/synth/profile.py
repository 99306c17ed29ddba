"""A table's profile: what was counted in each column, what was decided from it, and the rules between columns."""

from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import Field

from synthouse.synth import values
from synthouse.synth.columns import AnyColumn, Numeric
from synthouse.synth.columns.base import Column
from synthouse.synth.columns.decide import decide
from synthouse.synth.nesting import nest
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.related.link import Link
from synthouse.synth.rules import AnyRule
from synthouse.synth.settings import TableSettings
from synthouse.synth.spelling import spell
from synthouse.synth.stored import ArrowField, Document, Record
from synthouse.synth.summaries import ColumnSummary
from synthouse.synth.window.timeline import Timeline


class ColumnProfile(Record):
    """The counts leave out the holdout."""

    rows: int
    nulls: int
    distinct: int
    cover: float = 1  # the share of non-null rows whose value may be stored
    replaced: int  # rows whose category is too rare to be stored
    exposed: bool = False  # it looks like identifiers or personal data, but its role keeps its values
    spelled_with: str | None = None  # if it is stored as text: what stands between a date and its time
    plan: AnyColumn

    @staticmethod
    def of(field: pa.Field, summary: ColumnSummary, settings: TableSettings, policy: Policy) -> "ColumnProfile":
        policy.check_rows(summary.rows)
        asked = settings.column(field.name)
        roomy = values.with_room_for(2**31 - 1 if asked.derive else summary.distinct, field.type)
        column = ColumnRelease.of(field.with_type(roomy), summary, policy)
        plan = decide(column, settings)
        return ColumnProfile(
            rows=column.rows,
            nulls=column.nulls,
            distinct=column.distinct,
            cover=column.cover,
            replaced=0 if isinstance(plan, Numeric) else round((1 - column.cover) * column.present),
            exposed=not asked.public and field.name in settings.fixed and column.reading(asked) is not None,
            plan=plan,
        )


class Profile(Document):
    rows: int  # of the whole source
    columns: list[ColumnProfile]
    rules: list[AnyRule] = Field(default_factory=list)  # in the order in which they are applied
    output: list[ArrowField] | None = None  # with structs and blank columns; None in format 1, which had neither
    timeline: Timeline | None = None  # of a windowed table; all else then describes its rows at the anchor
    links: list[Link] = Field(default_factory=list)
    policy: Policy = Policy()  # under which all of this was released

    @cached_property
    def supplied(self) -> set[str]:
        return {name for link in self.links for name in link.supplied}

    @cached_property
    def beside(self) -> set[str]:
        return {field.name for link in self.links for field in link.beside}

    @cached_property
    def told(self) -> list[Column]:
        """What the engine is told about a row's main parent."""
        return self.select([name for link in self.links for name in link.told])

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
            if name not in made | self.supplied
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
