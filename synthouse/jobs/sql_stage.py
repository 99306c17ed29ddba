"""The sql stage: runs a table group's assertions and queries, after its audits and before it is published."""

import sys
from collections.abc import Callable, Mapping

from pyspark.sql import SparkSession

from synthouse.jobs.display import Display, ProgressCallback, exit_on_error
from synthouse.jobs.passes.statements import StatementRunner
from synthouse.jobs.stage import submitted_spark
from synthouse.pipeline.runs.failures import FAILURE_FILE, Failure
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.statements import RESULTS, SqlRequest, current_results
from synthouse.pipeline.runs.ties import waiting_for
from synthouse.pipeline.sql.results import SqlResults
from synthouse.synth.errors import RefusedError, SynthouseError
from synthouse.synth.storage.paths import StoragePath, parse_path


def check_statements(path: StoragePath, spark: Callable[[], SparkSession], display: Display) -> None:
    """Run the statements of a `SqlRequest` unless their results are there, and raise if one refuses the batches.

    Refused batches stay staged, so that a corrected statement costs no new rows.
    """
    request = SqlRequest.read(path)
    runs = {name: Run(table.run) for name, table in request.tables.items()}
    pending = [run for run in runs.values() if not run.is_published]
    tied = waiting_for([name for name, run in runs.items() if request.names(run)], runs)
    waiting = [run for run in pending if run.spec.table in tied]
    try:
        if not (results := current_results(path, request, runs)):
            session = spark()
            with display.step(f"{request.group[0]}: sql") as report:
                results = _results(session, request, runs, report)
            results.write(path.with_name(RESULTS))
        for run in set(runs.values()).difference(pending):
            run.clean_up()
        for run in () if pending else runs.values():
            run.release_source()
        if results.refusals:
            fate = (
                "Nothing was published" if waiting == pending else "The tables that are tied to it were not published"
            )
            fate = fate if waiting else "These rows were published earlier, and stay"
            raise RefusedError(f"{'. '.join(results.refusals)}. {fate}.")
    except (SynthouseError, OSError) as error:
        for record in path.with_name(FAILURE_FILE), *(run.folder.failure for run in waiting):
            Failure.of("sql", error).write(record)
        raise


def _results(spark: SparkSession, request: SqlRequest, runs: Mapping[str, Run], report: ProgressCallback) -> SqlResults:
    assertions, queries, total = [], [], len(request.assertions) + len(request.queries)
    with StatementRunner(spark, request, runs) as runner:
        for name in request.assertions:
            assertions.append(runner.assertion(name))
            report(len(assertions), total, assertions[-1].describe())
        for name in request.queries:
            queries.append(runner.query(name))
            report(len(assertions) + len(queries), total, queries[-1].describe())
    ids = {name: run.spec.id for name, run in runs.items()}
    return SqlResults(runs=ids, inputs=request.inputs(runs.values()), assertions=assertions, queries=queries)


if __name__ == "__main__":
    with exit_on_error(), submitted_spark() as spark:
        check_statements(parse_path(sys.argv[1]), spark, Display())
