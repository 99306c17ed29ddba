"""Columns that sum up a row's children, such as an invoice's total. They are computed once the children exist."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.relational.keys import HASH, positions_in
from synthouse.synth.rules.base import Columns
from synthouse.synth.rules.sql import Expression, split_aggregates
from synthouse.synth.storage.documents import Record


class Aggregate(Record):
    """A column of `table`, and the SQL that computes it. The SQL names a child's column as `CHILD.COLUMN`."""

    table: str
    column: str
    sql: str
    declared: bool = False

    @property
    def name(self) -> str:
        """The name that summaries show and that `rules.ignore` matches."""
        return f"{self.table}.{self.column} = {self.sql}"


def has_aggregate(sql: str) -> bool:
    """Return whether an expression calls an aggregate function, such as sum."""
    try:
        return bool(split_aggregates(sql)[1])
    except InputError:  # it is reported where the expression is checked against its columns
        return False


@dataclass(frozen=True)
class AggregateCall:
    """One call of an aggregate function, over the rows of one child table."""

    child: str
    expression: Expression

    @property
    def columns(self) -> list[str]:
        """The child's columns that it reads, under their own names."""
        return [name.removeprefix(f"{self.child}.") for name in dict.fromkeys(self.expression.reads)]

    def type_of(self, schema: pa.Schema) -> pa.DataType:
        """Return the type of its result, given the child's columns."""
        no_rows = pa.RecordBatch.from_pylist([], schema.append(pa.field(HASH, pa.uint64())))
        return self.of_children(no_rows[HASH], no_rows).type

    def of_children(self, parents: pa.Array, children: pa.RecordBatch) -> pa.Array:
        """Return its result for each of these hashes of a parent's key. `children` has a `HASH` of its foreign key."""
        columns = {f"{self.child}.{name}": children[name] for name in self.columns}
        hashes, results = self.expression.aggregate_by(columns, children[HASH])
        return results.take(positions_in(pa.record_batch({HASH: hashes}), parents).fill_null(len(hashes)))


@dataclass(frozen=True)
class AggregateFormula:
    """An aggregate's SQL, cut into its calls of aggregate functions and the expression around them."""

    field: pa.Field
    outer: Expression  # over the table's own columns, and the calls under their names
    calls: dict[str, AggregateCall]

    @staticmethod
    def of(aggregate: Aggregate, own: pa.Schema, children: Mapping[str, pa.Schema]) -> "AggregateFormula":
        """Parse an aggregate, or raise `InputError` unless each call reads the columns of exactly one child."""
        outer_sql, inner = split_aggregates(aggregate.sql, f"[part {{}} of column {own.names.index(aggregate.column)}]")
        names = [f"{child}.{name}" for child, schema in children.items() for name in schema.names]
        calls = {}
        for name, sql in inner.items():
            expression = Expression.parse(sql, names)
            if expression.unknown:
                unknown = expression.unknown[0]
                raise InputError(
                    f"{aggregate.sql!r}: an aggregate reads the columns of a table that refers to this one and is "
                    f"generated with it, and {unknown!r} is none of them. {suggest(unknown, names) if names else ''}"
                )
            read = {each.partition(".")[0] for each in expression.reads} or set(children)
            if len(read) != 1:
                raise InputError(
                    f"{aggregate.sql!r}: each aggregate must name columns of one child, as count(lines.id)."
                )
            calls[name] = AggregateCall(read.pop(), expression)
        known = pa.schema([*own, *(pa.field(name, call.type_of(children[call.child])) for name, call in calls.items())])
        outer, field = Expression.parse(outer_sql, known.names, shown_as=aggregate.sql), own.field(aggregate.column)
        outer.check(known, values.value_type(field.type))
        return AggregateFormula(field, outer, calls)

    @property
    def own_columns(self) -> list[str]:
        """The table's own columns that it reads."""
        return [name for name in self.outer.reads if name not in self.calls]

    def evaluate(self, columns: Columns, may_be_null: bool) -> pa.Array:
        """Compute the column from the table's own columns and the results of the calls.

        Where the result is null and may not be, as the sum of no rows is, a number becomes 0, and any other column
        keeps the value that was drawn.
        """
        drawn, type = columns[self.field.name], values.value_type(self.field.type)
        computed = self.outer.values(columns, len(drawn), type)
        if not may_be_null:
            is_quantity = values.is_number(type) and not values.is_time(type)
            zero = values.from_plain(pa.array([0]).cast(values.plain_type(type)), type)[0] if is_quantity else None
            computed = pc.coalesce(computed, drawn.cast(type) if zero is None else zero)
        return values.from_plain(values.to_plain(computed), self.field.type)
