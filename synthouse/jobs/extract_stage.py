"""The extract stage: copies a table of Spark's catalog, or of a database, to a snapshot that the run then reads."""

import datetime
import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from synthouse.jobs.display import exit_on_error
from synthouse.jobs.passes.snapshotting import write_snapshot
from synthouse.jobs.passes.spark_tables import open_table
from synthouse.jobs.stage import submitted_spark
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.runs.failures import FAILURE_FILE, Failure
from synthouse.pipeline.sources.extracted import SNAPSHOT, ExtractedSource, Snapshot, parse_extract_arguments
from synthouse.synth.errors import InputError
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath, remove_tree

PERMANENT_FAULTS = (
    r"TABLE_OR_VIEW_NOT_FOUND|No suitable driver|ClassNotFound|does not exist|authentication|permission denied"
)


def extract(spark: SparkSession, source: ExtractedSource, date: datetime.date) -> None:
    """If an earlier snapshot of this date has the same rows, it is kept, so that an interrupted run can resume."""
    table, date_folder = source.table, source.date_folder(date)
    table.source.mkdir(mode=0o700, parents=True, exist_ok=True)
    with hold_lock(date_folder / "lock"):
        folder = date_folder / f"rows-{uuid.uuid4().hex[:12]}"
        folder.mkdir(parents=True)
        try:
            with _with_plain_errors(table, may_quote_rows=False):
                rows = open_table(spark, table, date)
            with _with_plain_errors(table, may_quote_rows=True):
                snapshot = Snapshot(folder=folder, digest=write_snapshot(rows, folder))
        except (InputError, OSError) as error:
            remove_tree(folder)
            Failure.of("extract", error).write(date_folder / FAILURE_FILE)
            raise
        with suppress(InputError):
            snapshot = earlier if (earlier := source.snapshot(date)).digest == snapshot.digest else snapshot
        snapshot.write(date_folder / SNAPSHOT)
        for other in list[StoragePath](date_folder.glob("rows-*")):
            if other != snapshot.folder:
                remove_tree(other)


@contextmanager
def _with_plain_errors(table: TableConfig, may_quote_rows: bool) -> Iterator[None]:
    """Reduce Spark's error to its root cause. The whole message can hold the JDBC options, and so the password."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # py4j and Spark Connect raise unrelated types
        causes = re.findall(r"^(?:Caused by)?: (.*)", str(error), re.MULTILINE)
        cause = causes[-1] if causes else str(error).strip().partition("\n")[0]
        fault = InputError if re.search(PERMANENT_FAULTS, cause) else OSError
        cause = f"{cause.partition(':')[0]}. Spark's log has more." if may_quote_rows else cause
        for variable in table.jdbc.variables.values() if table.jdbc else ():
            cause = cause.replace(secret, f"${variable}") if (secret := os.environ.get(variable)) else cause
        raise fault(f"Cannot read {table.table}: {cause}") from None


if __name__ == "__main__":
    with exit_on_error(), submitted_spark() as spark:
        extract(spark(), *parse_extract_arguments(sys.argv[1:]))
