"""The extract stage: copies a table of Spark's catalog, or of a database, to a snapshot that the run then reads."""

import datetime
import sys
import uuid
from contextlib import suppress

from pyspark.sql import SparkSession

from synthouse.jobs.display import exit_on_error
from synthouse.jobs.passes.snapshotting import copy_table
from synthouse.jobs.stage import submitted_spark
from synthouse.pipeline.runs.failures import FAILURE_FILE, Failure
from synthouse.pipeline.sources.extracted import SNAPSHOT, ExtractedSource, Snapshot, parse_extract_arguments
from synthouse.synth.errors import InputError
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath, remove_tree


def extract(spark: SparkSession, source: ExtractedSource, date: datetime.date) -> None:
    """If an earlier snapshot of this date has the same rows, it is kept, so that an interrupted run can resume."""
    table, date_folder = source.table, source.date_folder(date)
    table.source.mkdir(mode=0o700, parents=True, exist_ok=True)
    with hold_lock(date_folder / "lock"):
        folder = date_folder / f"rows-{uuid.uuid4().hex[:12]}"
        folder.mkdir(parents=True)
        try:
            snapshot = Snapshot(folder=folder, digest=copy_table(spark, table, date, folder))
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


if __name__ == "__main__":
    with exit_on_error(), submitted_spark() as spark:
        extract(spark(), *parse_extract_arguments(sys.argv[1:]))
