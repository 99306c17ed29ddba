"""The filter stage: applies the `where` keys of a table group, before its runs begin."""

import sys
from contextlib import suppress

from pyspark.sql import SparkSession

from synthouse.jobs.display import exit_on_error
from synthouse.jobs.passes.filtering import filter_rows
from synthouse.jobs.stage import submitted_spark
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.runs.failures import FAILURE_FILE, Failure
from synthouse.pipeline.runs.filtering import RESULT, FilteredRows, FilterRequest, TableFilter
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath, parse_path, remove_tree


def filter_group(spark: SparkSession, request: StoragePath) -> None:
    """Filter the tables that a `FilterRequest` lists, parents first."""
    kept: dict[str, Dataset] = {}
    try:
        for name, table in FilterRequest.read(request).tables.items():
            with hold_lock(table.folder / "lock"):
                kept[name] = _filtered(spark, name, table, kept).dataset
    except (SynthouseError, OSError) as error:
        Failure.of("filter", error).write(request.with_name(FAILURE_FILE))
        raise


def _filtered(spark: SparkSession, name: str, table: TableFilter, parents: dict[str, Dataset]) -> FilteredRows:
    """An earlier result from the same inputs is kept, so that an interrupted run can resume."""
    with suppress(InputError):
        if (earlier := FilteredRows.read(table.folder / RESULT)).inputs == table.inputs:
            return earlier
    (table.folder / RESULT).unlink(missing_ok=True)
    remove_tree(table.folder / "rows")
    result = filter_rows(spark, name, table, parents)
    result.write(table.folder / RESULT)
    return result


if __name__ == "__main__":
    with exit_on_error(), submitted_spark() as spark:
        filter_group(spark(), parse_path(sys.argv[1]))
