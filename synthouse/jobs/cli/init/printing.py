"""Writes a proposal as a YAML config, with what was decided as comments. It prints names and counts, and no value."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from synthouse.jobs.cli.init.hierarchy import Hierarchy
from synthouse.jobs.cli.init.keys import ForeignKey, TableKeys, ancestors, made_up_columns
from synthouse.jobs.cli.init.tables import Folder
from synthouse.pipeline.config.table import JdbcConfig
from synthouse.pipeline.config.yaml_file import MAX_CONFIG_BYTES
from synthouse.pipeline.report.descriptions import describe_column, may_be_public
from synthouse.synth.columns import Fake, Numeric
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.conversion.dates import DateSpelling
from synthouse.synth.privacy.policy import DEFAULT_MIN_COUNT
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.selection import as_yaml, unmodelled
from synthouse.synth.rules.base import percent

HEAD = """\
# Only source and target are required. Relative paths start at this file's folder.
name: {name}
workdir: .synthouse  # models and run state
seed: 0
# scale: 0.1  # of every table; by default, each has as many rows as its source
# schedule: "@daily"  # for Airflow
"""
DEFAULTS = """\
defaults:  # any key of a table, for every table that allows it
  # privacy: {min_count: 10}  # values that fewer subjects have are left out; by default 5
  # locale: en_US  # the language of made-up names and addresses
  # model: {max_minutes: 30, device: auto}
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
DROP = "{kind: drop}  # its type is not modelled; kind: blank keeps it empty"


@dataclass(frozen=True)
class Proposal:
    name: str
    target: str  # the folder that holds each table's target
    folder: Folder
    keys: dict[str, TableKeys]
    hierarchy: Hierarchy
    profiles: dict[str, Profile]  # of the tables that have enough rows, and columns besides their keys
    jdbc: JdbcConfig | None = None
    spark_conf: dict[str, str] = field(default_factory=dict)


def config_text(proposal: Proposal) -> str:
    """Return the config. The profiles' comments are left out if they would make it too large to be read."""
    text = "".join(f"{_escaped(line)}\n" for line in _lines(proposal))
    if len(text.encode()) > MAX_CONFIG_BYTES and proposal.profiles:
        return config_text(replace(proposal, profiles={}))
    return text


def _escaped(line: str) -> str:
    """Escape what YAML forbids or takes for a line break. It can only be in a quoted name or in a comment."""
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in line)


def _lines(proposal: Proposal) -> Iterator[str]:
    sources, dropped = proposal.folder.sources, _dropped_everywhere(proposal.folder)
    yield from HEAD.format(name=as_yaml(proposal.name)).splitlines()
    yield from (f"# {note}" for note in proposal.folder.notes)
    yield from (f"spark: {{conf: {{{key}: {as_yaml(value)}}}}}" for key, value in proposal.spark_conf.items())
    if len(sources) > 1 or proposal.jdbc:
        yield from DEFAULTS.splitlines()
    if jdbc := proposal.jdbc:
        yield f"  jdbc:  # the credentials come from {' and '.join(jdbc.variables.values())}"
        yield from (f"    {key}: {as_yaml(value)}" for key, value in jdbc.model_dump(exclude_defaults=True).items())
    if dropped:
        yield "  columns:"
        yield from (f"    {as_yaml(column)}: {DROP}" for column in dropped)
    yield "tables:"
    for table in sources:
        yield f"  {as_yaml(table)}:"
        parts = (
            _paths(table, proposal),
            _role(table, proposal),
            _keys(table, proposal),
            _columns(table, proposal, dropped),
        )
        yield from (f"    {line}" for part in parts for line in part)


def _dropped_everywhere(folder: Folder) -> list[str]:
    """Return the columns that several tables have, and that none of them can model."""
    schemas = [source.arrow_schema for source in folder.sources.values()]
    present = Counter(name for schema in schemas for name in schema.names)
    dropped = Counter(name for schema in schemas for name in unmodelled(schema))
    return [name for name, count in dropped.items() if count == present[name] > 1]


def _paths(table: str, proposal: Proposal) -> Iterator[str]:
    source, made_up = proposal.folder.sources[table], made_up_columns(table, proposal.keys)
    sql_name = proposal.folder.sql_names.get(table)
    yield f"table: {as_yaml(sql_name)}" if sql_name else f"source: {as_yaml(str(proposal.folder.paths[table]))}"
    yield f"target: {as_yaml(f'{proposal.target}/{table}')}"
    if source.partition_by:
        kept = [column for column in source.partition_by if column not in made_up]
        reason = "" if kept == source.partition_by else "  # the source's other partition columns hold made-up keys"
        yield f"partition_by: {as_yaml(kept)}{reason}"


