"""Prepares the sql stage, which runs a table group's assertions and queries between its audits and its publishing.

The stage belongs to the whole group, and also runs if all tables are published and only a statement is new. Its folder,
`WORKDIR/FIRST_TABLE/sql/ID`, holds the request and the results, and no value of the source.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from synthouse.pipeline.config.sections import QueryConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.failures import writing_to
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.spec import RunSpec
from synthouse.pipeline.sql.results import SqlResults
from synthouse.pipeline.tables.bound_table import BoundTable
from synthouse.synth.errors import InputError
from synthouse.synth.storage.digests import digest
from synthouse.synth.storage.documents import ArrowField, Document, Record
from synthouse.synth.storage.paths import PathField, StoragePath

REQUEST, RESULTS = "request.json", "results.json"


class SqlTable(Record):
    run: PathField
    fields: list[ArrowField]  # the twin's columns
    is_lookup: bool  # it has no subjects (see `subject_tables`)
    is_named: bool = True  # by a statement


class SqlRequest(Document):
    group: list[str]
    tables: dict[str, SqlTable]  # those of the group that are not skipped
    assertions: dict[str, str]
    queries: dict[str, QueryConfig]

    def names(self, run: Run) -> bool:
        return run.spec.table in self.tables and self.tables[run.spec.table].is_named

    def inputs(self, runs: Iterable[Run]) -> str:
        """Return a digest of all that the results depend on."""
        statements = self.model_dump_json(include={"assertions", "queries"})
        return digest(statements, *(run.batch_name() or "" for run in runs if self.names(run)))


def sql_folder(workdir: StoragePath, group: Iterable[str]) -> StoragePath:
    """Return the folder that holds a folder for each set of runs of a group."""
    return workdir / next(iter(group)) / "sql"


def request_path(workdir: StoragePath, group: Iterable[str], specs: Iterable[RunSpec]) -> StoragePath:
    ids = (spec.id for spec in sorted(specs, key=lambda spec: spec.table))
    return sql_folder(workdir, group) / digest(*ids) / REQUEST


def current_results(path: StoragePath, request: SqlRequest, runs: Mapping[str, Run]) -> SqlResults | None:
    """Return the results that lie beside a request, if they are of its statements and of these runs' batches."""
    with suppress(InputError):
        if (results := SqlResults.read(path.with_name(RESULTS))).inputs == request.inputs(runs.values()):
            return results
    return None


def passed_statements(path: StoragePath, runs: Mapping[str, Run]) -> bool:
    """Return whether the statements of a request have run on these runs' batches, and none has refused them."""
    results = current_results(path, SqlRequest.read(path), runs)
    return results is not None and not results.refusals


def request_sql(config: Config, group: list[str], runs: Mapping[str, Run], bound: Mapping[str, BoundTable]) -> bool:
    """Write the request for a group that has statements. Return whether the stage will have to read the sources."""
    assertions, queries = config.statements_of(group)
    if not (runs and (assertions or queries)):
        return False
    tables = {
        name: SqlTable(
            run=run.folder.path,
            fields=list(bound[name].output),
            is_lookup=not bound[name].subject_table,
            is_named=run.spec.statements is not None,
        )
        for name, run in runs.items()
    }
    request = SqlRequest(group=group, tables=tables, assertions=assertions, queries=queries)
    path = request_path(config.workdir, group, (run.spec for run in runs.values()))
    reads_sources = bool(queries) and not current_results(path, request, runs)
    with writing_to(config.workdir):
        path.parent.mkdir(parents=True, exist_ok=True)
        request.write(path)
        for name, run in runs.items() if reads_sources else ():
            if run.is_published:  # only an unpublished run still has the list of its source's files
                run.folder.private.mkdir(mode=0o700, exist_ok=True)
                bound[name].dataset.write(run.folder.dataset())
    return reads_sources
