"""One pass over a table under audit. It checks every row, and samples a bounded number for the driver."""

import datetime
import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.jobs.passes.relational.reading import ColumnReader
from synthouse.jobs.passes.scanning import read_parts
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.workers import Workers
from synthouse.synth.audit.metrics import validity
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.audit.metrics.row_limits import MAX_SYNTHETIC_ROWS, row_limit
from synthouse.synth.audit.metrics.validity import Violations
from synthouse.synth.columns import Categorical
from synthouse.synth.errors import InputError
from synthouse.synth.history.sampling import whole_histories
from synthouse.synth.history.structure import HISTORY
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.seeds import derive
from synthouse.synth.storage.paths import StoragePath, write_parquet
from synthouse.synth.window.date_column import day_number

KEYS_PER_BUCKET = 2_000_000
MAX_BUCKETS = 4096
HISTORIES = ".histories"  # the suffix of the scratch files with whole histories


@dataclass(frozen=True)
class Inspection:
    violations: Violations
    spelling: list[Figure]
    repeats: dict[str, int]  # for each key, the rows that repeat it
    drawn: pa.Table  # the sampled rows, as flat columns and in random order
    histories: pa.Table | None  # a sample of whole histories, with the `HISTORY` column

    def validity(self, holdout: Violations, exact: bool) -> list[Figure]:
        keys = [validity.key_figure(self.repeats, self.violations.rows)] if self.repeats else []
        return [*self.violations.figures(holdout, exact), *self.spelling, *keys]


def inspect(
    workers: Workers, table: Dataset, profile: Profile, scratch: StoragePath, date: datetime.date | None = None
) -> Inspection:
    """Check a table against a profile. For a windowed table, `date` is the date of its rows."""
    splits, keys, wanted = table.splits(), validity.unique_keys(profile), row_limit(MAX_SYNTHETIC_ROWS, profile)
    by_rule = {name for rule in profile.rules if profile.parent_conditioning for name in rule.unchecked_columns}
    by_rule |= profile.from_parents | profile.overwritten
    by_rule |= profile.timeline.moving if profile.timeline else set()
    stored, partitions = table.arrow_schema, [name for name in table.partition_by if name not in by_rule]
    share, buckets = wanted / table.rows, min(math.ceil(table.rows / KEYS_PER_BUCKET), MAX_BUCKETS)
    schema = pa.schema([field.with_nullable(True) for field in profile.flat_schema])
    history = profile.history if profile.history and set(profile.history.key) <= set(schema.names) else None

    def check(numbered: tuple[int, Split]) -> Iterator[Any]:
        rng, counts, drawn, key_batches = np.random.default_rng(derive("audit", numbered[0])), [], [], []
        histories, first = [], derive("audit", numbered[0])
        for as_stored in _read(numbered[1], stored, partitions, profile):
            batch = profile.conversions.read(as_stored, schema)
            if profile.timeline and date:
                batch = profile.timeline.at_reference_date(batch, day_number(date))
            counts.append(Violations.of(batch, profile, as_stored))
            drawn.append(batch.filter(rng.random(len(batch)) < share))
            key_batches.append(batch.select(keys))
            if history:
                histories.append(whole_histories(history, batch, first, share))
                first += len(batch)
        part = scratch / f"{uuid.uuid4().hex}.parquet"
        write_parquet(pa.Table.from_batches(drawn), part)
        if history:
            write_parquet(pa.Table.from_batches(histories), part.with_suffix(HISTORIES))
        yield reduce(Violations.merge, counts), part
        for column in pa.Table.from_batches(key_batches).columns:
            yield from validity.into_buckets(column, buckets)

    def add_up(index: int, parts: Iterator[Any]) -> Any:
        if index:
            return validity.count_repeats(parts)
        counts, paths = zip(*parts, strict=True)
        return reduce(Violations.merge, counts), list(paths)

    (violations, paths), *repeats = workers.map_reduce(list(enumerate(splits)), check, add_up)
    drawn, totals = read_parts(paths, schema), np.reshape(repeats, (len(keys), buckets)).sum(1).tolist()
    shuffled = drawn.take(np.random.default_rng(derive("audit")).permutation(len(drawn)))
    whole = None
    if history:
        whole = read_parts(
            [path.with_suffix(HISTORIES) for path in paths], schema.append(pa.field(HISTORY, pa.uint64()))
        )
    by_key = dict(zip(keys, totals, strict=True))
    return Inspection(violations, violations.spelling_figures(profile), by_key, shuffled, whole)


def count_repeats(workers: Workers, datasets: list[Dataset], keys: list[list[str]]) -> list[int]:
    """For each key of one or more columns, count the rows of these datasets that repeat the key of another row."""
    columns = ColumnReader.of(datasets[0], [name for names in keys for name in names])
    buckets = min(math.ceil(sum(dataset.rows for dataset in datasets) / KEYS_PER_BUCKET), MAX_BUCKETS)

    def spread(split: Split) -> Iterator[pa.Array]:
        rows = columns.whole(split).batch
        return (bucket for names in keys for bucket in validity.into_buckets(validity.key_of(rows, names), buckets))

    splits = [split for dataset in datasets for split in dataset.splits()]
    repeats = workers.map_reduce(splits, spread, lambda _, parts: validity.count_repeats(parts))
    return np.reshape(repeats, (len(keys), buckets)).sum(1).tolist()


def _read(split: Split, stored: pa.Schema, partitions: list[str], profile: Profile) -> Iterator[pa.RecordBatch]:
    """Read rows as stored. Partition values are looked up by their text, because Arrow cannot parse every type."""
    as_text = pa.schema([pa.field(field.name, pa.string()) if field.name in partitions else field for field in stored])
    for rows in split.read(as_text):
        batch = rows.batch
        for name in partitions:
            encoder = profile.encoders[name]
            assert isinstance(encoder, Categorical)
            # An empty string shares null's folder.
            known, found = encoder.typed.cast(pa.string()).fill_null(""), batch[name].fill_null("")
            if (pieces := pc.index_in(found, known)).null_count:
                raise InputError(f"A folder names a value of {name!r} that the profile does not have.")
            batch = batch.set_column(batch.schema.get_field_index(name), name, encoder.typed.take(pieces))
        yield batch
