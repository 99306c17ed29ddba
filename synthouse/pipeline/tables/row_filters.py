"""What a table's `where` leaves out: its own rows that fail the condition, and all rows under them in other tables."""

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.synth.arrow.nesting import leaves, plain_field
from synthouse.synth.errors import InputError
from synthouse.synth.rules.sql import Expression


def filtering_tables(config: Config, name: str) -> list[str]:
    """Return the tables whose `where` leaves out rows of this one: its ancestors, and itself."""
    return [each for each in (*config.graph.ancestors(name), name) if config.tables[each].where]


def where_of(name: str, table: TableConfig, fields: list[pa.Field]) -> tuple[Expression, pa.Schema] | None:
    """Return a table's condition and the flat columns that it reads. Raise `InputError` if it does not fit `fields`."""
    if table.where is None:
        return None
    flat = pa.schema(map(plain_field, leaves(fields)))
    try:
        expression = Expression.parse(table.where, flat.names, shown_as="the condition")  # it may name real people
        expression.check(flat, None)
    except InputError as error:
        raise InputError(f"tables.{name}.where: {error}") from None
    return expression, pa.schema(field for field in flat if field.name in expression.reads)
