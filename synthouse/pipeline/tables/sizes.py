"""Works out how many rows the twins of related tables get, and refuses sizes that their keys rule out."""

import math
from collections.abc import Mapping

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.tables.plans import PinnedInput
from synthouse.synth.errors import InputError
from synthouse.synth.relational.reference import Reference

Tables = Mapping[str, TableConfig]
References = Mapping[str, list[Reference]]


def with_needed_rows(
    tables: Tables, references: References, inputs: Mapping[str, PinnedInput]
) -> dict[str, TableConfig]:
    """Give an empty table one row if another's foreign key to it cannot be null. `tables` come parents first."""
    sized = dict(tables)
    pending = [name for name, table in tables.items() if (inputs[name].rows or table.rows) and not table.is_copied]
    while pending:
        name = pending.pop()
        for reference in references[name]:
            parent = sized[reference.table]
            if reference.may_be_null or inputs[reference.table].rows or parent.rows:
                continue
            if parent.is_copied:
                raise InputError(
                    f"tables.{name}: {reference.name!r} cannot be null, and refers to {reference.table}, which is a "
                    "copy without rows. Without copy: true, that table gets a made-up row."
                )
            sized[reference.table] = parent.model_copy(update={"rows": 1, "scale": None})
            pending.append(reference.table)
    return sized


def expected_rows(tables: Tables, references: References, inputs: Mapping[str, PinnedInput]) -> dict[str, int]:
    """Return about how many rows each twin gets, or each date of it. `tables` come parents first."""
    rows: dict[str, int] = {}
    for name, table in tables.items():
        main = next((each.table for each in references[name] if each.role == "main"), None)
        parent_scale = rows[main] / inputs[main].rows if main and inputs[main].rows else 1
        rows[name] = table.output_rows(inputs[name].rows, parent_scale)
    for name, table in tables.items():
        _check_capacity(name, table, references[name], rows)
    return rows


def _check_capacity(name: str, table: TableConfig, references: list[Reference], rows: Mapping[str, int]) -> None:
    """Refuse a size that needs more different values of a key than its parents can give."""
    for key in table.unique_keys:
        within = [each for each in references if each.sets and set(each.columns) <= set(key) and not each.may_be_null]
        if {column for each in within for column in each.columns} == set(key):
            capacity = math.prod(rows[each.table] for each in within)
            is_fixed = table.sets_own_size or any(each.role == "deferred" for each in within)
            if is_fixed and rows[name] > capacity and not table.window:
                raise InputError(
                    f"tables.{name}: it would get {rows[name]:,} rows, but its key ({', '.join(key)}) allows only "
                    f"{capacity:,}. Make it smaller, or {' or '.join(sorted({each.table for each in within}))} larger."
                )
