"""Reads a table together with columns of its ancestors, which are named by their paths (see `relational.reference`)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.jobs.passes.relational.joining import Join, run_joins
from synthouse.jobs.passes.relational.reading import OtherTable
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.workers import Workers
from synthouse.synth.privacy.subjects import SUBJECT, Subject
from synthouse.synth.relational.keys import HASH, positions_in
from synthouse.synth.relational.reference import Reference
from synthouse.synth.rules.base import Columns
from synthouse.synth.storage.paths import StoragePath


@dataclass(frozen=True)
class Ancestry:
    """Joins columns down from the ancestors, either among the sources or among the generated tables."""

    workers: Workers
    folder: StoragePath  # for the joined columns
    datasets_of: Callable[[Run], list[Dataset]]
    # Finds the subject in a table that has none from its main parent. Without it, subjects are not traced.
    own_subject: Callable[[Run], Subject | None] | None = None

    def table(self, run: Run, columns: Iterable[str], datasets: list[Dataset] | None = None) -> OtherTable:
        """Return a run's table so that it has these columns. `datasets` replaces what `datasets_of` would give."""
        datasets = datasets or self.datasets_of(run)
        missing, main = sorted(set(columns) - set(datasets[0].arrow_schema.names)), run.spec.main_reference
        inherits_subject = bool(self.own_subject and main and main.has_subject and run.settings.privacy.subject is None)
        joins = []
        for reference in (each for each in run.spec.references if each.is_to_earlier_table):
            wanted, with_subject = reference.in_parent(missing), inherits_subject and reference is main
            if wanted or with_subject:
                above = self if with_subject else Ancestry(self.workers, self.folder, self.datasets_of)
                joins.append(
                    _fetch(reference, above.table(run.relative(reference.table), wanted), wanted, with_subject)
                )
        if joins:
            datasets = [run_joins(self.workers, dataset, joins, self.folder).dataset for dataset in datasets]
        if inherits_subject:
            return OtherTable(datasets, Subject(columns=[SUBJECT]))
        return OtherTable(datasets, self.own_subject(run) if self.own_subject else None)


def _fetch(reference: Reference, parent: OtherTable, names: list[str], with_subject: bool) -> Join:
    """Return the join that gives each row these columns of its parent."""
    sources = {reference.in_child(name): name for name in names}

    def combine(rows: pa.RecordBatch, parents: pa.RecordBatch) -> tuple[None, Columns]:
        chosen = positions_in(parents, rows[HASH])
        columns = {own: parents[theirs].take(chosen) for own, theirs in sources.items()}
        if with_subject:  # an orphan's subject is its foreign key
            columns[SUBJECT] = pc.coalesce(parents[SUBJECT].take(chosen), rows[HASH].view(pa.int64()))
        return None, columns

    return Join.on(reference.columns, parent, parent.reader(reference.key, names), combine)
