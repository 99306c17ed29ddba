"""The closing summary of a run: what was decided, how long it took, and where the result is."""

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from synthouse.jobs.decisions import describe_column, describe_rule, may_be_public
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

    training = card.training
    steps = f"{training.steps:,} steps" + (" (cut short by max_minutes)" * training.out_of_time)
    files = f"{len(manifest.files):,} file{'s' * (len(manifest.files) > 1)}"
    size = decimal(sum(file.size for file in manifest.files))
    lines = {
        "Trained": f"{card.engine} on {training.sample_rows:,} rows, {steps} on the {training.device}",
        "Protection": _protection(card),
        "Audit": "passed: " + ", ".join(check.name for check in manifest.verdict.checks),
        "Time": ", ".join(f"{stage} {run.seconds(stage):.1f} s" for stage in STAGES),
        "Model": str(manifest.model),
        "Published": f"{manifest.rows:,} rows ({files}, {size}) to {run.target.root}",
    }
    for label, text in lines.items():
        _say(console, label, text)


def _say(console: Console, label: str, text: str) -> None:
    console.print(f"{label:<12}{text}", soft_wrap=True)


def _protection(card: ModelCard) -> str:
    if card.min_count == 1:
        return "off"
    if card.subject is not None:
        return f"values held by fewer than {card.min_count} subjects of {card.subject} are left out"
    return (
        f"values held by fewer than {card.min_count} rows are left out; rows were counted, not people (privacy.subject)"
    )
