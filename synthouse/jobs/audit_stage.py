"""Audit: every staged row is checked, a draw of them is compared with the real rows, and the gate decides."""

import shutil
import tempfile
import time
from pathlib import Path

import pyarrow as pa

from synthouse.jobs.decisions import (
    decisions_of,
    describe_protection,
    describe_rebalance,
    describe_training,
    describe_verdict,
)
from synthouse.jobs.inspection import inspect
from synthouse.jobs.scanning import read_parts
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.manifest import Batch
from synthouse.pipeline.report import Report
from synthouse.pipeline.runs import STAGES, Run
from synthouse.pipeline.sources import Source, read_footer
from synthouse.synth.columns import Categorical
from synthouse.synth.errors import InputError, RefusedError
from synthouse.synth.gate import judge
from synthouse.synth.metrics.classes import Shift
from synthouse.synth.metrics.compare import Comparison, RealRows
from synthouse.synth.metrics.results import Figure, Measurements
from synthouse.synth.metrics.validity import Breaches
from synthouse.synth.model import ModelCard
from synthouse.synth.profile import Profile

BY_CLASS = "Columns and pairs are also compared class by class. Charts show the rows at the source's shares."


def audit(attempt: Attempt) -> None:
    run, started = attempt.run, time.monotonic()
    card = ModelCard.read(run.result("train") / "model.json")
    measured = _measure(attempt, card)
    verdict = judge(measured.checked, run.settings.audit).changed(report=run.report)
    seconds = {stage: run.seconds(stage) for stage in STAGES[: STAGES.index("audit")]}
    Report(
        title=run.order.table,
        facts={
            "Batch": f"{run.rows:,} rows for {run.order.date}, from a source of {run.order.source_rows:,}",
            "Model": describe_training(card.engine, card.training),
            "Protection": describe_protection(card.min_count, card.subject),
            **({"Rebalanced": f"{describe_rebalance(card.rebalance)}. {BY_CLASS}"} if card.rebalance else {}),
        },
        verdict=verdict,
        measurements=measured,
        decisions=decisions_of(card.profile),
        losses=card.training.losses,
        seconds=seconds | {"audit": time.monotonic() - started},
    ).save(run.report)
    if verdict.blocks:
        shutil.rmtree(run.staged())  # it may hold real rows; and the next run generates afresh
        raise RefusedError(
            f"The audit {describe_verdict(verdict)}. {run.target.root} is as it was. The report is {run.report}"
        )
    verdict.write(attempt.folder / "verdict.json")
    attempt.report(1, 1, f"{describe_verdict(verdict)}; the report is {run.report}")


def _measure(attempt: Attempt, card: ModelCard) -> Measurements:
    run, profile, folder = attempt.run, _as_written(card.profile, attempt.run), attempt.run.result("sample")
    try:
        staged = _staged(run, card.profile.arrow_schema)
        wrong = abs(staged.rows - run.rows) / run.rows
        count = Figure(name="row_count", about=f"{staged.rows:,} rows of {run.rows:,}", value=wrong, excess=wrong)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            found = inspect(attempt.spark(), staged, profile, Path(scratch))
    except InputError as error:
        return Measurements(rows={}, checked=[Figure(name="schema", about=str(error).rstrip("."), value=1, excess=1)])
    sample, holdout = (read_parts([folder / f"{name}.parquet"], profile.flat_schema) for name in ("sample", "holdout"))
    validity = [Figure(name="schema", value=0), count, *found.validity(Breaches.of(holdout, profile), exact=True)]
    real = RealRows.of(profile, card.strata, sample, holdout)
    shift = Shift.of(profile, card.strata, card.rebalance) if card.rebalance else None
    return Comparison(profile, run.settings, run.settings.audit, real, found.drawn, shift).measure(validity)


def _staged(run: Run, schema: pa.Schema) -> Source:
    """The files that tasks reported, by their own footers."""
    partitions, files = run.settings.partitions, []
    for reported in Batch.read(run.result("generate") / "batch.json").files:
        file, found = read_footer(run.staged(), reported.path)
        if not found.equals(pa.schema([field for field in schema if field.name not in partitions])):
            raise InputError(f"{file.path} has other columns or types than the source")
        files.append(file)
    staged = Source(root=run.staged(), fields=list(schema), partition_by=partitions, files=files)
    if not staged.rows:
        raise InputError("the files are empty")
    return staged


def _as_written(profile: Profile, run: Run) -> Profile:
    """Without what the files cannot show: a dropped subject, and rules over a folder that null and "" share."""
    dropped = {name for name in profile.plans if run.settings.column(name).kind == "drop"}
    partitions = profile.select(run.settings.partitions)
    blurred = {plan.name for plan in partitions if isinstance(plan, Categorical) and {"", None} <= set(plan.categories)}
    return profile.changed(
        columns=[column for column in profile.columns if column.plan.name not in dropped],
        rules=[rule for rule in profile.rules if (dropped | blurred).isdisjoint(rule.reads)],
    )


if __name__ == "__main__":
    run_as_script(audit)
