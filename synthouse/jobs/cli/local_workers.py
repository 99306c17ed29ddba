"""Gives workers to the commands that have no config, and so run on this machine."""

from collections.abc import Iterable
from pathlib import Path

from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.spark.java import require_java
from synthouse.pipeline.spark.session import start_spark
from synthouse.pipeline.spark.tasks import SparkWorkers
from synthouse.pipeline.workers import ThisProcess, Workers


def workers_for(tables: Iterable[Dataset], scratch: Path) -> Workers:
    """Start Spark, with its log in `scratch`, unless these tables are small even together."""
    settings = SparkConfig()
    if sum(table.values for table in tables) < settings.min_values:
        return ThisProcess()
    require_java(scratch)
    return SparkWorkers(start_spark(settings.for_stage("profile"), scratch / "spark.log"))
