"""The closing summary of a run: what was decided, how long it took, and where the result is."""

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
from synthouse.pipeline.runs.producers import SourceCopy
from synthouse.pipeline.runs.run import Run
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.selection import as_yaml
from synthouse.synth.relational.aggregates import Aggregate


def print_summary(run: Run, with_heading: bool) -> None:
    manifest, console = run.target.manifest(), plain_console()
    assert manifest is not None
    if with_heading:
        console.print("", run.spec.table, sep="\n", style="bold")
    files = f"{len(manifest.files):,} file{'s' * (len(manifest.files) > 1)}"
    size = decimal(sum(file.size for file in manifest.files))
    if isinstance(run.producer, SourceCopy):
        _say(console, "Copied", f"{manifest.rows:,} real rows ({files}, {size}) to {run.target.root}")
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
        "Published": f"{manifest.rows:,} rows{added} ({files}, {size}) to {run.target.root}",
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
