"""Copies the real rows of a table that has `copy: true`."""

from synthouse.pipeline.parquet.dataset import Split
from synthouse.pipeline.parquet.writer import DataFile, cast_to, write_chunk
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.targets import target_schema
from synthouse.pipeline.workers import Workers
from synthouse.synth.storage.paths import StoragePath


def copy_rows(workers: Workers, run: Run, staged: StoragePath) -> list[DataFile]:
    """Write the source's rows to the staging folder, without the dropped columns and in the target's types."""
    read_schema, partitions = run.producer.schema(), run.settings.partitions
    write_schema = target_schema(read_schema, run.settings)

    def write(numbered: tuple[int, Split]) -> list[DataFile]:
        chunk, split = numbered
        batches = (cast_to(rows.batch, write_schema) for rows in split.read(read_schema))
        return write_chunk(batches, staged, partitions, chunk)

    return workers.gather(list(enumerate(run.dataset().splits())), write)
