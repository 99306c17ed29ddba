"""Sample: one narrow pass counts the strata, and one full pass draws the sample and the holdout."""

import shutil
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.jobs.scanning import SparkScan, read_flat
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.sources import Split
from synthouse.pipeline.spark import gather
from synthouse.synth.profiling import Profiler
from synthouse.synth.sampling import EncodedSample, Lottery
from synthouse.synth.selection import Selection


def sample(attempt: Attempt) -> None:
    run, parts = attempt.run, attempt.folder / "parts"
    source, profile = run.source(), run.profile()
    schema, selection = profile.flat_schema, Selection.of(source.arrow_schema, run.settings)
    strata = Profiler(selection, source.rows, run.settings).strata(
        SparkScan(attempt.spark(), source, selection), profile
    )
    lottery = Lottery(profile.select(run.settings.given), strata, run.holdout, run.settings.sample, run.model_seed)

    def draw(split: Split) -> list[Path]:
        """Rows go by file: a wide sample would not fit the JVM's default heap."""
        shortlist, tickets, held = zip(*map(lottery.shortlist, read_flat(split, selection, schema)), strict=True)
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


if __name__ == "__main__":
    run_as_script(sample)
