"""The closing summary of a run: what was decided, how long it took, and where the result is."""

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from synthouse.pipeline.manifest import MANIFEST, Manifest
from synthouse.pipeline.runs import STAGES, Run
from synthouse.synth.columns import Key
from synthouse.synth.model import ModelCard
from synthouse.synth.profile import ColumnProfile


def describe_column(column: ColumnProfile) -> str:
    if not column.replaced or isinstance(column.plan, Key):
        return column.plan.describe()
    return f"{column.plan.describe()}; rare values replaced in {column.replaced:,} of {column.rows:,} rows"


def print_summary(run: Run) -> None:
    manifest = Manifest.read(run.target.root / MANIFEST)
    card = ModelCard.read(run.result("train") / "model.json")
    console = Console(markup=False, highlight=False, emoji=False, width=None if Console().is_terminal else 200)

    columns = Table("column", "type", "modelled as", box=None, pad_edge=False)
    for column in card.profile.columns:
        columns.add_row(column.plan.name, str(column.plan.field.type), describe_column(column))
    console.print("", columns, "")

    training = card.training
    steps = f"{training.steps:,} steps" + (" (cut short by max_minutes)" * training.out_of_time)
    protection = f"values held by fewer than {card.min_count} rows are left out" if card.min_count > 1 else "off"
    files = f"{len(manifest.files):,} file{'s' * (len(manifest.files) > 1)}"
    size = decimal(sum(file.size for file in manifest.files))
    lines = {
        "Trained": f"{card.engine} on {training.sample_rows:,} rows, {steps} on the {training.device}",
        "Protection": protection,
        "Audit": "passed: " + ", ".join(check.name for check in manifest.verdict.checks),
        "Time": ", ".join(f"{stage} {run.seconds(stage):.1f} s" for stage in STAGES),
        "Model": str(manifest.model),
        "Published": f"{manifest.rows:,} rows ({files}, {size}) to {run.target.root}",
    }
    for label, text in lines.items():
        console.print(f"{label:<12}{text}", soft_wrap=True)
