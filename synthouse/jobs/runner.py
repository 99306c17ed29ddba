"""Takes runs through every stage in this process, on one Spark session."""

from functools import partial

from synthouse.jobs.audit_stage import audit
from synthouse.jobs.display import Display
from synthouse.jobs.generate_stage import generate
from synthouse.jobs.profile_stage import profile
from synthouse.jobs.publish_stage import publish
from synthouse.jobs.sample_stage import sample
from synthouse.jobs.stage import perform
from synthouse.jobs.summary import print_summary
from synthouse.jobs.train_stage import train
from synthouse.pipeline.config import SPARK_STAGES, Config
from synthouse.pipeline.runs import Run
from synthouse.pipeline.spark import Sessions
from synthouse.synth.engines.base import pick_device


class Runner:
    def __init__(self, config: Config) -> None:
        self._sessions, self._display = Sessions(config.spark, config.workdir / "spark.log"), Display()

    def finish(self, runs: list[Run]) -> None:
        for run in runs:
            if run.order.model is None:
                pick_device(run.settings.model.device)  # a missing GPU is found before Spark starts
        for run in runs:
            if run.is_published:
                print(f"{run.order.table}: {run.target.root} is up to date for {run.order.date}.")
            else:
                self._finish(run)
                print_summary(run)

    def _finish(self, run: Run) -> None:
        order, say = run.order, self._display.say
        read = "the model" if order.model else f"{order.source_rows:,} rows"
        say(f"{order.table}: {run.rows:,} rows for {order.date}, from {read} in {run.settings.source}")
        for warning in order.warnings:
            say(f"{order.table}: warning: {warning}")
        for stage in profile, sample, train, generate, audit, publish:
            spark = partial(self._sessions.of_stage, stage.__name__)
            if stage.__name__ in SPARK_STAGES and run.needs(stage.__name__) and not run.finished(stage.__name__):
                spark()  # before any bar is drawn: starting it redirects the output for a moment
            perform(stage, run, spark, self._display)
