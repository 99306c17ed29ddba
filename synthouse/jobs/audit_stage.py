"""The audit stage: every staged row is checked, a sample of them is compared with real rows, and the gate decides."""

import time

from synthouse.jobs.passes.measuring import measure_copy, measure_generated
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.report.descriptions import decisions_of, describe_verdict, facts_of
from synthouse.pipeline.report.page import Decisions, Report
from synthouse.pipeline.runs.producers import SourceCopy
from synthouse.pipeline.runs.provenance import PROVENANCE, Provenance
from synthouse.pipeline.runs.run import Run
from synthouse.synth.audit.checks import CHECK_DEFINITIONS
from synthouse.synth.audit.gate import judge
from synthouse.synth.audit.metrics.results import Measurements
from synthouse.synth.errors import RefusedError, SynthouseError
from synthouse.synth.storage.paths import remove_tree


def audit(attempt: Attempt) -> None:
    run, started = attempt.run, time.monotonic()
    if not run.stages.is_finished("generate"):
        raise SynthouseError(f"The batch of {run.folder} was refused or has expired. Run again to make another.")
    report = _audit_copy(run) if isinstance(run.producer, SourceCopy) else _audit_generated(attempt)
    report.replace(seconds=run.stages.seconds() | {"audit": time.monotonic() - started}).save(run.folder.report)
    outcome = describe_verdict(report.verdict)
    if report.verdict.blocks:
        remove_tree(run.stages.staged_batch())  # it may hold real rows, and the next run must generate afresh
        raise RefusedError(f"The audit {outcome}. {run.target} is as it was. The report is {run.folder.report}")
    report.verdict.write(attempt.folder / "verdict.json")
    attempt.report(1, 1, f"{outcome}; the report is {run.folder.report}")


def _audit_copy(run: Run) -> Report:
    facts = {"Batch": f"a copy of the {run.rows:,} real rows, as copy: true asks"}
    return _report(run, measure_copy(run), facts, Decisions(columns=[], rules=[]))


def _audit_generated(attempt: Attempt) -> Report:
    run, spec, card = attempt.run, attempt.run.spec, attempt.run.model.card()
    measured = measure_generated(attempt.workers, run, card)
    report = _report(run, measured, facts_of(run, card), decisions_of(card.profile, run.batch().aggregates))
    if run.model.is_new:
        Provenance(
            table=spec.table,
            date=spec.date,
            seed=spec.seed,
            settings=run.settings,
            left_out=spec.left_out,
            outcome=report.verdict.outcome,
            privacy=[figure for figure in measured.checked if CHECK_DEFINITIONS[figure.name].group == "privacy"],
        ).write(run.model.path / PROVENANCE)
    return report.replace(losses=card.training.losses)


def _report(run: Run, measured: Measurements, facts: dict[str, str], decisions: Decisions) -> Report:
    verdict = judge(measured.checked, run.settings.audit).replace(report=run.folder.report)
    return Report(
        title=run.spec.table, facts=facts, verdict=verdict, measurements=measured, decisions=decisions, seconds={}
    )


if __name__ == "__main__":
    run_as_script(audit)
