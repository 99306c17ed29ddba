"""Fits the links of a child table on a sample of parents and their children, and joins it with its parents."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from synthouse.jobs.passes.relational.joining import Join
from synthouse.jobs.passes.relational.reading import ColumnReader, ParentTable
from synthouse.jobs.passes.scanning import FlatReader, SparkScan
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.spec import RunSpec
from synthouse.pipeline.spark.tasks import map_reduce
from synthouse.pipeline.tables.bound_table import BoundTable, joined_fields
from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import flat_names
from synthouse.synth.privacy.discovery import find_policy
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import SUBJECT, Subject
from synthouse.synth.relational.child_counts import JoinStats
from synthouse.synth.relational.fitting import ParentChildSample, fit_link, with_join_stats
from synthouse.synth.relational.keys import present_hashes
from synthouse.synth.relational.link import Link, Reference
from synthouse.synth.relational.settings import with_links
from synthouse.synth.seeds import derive, uniform
from synthouse.synth.settings import LEFT_OUT
from synthouse.synth.storage.paths import StoragePath

MAX_PARENTS = 50_000
MAX_VALUES = 2_000_000  # in the sampled parents, and in their children
MAX_COLUMNS = 50  # of the child


@dataclass(frozen=True)
class LinkFitter:
    spark: SparkSession
    run: Run

    def fit(self) -> tuple[list[Link], Dataset]:
        """Return a link for each foreign key, and the source with the parents' columns joined to it."""
        source, references = self.run.dataset(), self.run.spec.references
        if not references:
            return [], source
        parents = self._parents()
        fitted = self._fit_cells(source, [each for each in references if each.role != "lookup"], parents)
        links = [fitted.get(each.column) or Link(reference=each) for each in references]
        stats, joined = self._join(links, parents)
        joined.write(self._folder(links) / "source.json")
        dates = source.look_back.dates if source.look_back else 1
        return [
            with_join_stats(link, found, source.rows, dates if link.reference.is_daily else 1)
            for link, found in zip(links, stats, strict=True)
        ], joined

    def joined(self, links: list[Link]) -> Dataset:
        """Return the source joined along these links, which may be a reused model's. An earlier join is reused."""
        if not links:
            return self.run.dataset()
        if (kept := self._folder(links) / "source.json").exists():
            return Dataset.read(kept)
        _, joined = self._join(links, self._parents())
        return joined

    def _join(self, links: list[Link], parents: dict[str, ParentTable]) -> tuple[list[JoinStats], Dataset]:
        pairs = [(link, parents[link.reference.table]) for link in links]
        join = Join(self.spark, self.run.dataset(), pairs, Policy.of(self.run.settings))
        return join.with_parent_columns(joined_fields(self.run.settings, links), self._folder(links))

    def _folder(self, links: list[Link]) -> StoragePath:
        """Return the folder that caches the join, named after all that its result depends on."""
        inputs = [
            self.run.dataset().model_dump_json(),
            *(link.model_dump_json(include={"attributes", "cells"}) for link in links),
        ]
        return self.run.folder.private / f"joined-{hashlib.sha256(''.join(inputs).encode()).hexdigest()[:16]}"

    def _parents(self) -> dict[str, ParentTable]:
        return {name: self._with_subject(self.run.parent(name)) for name in self.run.spec.parents}

    def _with_subject(self, ancestor: Run) -> ParentTable:
        """Return an ancestor's source with the subject of each row, which is the root of its chain of main parents."""
        dataset, main = self.run.dataset(ancestor.spec.table), ancestor.spec.main_reference
        if ancestor.settings.privacy.subject is not None or main is None:
            return ParentTable([dataset], self._own_subject(ancestor.spec))
        above = self._with_subject(ancestor.parent(main.table))
        own_type = dataset.arrow_schema.field(main.column).type
        key_type = above.datasets[0].arrow_schema.field(main.key).type
        if above.subject is None and values.plain_type(own_type) == values.plain_type(key_type):
            return ParentTable([dataset], Subject(columns=[main.column]))  # its foreign key is the root's key
        join = Join(self.spark, dataset, [(Link(reference=main.replace(sql_columns=[])), above)])
        _, joined = join.with_parent_columns([pa.field(SUBJECT, pa.int64())], self.run.folder.private / "subjects")
        return ParentTable([joined], Subject(columns=[SUBJECT]))

    def _own_subject(self, spec: RunSpec) -> Subject | None:
        """Search an ancestor's rows for its subject. Its own profile stage does the same, but may not have run yet."""
        if spec.settings.is_copied:
            return None
        dataset = self.run.dataset(spec.table)
        selection = BoundTable(spec.settings, dataset, spec.references).selection
        settings = with_links(spec.settings, [Link(reference=each) for each in spec.references])
        own = pa.schema(column for column in selection.flat if column.name in flat_names(dataset.fields))
        scan = SparkScan(self.spark, dataset, FlatReader(selection, dataset.look_back, None))
        return find_policy(scan, own, dataset.rows, settings).main_subject

    def _fit_cells(
        self, child: Dataset, references: list[Reference], parents: dict[str, ParentTable]
    ) -> dict[str, Link]:
        """Fit each link's cells in one pass over both sides, which samples parents together with their children."""
        if not references:
            return {}
        run, zone = self.run, child.look_back.date_column.zone if child.look_back else None
        keys = [name for each in references for name in (each.column, each.line) if name]
        columns = ColumnReader.of(child, keys + self._informative_columns(child, keys))
        specs = [run.parent(each.table).spec for each in references]
        readers = [parents[each.table].reader(each.key, each.parent_fields) for each in references]
        shares = [
            min(MAX_PARENTS, MAX_VALUES / (len(each.parent_fields) + 1)) / parents[each.table].rows
            for each in references
        ]
        child_share = MAX_VALUES / len(columns.flat) / child.rows
        items: list[tuple[int | None, Split]] = [
            *((index, split) for index, each in enumerate(references) for split in parents[each.table].splits()),
            *((None, split) for split in child.splits()),
        ]

        def draw(item: tuple[int | None, Split]) -> Iterator[Any]:
            index, split = item
            if index is not None:
                yield from [None] * index
                key = references[index].key
                yield pa.concat_batches(
                    rows.filter(_is_drawn(present_hashes(rows[key])[1], shares[index]))
                    for rows in readers[index](split)
                )
                return
            rng = np.random.default_rng(derive(split.parts[0][0].path, split.parts[0][1][0]))
            drawn: list[list[Any]] = [[] for _ in references]
            for rows in columns.read(split):
                assert rows.days is not None
                for reference, share, own in zip(references, shares, drawn, strict=True):
                    positions, hashes = present_hashes(rows.batch[reference.column])
                    counted = _is_drawn(hashes, share)
                    read = positions[counted & (rng.random(len(hashes)) < child_share / min(share, 1))]
                    batch = rows.batch.take(read).drop_columns(
                        [each.column for each in references if each is not reference]
                    )
                    own.append((*np.unique(hashes[counted], return_counts=True), batch, rows.days[read]))
            yield from drawn

        def fit(index: int, parts: Iterator[Any]) -> Link:
            found, reference, settings = list(parts), references[index], specs[index].settings
            own = pa.concat_batches(part for part in found if isinstance(part, pa.RecordBatch))
            hashes, counts, batches, days = zip(
                *(each for part in found if isinstance(part, list) for each in part), strict=True
            )
            counted = np.concatenate(hashes), np.concatenate(counts)
            sample = ParentChildSample.of(reference, own, counted, pa.concat_batches(batches), np.concatenate(days))
            return fit_link(reference, sample, settings, settings.window is not None, zone)

        return {link.reference.column: link for link in map_reduce(self.spark, items, draw, fit)}

    def _informative_columns(self, child: Dataset, keys: list[str]) -> list[str]:
        """Return the child's columns that may depend on its parents' attributes."""
        settings = self.run.settings
        asked = {field.name: settings.column(field.name) for field in child.fields if values.is_modelled(field.type)}
        names = [name for name, column in asked.items() if not (column.asks_for_made_up or column.kind in LEFT_OUT)]
        return [name for name in names if name not in keys][:MAX_COLUMNS]


def _is_drawn(hashes: Ints, share: float) -> Flags:
    """Sample by the hash of the key, so that a parent and its children are sampled together."""
    return uniform(hashes, derive("families")) < share
