"""Calls the stages, with a shared Spark session for large tables. Importing this module imports torch and Spark."""

import datetime
from collections.abc import Sequence
from functools import partial

from pyspark.sql import SparkSession

from synthouse.jobs.audit_stage import audit
from synthouse.jobs.cli.processes import StageProcesses
from synthouse.jobs.complete_stage import complete
from synthouse.jobs.display import Display
from synthouse.jobs.extract_stage import extract
from synthouse.jobs.filter_stage import filter_group
from synthouse.jobs.generate_stage import generate
from synthouse.jobs.passes.gpus import uses_gpu
from synthouse.jobs.profile_stage import profile
from synthouse.jobs.publish_stage import publish
from synthouse.jobs.sample_stage import sample
from synthouse.jobs.sql_stage import check_statements
from synthouse.jobs.stage import run_stage
from synthouse.jobs.train_stage import train
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.filtering import FilterRequest
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.sizing import needs_spark
from synthouse.pipeline.sources.extracted import ExtractedSource
from synthouse.pipeline.spark.java import require_java
from synthouse.pipeline.spark.session import SparkSessions
from synthouse.pipeline.spark.tasks import SparkWorkers
from synthouse.pipeline.tables.plans import TablePlan
from synthouse.pipeline.workers import ThisProcess, Workers
from synthouse.synth.engines.base import pick_device
from synthouse.synth.storage.paths import StoragePath

STAGE_FUNCTIONS = {stage.__name__: stage for stage in (profile, sample, train, generate, complete, audit, publish)}
MOVABLE_STAGES = "profile", "sample", "train", "generate", "audit"


class StageRunner:
    def __init__(self, config: Config, display: Display) -> None:
        self._config, self._display = config, display
        self._sessions = SparkSessions(config.spark, config.local_folder / "spark.log")
        self._has_java = config.spark.remote is not None  # a client of Spark Connect needs none

    def extract(self, plan: TablePlan, date: datetime.date) -> None:
        spark = self._session("extract")
        with self._display.step(f"{plan.name}: extract"):
            extract(spark, ExtractedSource(plan.table), date)

    def filter(self, name: str, request: StoragePath) -> None:
        is_large = FilterRequest.read(request).needs_spark(self._config.spark.min_values)
        workers = self._workers("filter", is_large)
        with self._display.step(f"{name}: filter"):
            filter_group(workers, request)

    def sql(self, request: StoragePath) -> None:
        check_statements(request, partial(self._session, "sql"), self._display)

    def check(self, run: Run) -> None:
        """Raise now, and not after the profile, if a table needs a GPU or a Java that is not there."""
        pick_device(run.settings.model.device)
        if run.spec.statements or self._needs_spark("generate", run):
            self._require_java()

    def can_move(self, stage: str, run: Run) -> bool:
        """Whether a stage can run in another process. Spark's session and the GPU stay with this one."""
        is_on_gpu = stage in ("train", "generate") and uses_gpu(run.settings.model)
        return stage in MOVABLE_STAGES and not (is_on_gpu or self._needs_spark(stage, run))

    def run(self, stage: str, run: Run, group: Sequence[Run] = (), processes: StageProcesses | None = None) -> None:
        function = processes.remote(STAGE_FUNCTIONS[stage]) if processes else STAGE_FUNCTIONS[stage]
        is_large = self._needs_spark(stage, run)
        if is_large and run.producer.needs(stage) and not run.stages.is_finished(stage):
            self._session(stage)  # now, so that Spark's start does not count as the stage's time
        run_stage(function, run, partial(self._workers, stage, is_large), self._display, group)

    def close(self) -> None:
        self._sessions.close()

    def _needs_spark(self, stage: str, run: Run) -> bool:
        return needs_spark(run, stage, self._config.spark.min_values)

    def _workers(self, stage: str, is_large: bool) -> Workers:
        return SparkWorkers(self._session(stage)) if is_large else ThisProcess()

    def _session(self, stage: str) -> SparkSession:
        self._require_java()
        with self._display.paused():  # starting Spark redirects the output for a moment
            return self._sessions.for_stage(stage)

    def _require_java(self) -> None:
        if not self._has_java:
            require_java(self._config.local_folder)
            self._has_java = True
