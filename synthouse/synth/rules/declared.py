"""The rules that the config states in SQL: `constraints`, and a column's `derive` or `null_when`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.rules.base import Columns, DraftRows, Encoders, Evidence, Rule, row_count
from synthouse.synth.rules.sql import Expression
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.documents import ArrowField


class Declared(Rule):
    """The base of rules that consist of one SQL expression."""

    declared: bool = True
    sql: str
    inputs: list[str]  # the columns that the SQL reads

    @cached_property
    def expression(self) -> Expression:
        return Expression.parse(self.sql, list(dict.fromkeys(self.inputs)))


class Constraint(Declared):
    """A condition that every row must meet. As in SQL's CHECK, a row for which it is null passes."""

    kind: Literal["constraint"] = "constraint"

    @property
    def name(self) -> str:
        return self.sql

    @property
    def reads(self) -> list[str]:
        return self.inputs

    def holds(self, columns: Columns) -> Flags:
        return self.expression.truth(columns, row_count(columns), if_null=True).to_numpy(zero_copy_only=False)


class Derived(Declared):
    """A column that is computed from the other columns of its row."""

    kind: Literal["derive"] = "derive"
    field: ArrowField
    may_be_null: bool = True  # if the source's column has no nulls, a row whose result is null is drawn again

    @property
    def name(self) -> str:
        return f"{self.field.name} = {self.sql}"

    @property
    def reads(self) -> list[str]:
        return [self.field.name, *self.inputs]

    @property
    def makes(self) -> list[str]:
        return [self.field.name]

    def holds(self, columns: Columns) -> Flags:
        actual, derived = columns[self.field.name], self._values(columns)
        if not pa.types.is_floating(self.field.type):
            return hash_column(actual) == hash_column(derived)
        return np.isclose(values.to_comparable(actual), values.to_comparable(derived), equal_nan=True)

    def broken_in(self, columns: Columns) -> Flags:
        """Excuse an expression that reads no column, such as now(), which may give another value in the audit."""
        return super().broken_in(columns) & bool(self.inputs)

    def apply(self, draft: DraftRows) -> None:
        draft.columns[self.field.name] = self.evaluate(draft.columns, draft.encoders[self.field.name].field.type)

    def evaluate(self, columns: Columns, type: pa.DataType) -> pa.Array:
        """Compute the column for these rows, as an array of this type."""
        return values.from_plain(values.to_plain(self._values(columns)), type)

    def accepts(self, columns: Columns) -> Flags | None:
        return None if self.may_be_null else ~values.nulls(columns[self.field.name])

    def fit(self, evidence: Evidence, encoders: Encoders, settings: TableSettings, policy: Policy) -> Self:
        broken = float(evidence.violations[0] / evidence.rows)
        return self.replace(broken=broken, may_be_null=encoders[self.field.name].has_nulls)

    def _values(self, columns: Columns) -> pa.Array:
        return self.expression.values(columns, row_count(columns), values.value_type(self.field.type))


class NullWhen(Declared):
    """A column that is null exactly where a condition is true."""

    holds_once_applied = True

    kind: Literal["null_when"] = "null_when"
    column: str

    @property
    def name(self) -> str:
        return f"{self.column} is null exactly when {self.sql}"

    @property
    def reads(self) -> list[str]:
        return [self.column, *self.inputs]

    @property
    def masks(self) -> list[str]:
        return [self.column]

    def holds(self, columns: Columns) -> Flags:
        return values.nulls(columns[self.column]) == self._is_met(columns)

    def apply(self, draft: DraftRows) -> None:
        draft.columns[self.column] = values.with_nulls(draft.columns[self.column], self._is_met(draft.columns))

    def _is_met(self, columns: Columns) -> Flags:
        return self.expression.truth(columns, row_count(columns), if_null=False).to_numpy(zero_copy_only=False)


def declared_rules(schema: pa.Schema, settings: TableSettings) -> list[Derived | NullWhen | Constraint]:
    """Return the config's SQL rules, each after the rules that set its inputs.

    Raise `InputError` if an expression is invalid for this schema, or if columns are set from each other in a circle.
    """

    def inputs(sql: str, type: pa.DataType | None = None) -> list[str]:
        expression = Expression.parse(sql, schema.names)
        expression.check(schema, type)
        return list(dict.fromkeys(expression.reads))

    setters: dict[str, Derived | NullWhen] = {}
    for field in (field for field in schema if field.name in settings.columns):
        column = settings.column(field.name)
        with _errors_under(f"columns.{field.name}"):
            if column.derive:
                reads = inputs(column.derive, values.value_type(field.type))
                setters[field.name] = Derived(sql=column.derive, inputs=reads, field=field)
            elif column.null_when:
                setters[field.name] = NullWhen(sql=column.null_when, inputs=inputs(column.null_when), column=field.name)
    try:
        order = list(TopologicalSorter({name: rule.inputs for name, rule in setters.items()}).static_order())
    except CycleError as error:
        raise InputError(f"These columns are set from each other in a circle: {' -> '.join(error.args[1])}.") from None
    with _errors_under("constraints"):
        constraints = [Constraint(sql=sql, inputs=inputs(sql)) for sql in settings.constraints]
        for constraint in constraints:
            if not constraint.inputs:
                raise InputError(f"{constraint.sql!r} names no column.")
    return [*(setters[name] for name in order if name in setters), *constraints]


@contextmanager
def _errors_under(key: str) -> Iterator[None]:
    """Prefix the message of any `InputError` with the config key that caused it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
