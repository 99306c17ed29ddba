"""A run's source as a child: its links are fitted on a draw of families, and then it is joined with its parents."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from synthouse.jobs.passes.relational.joining import Join
from synthouse.jobs.passes.relational.reading import Columns, Parent
from synthouse.jobs.passes.scanning import Reader, SparkScan
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.runs.run import Run, RunSpec
from synthouse.pipeline.spark.session import map_reduce
from synthouse.pipeline.tables.references import BoundTable, joined_fields
from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import flat_names
from synthouse.synth.privacy.discovery import find_policy
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import SUBJECT, Subject
from synthouse.synth.relational.child_counts import JoinStats
from synthouse.synth.relational.fitting import ParentChildSample, fit_link, with_matches
from synthouse.synth.relational.keys import present_hashes
from synthouse.synth.relational.link import Link, Reference
from synthouse.synth.relational.settings import with_links
from synthouse.synth.seeds import derive, uniform
from synthouse.synth.settings import LEFT_OUT
from synthouse.synth.storage.paths import StoragePath

MOST_PARENTS = 50_000
MOST_VALUES = 2_000_000  # of the parents that are drawn, and of their children
MOST_COLUMNS = 50  # of the child


@dataclass(frozen=True)
class Linker:
    spark: SparkSession
    run: Run

    def fit(self) -> tuple[list[Link], Dataset]:
        source, references = self.run.source(), self.run.order.references
        if not references:
            return [], source
        parents = self._parents()
        fitted = self._fit_cells(source, [each for each in references if each.role != "listed"], parents)
        links = [fitted.get(each.column) or Link(reference=each) for each in references]
        matches, joined = self._beside(links, parents)
        joined.write(self._folder(links) / "source.json")
        dates = source.look_back.dates if source.look_back else 1
        return [
            with_matches(link, found, source.rows, dates if link.reference.is_daily else 1)
            for link, found in zip(links, matches, strict=True)
        ], joined

    def joined(self, links: list[Link]) -> Dataset:
        """As a model with these links saw its source."""
        if not links:
            return self.run.source()
        if (kept := self._folder(links) / "source.json").exists():
            return Dataset.read(kept)
        _, joined = self._beside(links, self._parents())
        return joined

    def _beside(self, links: list[Link], parents: dict[str, Parent]) -> tuple[list[JoinStats], Dataset]:
        pairs = [(link, parents[link.reference.table]) for link in links]
        join = Join(self.spark, self.run.source(), pairs, Policy.of(self.run.settings))
        return join.with_parent_columns(joined_fields(self.run.settings, links), self._folder(links))

    def _folder(self, links: list[Link]) -> StoragePath:
        deciding = [
            self.run.source().model_dump_json(),
            *(link.model_dump_json(include={"attributes", "cells"}) for link in links),
        ]
        return self.run.private / f"joined-{hashlib.sha256(''.join(deciding).encode()).hexdigest()[:16]}"

    def _parents(self) -> dict[str, Parent]:
        return {name: self._with_subject(order) for name, order in self.run.order.parents.items()}

    def _with_subject(self, order: RunSpec) -> Parent:
        """A row belongs to the root of its chain of main parents."""
        source, main = self.run.source(order.table), order.main
        if order.settings.privacy.subject is not None or main is None:
            return Parent([source], self._own_subject(order))
        above = self._with_subject(order.parents[main.table])
        key_types = (
            each.arrow_schema.field(name).type for each, name in ((source, main.column), (above.sources[0], main.key))
        )
        if above.subject is None and len(set(map(values.plain_type, key_types))) == 1:
            return Parent([source], Subject(columns=[main.column]))  # it holds the root's key
        join = Join(self.spark, source, [(Link(reference=main.replace(named=[])), above)])
        _, joined = join.with_parent_columns([pa.field(SUBJECT, pa.int64())], self.run.private / "subjects")
        return Parent([joined], Subject(columns=[SUBJECT]))

    def _own_subject(self, order: RunSpec) -> Subject | None:
        """A parent's profile may not have run yet, so its subject is looked for here in the same way."""
        if order.settings.is_copied:
            return None
        source = self.run.source(order.table)
        selection = BoundTable(order.settings, source, order.references).selection
        settings = with_links(order.settings, [Link(reference=each) for each in order.references])
        own = pa.schema(field for field in selection.flat if field.name in flat_names(source.fields))
        scan = SparkScan(self.spark, source, Reader(selection, source.look_back, None))
        return find_policy(scan, own, source.rows, settings).main_subject

    def _fit_cells(self, child: Dataset, references: list[Reference], parents: dict[str, Parent]) -> dict[str, Link]:
        if not references:
            return {}
        run, zone = self.run, child.look_back.dating.zone if child.look_back else None
        keys = [name for each in references for name in (each.column, each.line) if name]
        columns = Columns.of(child, keys + self._telling(child, keys))
        orders = [run.order.parents[each.table] for each in references]
        readers = [parents[each.table].reader(each.key, each.offered) for each in references]
        shares = [
            min(MOST_PARENTS, MOST_VALUES / (len(each.offered) + 1)) / parents[each.table].rows for each in references
        ]
        child_share = MOST_VALUES / len(columns.flat) / child.rows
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
                    places, hashes = present_hashes(rows.batch[reference.column])
                    counted = _is_drawn(hashes, share)
                    read = places[counted & (rng.random(len(hashes)) < child_share / min(share, 1))]
                    batch = rows.batch.take(read).drop_columns(
                        [each.column for each in references if each is not reference]
                    )
                    own.append((*np.unique(hashes[counted], return_counts=True), batch, rows.days[read]))
            yield from drawn

        def fit(index: int, parts: Iterator[Any]) -> Link:
            found, reference, settings = list(parts), references[index], orders[index].settings
            own = pa.concat_batches(part for part in found if isinstance(part, pa.RecordBatch))
            hashes, counts, batches, days = zip(
                *(each for part in found if isinstance(part, list) for each in part), strict=True
            )
            counted = np.concatenate(hashes), np.concatenate(counts)
            families = ParentChildSample.of(reference, own, counted, pa.concat_batches(batches), np.concatenate(days))
            return fit_link(reference, families, settings, settings.window is not None, zone)

        return {link.reference.column: link for link in map_reduce(self.spark, items, draw, fit)}

    def _telling(self, child: Dataset, keys: list[str]) -> list[str]:
        """The child's columns that may tell which parents fit it."""
        settings = self.run.settings
        asked = {field.name: settings.column(field.name) for field in child.fields if values.is_modelled(field.type)}
        names = [name for name, column in asked.items() if not (column.asks_for_made_up or column.kind in LEFT_OUT)]
        return [name for name in names if name not in keys][:MOST_COLUMNS]


def _is_drawn(hashes: Ints, share: float) -> Flags:
    """By the key alone, so that a parent and its children are drawn together."""
    return uniform(hashes, derive("families")) < share
