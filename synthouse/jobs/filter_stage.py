"""The filter stage: applies the `where` keys of a table group, before its runs begin."""

import sys
from contextlib import suppress

from synthouse.jobs.display import exit_on_error
from synthouse.jobs.passes.filtering import filter_rows
from synthouse.jobs.stage import script_workers
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.runs.failures import FAILURE_FILE, Failure
from synthouse.pipeline.runs.filtering import RESULT, FilteredRows, FilterRequest, TableFilter
from synthouse.pipeline.workers import Workers
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath, parse_path, remove_tree


def filter_group(workers: Workers, request: StoragePath) -> None:
    """Filter the tables that a `FilterRequest` lists, parents first."""
    kept: dict[str, Dataset] = {}
    try:
        for name, table in FilterRequest.read(request).tables.items():
            with hold_lock(table.folder / "lock"):
                kept[name] = _filtered(workers, name, table, kept).dataset
    except (SynthouseError, OSError) as error:
        Failure.of("filter", error).write(request.with_name(FAILURE_FILE))
        raise


def _filtered(workers: Workers, name: str, table: TableFilter, parents: dict[str, Dataset]) -> FilteredRows:
    """An earlier result from the same inputs is kept, so that an interrupted run can resume."""
    with suppress(InputError):
        if (earlier := FilteredRows.read(table.folder / RESULT)).inputs == table.inputs:
            return earlier
    (table.folder / RESULT).unlink(missing_ok=True)
    remove_tree(table.folder / "rows")
    result = filter_rows(workers, name, table, parents)
    result.write(table.folder / RESULT)
    return result


if __name__ == "__main__":
    with exit_on_error(), script_workers() as workers:
        filter_group(workers(), parse_path(sys.argv[1]))
