"""`synthouse init`: prints a config for a table or a folder of tables, with the profile's decisions as comments."""

import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path, PurePath

from synthouse.jobs.cli.key_discovery import Proposal, propose
from synthouse.jobs.passes.profiling import profile_source
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.config.warehouse import safe_name
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.footers import is_data_entry, list_files, pin_dataset, read_footer
from synthouse.pipeline.report.descriptions import describe_column, may_be_public
from synthouse.pipeline.spark.java import require_java
from synthouse.pipeline.spark.session import start_spark
from synthouse.synth.columns import Fake, Numeric
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import policy_for_preview
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.selection import ColumnSelection, as_yaml, unmodelled
from synthouse.synth.relational.link import MAX_LOOKUP_ROWS
from synthouse.synth.rules.base import percent
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.paths import StoragePath

HEAD = """\
# Only source and target are required. Relative paths start at this file's folder.
name: {name}
workdir: .synthouse  # models and run state
seed: 0
# scale: 0.1  # of every table; by default, each has as many rows as its source
# schedule: "@daily"  # for Airflow
tables:
"""
HINTS = """\
    # rows: {rows}  # or scale: 0.1; by default, as many as the source has
    # label: COLUMN  # the column that people predict: its shares are kept exactly, and its relations favoured
    # rebalance: {{column: COLUMN, shares: balanced}}  # or shares: {{CLASS: 0.3}}
    # partition_by: [COLUMN]  # by default, as the source is
    # privacy: {{subject: COLUMN}}  # whose row each is, or false for nobody's; by default, it is found in the data
    # locale: en_US  # the language of made-up names and addresses
    # model: {{max_minutes: 30, device: auto}}
"""
COPY = "    # copy: true  # only if it is public: its {rows:,} real rows are then published as they are\n"
COLUMNS = "    columns:  # what the profile decided; uncomment a line to fix it or to change it\n"
RULES = """\
    rules:
      ignore:  # what the profile found; uncomment a line to switch it off
"""


def starter_config(path: StoragePath) -> str:
    paths = _tables_in(path)
    sources = {name: pin_dataset(path_of_table) for name, path_of_table in paths.items()}
    settings = {name: _settings(source) for name, source in sources.items()}  # raises before Spark starts
    with tempfile.TemporaryDirectory() as scratch:
        require_java(Path(scratch))
        spark = start_spark(SparkConfig().for_stage("profile"), Path(scratch, "spark.log"))
        profiles = {name: profile_source(spark, source, settings[name]) for name, source in sources.items()}
        proposals = propose(spark, sources, profiles) if len(sources) > 1 else {name: Proposal() for name in sources}
    parents = {parent for proposal in proposals.values() for parent, *_ in proposal.references.values()}
    text = HEAD.format(name=as_yaml(_name_of(path)))
    for name, source in sources.items():
        text += f"  {as_yaml(name)}:\n    source: {as_yaml(str(paths[name]))}\n"
        text += f"    target: {as_yaml(f'synthetic/{name}')}\n"
        if source.partition_by:
            text += f"    partition_by: {as_yaml(source.partition_by)}\n"
        if proposals[name].key:
            text += f"    primary_key: {as_yaml(proposals[name].key)}\n"
        if len(sources) == 1:
            text += HINTS.format(rows=source.rows)
        if name in parents and source.rows <= MAX_LOOKUP_ROWS:
            text += COPY.format(rows=source.rows)
        text += f"    # Protection: {' '.join(profiles[name].policy.describe().split())}.\n"
        text += _decisions(settings[name], profiles[name], proposals[name])
    return text


def _name_of(path: StoragePath) -> str:
    return safe_name(PurePath(path.name).stem)


def _tables_in(path: StoragePath) -> dict[str, StoragePath]:
    """Find the tables in a folder, by name, which may be the folder itself.

    It is one table if its entries share most of their columns, as the files of a table do even if it gained some.
    """
    entries: list[StoragePath] = sorted(filter(is_data_entry, path.iterdir()), key=str) if path.is_dir() else []
    columns = {}
    for entry in entries if not any("=" in entry.name for entry in entries) else ():
        with suppress(InputError, IndexError):  # the entry is not a table
            root, names = list_files(entry)
            columns[entry] = set(read_footer(root, names[0])[1].names)
    first = next(iter(columns.values()), set())
    if all(2 * len(first & own) > min(len(first), len(own)) for own in columns.values()):
        return {_name_of(path): path}
    stems = Counter(map(_name_of, columns))
    return {_name_of(entry) if stems[_name_of(entry)] == 1 else safe_name(entry.name): entry for entry in columns}


def _settings(source: Dataset) -> TableSettings:
    dropped = {name: {"kind": "drop"} for name in unmodelled(source.arrow_schema)}
    privacy = policy_for_preview(source.rows)  # a lookup table may have three rows
    settings = TableSettings.parse({"partition_by": source.partition_by, "columns": dropped, "privacy": privacy}, "")
    ColumnSelection.of(source.arrow_schema, settings)
    return settings


def _decisions(settings: TableSettings, profile: Profile, proposal: Proposal) -> str:
    lines = [
        f"{as_yaml(column)}: {{references: {as_yaml(f'{parent}.{key}')}}}"
        + (f"  # {percent(orphans)} have no such parent" if orphans else "")
        for column, (parent, key, orphans) in proposal.references.items()
    ]
    lines += [
        f"{as_yaml(name)}: {{kind: drop}}  # its type is not modelled; kind: blank keeps it empty"
        for name in settings.columns
    ]
    lines += [
        _column_line(column, profile)
        for column in profile.columns
        if column.encoder.name not in {*proposal.key, *proposal.references}
    ]
    rules = "".join(f"        # - {as_yaml(rule.name)}  # {rule.describe()}\n" for rule in profile.rules)
    return COLUMNS + "".join(f"      {line}\n" for line in lines) + (rules and RULES + rules)


def _column_line(column: ColumnProfile, profile: Profile) -> str:
    encoder = column.encoder
    keys = [f"kind: {encoder.kind}"]
    if isinstance(encoder, Numeric):
        keys += [
            f"{key}: true" for key, on in (("long_tail", encoder.logarithm), ("single_peak", encoder.single_peak)) if on
        ]
    if isinstance(encoder, Fake):
        keys.append(f"provider: {encoder.provider}")
    counts = f"{column.distinct:,} distinct" + (f", {column.nulls / column.rows:.1%} null" if column.nulls else "")
    change = "; {public: true} keeps the real values" if may_be_public(column, profile) else ""
    comment = " ".join(f"{encoder.field.type}, {counts}: {describe_column(column, profile)}{change}".split())
    return f"# {as_yaml(encoder.name)}: {{{', '.join(keys)}}}  # {comment}"
