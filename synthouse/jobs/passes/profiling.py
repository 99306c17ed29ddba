"""Profiles a dataset on Spark."""

from pyspark.sql import SparkSession

from synthouse.jobs.passes.scanning import SparkScan
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.synth.privacy.capping import RowCaps
from synthouse.synth.privacy.discovery import find_policy
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.profiler import Profiler
from synthouse.synth.settings import TableSettings
from synthouse.synth.window.discovery import find_timeline


def profile_source(spark: SparkSession, source: Dataset, settings: TableSettings) -> Profile:
    """Find the subjects, summarise each column and verify the rules. A windowed table first gets its timeline."""
    scan, timeline = SparkScan.of(spark, source, settings), None
    flat = scan.selection.flat
    if source.look_back:
        timeline = find_timeline(scan, flat, source.rows, source.look_back.date_column, settings)
        scan = SparkScan.of(spark, source, settings, timeline)
    policy = find_policy(scan, flat, source.rows, settings)
    capped = RowCaps.find(scan, flat, source.rows, policy).over(scan)
    return Profiler(scan.selection, source.rows, settings, policy).profile(capped).replace(timeline=timeline)
