"""The commands and their options. They import torch and Spark late, so that help and mistakes are answered at once."""

import datetime
from pathlib import Path
from typing import Annotated

import typer

from synthouse.jobs.cli.dates import backfill, one_round, today
from synthouse.jobs.cli.demo import set_up_demo
from synthouse.jobs.cli.executor import run_from_model, run_rounds
from synthouse.jobs.cli.plan import print_plan
from synthouse.jobs.cli.rollback import roll_back
from synthouse.jobs.cli.status import print_status
from synthouse.jobs.display import exit_on_error, plain_console
from synthouse.pipeline.config.table import JdbcConfig
from synthouse.pipeline.config.warehouse import Config, load_config, safe_name
from synthouse.pipeline.report.warehouse import write_report
from synthouse.pipeline.runs.retention import delete_expired
from synthouse.pipeline.runs.starting import RunOptions
from synthouse.pipeline.tables.binding import check_tables
from synthouse.pipeline.tables.doubts import doubts_about
from synthouse.pipeline.tables.plans import plan_table
from synthouse.synth.errors import InputError, RefusedError
from synthouse.synth.storage.paths import StoragePath, parse_path

DATE_FORMATS = ["%Y-%m-%d"]
Day = datetime.datetime | None
ConfigPath = Annotated[Path, typer.Argument(help="A YAML config.")]
TableNames = Annotated[
    list[str] | None, typer.Option(help="Only this table; a run adds those related to it. May be repeated.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that synthouse did not write.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Also show what was decided, and each stage's time.")]

app = typer.Typer(
    help="Keeps a synthetic twin of a data warehouse fresh.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show local variables, and so real rows
)