def _role(table: str, proposal: Proposal) -> Iterator[str]:
    hierarchy, rows = proposal.hierarchy, proposal.folder.sources[table].rows
    main, subject = hierarchy.main_keys.get(table), hierarchy.subject_of(table, proposal.folder.sources)
    if len(proposal.keys) == 1:
        yield from HINTS.format(rows=max(rows, 1)).splitlines()
    else:
        yield f"# Main parent: {main.parent if main else 'none'}. Subject: {subject or 'none'}."
    if table in hierarchy.lookups:
        yield _copy_hint(table, proposal)
    if rows < DEFAULT_MIN_COUNT:
        yield f"# It has too few rows to learn from ({rows})."
    elif table in proposal.profiles and subject == table:
        yield f"# Protection: {proposal.profiles[table].policy.describe()}."


def _copy_hint(table: str, proposal: Proposal) -> str:
    """A copy keeps its real foreign keys, so its parents have to be copies too."""
    parents = sorted(ancestors(table, {name: own.parents for name, own in proposal.keys.items()}) - {table})
    if generated := set(parents) - proposal.hierarchy.lookups:
        return f"# It is likely a lookup, but it cannot be copied while {min(generated)} is generated."
    rows, others = proposal.folder.sources[table].rows, f"; copy {' and '.join(parents)} too" if parents else ""
    return f"# copy: true  # likely a lookup; only if it is public, as its {rows:,} real rows are published{others}"


def _keys(table: str, proposal: Proposal) -> Iterator[str]:
    own = proposal.keys[table]
    yield from (f"# {note}" for note in own.notes)
    if own.primary_key:
        yield f"primary_key: {as_yaml(own.primary_key)}"
    if own.unique:
        yield f"unique: {as_yaml(own.unique)}"
    if composite := [key for key in own.foreign_keys if len(key.columns) > 1]:
        yield "foreign_keys:"
        for key in composite:
            yield f"  - {{columns: {as_yaml(key.columns)}, {_reference(table, key, proposal.hierarchy)}"


def _reference(table: str, key: ForeignKey, hierarchy: Hierarchy) -> str:
    """Return the rest of a foreign key's line. Without a `main: false`, a run would choose a main parent itself."""
    parent = key.parent if len(key.columns) > 1 else f"{key.parent}.{key.parent_columns[0]}"
    main = hierarchy.main_keys.get(table)
    choice = ", main: true" if key == main else "" if main or key.parent == table else ", main: false"
    orphans = f"  # {percent(key.orphans)} have no such parent" if key.orphans else ""
    return f"references: {as_yaml(parent)}{choice}}}{orphans}"


def _columns(table: str, proposal: Proposal, dropped: list[str]) -> Iterator[str]:
    own, profile = proposal.keys[table], proposal.profiles.get(table)
    lines = [
        f"{as_yaml(key.columns[0])}: {{{_reference(table, key, proposal.hierarchy)}"
        for key in own.foreign_keys
        if len(key.columns) == 1
    ]
    schema = proposal.folder.sources[table].arrow_schema
    lines += [f"{as_yaml(column)}: {DROP}" for column in unmodelled(schema) if column not in dropped]
    if profile:
        skipped = {*own.primary_key, *made_up_columns(table, proposal.keys), *profile.conversions.parts}
        lines += [_column_line(column, profile) for column in profile.columns if column.encoder.name not in skipped]
        lines += [
            f"# The elements of {as_yaml(name)} are modelled as columns of their own."
            for name in profile.conversions.collections
            if name not in profile.conversions.parts
        ]
    if lines:
        yield "columns:" + (
            "  # what the profile decided; uncomment a line to fix it or to change it" if profile else ""
        )
        yield from (f"  {line}" for line in lines)
    if profile and profile.rules:
        yield "rules:"
        yield "  ignore:  # what the profile found; uncomment a line to switch it off"
        yield from (f"    # - {as_yaml(rule.name)}  # {rule.describe()}" for rule in profile.rules)


def _column_line(column: ColumnProfile, profile: Profile) -> str:
    encoder = column.encoder
    keys = [f"kind: {encoder.kind}"]
    if isinstance(encoder, Numeric):
        keys += [
            f"{key}: true" for key, on in (("long_tail", encoder.logarithm), ("single_peak", encoder.single_peak)) if on
        ]
    if isinstance(encoder, Fake):
        keys.append(f"provider: {encoder.provider}")
    if isinstance(spelling := profile.conversions.spellings.get(encoder.name), DateSpelling):
        keys = [f"format: {as_yaml(spelling.pattern)}"]  # a kind would make plain numbers of dates such as 20160811
    counts = f"{column.distinct:,} distinct" + (f", {column.nulls / column.rows:.1%} null" if column.nulls else "")
    change = "; {public: true} keeps the real values" if may_be_public(column, profile) else ""
    comment = " ".join(f"{encoder.field.type}, {counts}: {describe_column(column, profile)}{change}".split())
    return f"# {as_yaml(encoder.name)}: {{{', '.join(keys)}}}  # {comment}"
