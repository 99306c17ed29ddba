"""`synthouse init`: a commented config that shows what the profile decided."""

import tempfile
from pathlib import Path

from synthouse.jobs.decisions import describe_column, may_be_public
from synthouse.jobs.profile_stage import profile_source
from synthouse.pipeline.config import SparkConfig, safe_name
from synthouse.pipeline.java import require_java
from synthouse.pipeline.sources import pin_source
from synthouse.pipeline.spark import start_spark
from synthouse.synth.columns import Fake, Numeric
from synthouse.synth.profile import ColumnProfile, Profile
from synthouse.synth.selection import Selection, as_yaml, unmodelled
from synthouse.synth.settings import TableSettings

TEMPLATE = """\
# Only source and target are required. Relative paths start at this file's folder.
name: {name}
workdir: .synthouse  # models and run state
seed: 0
# schedule: "@daily"  # for Airflow
tables:
  {name}:
    source: {source}
    target: {target}
    # rows: {rows}  # or scale: 0.1; by default, as many as the source has
    # label: COLUMN  # the column that people predict: its shares are kept exactly, and its relations favoured
    # rebalance: {{column: COLUMN, shares: balanced}}  # or shares: {{CLASS: 0.3}}
    {partition_by}
    # privacy: {{subject: COLUMN}}  # whose row each is; without it, rare values are counted in rows and not in people
    # model: {{max_minutes: 30, device: auto}}
    columns:  # what the profile decided; uncomment a line to fix it or to change it
{columns}{rules}"""
RULES = """\
    rules:
      ignore:  # what the profile found; uncomment a line to switch it off
"""


def starter_config(path: Path) -> str:
    name, source = safe_name(path.stem), pin_source(path)
    dropped = {name: {"kind": "drop"} for name in unmodelled(source.arrow_schema)}
    settings = TableSettings.parse({"partition_by": source.partition_by, "columns": dropped}, "")
    Selection.of(source.arrow_schema, settings)  # refuses before Spark starts
    with tempfile.TemporaryDirectory() as scratch:
        require_java(Path(scratch))
        profile = profile_source(start_spark(SparkConfig(), Path(scratch, "spark.log")), source, settings)

    lines = [
        f"{as_yaml(name)}: {{kind: drop}}  # its type is not modelled; kind: blank keeps it empty" for name in dropped
    ]
    lines += [_column_line(column, profile) for column in profile.columns]
    rules = "".join(f"        # - {as_yaml(rule.name)}  # {rule.describe()}\n" for rule in profile.rules)
    partitions = f"partition_by: {as_yaml(source.partition_by)}" if source.partition_by else "# partition_by: [COLUMN]"
    return TEMPLATE.format(
        name=as_yaml(name),
        source=as_yaml(str(path)),
        target=as_yaml(f"synthetic/{name}"),
        rows=source.rows,
        partition_by=partitions,
        columns="".join(f"      {line}\n" for line in lines),
        rules=rules and RULES + rules,
    )


def _column_line(column: ColumnProfile, profile: Profile) -> str:
    plan = column.plan
    keys = [f"kind: {plan.kind}"]
    if isinstance(plan, Numeric):
        keys += [f"{key}: true" for key, on in (("long_tail", plan.logarithm), ("single_peak", plan.single_peak)) if on]
    if isinstance(plan, Fake):
        keys.append(f"provider: {plan.provider}")
    counts = f"{column.distinct:,} distinct" + (f", {column.nulls / column.rows:.1%} null" if column.nulls else "")
    change = "; {public: true} keeps the real values" * may_be_public(column, profile)
    comment = " ".join(f"{plan.field.type}, {counts}: {describe_column(column, profile)}{change}".split())
    return f"# {as_yaml(plan.name)}: {{{', '.join(keys)}}}  # {comment}"
