"""`synthouse plan`: says what a run would do, from the config and the sources' footers alone."""

from rich.console import Console

from synthouse.jobs.cli.dates import today
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.tables.binding import check_tables
from synthouse.pipeline.tables.bound_table import BoundTable
from synthouse.pipeline.tables.plans import plan_table
from synthouse.pipeline.tables.row_filters import filtering_tables
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.relational.reference import Reference

ROLES = {
    "main": "the main parent",
    "other": "a parent that is chosen",
    "lookup": "a lookup table",
    "self": "a forest",
    "deferred": "filled in last, because it closes a cycle",
}


def print_plan(config: Config, console: Console) -> None:
    bound = check_tables(config, today())
    for group in config.graph.groups:
        if len(group) > 1:
            console.print(f"These {len(group)} tables are made in this order, and published together.", style="bold")
        for number, name in enumerate(group, 1):
            console.print(f"{number}. {name}" if len(group) > 1 else name, style="bold")
            facts = _facts(config, name, bound) if name in bound else _facts_without_source(config, name)
            for label, text in facts:
                console.print(f"   {label:<12}{text}", soft_wrap=True)
        console.print()
    console.print("Nothing was read but the files' footers, and nothing was written.")


def _facts(config: Config, name: str, tables: dict[str, BoundTable]) -> list[tuple[str, str]]:
    bound = tables[name]
    table, filters = bound.settings, filtering_tables(config, name)
    facts = [("Source", f"{bound.dataset.rows:,} rows in {table.origin}")]
    facts += [("Filter", f"only the rows that the where of {' and of '.join(filters)} keeps")] if filters else []
    facts += [("Twin", f"{_size(config, name, bound)} in {table.destination}")]
    facts += [("Key", ", ".join(key)) for key in table.unique_keys]
    facts += [("Refers to", _describe(each, table.is_copied)) for each in bound.references]
    facts += [("Computed", f"{each.column} = {each.sql}") for each in bound.aggregates]
    if table.is_copied:
        return [*facts, ("Copied", "its REAL rows are published as they are")]
    facts += [("Subject", _subject(name, bound))]
    if bound.expected_rows and (reason := _why_made_up(name, tables)):
        return [*facts, ("Made up", f"all rows, because {reason}")]
    made_up = [column for column, asked in table.columns.items() if asked.asks_for_made_up]
    return [*facts, ("Made up", ", ".join([*made_up, "whatever the profile finds to identify somebody"]))]


def _facts_without_source(config: Config, name: str) -> list[tuple[str, str]]:
    table = config.tables[name]
    facts = [("Source", f"{table.origin}, which is checked when a run reads it or its relatives through Spark")]
    facts += [("Refers to", f"{key.table}, by {key}" + ": the main parent" * key.main) for key in table.references]
    return facts + ([("Copied", "its REAL rows are published as they are")] if table.is_copied else [])


def _size(config: Config, name: str, bound: BoundTable) -> str:
    plan, table = plan_table(config, name), bound.settings
    if plan.is_windowed:
        return "one date at a time,"
    is_estimate = table.main_key and not table.sets_own_size
    qualifier = "up to " if filtering_tables(config, name) and not table.rows else "about " if is_estimate else ""
    return f"{qualifier}{bound.expected_rows:,} rows" + ", to which each run only adds," * plan.is_append_only


def _describe(reference: Reference, is_copied: bool) -> str:
    role = "" if is_copied else f": {ROLES[reference.role]}" + ", one to one" * reference.is_unique
    return f"{reference.table} ({', '.join(reference.key)}), by {reference.name}{role}"


def _subject(name: str, bound: BoundTable) -> str:
    if isinstance(declared := bound.settings.privacy.subject, str):
        return f"identified by {declared}"
    if bound.subject_table is None:
        return "none above its own rows: it is taken for a lookup table"
    return "its own rows, or whoever the profile finds in them" if bound.subject_table == name else bound.subject_table


def _why_made_up(name: str, tables: dict[str, BoundTable]) -> str | None:
    policy = Policy.of(tables[name].settings)
    for each in filter(None, [name, tables[name].subject_table]):
        if policy.is_too_small(rows := tables[each].dataset.rows):
            return f"{each} has {rows} rows, and a value needs {policy.threshold}"
    return None
