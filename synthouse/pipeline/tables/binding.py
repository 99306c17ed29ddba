"""Checks a config's tables against the columns of their sources, and fills in the defaults that depend on them.

Everything that can be refused without reading a row is refused here, before Spark starts.
"""

import datetime
from collections.abc import Collection, Mapping

from synthouse.pipeline.config.defaults import without_unfit_defaults
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.tables.bound_table import BoundTable
from synthouse.pipeline.tables.evolution import allowed_fields
from synthouse.pipeline.tables.foreign_keys import ForeignKeys
from synthouse.pipeline.tables.key_columns import with_common_values, with_natural_keys
from synthouse.pipeline.tables.plans import PinnedInput, date_folder_of, plan_table
from synthouse.pipeline.tables.references import ReferenceResolver
from synthouse.pipeline.tables.related_sql import RelatedSql, children_named
from synthouse.pipeline.tables.row_filters import where_of
from synthouse.pipeline.tables.sizes import expected_rows, with_needed_rows
from synthouse.pipeline.tables.subject_tables import RelatedTable, subject_table
from synthouse.pipeline.targets import target_of, target_schema
from synthouse.synth.arrow.nesting import flat_names
from synthouse.synth.columns.key import check_key_capacity
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.history.state import declared_totals
from synthouse.synth.profiling.selection import as_declared
from synthouse.synth.rules.declared import declared_rules


def bind_tables(
    config: Config, tables: Mapping[str, TableConfig], inputs: Mapping[str, PinnedInput]
) -> dict[str, BoundTable]:
    """Bind some tables of a config to the datasets in `inputs`.

    `tables` come parents first, with the options of a run applied, and include all that they need (see `lacking`).
    """
    schemas = {name: inputs[name].dataset.arrow_schema for name in tables}
    rows = {name: inputs[name].dataset.rows for name in tables}
    keys = ForeignKeys(
        config.graph, {name: _with_columns(config, name, tables[name], inputs[name]) for name in tables}, schemas
    )
    sql = RelatedSql(keys, {name: plan_table(config, name) for name in tables})
    related = {
        name: RelatedTable(name, inputs[name].dataset, table.main_key.table if table.main_key else None, table)
        for name, table in keys.tables.items()
    }
    subjects = {name: None if table.is_copied else subject_table(name, related) for name, table in tables.items()}
    resolver = ReferenceResolver(keys, sql, rows, subjects)
    references = {name: resolver.references_of(name) for name in tables}
    settings = with_needed_rows(with_common_values(keys, references), references, inputs)
    sizes, bound = expected_rows(settings, references, inputs), {}
    for name, table in settings.items():
        bound[name] = BoundTable(
            table, inputs[name].dataset, references[name], sql.aggregates[name], subjects[name], sizes[name]
        )
        target_schema(bound[name].output, table)  # raises for a type that the target lacks
        if table.is_copied:
            _check_copy(bound[name])
        else:
            _check_modelled(bound[name], inputs[name])
    for statement in (each for each in config.statements.values() if set(each.tables) <= set(bound)):
        from synthouse.pipeline.sql.translation import Translation  # sqlglot is slow to import

        Translation.of(statement, {name: bound[name].output for name in statement.tables})
    return bound


def lacking(config: Config, present: Collection[str]) -> dict[str, str]:
    """Return those of these tables that cannot be made without one that is absent, each with such a table.

    A table needs those that it refers to, and the children from which it derives a column.
    """
    graph, found = config.graph, dict[str, str]()
    needs = {name: {*graph.parents[name], *graph.deferred[name]} for name in present}
    for name in present:
        for sql in filter(None, (column.derive for column in config.tables[name].columns.values())):
            needs[name] |= children_named(sql, graph.children[name])
    while new := {name: min(absent) for name in needs if (absent := needs[name] - needs.keys())}:
        found |= new
        needs = {name: each for name, each in needs.items() if name not in new}
    return found


