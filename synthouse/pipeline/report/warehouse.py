"""The warehouse's report: one verdict for all tables of a config, on a page on which their owner can sign them off.

It is gathered from the workdir and the targets alone, so it does not matter what ran the tables, or how that ended.
"""

import datetime
from collections import Counter
from contextlib import suppress
from typing import get_args

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.report import diagram
from synthouse.pipeline.report.inventory import Treatment
from synthouse.pipeline.report.page import write_page
from synthouse.pipeline.report.reasons import SEVERITY, Reason, reasons_for
from synthouse.pipeline.report.table_summary import TableSummary, summarise_table
from synthouse.pipeline.runs.failures import writing_to
from synthouse.pipeline.runs.statements import RESULTS, sql_folder
from synthouse.pipeline.schema.graph import SchemaGraph, TableGroup
from synthouse.pipeline.sql.results import AssertionResult, QueryResult, SqlResults
from synthouse.synth.audit.gate import Outcome
from synthouse.synth.errors import InputError
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.paths import StoragePath, file_info

HEADLINES: dict[Outcome, str] = {
    "passed": "This twin may be shared",
    "warned": "This twin may be shared, but some answers will differ from the source's",
    "inconclusive": "Review this twin before you share it",
    "refused": "Do not share this twin",
}


class WarehouseReport(Document):
    name: str
    written_at: datetime.datetime
    outcome: Outcome
    reasons: list[Reason]
    tables: list[TableSummary]
    assertions: list[AssertionResult]
    queries: list[QueryResult]

    @staticmethod
    def of(
        name: str, tables: list[TableSummary], assertions: list[AssertionResult], queries: list[QueryResult]
    ) -> "WarehouseReport":
        reasons = reasons_for(tables, [*assertions, *queries])
        return WarehouseReport(
            name=name,
            written_at=datetime.datetime.now(datetime.UTC),
            outcome=max((each.outcome for each in reasons), key=SEVERITY.index, default="passed"),
            reasons=reasons,
            tables=tables,
            assertions=assertions,
            queries=queries,
        )

    @property
    def headline(self) -> str:
        return HEADLINES[self.outcome]

    def save(self, html: StoragePath, graph: SchemaGraph) -> None:
        """Write the HTML file, and the JSON next to it."""
        counts = Counter(entry.treatment for table in self.tables for entry in table.inventory)
        write_page(
            html,
            "warehouse.html",
            report=self,
            by_name={table.name: table for table in self.tables},
            gravest_first=sorted(self.tables, key=lambda table: -SEVERITY.index(table.outcome)),
            treatments={each: counts[each] for each in get_args(Treatment)},
            diagrams=diagram.diagrams(graph, {table.name: table.parents for table in self.tables}),
            crowded=diagram.crowded_tables(graph),
            box=(diagram.WIDTH, diagram.HEIGHT),
        )
        self.write(html.with_suffix(".json"))


def write_report(config: Config) -> WarehouseReport:
    """Write the report of a config as its tables now stand, and return it."""
    tables = {name: summarise_table(config, name) for name in config.tables}
    stored = [_stored_results(config, group, tables) for group in config.groups() if any(config.statements_of(group))]
    asserted = {(each.name, each.sql): each for results in stored if results for each in results.assertions}
    queried = {(x.name, x.sql, x.tolerance, x.level): x for results in stored if results for x in results.queries}
    assertions = [
        asserted.get(each) or AssertionResult(name=each[0], sql=each[1]) for each in config.assertions.items()
    ]
    queries = [
        queried.get((name, query.sql, query.tolerance, query.level)) or QueryResult(name=name, **dict(query))
        for name, query in config.queries.items()
    ]
    report = WarehouseReport.of(config.name, list(tables.values()), assertions, queries)
    with writing_to(config.workdir):
        report.save(config.report, config.graph)
    return report


def _stored_results(config: Config, group: TableGroup, tables: dict[str, TableSummary]) -> SqlResults | None:
    """Return the latest results of a group's statements that are about the runs which the report describes."""
    paths = [folder / RESULTS for folder in sql_folder(config.workdir, group).glob("*")]
    for path in sorted(paths, key=lambda path: file_info(path).mtime_ns or 0, reverse=True):
        with suppress(InputError):  # the stage did not finish
            results = SqlResults.read(path)
            if all(name in tables and tables[name].run == run for name, run in results.runs.items()):
                return results
    return None
