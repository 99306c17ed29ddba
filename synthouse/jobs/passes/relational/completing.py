"""Fills in a staged batch's deferred foreign keys, aggregates and sister's columns, from the other tables' batches."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.jobs.passes.relational.generated import dataset_of, generated_datasets
from synthouse.jobs.passes.relational.joining import MAX_BUCKETS, Join, run_joins
from synthouse.jobs.passes.relational.reading import OtherTable
from synthouse.jobs.passes.relational.rewriting import rewrite
from synthouse.jobs.passes.relational.sisters import alignment
from synthouse.pipeline.parquet.writer import DataFile
from synthouse.pipeline.runs.completion import Completion
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow.nesting import flatten, nest, plain_field, plain_schema
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.relational.aggregates import AggregateCall, AggregateFormula
from synthouse.synth.relational.deferred import deferred_keys
from synthouse.synth.relational.keys import HASH, as_reference, key_hashes
from synthouse.synth.relational.link import Link
from synthouse.synth.rules.base import Columns
from synthouse.synth.seeds import derive
from synthouse.synth.storage.paths import StoragePath

CHOSEN = "[chosen] "  # starts the name of the joined column with a part of a deferred foreign key, or a sister's value
MIN_PARENTS_PER_BUCKET = 1000  # for a deferred foreign key, so that every bucket has parents to choose from


def complete_rows(workers: Workers, completion: Completion, scratch: StoragePath) -> list[DataFile]:
    """Write the completed rows next to the staged files, and return the new files."""
    run = completion.run
    schema, encoders = run.producer.schema(), run.model.card().profile.encoders
    children = {name: plain_schema(run.relative(name).producer.schema()) for name in completion.children}
    formulas = [AggregateFormula.of(each, plain_schema(schema), children) for each in completion.aggregates]
    calls = {name: call for formula in formulas for name, call in formula.calls.items()}
    joins = [_choice_of_parents(run, link) for link in completion.deferred]
    joins += [_aggregation(run.relative(child), link, calls) for child, link in completion.children.items()]
    joins += [alignment(run, completion.sister, CHOSEN)] if completion.sister else []
    staged = dataset_of(run, run.stages.staged_batch(), run.batch().files, schema)
    joined = run_joins(workers, staged, joins, scratch).dataset

    deferred = [name for link in completion.deferred for name in link.reference.sets]
    aligned = completion.sister.columns if completion.sister else []
    read = [*completion.columns, *calls, *(CHOSEN + name for name in (*deferred, *aligned))]
    read += [name for formula in formulas for name in formula.own_columns]
    flat = pa.schema(plain_field(joined.arrow_schema.field(name)) for name in dict.fromkeys(read))
    has_nulls = {name: encoders[name].has_nulls for name in completion.columns}
    changed = pa.schema(map(schema.field, completion.columns))

    def change(rows: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(flat.names, flatten(rows, flat).columns, strict=True))
        for name in deferred:  # a key that may not be null and found no parent keeps its placeholder, for the audit
            keys = as_reference(columns[CHOSEN + name], flat.field(name))
            columns[name] = keys if changed.field(name).nullable else pc.coalesce(keys, columns[name])
        for name in aligned:  # a row without a parent takes no part in the join
            columns[name] = pc.coalesce(as_reference(columns[CHOSEN + name], flat.field(name)), columns[name])
        for formula in formulas:
            columns[formula.field.name] = formula.evaluate(columns, has_nulls[formula.field.name])
        for field, array in zip(changed, nest(columns, changed, len(rows)).columns, strict=True):
            rows = rows.set_column(rows.schema.get_field_index(field.name), field, array)
        return rows

    return rewrite(workers, run, joined, flat.names, change)


def _choice_of_parents(run: Run, link: Link) -> Join:
    """Return the join that chooses each row's parent for a deferred foreign key."""
    reference, seed = link.reference, derive(run.spec.batch_seed, link.reference.name)
    parent = OtherTable(generated_datasets(run.relative(reference.table)))
    own = [name for match in link.matches for name in match.own]
    first = link.matches[0] if link.matches else None

    def keyed(rows: RowBatch) -> Columns:
        hashes = key_hashes(rows.batch, first.own) if first else rows.identities
        return {name: rows.batch[name] for name in own} | {HASH: pa.array(hashes)}

    def combine(rows: pa.RecordBatch, parents: pa.RecordBatch) -> tuple[None, Columns]:
        return None, {CHOSEN + name: keys for name, keys in deferred_keys(link, rows, parents, seed).items()}

    read = parent.reader(first.theirs if first else reference.key, [*reference.key, *link.parent_columns])
    buckets = min(parent.rows // MIN_PARENTS_PER_BUCKET, MAX_BUCKETS)
    return Join(own + reference.columns, keyed, parent, read, combine, buckets)


def _aggregation(child: Run, link: Link, calls: Mapping[str, AggregateCall]) -> Join:
    """Return the join that evaluates the calls of aggregate functions over one child."""
    own = {name: call for name, call in calls.items() if call.child == child.spec.table}
    children = OtherTable(generated_datasets(child, only_new=True))

    def combine(rows: pa.RecordBatch, their_children: pa.RecordBatch) -> tuple[None, Columns]:
        return None, {name: call.of_children(rows[HASH], their_children) for name, call in own.items()}

    read = children.reader(link.reference.columns, [name for call in own.values() for name in call.columns])
    return Join.on(link.reference.key, children, read, combine)
