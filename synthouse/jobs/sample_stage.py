"""Sample: one narrow pass counts the strata, and one full pass draws the sample and the holdout."""

import uuid

import numpy as np
import pyarrow as pa

from synthouse.jobs.passes.relational.linking import Linker
from synthouse.jobs.passes.scanning import SparkScan, read_parts
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.parquet.dataset import Split
from synthouse.pipeline.spark.session import gather
from synthouse.synth.model.training_sample import SampleRecord, TrainingSample
from synthouse.synth.privacy.capping import RowCaps
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.profiler import Profiler
from synthouse.synth.relational.settings import with_links
from synthouse.synth.sampling.sampler import StratifiedSampler
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.paths import StoragePath, read_parquet, remove_tree, write_parquet


def sample(attempt: Attempt) -> None:
    """For a reused model, the rows serve the audit alone."""
    run = attempt.run
    profile = run.profile() if run.trains else run.card().profile
    source, settings = Linker(attempt.spark(), run).joined(profile.links), with_links(run.settings, profile.links)
    scan = SparkScan.of(attempt.spark(), source, settings, profile.timeline)
    strata, winners, holdout = draw_sample(scan, profile, settings, run.model_seed, attempt.folder / "parts")
    write_parquet(winners, attempt.folder / "sample.parquet")
    write_parquet(holdout, attempt.folder / "holdout.parquet")
    if run.trains:
        TrainingSample.of(winners, profile, strata, run.model_seed).save(attempt.folder)
    else:
        SampleRecord(strata=strata).write(attempt.folder / "strata.json")


def draw_sample(
    scan: SparkScan, profile: Profile, settings: TableSettings, seed: int, scratch: StoragePath
) -> tuple[Strata, pa.Table, pa.Table]:
    """The strata, the sample and the holdout."""
    source, read, schema = scan.source, scan.read, profile.flat_schema
    caps = RowCaps.find(scan, schema, source.rows, profile.policy)
    profiler = Profiler(scan.selection, source.rows, settings, profile.policy)
    strata, holdout = profiler.strata(caps.over(scan), profile), profiler.holdout
    lottery = StratifiedSampler(profile.select(settings.strata_columns), strata, holdout, settings.sample, seed)

    def draw(split: Split) -> list[StoragePath]:
        """Rows go by file: a wide sample would not fit the JVM's default heap."""
        shortlist, tickets, held = zip(*map(lottery.candidates, map(caps.apply, read(split, schema))), strict=True)
        part = scratch / uuid.uuid4().hex
        part.mkdir(parents=True)
        write_parquet(pa.Table.from_batches(shortlist), part / "shortlist.parquet")
        write_parquet(pa.Table.from_batches(held), part / "holdout.parquet")
        write_parquet(pa.table({"ticket": np.concatenate(tickets)}), part / "tickets.parquet")
        return [part]

    drawn = gather(scan.spark, source.splits(), draw)
    listed, held = (
        read_parts([part / f"{name}.parquet" for part in drawn], schema) for name in ("shortlist", "holdout")
    )
    tickets = np.concatenate([read_parquet(part / "tickets.parquet")[0].to_numpy() for part in drawn])
    remove_tree(scratch)
    return strata, lottery.select(listed, tickets), held.slice(0, holdout.limit)


if __name__ == "__main__":
    run_as_script(sample)
