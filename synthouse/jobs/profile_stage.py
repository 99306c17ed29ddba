"""Profile: three passes over the source find its subjects, decide each column's plan and verify the rules.

The profile then decides whether the current model still serves.
"""

from pyspark.sql import SparkSession

from synthouse.jobs.passes.relational.linking import Linker
from synthouse.jobs.passes.scanning import SparkScan
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.runs.model_choice import choose_model, with_enduring_keys
from synthouse.synth.privacy.capping import RowCaps
from synthouse.synth.privacy.discovery import find_policy
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.profiler import Profiler
from synthouse.synth.relational.settings import with_links
from synthouse.synth.settings import TableSettings
from synthouse.synth.window.discovery import find_timeline


def profile(attempt: Attempt) -> None:
    run = attempt.run
    links, source = Linker(attempt.spark(), run).fit()
    found = profile_source(attempt.spark(), source, with_links(run.settings, links)).replace(links=links)
    if found.timeline or run.order.grows:
        found = with_enduring_keys(found, run.key_shapes)
    choice = choose_model(run, found)
    found.write(attempt.folder / "profile.json")
    choice.write(attempt.folder / "choice.json")
    attempt.report(1, 1, f"{f'reusing {choice.model}' if choice.model else 'a model will be trained'}: {choice.reason}")


def profile_source(spark: SparkSession, source: Dataset, settings: TableSettings) -> Profile:
    scan, timeline = SparkScan.of(spark, source, settings), None
    flat = scan.selection.flat
    if source.look_back:
        timeline = find_timeline(scan, flat, source.rows, source.look_back.dating, settings)
        scan = SparkScan.of(spark, source, settings, timeline)
    policy = find_policy(scan, flat, source.rows, settings)
    capped = RowCaps.find(scan, flat, source.rows, policy).over(scan)
    return Profiler(scan.selection, source.rows, settings, policy).profile(capped).replace(timeline=timeline)


if __name__ == "__main__":
    run_as_script(profile)
