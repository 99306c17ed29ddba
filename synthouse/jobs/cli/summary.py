"""What a run prints when it ends: a line for each table and the verdict, and with --verbose what was decided."""

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from synthouse.jobs.display import plain_console
from synthouse.pipeline.report.descriptions import (
    describe_choice,
    describe_column,
    describe_rebalance,
    describe_rules,
    describe_training,
    describe_verdict,
    may_be_public,
    own_columns,
    warnings_of,
)
from synthouse.pipeline.report.table_summary import TableSummary
from synthouse.pipeline.report.warehouse import WarehouseReport
from synthouse.pipeline.runs.producers import SourceCopy
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.sql.results import AssertionResult, QueryResult
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.selection import as_yaml
from synthouse.synth.relational.aggregates import Aggregate
from synthouse.synth.storage.paths import StoragePath


def print_ending(report: WarehouseReport, endings: dict[str, str], path: StoragePath) -> None:
    """`endings` has the tables of the command, each with the reason why it had nothing to do, or with ""."""
    statements: list[AssertionResult | QueryResult] = [*report.assertions, *report.queries]
    for doubtful in (each for each in statements if each.outcome == "warned"):
        print(f"{doubtful.describe()}.")
    width = max(map(len, endings))
    for table in (each for each in report.tables if each.name in endings):
        print(table_line(table, endings[table.name], width))
    print(f"{report.headline}. The report is {path}")


def table_line(table: TableSummary, ending: str, width: int = 0) -> str:
    name = f"{table.name}:".ljust(width + 1)
    if ending:
        return f"{name} {ending}"
    failed = [check.name for check in table.verdict.checks if check.failed] if table.verdict else []
    status = table.status + f" ({', '.join(failed)})" * bool(failed)
    if not (table.state == "published" and table.published):
        return f"{name} {status}" + "; nothing was published" * (status != "not published")
    made_up = len(table.columns("made up"))
    columns = f", with {made_up:,} made-up column{'s' * (made_up > 1)}," * bool(made_up)
    return f"{name} {status}; {table.published.rows:,} rows{columns} in {table.target}"


def print_details(run: Run, with_heading: bool) -> None:
    manifest, console = run.target.manifest(), plain_console()
    assert manifest is not None
    if with_heading:
        console.print("", run.spec.table, sep="\n", style="bold")
    files = f"{len(manifest.files):,} file{'s' * (len(manifest.files) > 1)}"
    size = decimal(sum(file.size for file in manifest.files))
    if isinstance(run.producer, SourceCopy):
        _say(console, "Copied", f"{manifest.rows:,} real rows ({files}, {size}) to {run.target}")
        return
    card = run.model.card()
    added = f", {run.rows:,} of them new," if run.spec.published_rows else ""
    if run.model.is_new:
        _print_decisions(console, card.profile, run.batch().aggregates)
    lines = {
        **({"Warning": warnings} if (warnings := warnings_of(run, card)) else {}),
        **({"Trained": describe_training(card)} if run.model.is_new else {}),
        "Protection": card.profile.policy.describe(),
        **({"Rebalanced": describe_rebalance(card.rebalance)} if card.rebalance else {}),
        "Audit": describe_verdict(run.verdict()),
        "Report": str(run.folder.report),
        "Time": ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in run.stages.seconds().items()),
        "Model": f"{manifest.model}, {describe_choice(run.model)}",
        "Published": f"{manifest.rows:,} rows{added} ({files}, {size}) to {run.target}",
    }
    for label, text in lines.items():
        _say(console, label, text)


def _print_decisions(console: Console, profile: Profile, aggregates: list[Aggregate]) -> None:
    columns = Table("column", "type", "modelled as", box=None, pad_edge=False)
    for column in own_columns(profile):
        columns.add_row(column.encoder.name, str(column.encoder.field.type), describe_column(column, profile))
    console.print("", columns, "")
    made_up = (column.encoder.name for column in own_columns(profile) if may_be_public(column, profile))
    for name in dict.fromkeys(map(profile.conversions.name_in_config, made_up)):
        line = f"columns: {{{as_yaml(name)}: {{public: true}}}}"
        _say(console, "Made up", f"{name}. If its values are public, keep them with {line}")
    for rule in describe_rules(profile, aggregates):
        _say(console, "Rule", rule)


def _say(console: Console, label: str, text: str) -> None:
    console.print(f"{label:<12}{text}", soft_wrap=True)
