"""What the stages have in common, whether the command line calls them or a scheduler runs them as scripts."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

from synthouse.jobs.display import Display, ProgressCallback, exit_on_error
from synthouse.pipeline.config.sections import CONNECT_SETTINGS, WITHOUT_SPARK, SparkConfig
from synthouse.pipeline.runs.resuming import check_resumable, reset_outdated_batch
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.workers import ThisProcess, Workers
from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import StoragePath, parse_path

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class Attempt:
    """One try at a stage. What the stage leaves in `folder` becomes its result."""

    run: Run
    folder: StoragePath
    start_workers: Callable[[], Workers]
    report: ProgressCallback
    group: Sequence[Run] = ()  # for the publish stage, the runs of the whole table group

    @cached_property
    def workers(self) -> Workers:
        """They are started on first use, because the train and publish stages have none."""
        return self.start_workers()


StageFunction = Callable[[Attempt], None]


def run_stage(
    stage: StageFunction, run: Run, workers: Callable[[], Workers], display: Display, group: Sequence[Run] = ()
) -> None:
    """Run a stage under the run's lock, unless it has finished or is not needed. The function's name is the stage's."""
    name = stage.__name__
    title = f"{run.spec.table}: {name}"
    with run.lock.hold():
        if name == "generate":
            reset_outdated_batch(run)
        elif name == "complete":  # it is called only when the batch needs it
            run.stages.reset(name)
        if run.stages.is_finished(name) or run.stages.is_finished("publish"):
            display.log(f"{title}: already done")
        elif run.producer.needs(name):
            with display.step(title) as report, run.stages.attempt(name) as folder:
                check_resumable(run)
                stage(Attempt(run, folder, workers, report, group))
        else:
            display.log(f"{title}: not needed")


def run_as_script(stage: StageFunction) -> None:
    """Run a stage on the run whose folder is the first argument of the command line."""
    with exit_on_error(), script_workers() as workers:
        if len(sys.argv) < 2:
            raise InputError(f"Usage: {sys.argv[0]} RUN_FOLDER [EACH_RUN_FOLDER_OF_ITS_GROUP...]")
        run, *group = (Run(parse_path(folder)) for folder in sys.argv[1:])
        run_stage(stage, run, workers, Display(), group)


@contextmanager
def script_workers() -> Iterator[Callable[[], Workers]]:
    """Yield a function that returns a script's workers: Spark's, unless the DAG has found the tables to be small."""

    def on_spark() -> Workers:
        from synthouse.pipeline.spark.tasks import SparkWorkers

        return SparkWorkers(spark())

    with submitted_spark() as spark:
        yield ThisProcess if os.environ.get(WITHOUT_SPARK) else on_spark


@contextmanager
def submitted_spark() -> Iterator[Callable[[], "SparkSession"]]:
    """Yield a function that starts the script's session on first use, under spark-submit or through Spark Connect."""

    @cache
    def session() -> "SparkSession":
        from pyspark import __version__  # the train and publish stages run without pyspark
        from pyspark.sql import SparkSession

        from synthouse.pipeline.spark.session import check_version, connect, disconnect

        if not (settings := os.environ.get(CONNECT_SETTINGS)):
            check_version(__version__, "spark-submit is that of")
            return SparkSession.builder.getOrCreate()
        connected = connect(SparkConfig.model_validate_json(settings))
        stack.callback(disconnect, connected)
        return connected

    with ExitStack() as stack:
        yield session
