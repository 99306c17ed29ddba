"""Audit: every staged row is checked, a draw of them is compared with the real rows, and the gate decides."""

import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import pyarrow as pa

from synthouse.jobs.decisions import decisions_of, describe_verdict, facts_of
from synthouse.jobs.inspection import inspect
from synthouse.jobs.scanning import read_parts
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.manifest import Batch
from synthouse.pipeline.models import PROVENANCE, Provenance
from synthouse.pipeline.report import Report
from synthouse.pipeline.runs import Run
from synthouse.pipeline.sources import Source, read_footer
from synthouse.synth.card import ModelCard
from synthouse.synth.columns import Categorical
from synthouse.synth.errors import InputError, RefusedError, SynthouseError
from synthouse.synth.gate import STANDARDS, judge
from synthouse.synth.metrics.classes import Shift
from synthouse.synth.metrics.compare import Comparison, RealRows
from synthouse.synth.metrics.noise import unmeasured
from synthouse.synth.metrics.privacy import ROW_TESTS
from synthouse.synth.metrics.results import Figure, Measurements
from synthouse.synth.metrics.validity import Breaches
from synthouse.synth.nesting import flat_names
from synthouse.synth.profile import Profile
from synthouse.synth.sampling import SampleRecord


def audit(attempt: Attempt) -> None:
    run, order, started = attempt.run, attempt.run.order, time.monotonic()
    if not run.finished("generate"):
        raise SynthouseError(f"The batch of {run.folder} was refused or has expired. Run again to make another.")
    card = run.card()
    measured = _measure(attempt, card)
    verdict = judge(measured.checked, run.settings.audit).changed(report=run.report)
    Report(
        title=order.table,
        facts=facts_of(run, card),
        verdict=verdict,
        measurements=measured,
        decisions=decisions_of(card.profile),
        losses=card.training.losses,
        seconds=run.seconds() | {"audit": time.monotonic() - started},
    ).save(run.report)
    if run.trains:
        privacy = [figure for figure in measured.checked if STANDARDS[figure.name].group == "privacy"]
        Provenance(
            table=order.table,
            date=order.date,
            seed=order.seed,
            settings=run.settings,
            outcome=verdict.outcome,
            privacy=privacy,
        ).write(run.model / PROVENANCE)
    if verdict.blocks:
        shutil.rmtree(run.staged())  # it may hold real rows; and the next run generates afresh
        raise RefusedError(
            f"The audit {describe_verdict(verdict)}. {run.target.root} is as it was. The report is {run.report}"
        )
    verdict.write(attempt.folder / "verdict.json")
    attempt.report(1, 1, f"{describe_verdict(verdict)}; the report is {run.report}")


def _measure(attempt: Attempt, card: ModelCard) -> Measurements:
    run, profile = attempt.run, _as_written(card)
    try:
        staged = _staged(run, card.profile.arrow_schema)
        wrong = abs(staged.rows - run.rows) / run.rows
        count = Figure(name="row_count", about=f"{staged.rows:,} rows of {run.rows:,}", value=wrong, excess=wrong)
        with tempfile.TemporaryDirectory(dir=run.private) as scratch:
            found = inspect(attempt.spark(), staged, profile, Path(scratch), run.order.date)
    except InputError as error:
        return Measurements(rows={}, checked=[Figure(name="schema", about=str(error).rstrip("."), value=1, excess=1)])
    shape, inherited = [Figure(name="schema", value=0), count], None if run.trains else _inherited(run.model)
    if not run.needs("sample"):
        validity = found.validity(Breaches(0, Counter()), exact=True)
        return Measurements(rows={"synthetic": staged.rows}, checked=[*shape, *validity, *(inherited or [])])
    folder = run.result("sample")
    sample, holdout = (read_parts([folder / f"{name}.parquet"], profile.flat_schema) for name in ("sample", "holdout"))
    validity = [*shape, *found.validity(Breaches.of(holdout, profile), exact=True)]
    real = RealRows.of(profile, SampleRecord.read(folder / "strata.json").strata, sample, holdout)
    shift = Shift.of(profile, card.strata, card.rebalance) if card.rebalance else None
    return Comparison(profile, run.settings, run.settings.audit, real, found.drawn, shift, inherited).measure(validity)


def _inherited(model: Path) -> list[Figure]:
    """Only the rows that a model was trained on can show what it has memorised, and they are gone."""
    provenance = Provenance.of(model)
    return provenance.privacy if provenance else unmeasured(*ROW_TESTS, why="no audit is stored with the model")


def _staged(run: Run, schema: pa.Schema) -> Source:
    """The files that tasks reported, by their own footers."""
    partitions, in_folder, files = run.settings.partitions, run.target.partition, []
    for reported in Batch.read(run.result("generate") / "batch.json").files:
        file, found = read_footer(run.staged(), reported.path)
        if not found.equals(pa.schema([field for field in schema if field.name not in [*partitions, *in_folder]])):
            raise InputError(f"{file.path} has other columns or types than the source")
        files.append(file)
    staged = Source(root=run.staged(), fields=list(schema), partition_by=partitions, files=files, partition=in_folder)
    if not staged.rows:
        raise InputError("the files are empty")
    return staged


def _as_written(card: ModelCard) -> Profile:
    """Without what the files cannot show: a dropped subject, and rules over a folder that null and "" share."""
    profile = card.profile
    dropped = set(profile.plans) - set(flat_names(profile.arrow_schema))
    partitions = profile.select(card.partition_by)
    blurred = {plan.name for plan in partitions if isinstance(plan, Categorical) and {"", None} <= set(plan.categories)}
    return profile.changed(
        columns=[column for column in profile.columns if column.plan.name not in dropped],
        rules=[rule for rule in profile.rules if (dropped | blurred).isdisjoint(rule.reads)],
    )


if __name__ == "__main__":
    run_as_script(audit)
