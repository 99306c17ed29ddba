"""Sample: one narrow pass counts the strata, and one full pass draws the sample and the holdout."""

import shutil
import uuid
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.sources import Source, Split
from synthouse.pipeline.spark import gather, map_reduce
from synthouse.synth.columns.base import Column
from synthouse.synth.sampling import EncodedSample, Lottery
from synthouse.synth.strata import Census, Strata


def sample(attempt: Attempt) -> None:
    run, parts = attempt.run, attempt.folder / "parts"
    source, profile = run.source(), run.profile()
    schema, given = profile.arrow_schema, profile.select(run.settings.given)
    strata = Strata.of(_take_census(attempt, source, given), given, run.settings)
    lottery = Lottery(given, strata, run.holdout, run.settings.sample, run.model_seed)

    def draw(split: Split) -> list[Path]:
        """Rows go by file: a wide sample would not fit the JVM's default heap."""
        shortlist, tickets, held = zip(*map(lottery.shortlist, split.read(schema)), strict=True)
        part = parts / uuid.uuid4().hex
        part.mkdir(parents=True)
        pq.write_table(pa.Table.from_batches(shortlist), part / "shortlist.parquet")
        pq.write_table(pa.Table.from_batches(held), part / "holdout.parquet")
        np.save(part / "tickets.npy", np.concatenate(tickets))
        return [part]

    drawn = gather(attempt.spark(), source.splits(), draw)

    def joined(name: str) -> pa.Table:
        return pa.concat_tables(pq.ParquetFile(part / name).read().cast(schema) for part in drawn)

    tickets = np.concatenate([np.load(part / "tickets.npy") for part in drawn])
    winners = lottery.winners(joined("shortlist.parquet"), tickets)
    pq.write_table(winners, attempt.folder / "sample.parquet")
    pq.write_table(joined("holdout.parquet").slice(0, run.holdout.limit), attempt.folder / "holdout.parquet")
    EncodedSample.of(winners, profile, strata, run.model_seed).save(attempt.folder)
    shutil.rmtree(parts)


def _take_census(attempt: Attempt, source: Source, given: list[Column]) -> Census:
    if not given:
        return Census(np.zeros(1, np.int64), np.array([source.rows]))
    schema = pa.schema([column.field for column in given])

    def count(split: Split) -> list[Census]:
        return [reduce(Census.merge, (Census.of(rows.batch, given) for rows in split.read(schema)))]

    return map_reduce(attempt.spark(), source.splits(), count, lambda _, parts: reduce(Census.merge, parts))[0]


if __name__ == "__main__":
    run_as_script(sample)
