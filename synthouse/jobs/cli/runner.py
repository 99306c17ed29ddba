"""Calls the stages in this process, on a shared Spark session. Importing this module imports torch and Spark."""

import datetime
from collections.abc import Sequence
from functools import partial

from synthouse.jobs.audit_stage import audit
from synthouse.jobs.complete_stage import complete
from synthouse.jobs.display import Display
from synthouse.jobs.extract_stage import extract
from synthouse.jobs.filter_stage import filter_group
from synthouse.jobs.generate_stage import generate
from synthouse.jobs.profile_stage import profile
from synthouse.jobs.publish_stage import publish
from synthouse.jobs.sample_stage import sample
from synthouse.jobs.sql_stage import check_statements
from synthouse.jobs.stage import run_stage
from synthouse.jobs.train_stage import train
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.sources.extracted import ExtractedSource
from synthouse.pipeline.spark.session import SparkSessions
from synthouse.pipeline.stages import SPARK_STAGES
from synthouse.pipeline.tables.plans import TablePlan
from synthouse.synth.engines.base import pick_device
from synthouse.synth.storage.paths import StoragePath

STAGE_FUNCTIONS = {stage.__name__: stage for stage in (profile, sample, train, generate, complete, audit, publish)}


class StageRunner:
    def __init__(self, config: Config, display: Display) -> None:
        self._sessions = SparkSessions(config.spark, config.local_folder / "spark.log")
        self._display = display

    def extract(self, plan: TablePlan, date: datetime.date) -> None:
        spark = self._sessions.for_stage("extract")
        with self._display.step(f"{plan.name}: extract"):
            extract(spark, ExtractedSource(plan.table), date)

    def filter(self, name: str, request: StoragePath) -> None:
        spark = self._sessions.for_stage("filter")
        with self._display.step(f"{name}: filter"):
            filter_group(spark, request)

    def sql(self, request: StoragePath) -> None:
        check_statements(request, partial(self._sessions.for_stage, "sql"), self._display)

    def check_device(self, run: Run) -> None:
        pick_device(run.settings.model.device)

    def run(self, stage: str, run: Run, group: Sequence[Run]) -> None:
        spark = partial(self._sessions.for_stage, stage)
        if stage in SPARK_STAGES and run.producer.needs(stage) and not run.stages.is_finished(stage):
            spark()  # before a progress bar is drawn, because starting Spark redirects the output for a moment
        run_stage(STAGE_FUNCTIONS[stage], run, spark, self._display, group)

    def close(self) -> None:
        self._sessions.close()
