"""Profile: one pass over the source summarises each column, and each summary becomes a column's plan."""

from collections.abc import Iterator
from functools import reduce

from pyspark.sql import SparkSession

from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.sources import Source, Split
from synthouse.pipeline.spark import map_reduce
from synthouse.synth.holdout import Holdout
from synthouse.synth.profile import ColumnProfile, Profile, summarise
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries import ColumnSummary


def profile(attempt: Attempt) -> None:
    run = attempt.run
    profile_source(attempt.spark(), run.source(), run.settings).write(attempt.folder / "profile.json")


def profile_source(spark: SparkSession, source: Source, settings: TableSettings) -> Profile:
    schema, holdout = settings.select(source.arrow_schema), Holdout.of(source.rows, settings)

    def summarise_split(split: Split) -> list[ColumnSummary]:
        batches = (list(summarise(holdout.rest(rows), settings)) for rows in split.read(schema))
        return reduce(lambda one, other: list(map(ColumnSummary.merge, one, other)), batches)

    def plan_column(index: int, summaries: Iterator[ColumnSummary]) -> ColumnProfile:
        return ColumnProfile.of(schema.field(index), reduce(ColumnSummary.merge, summaries), settings)

    return Profile(rows=source.rows, columns=map_reduce(spark, source.splits(), summarise_split, plan_column))


if __name__ == "__main__":
    run_as_script(profile)
