"""The command line. Commands import torch and Spark late, so that help and mistakes answer at once."""

import datetime
from pathlib import Path
from typing import Annotated

import typer

from synthouse.jobs.demo import set_up_demo
from synthouse.jobs.display import exit_on_error
from synthouse.pipeline.config import Config, load_config, safe_name
from synthouse.pipeline.java import require_java
from synthouse.pipeline.runs import Run, inspect_table
from synthouse.pipeline.target import Target
from synthouse.synth.errors import InputError, RefusedError
from synthouse.synth.selection import Selection

app = typer.Typer(
    help="Keeps a synthetic twin of a data warehouse fresh.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can show local variables, and so real rows
)


@app.command()
def run(
    config: Annotated[Path | None, typer.Argument(help="A YAML config; `synthouse init` writes one.")] = None,
    date: Annotated[
        datetime.datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The batch's date. Default: today in UTC.")
    ] = None,
    table: Annotated[list[str] | None, typer.Option(help="Only this table of the config. May be repeated.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that synthouse did not write.")] = False,
    source: Annotated[str | None, typer.Option(help="Instead of a config: a Parquet file or folder.")] = None,
    target: Annotated[str | None, typer.Option(help="With --source: the folder to publish to.")] = None,
    rows: Annotated[
        int | None, typer.Option(min=1, help="How many rows. Default: the config's, or the source's.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="With --source: the column that people predict.")] = None,
) -> None:
    """Profile, sample, train, generate, audit and publish."""
    with exit_on_error():
        if config and not (source or target or label):
            parsed = load_config(config)
        elif source and target and not config:
            name = safe_name(Path(source).resolve().stem)
            one_table = {name: {"source": source, "target": target, "label": label}}
            parsed = Config.of({"name": name, "tables": one_table}, Path.cwd())
        else:
            raise InputError("Give a config, or --source and --target. --label goes with --source.")
        _run(parsed, table, date.date() if date else None, rows, overwrite)


@app.command()
def init(source: Annotated[Path, typer.Argument(help="A Parquet file or folder.")]) -> None:
    """Profile a source and print a commented config for it."""
    from synthouse.jobs.starter import starter_config

    with exit_on_error():
        print(starter_config(source.resolve()), end="")


@app.command()
def validate(config: Annotated[Path, typer.Argument(help="A YAML config.")]) -> None:
    """Check a config against its sources' footers and its targets. Reads no row and writes nothing."""
    with exit_on_error():
        for name, table in load_config(config).tables.items():
            settings, source = inspect_table(table)
            Target(settings.target).check(overwrite=False)
            columns = len(Selection.of(source.arrow_schema, settings).output)
            print(
                f"{name}: {source.rows:,} rows in {settings.source} -> "
                f"{settings.output_rows(source.rows):,} rows of {columns} columns in {settings.target}"
            )
        print("The config is valid.")


@app.command()
def audit(
    real: Annotated[Path, typer.Argument(help="The Parquet file or folder that a generator learned from.")],
    synthetic: Annotated[Path, typer.Argument(help="What it made.")],
    holdout: Annotated[Path | None, typer.Option(help="Real rows that it never saw, for the privacy tests.")] = None,
    label: Annotated[str | None, typer.Option(help="The column that people predict.")] = None,
    sensitive: Annotated[list[str] | None, typer.Option(help="A column to try to infer. May be repeated.")] = None,
    paper_classifiers: Annotated[
        bool, typer.Option("--paper-classifiers", help="With --label: also train the CTAB-GAN paper's five.")
    ] = False,
    output: Annotated[Path, typer.Option(help="The report. Its JSON is written beside it.")] = Path("report.html"),
) -> None:
    """Compare any synthetic table with a real one, and write a report."""
    from synthouse.jobs.comparing import Tables, compare_tables
    from synthouse.jobs.decisions import describe_verdict

    with exit_on_error():
        if output.suffix not in (".html", ".htm"):
            raise InputError(f"--output must end in .html, and {output} does not.")
        tables, output = Tables.at(real, synthetic, holdout), output.resolve()
        if any(output.is_relative_to(path.resolve()) for path in (real, synthetic, holdout) if path):
            raise InputError(f"The report {output} would lie in a table, and be read as data. Give another --output.")
        report = compare_tables(
            tables, synthetic.resolve().name, tables.settings(label, sensitive or []), paper_classifiers
        )
        report.changed(verdict=report.verdict.changed(report=output)).save(output)
        result = f"The audit {describe_verdict(report.verdict)}. The report is {output}"
        if report.verdict.blocks:
            raise RefusedError(result)
        print(result)


@app.command()
def demo(folder: Annotated[Path, typer.Argument(help="Where to put it all.")] = Path("synthouse-demo")) -> None:
    """Synthesize the 336,776 flights that left New York in 2013."""
    with exit_on_error():
        _run(load_config(set_up_demo(folder)))


def _run(
    config: Config,
    tables: list[str] | None = None,
    date: datetime.date | None = None,
    rows: int | None = None,
    overwrite: bool = False,
) -> None:
    date = date or datetime.datetime.now(datetime.UTC).date()
    # Every table is checked before Spark starts, so that a typo in the last one costs no training.
    runs = [Run.begin(config, name, date, rows, overwrite) for name in config.select(tables)]
    require_java(config.workdir)
    from synthouse.jobs.runner import finish_runs

    finish_runs(runs, config)
