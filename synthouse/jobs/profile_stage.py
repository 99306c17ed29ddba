"""Profile: one pass over the source decides each column's plan, and one verifies the rules between columns."""

from pyspark.sql import SparkSession

from synthouse.jobs.scanning import SparkScan
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.sources import Source
from synthouse.synth.profile import Profile
from synthouse.synth.profiling import Profiler
from synthouse.synth.settings import TableSettings


def profile(attempt: Attempt) -> None:
    run = attempt.run
    profile_source(attempt.spark(), run.source(), run.settings).write(attempt.folder / "profile.json")


def profile_source(spark: SparkSession, source: Source, settings: TableSettings) -> Profile:
    scan = SparkScan.of(spark, source, settings)
    return Profiler(scan.selection, source.rows, settings).profile(scan)


if __name__ == "__main__":
    run_as_script(profile)
