"""Searches a table's elder sisters for one on whose rows its own rows fall, and aligns a batch with that sister's."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from synthouse.jobs.passes.relational.generated import generated_datasets
from synthouse.jobs.passes.relational.joining import Combine, Join, run_joins
from synthouse.jobs.passes.relational.reading import OtherTable
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrays import Ints
from synthouse.synth.arrow.nesting import plain_schema
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.columns import MadeUp
from synthouse.synth.history.sisters import Sister
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.keys import HASH, hashed_keys
from synthouse.synth.rules.base import Columns
from synthouse.synth.seeds import derive
from synthouse.synth.settings import LEFT_OUT
from synthouse.synth.storage.paths import scratch_folder

MAX_COLUMNS = 12


def with_sister(workers: Workers, run: Run, profile: Profile) -> Profile:
    """Return the profile with the sister on whose rows most of the table's fall, if there is one."""
    if not (profile.history and (candidates := list(_candidates(run, profile)))):
        return profile

    def counting(sister: Sister) -> Join:
        def combine(rows: pa.RecordBatch, theirs: pa.RecordBatch) -> tuple[Ints, Columns]:
            return sister.count(rows, theirs), {}

        return _join(run, sister, OtherTable([run.dataset(sister.table)]), [], combine)

    with scratch_folder(run.folder.private) as scratch:
        counts = run_joins(workers, run.dataset(), list(map(counting, candidates)), scratch).results
    fitted = (each.fitted(np.sum(own, axis=0)) for each, own in zip(candidates, counts, strict=True))
    # A foreign key or a declared combination must be taken whole, or not at all.
    groups = [*(set(each.columns) for each in run.spec.references), *map(set, run.settings.combinations)]
    found = [
        each for each in fitted if each and all(x.isdisjoint(each.columns) or x <= set(each.columns) for x in groups)
    ]
    return profile.replace(
        history=profile.history.replace(sister=max(found, key=lambda each: each.share, default=None))
    )


def alignment(run: Run, sister: Sister, prefix: str) -> Join:
    """Return the join that gives a staged batch the sister's columns, under names that start with `prefix`."""
    keys = [key for key in run.settings.unique_keys if not set(key).isdisjoint(sister.columns)]
    seed = derive(run.spec.batch_seed, sister.table)

    def combine(rows: pa.RecordBatch, theirs: pa.RecordBatch) -> tuple[None, Columns]:
        return None, {prefix + name: array for name, array in sister.aligned(rows, theirs, keys, seed).items()}

    generated = OtherTable(generated_datasets(run.relative(sister.table)))
    return _join(run, sister, generated, [name for key in keys for name in key], combine)


def _join(run: Run, sister: Sister, theirs: OtherTable, extra: list[str], combine: Combine) -> Join:
    assert run.spec.main_reference is not None
    key, names = run.spec.main_reference.columns, [*sister.columns, *extra]

    def keyed(rows: RowBatch) -> Columns:
        return {name: rows.batch[name] for name in names} | {HASH: hashed_keys(rows.batch, key)}

    return Join([*key, *names], keyed, theirs, theirs.reader(sister.key, sister.columns), combine)


def _candidates(run: Run, profile: Profile) -> Iterator[Sister]:
    """Yield the elder sisters that have the table's time column, each with all columns that may be taken from it."""
    history, settings, main = profile.history, run.settings, run.spec.main_reference
    if not (history and main and history.order_by and settings.finds_rules):
        return
    # Nothing that is checked after the change, or that other rows have built on, may read these columns.
    fixed = {name for rule in profile.rules if rule.declared and rule.kind != "combinations" for name in rule.reads}
    fixed |= {*profile.from_parents, *profile.overwritten, *settings.keeps_real_values, *history.computed}
    fixed.update(
        *(each.inputs for each in history.totals), *(each.columns for each in run.spec.references if each.required)
    )
    fixed.update(
        *((each.start, each.end) for each in history.continuations), [each.column for each in run.spec.aggregates]
    )
    own = [x for x in plain_schema(run.dataset().fields) if x.name in profile.encoders.keys() - fixed]
    own = [field for field in own if not isinstance(profile.encoders[field.name], MadeUp)]
    for sister in map(run.relative, run.spec.sisters):
        theirs, key = plain_schema(run.dataset(sister.spec.table).fields), sister.spec.main_reference
        names = [x.name for x in own if x.name in theirs.names and theirs.field(x.name).type == x.type]
        names = [
            name
            for name in names
            if not (asked := sister.settings.column(name)).asks_for_made_up and asked.kind not in LEFT_OUT
        ]
        if key and key.key == main.key and history.order_by[0] in names:
            columns = list(dict.fromkeys([history.order_by[0], *names]))[:MAX_COLUMNS]
            candidate = Sister(table=sister.spec.table, key=key.columns, columns=columns)
            yield from [candidate] if candidate.name not in settings.rules.ignore else []
