"""Lets the declared running totals of a windowed table go on from its earlier published dates."""

import pyarrow as pa

from synthouse.jobs.passes.relational.generated import dataset_of
from synthouse.jobs.passes.relational.joining import Join, run_joins
from synthouse.jobs.passes.relational.reading import OtherTable
from synthouse.jobs.passes.relational.rewriting import rewrite
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.writer import DataFile
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow import values
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.history.carrying import carried_totals
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.keys import HASH, hashed_keys
from synthouse.synth.rules.base import Columns
from synthouse.synth.storage.paths import StoragePath

CARRIED = "[carried] "  # starts the name of the joined column with a row's new total


def with_carried_totals(
    workers: Workers, run: Run, profile: Profile, staged: Dataset, scratch: StoragePath
) -> list[DataFile] | None:
    """Rewrite the staged files with the new totals. Return None if no earlier date is published."""
    history, earlier = profile.history, run.target.earlier_dates(run.spec.date)
    if not (history and profile.timeline and earlier):
        return None
    totals, key = [each for each in history.totals if each.declared], history.key
    datasets = [
        dataset_of(run, target.root, manifest.files, profile.arrow_schema).replace(partition=target.partition)
        for target, manifest in earlier
    ]
    published, stored = OtherTable(datasets), staged.arrow_schema.names
    order_by = [
        name for name in dict.fromkeys([profile.timeline.date_column.column, *history.order_by]) if name in stored
    ]
    names = list(dict.fromkeys([*order_by, *(name for each in totals for name in (each.column, *each.inputs))]))

    def keyed(rows: RowBatch) -> Columns:
        return {name: rows.batch[name] for name in names} | {HASH: hashed_keys(rows.batch, key)}

    def combine(rows: pa.RecordBatch, before: pa.RecordBatch) -> tuple[None, Columns]:
        return None, {CARRIED + each.column: carried_totals(each, order_by, rows, before) for each in totals}

    def change(rows: pa.RecordBatch) -> pa.RecordBatch:
        for each in totals:  # a row without a subject takes no part in the join
            new, old = values.to_plain(rows[CARRIED + each.column]), rows[each.column]
            array = values.from_plain(new.fill_null(values.to_plain(old)), old.type)
            rows = rows.set_column(rows.schema.get_field_index(each.column), rows.schema.field(each.column), array)
        return rows

    join = Join(
        [*key, *names], keyed, published, published.reader(key, [*order_by, *(x.column for x in totals)]), combine
    )
    return rewrite(
        workers, run, run_joins(workers, staged, [join], scratch).dataset, [CARRIED + x.column for x in totals], change
    )
