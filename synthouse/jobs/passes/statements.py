"""Runs the assertions and the queries of a table group in Spark."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.logger import PySparkLogger
from pyspark.sql import DataFrame, SparkSession, functions

from synthouse.jobs.passes.sql_views import Sources, twin_frame
from synthouse.pipeline.report.inventory import inventory_of
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.statements import SqlRequest
from synthouse.pipeline.sql.answers import MAX_GROUPS, Disclosure, compare_groups, compare_sizes
from synthouse.pipeline.sql.outputs import Outputs
from synthouse.pipeline.sql.results import AssertionResult, QueryResult
from synthouse.pipeline.sql.statement import Statement
from synthouse.pipeline.sql.subject_masks import Uncountable, with_masks
from synthouse.pipeline.sql.translation import Translation, view_name
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy

STRICT = "spark.sql.ansi.enabled"
SETTINGS = {
    STRICT: "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.caseSensitive": "false",
    "spark.sql.variable.substitute": "false",  # or Spark would replace '${env:NAME}' in a text
    "spark.sql.runSQLOnFiles": "false",
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",  # so that a small join has few tasks
}
# pyspark logs each failed statement with the JVM's whole trace.
PySparkLogger.getLogger("SQLQueryContextLogger").addFilter(lambda _: False)


class StatementRunner:
    """Use it in a `with` block. A table is read once for each side, and kept in Spark's cache until the block ends."""

    def __init__(self, spark: SparkSession, request: SqlRequest, runs: Mapping[str, Run]) -> None:
        self._spark, self._request, self._runs = spark, request, runs
        self._sources, self._cleanup = Sources(spark, runs), ExitStack()
        self._schemas = {name: pa.schema(table.fields) for name, table in request.tables.items()}
        texts = {f"assertions.{name}": text for name, text in request.assertions.items()}
        texts |= {f"queries.{name}": query.sql for name, query in request.queries.items()}
        statements = (Statement.parse(key, text, request.group) for key, text in texts.items())
        # A statement that names a skipped table is not run.
        self._translations = {x.key: Translation.of(x, self._schemas) for x in statements if set(x.tables) <= set(runs)}
        self._views: set[str] = set()

    def __enter__(self) -> "StatementRunner":
        self._cleanup.enter_context(session_settings(self._spark, SETTINGS))
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def assertion(self, name: str) -> AssertionResult:
        result = AssertionResult(name=name, sql=self._request.assertions[name])
        if translation := self._translations.get(f"assertions.{name}"):
            with _as_input_errors(translation.statement.key):
                return result.replace(rows=self._answer(translation, "whole").count())
        return result

    def query(self, name: str) -> QueryResult:
        result = QueryResult(name=name, **dict(self._request.queries[name]))
        if translation := self._translations.get(f"queries.{name}"):
            with _as_input_errors(translation.statement.key):
                return self._compare(translation, result.replace(headings=translation.headings))
        return result

    def _compare(self, translation: Translation, result: QueryResult) -> QueryResult:
        generated = [name for name in translation.statement.tables if not self._runs[name].settings.is_copied]
        policy = Policy.strictest(self._runs[name].model.card().profile.policy for name in generated)
        disclosure = Disclosure(policy, is_public=not generated)
        # A group is often one row of a lookup table, so those rows count as subjects only if nothing else does.
        counted = [name for name in generated if not self._request.tables[name].is_lookup] or generated
        twin = self._answer(translation, "twin")
        try:
            tree = with_masks(translation.tree, {name.lower(): len(self._sources.subjects(name)) for name in counted})
        except Uncountable:
            why = "the subjects behind its rows cannot be counted through UNION, INTERSECT, EXCEPT or this DISTINCT"
            return result.replace(method=f"It is not compared, because {why}.", rows=twin.count(), by_rows=True)
        source, outputs = replace(translation, tree=tree), Outputs.of(translation.tree, self._made_up(generated))
        if outputs.has_made_up_keys:
            why = "it returns made-up values, which match none of the source's"
        elif len(outputs.keys) == len(result.headings):
            why = "it has no aggregate"
        else:
            own = twin.limit(MAX_GROUPS + 1).toArrow()
            with self._lenient():
                theirs = self._answer(source, "source").limit(MAX_GROUPS + 1).toArrow()
            if max(len(own), len(theirs)) > MAX_GROUPS:
                why = f"it has more than {MAX_GROUPS:,} groups"
            elif compared := compare_groups(result, outputs, own, theirs, disclosure):
                return compared
            else:
                why = "it does not return all columns that it groups by"
        with self._lenient():
            answer = self._answer(source, "source")
            masks = map(functions.bit_or, answer.columns[len(result.headings) :])
            size = answer.agg(functions.count("*"), *masks).toArrow()
        return compare_sizes(result, why, twin.count(), size, disclosure)

    def _lenient(self) -> AbstractContextManager[None]:
        """On the source, a failed cast gives null. Spark's error would quote the real value, and be logged."""
        return session_settings(self._spark, {STRICT: "false"})

    def _made_up(self, tables: list[str]) -> set[tuple[str, str]]:
        """A made-up field of a struct stands for the whole struct."""
        names = (
            (name, x.column) for name in tables for x in inventory_of(self._runs[name]) if x.treatment == "made up"
        )
        return {(table.lower(), each.lower()) for table, column in names for each in (column, column.partition(".")[0])}

    def _answer(self, translation: Translation, side: str) -> DataFrame:
        """`side` is "source", "twin", or "whole" for the twin with the earlier dates of its windowed tables."""
        if side == "whole" and not any(self._runs[name].plan.is_windowed for name in translation.statement.tables):
            side = "twin"
        for table in translation.statement.tables:
            self._create_view(table, side)
        answer = self._spark.sql(translation.spark_sql(side))
        return answer.toDF(*(f"column_{position}" for position in range(len(answer.columns))))

    def _create_view(self, table: str, side: str) -> None:
        name, schema = view_name(side, table), self._schemas[table]
        if name not in self._views:
            read = {column for each in self._translations.values() for column in each.columns.get(table, ())}
            schema = pa.schema([field for field in schema if field.name in read])
            if side == "source":
                rows = self._sources.frame(table, schema.names)
            else:
                rows = twin_frame(self._spark, self._runs[table], schema, with_other_dates=side == "whole")
            rows.persist().createOrReplaceTempView(name)
            self._cleanup.callback(self._spark.catalog.dropTempView, name)  # which also frees the cache
            self._views.add(name)
            rows.count()  # Spark chooses how to join by the sizes of cached tables


@contextmanager
def session_settings(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Change the session's settings for a block. The command line runs other stages in the same session."""
    before = {key: spark.conf.get(key) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, earlier in before.items():
            spark.conf.set(key, str(earlier))


@contextmanager
def _as_input_errors(key: str) -> Iterator[None]:
    """Name the statement in an error that a retry would repeat. Only errors of planning cannot quote a value."""
    try:
        yield
    except AnalysisException as error:
        raise InputError(f"{key}: Spark cannot run it: {str(error).partition(' SQLSTATE')[0]}") from None
    except Exception as error:  # py4j and Spark Connect raise unrelated types
        if in_task := re.search(r"errors\.InputError: (.*)", str(error)):
            raise InputError(in_task[1]) from None
        if in_sql := re.search(r"\[([A-Z_.]+)\] .*SQLSTATE: (21|22|42)", str(error)):  # wrong data, or wrong syntax
            raise InputError(f"{key}: it fails in Spark with {in_sql[1]}.") from None
        raise
