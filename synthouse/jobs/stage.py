"""What the stages have in common, whether the command line calls them or a scheduler runs them as scripts."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from synthouse.jobs.display import Display, Report, exit_on_error
from synthouse.pipeline.config.warehouse import CONNECT_SETTINGS, SparkConfig
from synthouse.pipeline.runs.run import Run
from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import StoragePath, parse_path

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class Attempt:
    """One try at a stage. What it leaves in `folder` becomes the stage's result."""

    run: Run
    folder: StoragePath
    spark: Callable[[], "SparkSession"]
    report: Report
    family: Sequence[Run] = ()  # the runs that are published with it, itself included


Stage = Callable[[Attempt], None]


def perform(
    stage: Stage, run: Run, spark: Callable[[], "SparkSession"], display: Display, family: Sequence[Run] = ()
) -> None:
    """A stage is named after its function. A finished one is not redone."""
    name = stage.__name__
    title = f"{run.order.table}: {name}"
    with run.locked():
        if name == "generate":
            run.forget_outdated_batch()
        if run.finished(name) or run.finished("publish"):
            display.say(f"{title}: already done")
        elif run.needs(name):
            with display.step(title) as report, run.attempt(name) as folder:
                run.check_release()
                stage(Attempt(run, folder, spark, report, family))
        else:
            display.say(f"{title}: not needed")


def run_as_script(stage: Stage) -> None:
    with exit_on_error(), submitted_spark() as spark:
        if len(sys.argv) < 2:
            raise InputError(f"Usage: {sys.argv[0]} RUN_FOLDER [EACH_RUN_FOLDER_OF_ITS_FAMILY...]")
        run, *family = (Run(parse_path(folder)) for folder in sys.argv[1:])
        perform(stage, run, spark, Display(), family)


@contextmanager
def submitted_spark() -> Iterator[Callable[[], "SparkSession"]]:
    """Gives a script its one session, once it asks."""

    @cache
    def session() -> "SparkSession":
        from pyspark.sql import SparkSession  # only Spark's stages need it installed

        from synthouse.pipeline.spark.session import connect, disconnect

        if not (settings := os.environ.get(CONNECT_SETTINGS)):
            return SparkSession.builder.getOrCreate()
        connected = connect(SparkConfig.model_validate_json(settings))
        stack.callback(disconnect, connected)
        return connected

    with ExitStack() as stack:
        yield session
