"""`synthouse init`: a commented config that shows what the profile decided."""

import json
import tempfile
from pathlib import Path

from synthouse.jobs.profile_stage import profile_source
from synthouse.jobs.summary import describe_column
from synthouse.pipeline.config import SparkConfig, safe_name
from synthouse.pipeline.java import require_java
from synthouse.pipeline.sources import pin_source
from synthouse.pipeline.spark import start_spark
from synthouse.synth import values
from synthouse.synth.columns import Key, Numeric
from synthouse.synth.profile import ColumnProfile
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
    {partition_by}
    # model: {{max_minutes: 30, device: auto}}
    columns:  # what the profile decided; uncomment a line to fix it or to change it
{columns}"""


def starter_config(path: Path) -> str:
    name, source = safe_name(path.stem), pin_source(path)
    unmodelled = [field for field in source.fields if not values.is_modelled(field.type)]
    dropped = {field.name: {"kind": "drop"} for field in unmodelled}
    settings = TableSettings.parse({"partition_by": source.partition_by, "columns": dropped}, "")
    settings.select(source.arrow_schema)
    with tempfile.TemporaryDirectory() as scratch:
        require_java(Path(scratch))
        profile = profile_source(start_spark(SparkConfig(), Path(scratch, "spark.log")), source, settings)

    lines = [f"{_text(field.name)}: {{kind: drop}}  # its type is not modelled" for field in unmodelled]
    lines += map(_column_line, profile.columns)
    partitions = f"partition_by: {_text(source.partition_by)}" if source.partition_by else "# partition_by: [COLUMN]"
    return TEMPLATE.format(
        name=_text(name),
        source=_text(str(path)),
        target=_text(f"synthetic/{name}"),
        rows=source.rows,
        partition_by=partitions,
        columns="".join(f"      {line}\n" for line in lines),
    )


def _text(value: object) -> str:
    """JSON is YAML, and keeps any name on one line and as text."""
    return json.dumps(value, ensure_ascii=False)


def _column_line(column: ColumnProfile) -> str:
    plan = column.plan
    keys = [f"kind: {plan.kind}"]
    if isinstance(plan, Numeric):
        keys += [f"{key}: true" for key, on in (("long_tail", plan.logarithm), ("single_peak", plan.single_peak)) if on]
    counts = f"{column.distinct:,} distinct" + (f", {column.nulls / column.rows:.1%} null" if column.nulls else "")
    reason = "; its values are too rare to reproduce" if isinstance(plan, Key) else ""
    comment = f"{plan.field.type}, {counts}: {describe_column(column)}{reason}"
    return f"# {_text(plan.name)}: {{{', '.join(keys)}}}  # {comment}"
