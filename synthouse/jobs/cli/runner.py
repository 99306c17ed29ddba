"""Takes runs through every stage in this process, on one Spark session."""

import datetime
from collections.abc import Sequence
from functools import partial
from itertools import chain

from synthouse.jobs.audit_stage import audit
from synthouse.jobs.cli.summary import print_summary
from synthouse.jobs.display import Display
from synthouse.jobs.extract_stage import extract
from synthouse.jobs.generate_stage import generate
from synthouse.jobs.profile_stage import profile
from synthouse.jobs.publish_stage import publish
from synthouse.jobs.sample_stage import sample
from synthouse.jobs.stage import Stage, perform
from synthouse.jobs.train_stage import train
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import SPARK_STAGES, Config
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.spark.session import Sessions
from synthouse.synth.engines.base import pick_device


class Runner:
    def __init__(self, config: Config) -> None:
        self._sessions, self._display = Sessions(config.spark, config.local_folder / "spark.log"), Display()

    def extract(self, name: str, table: TableConfig, date: datetime.date) -> None:
        spark = self._sessions.of_stage("extract")
        with self._display.step(f"{name}: extract"):
            extract(spark, table, date)

    def finish(self, families: list[list[Run]]) -> None:
        for run in chain(*families):
            if run.order.model is None:
                pick_device(run.settings.model.device)  # a missing GPU is found before Spark starts
        for family in families:
            pending = [run for run in family if not run.is_published]
            for run in family:
                if run in pending:
                    self._announce(run)
                    self._perform(run, profile, sample, train, generate, audit)
                else:
                    print(f"{run.order.table}: {run.target.root} is up to date for {run.order.date}.")
                    self._warn(run)
            for run in pending:
                self._perform(run, publish, family=family)
            for run in pending:
                print_summary(run, is_alone=len(family) == 1)

    def close(self) -> None:
        self._sessions.close()

    def _announce(self, run: Run) -> None:
        order, say = run.order, self._display.say
        read = "the model" if order.model else f"{order.source_rows:,} rows"
        rows = f"{'about ' * order.follows_parent}{run.rows:,}{' more' * bool(order.kept_rows)} rows"
        say(f"{order.table}: {rows} for {order.date}, from {read} in {run.settings.origin}")
        self._warn(run)

    def _warn(self, run: Run) -> None:
        for warning in run.order.warnings:
            self._display.say(f"{run.order.table}: warning: {warning}")

    def _perform(self, run: Run, *stages: Stage, family: Sequence[Run] = ()) -> None:
        for stage in stages:
            spark = partial(self._sessions.of_stage, stage.__name__)
            if stage.__name__ in SPARK_STAGES and run.needs(stage.__name__) and not run.finished(stage.__name__):
                spark()  # before any bar is drawn: starting it redirects the output for a moment
            perform(stage, run, spark, self._display, family)
