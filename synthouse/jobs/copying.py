"""`copy: true`: the generate stage of a public table writes its real rows."""

import pyarrow as pa

from synthouse.jobs.stage import Attempt
from synthouse.pipeline.references import Fitted
from synthouse.pipeline.sources import Split
from synthouse.pipeline.spark import gather
from synthouse.pipeline.targets import as_stored
from synthouse.pipeline.writer import DataFile, cast_to, write_chunk
from synthouse.synth.places import Place


def copy_rows(attempt: Attempt, staged: Place) -> tuple[pa.Schema, list[DataFile]]:
    settings, source = attempt.run.settings, attempt.run.source()
    read = Fitted(settings, source, []).output
    schema = as_stored(read, settings)

    def write(numbered: tuple[int, Split]) -> list[DataFile]:
        batches = (cast_to(rows.batch, schema) for rows in numbered[1].read(read))
        return write_chunk(batches, staged, settings.partitions, numbered[0])

    return schema, gather(attempt.spark(), list(enumerate(source.splits())), write)
