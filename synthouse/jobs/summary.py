"""The closing summary of a run: what was decided, how long it took, and where the result is."""

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from synthouse.jobs.decisions import (
    describe_column,
    describe_protection,
    describe_rebalance,
    describe_rule,
    describe_training,
    describe_verdict,
    may_be_public,
)
from synthouse.pipeline.manifest import MANIFEST, Manifest
from synthouse.pipeline.runs import STAGES, Run
from synthouse.synth.model import ModelCard
from synthouse.synth.selection import as_yaml


def print_summary(run: Run) -> None:
    manifest = Manifest.read(run.target.root / MANIFEST)
    card = ModelCard.read(run.result("train") / "model.json")
    console = Console(markup=False, highlight=False, emoji=False, width=None if Console().is_terminal else 200)

    columns = Table("column", "type", "modelled as", box=None, pad_edge=False)
    for column in card.profile.columns:
        columns.add_row(column.plan.name, str(column.plan.field.type), describe_column(column, card.profile))
    console.print("", columns, "")
    for column in card.profile.columns:
        if may_be_public(column, card.profile):
            line = f"columns: {{{as_yaml(column.plan.name)}: {{public: true}}}}"
            _say(console, "Made up", f"{column.plan.name}. If its values are public, keep them with {line}")
    for rule in card.profile.rules:
        _say(console, "Rule", describe_rule(rule))

    files = f"{len(manifest.files):,} file{'s' * (len(manifest.files) > 1)}"
    size = decimal(sum(file.size for file in manifest.files))
    lines = {
        "Trained": describe_training(card.engine, card.training),
        "Protection": describe_protection(card.min_count, card.subject),
        **({"Rebalanced": describe_rebalance(card.rebalance)} if card.rebalance else {}),
        "Audit": describe_verdict(manifest.verdict),
        "Report": str(run.report),
        "Time": ", ".join(f"{stage} {run.seconds(stage):.1f} s" for stage in STAGES),
        "Model": str(manifest.model),
        "Published": f"{manifest.rows:,} rows ({files}, {size}) to {run.target.root}",
    }
    for label, text in lines.items():
        _say(console, label, text)


def _say(console: Console, label: str, text: str) -> None:
    console.print(f"{label:<12}{text}", soft_wrap=True)
