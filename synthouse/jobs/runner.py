"""Takes runs through every stage in this process, on one Spark session."""

from functools import cache

from synthouse.jobs.audit_stage import audit
from synthouse.jobs.display import Display
from synthouse.jobs.generate_stage import generate
from synthouse.jobs.profile_stage import profile
from synthouse.jobs.publish_stage import publish
from synthouse.jobs.sample_stage import sample
from synthouse.jobs.stage import perform
from synthouse.jobs.summary import print_summary
from synthouse.jobs.train_stage import train
from synthouse.pipeline.config import Config
from synthouse.pipeline.runs import Run
from synthouse.pipeline.spark import start_spark
from synthouse.synth.engines.base import pick_device


def finish_runs(runs: list[Run], config: Config) -> None:
    for run in runs:
        pick_device(run.settings.model.device)  # a missing GPU is found before Spark starts
    spark, display = cache(lambda: start_spark(config.spark, config.workdir / "spark.log")), Display()
    for run in runs:
        if run.is_published:
            print(f"{run.order.table}: {run.target.root} is up to date for {run.order.date}.")
            continue
        display.say(f"{run.order.table}: {run.order.source_rows:,} rows in {run.settings.source}; waiting for Spark")
        spark()  # before any bar is drawn: starting it redirects the output for a moment
        for stage in profile, sample, train, generate, audit, publish:
            perform(stage, run, spark, display)
        print_summary(run)
