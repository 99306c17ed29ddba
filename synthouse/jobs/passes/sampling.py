"""Draws the stratified sample and the holdout."""

import uuid

import numpy as np
import pyarrow as pa

from synthouse.jobs.passes.scanning import DatasetScan, read_parts
from synthouse.pipeline.parquet.dataset import Split
from synthouse.synth.privacy.capping import RowCaps
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.profiler import Profiler
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.paths import StoragePath, read_parquet, remove_tree, write_parquet


def draw_sample(
    scan: DatasetScan, profile: Profile, settings: TableSettings, seed: int, scratch: StoragePath
) -> tuple[Strata, pa.Table, pa.Table]:
    """Return the strata, the sample and the holdout. One narrow pass counts the strata, and one full pass draws."""
    source, read, schema = scan.source, scan.read, profile.flat_schema
    caps = RowCaps.find(scan, schema, source.rows, profile.policy)
    profiler = Profiler(scan.selection, source.rows, settings, profile.policy)
    strata, holdout = profiler.strata(caps.over(scan), profile), profiler.holdout
    sampler = profiler.sampler(profile, strata, seed)

    def draw(split: Split) -> list[StoragePath]:
        """Return the rows through files, because a wide sample would not fit in the JVM's default heap."""
        candidates, priorities, held = zip(*map(sampler.candidates, map(caps.apply, read(split, schema))), strict=True)
        part = scratch / uuid.uuid4().hex
        part.mkdir(parents=True)
        write_parquet(pa.Table.from_batches(candidates), part / "candidates.parquet")
        write_parquet(pa.Table.from_batches(held), part / "holdout.parquet")
        write_parquet(pa.table({"priority": np.concatenate(priorities)}), part / "priorities.parquet")
        return [part]

    drawn = scan.workers.gather(source.splits(), draw)
    candidates, held = (
        read_parts([part / f"{name}.parquet" for part in drawn], profile.sample_schema)
        for name in ("candidates", "holdout")
    )
    priorities = np.concatenate([read_parquet(part / "priorities.parquet")[0].to_numpy() for part in drawn])
    remove_tree(scratch)
    return strata, sampler.select(candidates, priorities), held.slice(0, holdout.limit)
