"""`synthouse init`: proposes a config for a table, a folder of tables or a schema of a database."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from synthouse.jobs.cli.init.database import read_database
from synthouse.jobs.cli.init.declarations import Declaration
from synthouse.jobs.cli.init.discovery import discover_keys
from synthouse.jobs.cli.init.hierarchy import choose_hierarchy
from synthouse.jobs.cli.init.keys import TableKeys, is_identifier_type, made_up_columns
from synthouse.jobs.cli.init.matching import Matches, match_declarations, some_of
from synthouse.jobs.cli.init.printing import Proposal, config_text
from synthouse.jobs.cli.init.tables import Folder, find_tables, name_of, preview_settings
from synthouse.jobs.cli.init.verification import verify_keys
from synthouse.jobs.cli.local_workers import workers_for
from synthouse.jobs.passes.key_counts import KeyCounter
from synthouse.jobs.passes.profiling import profile_source
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.config.table import JdbcConfig
from synthouse.pipeline.config.warehouse import safe_name
from synthouse.pipeline.databases.jdbc import jar_conf
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.spark.java import require_java
from synthouse.pipeline.spark.session import start_spark
from synthouse.pipeline.workers import Workers
from synthouse.synth.privacy.policy import DEFAULT_MIN_COUNT
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.storage.paths import StoragePath, is_within

TARGET = "synthetic"


def starter_config(path: StoragePath, declarations: list[Declaration] | None = None) -> str:
    """Return the config as YAML. Its keys are the declared ones if any are given, and are otherwise found."""
    folder = find_tables(path)
    matches = match_declarations(declarations, folder) if declarations else None  # raises before Spark starts
    if matches and matches.absent_tables:
        folder.notes.append(f"Keys are also declared for {some_of(matches.absent_tables)}, which the folder lacks.")
    with tempfile.TemporaryDirectory() as scratch:
        workers = workers_for(folder.sources.values(), Path(scratch))
        return config_text(_propose(workers, name_of(path), _target_folder(path, folder), folder, matches))


def database_config(jdbc: JdbcConfig, schema: str) -> str:
    """Return the config for a schema of a database. Its keys are found in the rows only if it declares none."""
    conf = jar_conf(jdbc.driver)
    with tempfile.TemporaryDirectory() as scratch:
        require_java(Path(scratch))
        spark = start_spark(SparkConfig(conf=conf).for_stage("profile"), Path(scratch, "spark.log"))
        folder, matches = read_database(spark, jdbc, schema, Path(scratch))
        workers = workers_for(folder.sources.values(), Path(scratch))
        proposal = _propose(workers, safe_name(schema), TARGET, folder, matches if matches.found else None)
    return config_text(replace(proposal, jdbc=jdbc, spark_conf=conf))


def _propose(workers: Workers, name: str, target: str, folder: Folder, matches: Matches | None) -> Proposal:
    sources, counter = folder.sources, KeyCounter(workers, folder.sources)
    keys = verify_keys(matches, sources, counter) if matches else discover_keys(sources, counter)
    return Proposal(name, target, folder, keys, choose_hierarchy(sources, keys), _profiles(workers, sources, keys))


def _profiles(workers: Workers, sources: Mapping[str, Dataset], keys: Mapping[str, TableKeys]) -> dict[str, Profile]:
    """Profile each table that has something to learn, with its keys made up as they are in a run."""
    profiles = {}
    for table, source in sources.items():
        made_up = made_up_columns(table, keys)
        if source.rows >= DEFAULT_MIN_COUNT and not made_up.issuperset(source.arrow_schema.names):
            kinds = {
                field.name: "surrogate" if field.name in keys[table].referring_columns else "key"
                for field in source.fields
                if field.name in made_up and is_identifier_type(field.type)
            }
            profiles[table] = profile_source(workers, source, preview_settings(source, kinds))
    return profiles


def _target_folder(path: StoragePath, folder: Folder) -> str:
    """Return a folder beside the config, or one beside the source if a config saved here would publish into that."""
    here = Path.cwd() / TARGET
    overlaps = any(is_within(here, source) or is_within(source, here) for source in folder.paths.values())
    return str(path.parent / f"{name_of(path)}_{TARGET}") if overlaps else TARGET