def check_tables(config: Config, today: datetime.date) -> dict[str, BoundTable]:
    """Check every table as a run would, but write nothing, and return the tables that could be checked.

    A source that only Spark can read is left out, and so are the tables that need it. The sources are taken whole,
    because applying a `where` would mean reading rows.
    """
    readable = [name for name in config.tables if not plan_table(config, name).source.needs_extract]
    inputs, unchecked = {}, lacking(config, readable)
    for name in (name for name in readable if name not in unchecked):
        plan = plan_table(config, name)
        date = plan.default_date(today)
        pinned = plan.preview(date, config.allows_small_tables)
        where_of(name, plan.table, pinned.dataset.fields)
        target = target_of(plan.table, date_folder_of(pinned.date_column, date))
        target.check(overwrite=False)
        # The files of all dates were listed, so a windowed table's columns need not be those of any one date.
        published = None if plan.is_windowed else target.source_fields(date)
        inputs[name] = pinned.with_fields(allowed_fields(published, pinned.fields, plan.table))
    return bind_tables(config, {name: config.tables[name] for name in inputs}, inputs)


def _with_columns(config: Config, name: str, table: TableConfig, pinned: PinnedInput) -> TableConfig:
    """Return a table's settings, with what depends on the columns of its source filled in."""
    dataset, date_column = pinned.dataset, pinned.date_column
    table = without_unfit_defaults(table, config.defaults, set(flat_names(dataset.fields)))
    partitions = table.partition_by
    if partitions is None:
        generated = [key for key in table.references if not config.tables[key.table].is_copied]
        made_up = {column for key in generated for column in key.columns}
        partitions = [
            name for name in dataset.partition_by if table.column(name).kind != "drop" and name not in made_up
        ]
    if date_column and date_column.format:
        partitions = [name for name in partitions if name != date_column.column]  # it names the date's own folder
    keys = (
        key for child in config.graph.children[name] for key in config.tables[child].references if key.table == name
    )
    referred = [key.parent_column for key in keys]
    return with_natural_keys(table.model_copy(update={"partition_by": partitions}), dataset.arrow_schema, referred)


def _check_copy(bound: BoundTable) -> None:
    table = bound.settings
    _check_names("columns", list(table.columns), bound.dataset.arrow_schema.names)
    _check_names("partition_by", table.partitions, bound.output.names)
    if len(bound.output) <= len(table.partitions):
        raise InputError("No column is left to write: each is dropped or a partition column.")


def _check_modelled(bound: BoundTable, pinned: PinnedInput) -> None:
    table, flat, date_column = bound.settings, bound.selection.flat, pinned.date_column
    for column in flat:
        if table.column(column.name).kind == "key":
            check_key_capacity(column, bound.expected_rows, is_windowed=date_column is not None)
    if table.carries_totals:
        _check_carried_totals(bound)
    _check_names("drift.ignore", table.drift.ignore, list(bound.selection.top_level_names))
    if date_column and not date_column.format:
        [folder] = date_column.partition(datetime.date.min)
        if folder in bound.dataset.arrow_schema.names:
            raise InputError(
                f"window.column: the dates' folders would be named {folder!r}, as a column is. Use that one."
            )


def _check_carried_totals(bound: BoundTable) -> None:
    """A windowed table's totals are rewritten in its files, once the rules have been applied."""
    table, flat = bound.settings, bound.selection.flat
    read = {name for rule in declared_rules(as_declared(flat, table), table) for name in rule.reads}.union(
        *table.combinations
    )
    for total in declared_totals(flat, table):
        where = f"columns.{total.column}.running_total: with a window, the total goes on from earlier dates"
        if total.column in read:
            raise InputError(f"{where}, so no declared rule can read it.")
        needed = [total.column, *total.inputs, *filter(None, [table.privacy.subject])]
        if absent := [name for name in needed if name not in bound.output.names]:
            raise InputError(f"{where}, so {absent[0]!r} must be a top-level column of the twin.")


def _check_names(key: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{key}: the source has no column {name!r}. {suggest(name, known)}")
