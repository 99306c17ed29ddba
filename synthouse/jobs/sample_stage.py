"""Sample: one narrow pass counts the strata, and one full pass draws the sample and the holdout."""

import shutil
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.jobs.scanning import SparkScan, read_parts
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.sources import Split
from synthouse.pipeline.spark import gather
from synthouse.synth.holdout import Holdout
from synthouse.synth.profile import Profile
from synthouse.synth.profiling import Profiler
from synthouse.synth.sampling import EncodedSample, Lottery, SampleRecord
from synthouse.synth.settings import TableSettings
from synthouse.synth.strata import Strata


def sample(attempt: Attempt) -> None:
    """For a reused model, the rows serve the audit alone."""
    run = attempt.run
    profile = run.profile() if run.trains else run.card().profile
    scan = SparkScan.of(attempt.spark(), run.source(), run.settings, profile.timeline)
    strata, winners, holdout = draw_sample(scan, profile, run.settings, run.model_seed, attempt.folder / "parts")
    pq.write_table(winners, attempt.folder / "sample.parquet")
    pq.write_table(holdout, attempt.folder / "holdout.parquet")
    if run.trains:
        EncodedSample.of(winners, profile, strata, run.model_seed).save(attempt.folder)
    else:
        SampleRecord(strata=strata).write(attempt.folder / "strata.json")


def draw_sample(
    scan: SparkScan, profile: Profile, settings: TableSettings, seed: int, scratch: Path
) -> tuple[Strata, pa.Table, pa.Table]:
    """The strata, the sample and the holdout."""
    source, read, schema = scan.source, scan.read, profile.flat_schema
    strata, holdout = (
        Profiler(scan.selection, source.rows, settings).strata(scan, profile),
        Holdout.of(source.rows, settings),
    )
    lottery = Lottery(profile.select(settings.given), strata, holdout, settings.sample, seed)

    def draw(split: Split) -> list[Path]:
        """Rows go by file: a wide sample would not fit the JVM's default heap."""
        shortlist, tickets, held = zip(*map(lottery.shortlist, read(split, schema)), strict=True)
        part = scratch / uuid.uuid4().hex
        part.mkdir(parents=True)
        pq.write_table(pa.Table.from_batches(shortlist), part / "shortlist.parquet")
        pq.write_table(pa.Table.from_batches(held), part / "holdout.parquet")
        np.save(part / "tickets.npy", np.concatenate(tickets))
        return [part]

    drawn = gather(scan.spark, source.splits(), draw)
    listed, held = (
        read_parts([part / f"{name}.parquet" for part in drawn], schema) for name in ("shortlist", "holdout")
    )
    tickets = np.concatenate([np.load(part / "tickets.npy") for part in drawn])
    shutil.rmtree(scratch)
    return strata, lottery.winners(listed, tickets), held.slice(0, holdout.limit)


if __name__ == "__main__":
    run_as_script(sample)
