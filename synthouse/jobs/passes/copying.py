"""`copy: true`: the generate stage of a public table writes its real rows."""

import pyarrow as pa

from synthouse.jobs.stage import Attempt
from synthouse.pipeline.parquet.dataset import Split
from synthouse.pipeline.parquet.writer import DataFile, cast_to, write_chunk
from synthouse.pipeline.spark.session import gather
from synthouse.pipeline.tables.references import BoundTable
from synthouse.pipeline.targets import as_stored
from synthouse.synth.storage.paths import StoragePath


def copy_rows(attempt: Attempt, staged: StoragePath) -> tuple[pa.Schema, list[DataFile]]:
    settings, source = attempt.run.settings, attempt.run.source()
    read = BoundTable(settings, source, []).output
    schema = as_stored(read, settings)

    def write(numbered: tuple[int, Split]) -> list[DataFile]:
        batches = (cast_to(rows.batch, schema) for rows in numbered[1].read(read))
        return write_chunk(batches, staged, settings.partitions, numbered[0])

    return schema, gather(attempt.spark(), list(enumerate(source.splits())), write)
