"""Points out what a valid config probably does not mean."""

from collections.abc import Iterator

from synthouse.pipeline.config.table import TableConfig
from synthouse.synth.rules.sql import reads_the_clock

MAX_LIKELY_ROWS = 10**12


def doubts_about(table: TableConfig, rows: int) -> Iterator[str]:
    """Yield a sentence for each doubt about a table whose twin gets about this many rows."""
    of_columns = (sql for each in table.columns.values() for sql in (each.derive, each.null_when, each.running_total))
    for sql in filter(None, (*table.constraints, *of_columns)):
        if reads_the_clock(sql):
            yield (
                f"{sql!r} depends on the moment at which it is evaluated. The same seed and date then give other rows, "
                "and the audit may find it broken. Write a fixed date instead."
            )
    if rows > MAX_LIKELY_ROWS:
        yield f"The twin would have {rows:,} rows, which is more than a trillion. Check rows and scale."
