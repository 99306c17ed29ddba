"""Joins a table with its parents along its links, for the profile of a source and for the audit of a batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa

from synthouse.jobs.passes.relational.depths import Forest, measure_forest
from synthouse.jobs.passes.relational.joining import Join, run_joins
from synthouse.jobs.passes.relational.reading import ColumnReader, OtherTable
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow import values
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.relational.agreements import AgreementCounts
from synthouse.synth.relational.child_counts import JoinStats
from synthouse.synth.relational.join import DAY, count_agreements, join
from synthouse.synth.relational.keys import HASH, hashed_keys, key_hashes
from synthouse.synth.relational.link import Link
from synthouse.synth.rules.base import Columns
from synthouse.synth.storage.paths import StoragePath

LinkedTables = Sequence[tuple[Link, OtherTable | None]]  # each link with its parent; None for a self-reference


@dataclass(frozen=True)
class LinkJoin:
    """The result of joining a table with its parents. The lists have an entry for each link."""

    dataset: Dataset  # with every column that the joins gave
    stats: list[JoinStats]
    forests: list[Forest | None]  # for a self-reference

    @staticmethod
    def of(workers: Workers, table: Dataset, links: LinkedTables, policy: Policy, folder: StoragePath) -> "LinkJoin":
        forests: list[Forest | None] = []
        for link, parent in links:
            forests.append(None if parent else measure_forest(workers, table, link, folder))
            table = forest.dataset if (forest := forests[-1]) else table
        joins = [_join(link, parent or OtherTable([table]), dates_of(table, link), policy) for link, parent in links]
        filled = [name for link, _ in links if not link.reference.may_be_null for name in link.reference.sets]
        results, dataset = run_joins(workers, table, joins, folder, filled)
        return LinkJoin(dataset, [reduce(JoinStats.merge, own) for own in results], forests)

    def with_only(self, fields: list[pa.Field]) -> Dataset:
        """Return the joined table with these of its columns."""
        return self.dataset.replace(fields=fields)

    def count_agreements(self, workers: Workers, links: list[Link]) -> list[list[AgreementCounts]]:
        """Count in how many rows each agreement of each link holds."""
        names = [name for link in links for agreement in link.agreements for name in agreement.own]
        names += [link.agreement_column(index) for link in links for index in range(len(link.agreements))]
        if not (names and self.dataset.rows):
            return [[AgreementCounts(0, 0, 0) for _ in link.agreements] for link in links]
        columns = ColumnReader.of(self.dataset, names)

        def count(split: Split) -> Iterator[list[AgreementCounts]]:
            rows = columns.whole(split).batch
            return (count_agreements(link, rows) for link in links)

        def add_up(_: int, parts: Iterator[list[AgreementCounts]]) -> list[AgreementCounts]:
            return [reduce(AgreementCounts.merge, each) for each in zip(*parts, strict=True)]

        return workers.map_reduce(self.dataset.splits(), count, add_up)


def dates_of(table: Dataset, link: Link) -> int:
    """Return the number of dates over which a link's children are counted separately, or 1."""
    return table.look_back.dates if table.look_back and link.reference.is_daily else 1


def _join(link: Link, parent: OtherTable, dates: int, policy: Policy) -> Join:
    reference = link.reference
    own_key = reference.key if reference.role == "self" else []

    def keyed(rows: RowBatch) -> Columns:
        hashes = hashed_keys(rows.batch, reference.columns)
        if own_key:  # a row that refers to itself is a root, and nobody's child
            hashes = values.with_nulls(
                hashes, key_hashes(rows.batch, reference.columns) == key_hashes(rows.batch, own_key)
            )
        return {HASH: hashes} | ({DAY: pa.array(rows.days)} if reference.is_daily else {})

    def combine(children: pa.RecordBatch, parents: pa.RecordBatch) -> tuple[JoinStats, Columns]:
        return join(link, children, parents, dates, policy)

    return Join(reference.columns + own_key, keyed, parent, parent.reader(reference.key, link.parent_columns), combine)
