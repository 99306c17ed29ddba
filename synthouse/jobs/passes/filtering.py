"""Copies the rows of a source that its `where` keeps and whose parents are kept."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.jobs.passes.relational.joining import Join, run_joins
from synthouse.jobs.passes.relational.reading import OtherTable
from synthouse.pipeline.parquet.dataset import Dataset, DatasetFile, Split
from synthouse.pipeline.parquet.footers import read_footer
from synthouse.pipeline.runs.filtering import Cascade, FilteredRows, TableFilter
from synthouse.pipeline.tables.row_filters import where_of
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow.nesting import flatten, plain_field
from synthouse.synth.relational.keys import HASH, key_hashes, positions_in
from synthouse.synth.rules.base import Columns
from synthouse.synth.storage.paths import scratch_folder, write_atomically


def filter_rows(workers: Workers, name: str, request: TableFilter, parents: Mapping[str, Dataset]) -> FilteredRows:
    """Write the kept rows to the request's folder. `parents` are the kept rows of the tables before this one."""
    source, settings, folder = request.source, request.settings, request.folder / "rows"
    look_back, where = source.look_back, where_of(name, settings, source.fields)
    # Arrow cannot filter a string view. The rows get their own types back when they are read.
    stored = pa.schema(each.with_type(pa.string()) if each.type == pa.string_view() else each for each in source.fields)
    key = pa.schema(
        plain_field(stored.field(each)) for each in settings.primary_key or filter(None, [settings.key_column])
    )
    flags = [f"[has parent {index}]" for index in range(len(request.cascades))]
    read = pa.schema([*stored, *(pa.field(flag, pa.bool_()) for flag in flags)])

    def write(numbered: tuple[int, Split]) -> list[tuple[DatasetFile, int, int]]:
        """Return the file, its rows on the last date, and a hash of the rows that fail the condition."""
        sink, date_rows, left_out = pa.BufferOutputStream(), 0, 0
        with pq.ParquetWriter(sink, stored) as writer:
            for batch in (rows.batch for rows in numbered[1].read(read)):
                batch = batch.take(look_back.find(batch)[0]) if look_back else batch
                if where:
                    meets = where[0].truth(flatten(batch, where[1]), len(batch), if_null=False).to_numpy(False)
                    failing = batch.filter(~meets)
                    left_out += int(key_hashes(flatten(failing, key), key.names).sum()) if key.names else len(failing)
                    batch = batch.filter(meets)
                for flag in flags:  # it is null in a row that refers to no parent
                    batch = batch.filter(batch[flag].fill_null(True))
                date_rows += int((look_back.find(batch)[1] == look_back.last).sum()) if look_back else 0
                writer.write_batch(batch.select(stored.names))
        # The holdout is chosen by file and position, so the same rows must always get the same name.
        file = f"part-{numbered[0]:05}.parquet"
        write_atomically(folder / file, sink.getvalue().to_pybytes())
        return [(read_footer(folder, file)[0], date_rows, left_out)]

    folder.mkdir(parents=True, exist_ok=True)
    joins = [_semi_join(each, parents[each.parent], flag) for each, flag in zip(request.cascades, flags, strict=True)]
    with scratch_folder(request.folder) as scratch:
        flagged = run_joins(workers, source, joins, scratch).dataset if joins else source
        written = workers.gather(list(enumerate(flagged.splits())), write)
    return FilteredRows(
        inputs=request.inputs,
        dataset=source.replace(root=folder, files=[file for file, _, _ in written], mapping=None),
        date_rows=sum(rows for _, rows, _ in written) if look_back else None,
        left_out=str(sum(each for _, _, each in written) % 2**64),
    )


def _semi_join(cascade: Cascade, kept: Dataset, flag: str) -> Join:
    def combine(rows: pa.RecordBatch, parents: pa.RecordBatch) -> tuple[None, Columns]:
        return None, {flag: positions_in(parents, rows[HASH]).is_valid()}

    parent = OtherTable([kept])
    return Join.on(cascade.columns, parent, parent.reader(cascade.key), combine)
