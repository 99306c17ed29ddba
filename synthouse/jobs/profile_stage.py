"""Profile: one pass over the source decides each column's plan, and one verifies the rules between columns.

The profile then decides whether the current model still serves.
"""

from pyspark.sql import SparkSession

from synthouse.jobs.related.linking import Linker
from synthouse.jobs.scanning import SparkScan
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.models import choose_model, with_enduring_keys
from synthouse.pipeline.sources import Source
from synthouse.synth.profile import Profile
from synthouse.synth.profiling import Profiler
from synthouse.synth.related.settings import with_links
from synthouse.synth.settings import TableSettings


def profile(attempt: Attempt) -> None:
    run = attempt.run
    links, source = Linker(attempt.spark(), run).fit()
    found = profile_source(attempt.spark(), source, with_links(run.settings, links)).changed(links=links)
    if found.timeline or run.order.grows:
        found = with_enduring_keys(found, run.key_shapes)
    choice = choose_model(run, found)
    found.write(attempt.folder / "profile.json")
    choice.write(attempt.folder / "choice.json")
    attempt.report(1, 1, f"{f'reusing {choice.model}' if choice.model else 'a model will be trained'}: {choice.reason}")


def profile_source(spark: SparkSession, source: Source, settings: TableSettings) -> Profile:
    scan = SparkScan.of(spark, source, settings)
    profiler = Profiler(scan.selection, source.rows, settings)
    timeline = profiler.timeline(scan, source.look_back.dating) if source.look_back else None
    return profiler.profile(SparkScan.of(spark, source, settings, timeline)).changed(timeline=timeline)


if __name__ == "__main__":
    run_as_script(profile)