@app.command()
def run(
    config: Annotated[Path | None, typer.Argument(help="A YAML config; `synthouse init` writes one.")] = None,
    date: Annotated[
        Day, typer.Option(formats=DATE_FORMATS, help="The batch's date. Default: today in UTC, less any lag.")
    ] = None,
    first: Annotated[Day, typer.Option("--from", formats=DATE_FORMATS, help="The first date of a backfill.")] = None,
    last: Annotated[Day, typer.Option("--to", formats=DATE_FORMATS, help="The last date of a backfill.")] = None,
    table: TableNames = None,
    overwrite: Overwrite = False,
    source: Annotated[str | None, typer.Option(help="Instead of a config: a table's file or folder.")] = None,
    target: Annotated[str | None, typer.Option(help="With --source: the folder to publish to.")] = None,
    rows: Annotated[
        int | None, typer.Option(min=1, help="How many rows. Default: the config's, or the source's.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="With --source: the column that people predict.")] = None,
    processes: Annotated[
        int | None, typer.Option(min=1, help="How many tables to work on at once. Default: one for each core.")
    ] = None,
    verbose: Verbose = False,
) -> None:
    """Profile, sample, train, generate, audit and publish."""
    with exit_on_error():
        if config and not (source or target or label):
            parsed = load_config(config)
        elif source and target and not config:
            name = safe_name(Path(_absolute_source(source).name).stem)
            one_table = {name: {"source": source, "target": target, "label": label}}
            parsed = Config.of({"name": name, "tables": one_table}, Path.cwd())
        else:
            raise InputError("Give a config, or --source and --target. --label goes with --source.")
        if first and last and not date:
            rounds = backfill(parsed, table, first.date(), last.date())
        elif first or last:
            raise InputError("Give --date, or both --from and --to.")
        else:
            rounds = one_round(parsed, table, date.date() if date else None)
        run_rounds(parsed, rounds, RunOptions(rows=rows, overwrite=overwrite), verbose, processes)


@app.command()
def generate(
    model: Annotated[str, typer.Argument(help="A model's folder, as a manifest names it, or a copy.")],
    target: Annotated[str, typer.Option(help="The folder to publish to.")],
    rows: Annotated[int | None, typer.Option(min=1, help="How many rows. Default: as when it was trained.")] = None,
    date: Annotated[Day, typer.Option(formats=DATE_FORMATS, help="The batch's date. Default: today in UTC.")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives other rows.")] = 0,
    master: Annotated[str, typer.Option(help="Spark's master, or sc://HOST for Spark Connect.")] = "local[*]",
    overwrite: Overwrite = False,
    verbose: Verbose = False,
) -> None:
    """Generate, check and publish from a model alone, without its source."""
    with exit_on_error():
        spark = {"remote" if master.startswith("sc://") else "master": master}
        table = {"source": model, "target": target, "rows": rows}
        config = Config.of(
            {"name": "generate", "seed": seed, "spark": spark, "tables": {"generated": table}}, Path.cwd()
        )
        run_from_model(config, date.date() if date else today(), overwrite, verbose)


@app.command()
def status(
    config: ConfigPath,
    table: TableNames = None,
    runs: Annotated[int, typer.Option(min=0, help="How many of each table's latest runs to list.")] = 10,
) -> None:
    """Show what is published, its verdict, its model's age, and the latest runs."""
    with exit_on_error():
        parsed = load_config(config)
        for name in parsed.select(table):
            print_status(parsed, name, runs, plain_console())


@app.command()
def rollback(
    config: ConfigPath,
    table: Annotated[str, typer.Option(help="The table to take back.")],
    date: Annotated[Day, typer.Option(formats=DATE_FORMATS, help="With a window: the date to take back.")] = None,
) -> None:
    """Put the previous version of a table, or of one date, back in place. Its model is then current again."""
    with exit_on_error():
        parsed = load_config(config)
        [name] = parsed.select([table])
        roll_back(parsed, name, date.date() if date else None)
        write_report(parsed)


@app.command()
def clean(config: ConfigPath) -> None:
    """Delete the real samples, runs and versions that have expired. Each run does this for its own table."""
    with exit_on_error():
        parsed = load_config(config)
        for name in parsed.tables:
            print(f"{name}: {len(delete_expired(parsed, name)):,} expired runs deleted")


@app.command()
def init(
    source: Annotated[str, typer.Argument(help="A table's file or folder, a folder of tables, or a JDBC URL.")],
    ddl: Annotated[Path | None, typer.Option(help="Take the keys from this PostgreSQL or MySQL script.")] = None,
    dbt: Annotated[Path | None, typer.Option(help="Take the keys from this manifest.json of dbt.")] = None,
    schema: Annotated[str | None, typer.Option(help="With a JDBC URL: the schema to read.")] = None,
    driver: Annotated[str | None, typer.Option(help="With a JDBC URL: the driver's class.")] = None,
) -> None:
    """Profile a source and print a commented config for it, with the keys and references between its tables."""
    from synthouse.jobs.cli.init.dbt import read_manifest
    from synthouse.jobs.cli.init.ddl import read_ddl
    from synthouse.jobs.cli.init.starter import database_config, starter_config

    with exit_on_error():
        if source.startswith("jdbc:") or schema or driver:
            if not (source.startswith("jdbc:") and schema and driver) or ddl or dbt:
                raise InputError("A JDBC URL needs --schema and --driver, and those go with nothing else.")
            print(database_config(JdbcConfig.parse({"url": source, "driver": driver}, "The database"), schema), end="")
            return
        if ddl and dbt:
            raise InputError("Give --ddl or --dbt, not both.")
        declarations = read_ddl(ddl) if ddl else read_manifest(dbt) if dbt else None
        print(starter_config(_absolute_source(source), declarations), end="")


@app.command()
def load(
    config: ConfigPath,
    url: Annotated[str, typer.Argument(help="The JDBC URL of a PostgreSQL, MariaDB or MySQL database.")],
    schema: Annotated[str, typer.Option(help="The schema to fill. It must exist.")],
    driver: Annotated[str, typer.Option(help="The driver's class, such as org.postgresql.Driver.")],
    credentials: Annotated[
        str, typer.Option(help="The user and the password are in the variables PREFIX_USER and PREFIX_PASSWORD.")
    ] = "SYNTHOUSE_JDBC",
) -> None:
    """Copy the published twin into a database, with its keys as constraints. It replaces an earlier load as a whole."""
    with exit_on_error():
        jdbc = JdbcConfig.parse({"url": url, "driver": driver, "credentials": credentials}, "The database")
        parsed = load_config(config)
        from synthouse.jobs.cli.load.loader import load_twin

        load_twin(parsed, jdbc, schema)


@app.command()
def validate(config: ConfigPath) -> None:
    """Check a config against its sources' footers and its targets. Reads no row and writes nothing."""
    with exit_on_error():
        parsed = load_config(config)
        checked = check_tables(parsed, today())
        for name, table in parsed.tables.items():
            for doubt in doubts_about(table, checked[name].expected_rows if name in checked else table.rows or 0):
                print(f"{name}: Warning: {doubt}")
            if name not in checked:
                print(f"{name}: {table.origin} is checked when a run reads it or its parents through Spark")
                continue
            rows, columns = checked[name].dataset.rows, len(checked[name].output)
            size = plan_table(parsed, name).describe_size(rows)
            print(f"{name}: {rows:,} rows in {table.origin} -> {size} of {columns} columns in {table.destination}")
        print("The config is valid.")


@app.command()
def plan(config: ConfigPath) -> None:
    """Show the tables' references, order and sizes, and what would be made up or copied. Writes nothing."""
    with exit_on_error():
        print_plan(load_config(config), plain_console())


@app.command()
def audit(
    real: Annotated[Path, typer.Argument(help="The Parquet file or folder that a generator learned from.")],
    synthetic: Annotated[Path, typer.Argument(help="The Parquet file or folder that it generated.")],
    holdout: Annotated[
        Path | None, typer.Option(help="Real rows that the generator never saw, for the privacy tests.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="The column that people predict.")] = None,
    sensitive: Annotated[list[str] | None, typer.Option(help="A column to try to infer. May be repeated.")] = None,
    subject: Annotated[
        str | None, typer.Option(help="The column that says whose each row is. Default: it is found in the rows.")
    ] = None,
    paper_classifiers: Annotated[
        bool, typer.Option("--paper-classifiers", help="With --label: also train the CTAB-GAN paper's five.")
    ] = False,
    output: Annotated[Path, typer.Option(help="The report. Its JSON is written beside it.")] = Path("report.html"),
) -> None:
    """Compare any synthetic table with a real one, and write a report."""
    from synthouse.jobs.cli.compare import ComparedTables, compare_tables
    from synthouse.pipeline.report.descriptions import describe_verdict

    with exit_on_error():
        if output.suffix not in (".html", ".htm"):
            raise InputError(f"--output must end in .html, and {output} does not.")
        tables, output = ComparedTables.at(real, synthetic, holdout), output.resolve()
        if any(output.is_relative_to(path.resolve()) for path in (real, synthetic, holdout) if path):
            raise InputError(f"The report {output} would lie in a table, and be read as data. Give another --output.")
        report = compare_tables(
            tables, synthetic.resolve().name, tables.settings(label, sensitive or [], subject), paper_classifiers
        )
        report.replace(verdict=report.verdict.replace(report=output)).save(output)
        result = f"The audit {describe_verdict(report.verdict)}. The report is {output}"
        if report.verdict.blocks:
            raise RefusedError(result)
        print(result)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="Where to put it all.")] = Path("synthouse-demo"),
    verbose: Verbose = False,
) -> None:
    """Make a twin of four related tables about New York's flights, with an assertion, a query and the report."""
    with exit_on_error():
        config = load_config(set_up_demo(folder))
        run_rounds(config, one_round(config, None, None), RunOptions(), verbose)


def _absolute_source(text: str) -> StoragePath:
    try:
        found = parse_path(text)
    except ValueError as error:
        raise InputError(f"The source: {error}.") from None
    return found.resolve() if isinstance(found, Path) else found
