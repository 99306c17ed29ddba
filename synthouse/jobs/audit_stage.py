"""Audit: every staged row is checked, a draw of them is compared with the real rows, and the gate decides."""

import time
from collections import Counter
from dataclasses import replace

import pyarrow as pa

from synthouse.jobs.passes.inspection import count_repeats, inspect
from synthouse.jobs.passes.relational.generated import generated_parents, published
from synthouse.jobs.passes.relational.joining import Join
from synthouse.jobs.passes.scanning import read_parts
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.parquet.dataset import Dataset, read_footer
from synthouse.pipeline.report import Decisions, Report
from synthouse.pipeline.report.descriptions import decisions_of, describe_verdict, facts_of
from synthouse.pipeline.runs.model_choice import PROVENANCE, Provenance
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.tables.references import BoundTable
from synthouse.pipeline.targets import as_stored
from synthouse.synth.arrow.nesting import flat_names
from synthouse.synth.audit.comparison import Comparison, RealRows
from synthouse.synth.audit.gate import CHECK_DEFINITIONS, judge
from synthouse.synth.audit.metrics.classes import ClassShift
from synthouse.synth.audit.metrics.noise import unmeasured
from synthouse.synth.audit.metrics.privacy import ROW_TESTS
from synthouse.synth.audit.metrics.relations import relation_figures
from synthouse.synth.audit.metrics.results import Figure, Measurements
from synthouse.synth.audit.metrics.validity import Violations, unique_keys
from synthouse.synth.columns import Categorical
from synthouse.synth.errors import InputError, RefusedError, SynthouseError
from synthouse.synth.model.card import ModelCard
from synthouse.synth.model.training_sample import SampleRecord
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.storage.paths import StoragePath, remove_tree, scratch_folder


def audit(attempt: Attempt) -> None:
    run, order, started = attempt.run, attempt.run.order, time.monotonic()
    if not run.finished("generate"):
        raise SynthouseError(f"The batch of {run.folder} was refused or has expired. Run again to make another.")
    card = None if run.settings.is_copied else run.card()
    measured = _measure(attempt, card)
    verdict = judge(measured.checked, run.settings.audit).replace(report=run.report)
    Report(
        title=order.table,
        facts=facts_of(run, card) if card else {"Batch": f"a copy of the {run.rows:,} real rows, as copy: true asks"},
        verdict=verdict,
        measurements=measured,
        decisions=decisions_of(card.profile) if card else Decisions(columns=[], rules=[]),
        losses=card.training.losses if card else [],
        seconds=run.seconds() | {"audit": time.monotonic() - started},
    ).save(run.report)
    if run.trains:
        privacy = [figure for figure in measured.checked if CHECK_DEFINITIONS[figure.name].group == "privacy"]
        Provenance(
            table=order.table,
            date=order.date,
            seed=order.seed,
            settings=run.settings,
            outcome=verdict.outcome,
            privacy=privacy,
        ).write(run.model / PROVENANCE)
    if verdict.blocks:
        remove_tree(run.staged())  # it may hold real rows; and the next run generates afresh
        raise RefusedError(
            f"The audit {describe_verdict(verdict)}. {run.target.root} is as it was. The report is {run.report}"
        )
    verdict.write(attempt.folder / "verdict.json")
    attempt.report(1, 1, f"{describe_verdict(verdict)}; the report is {run.report}")


def _measure(attempt: Attempt, card: ModelCard | None) -> Measurements:
    run = attempt.run
    try:
        staged = _staged(run, card.profile.arrow_schema if card else BoundTable(run.settings, run.source(), []).output)
        wrong = abs(staged.rows - run.rows) / run.rows
        count = Figure(name="row_count", about=f"{staged.rows:,} rows of {run.rows:,}", value=wrong, excess=wrong)
        shape = [Figure(name="schema", value=0), count]
        if card is None:
            return Measurements(rows={"synthetic": staged.rows}, checked=shape)
        profile = _as_written(card)
        with scratch_folder(run.private) as scratch:
            across, joined = _against_parents(attempt, profile, staged, scratch)
            found = inspect(attempt.spark(), joined, profile, scratch, run.order.date)
        found = replace(found, repeats=found.repeats | _wider_repeats(attempt, profile, staged))
    except InputError as error:
        return Measurements(rows={}, checked=[Figure(name="schema", about=str(error).rstrip("."), value=1, excess=1)])
    shape, inherited = shape + across, None if run.trains else _inherited(run.model)
    if not run.needs("sample"):
        validity = found.validity(Violations(0, Counter()), exact=True)
        return Measurements(rows={"synthetic": staged.rows}, checked=[*shape, *validity, *(inherited or [])])
    folder = run.result("sample")
    schema = card.profile.flat_schema  # with a subject that is not written
    sample, holdout = (read_parts([folder / f"{name}.parquet"], schema) for name in ("sample", "holdout"))
    validity = [*shape, *found.validity(Violations.of(holdout, profile), exact=True)]
    real = RealRows.of(profile, SampleRecord.read(folder / "strata.json").strata, sample, holdout)
    shift = ClassShift.of(profile, card.strata, card.rebalance) if card.rebalance else None
    return Comparison(profile, run.settings, run.settings.audit, real, found.drawn, shift, inherited).measure(validity)


def _against_parents(
    attempt: Attempt, profile: Profile, staged: Dataset, scratch: StoragePath
) -> tuple[list[Figure], Dataset]:
    """The figures of the join, and the batch with its parents' columns beside it."""
    if not (parents := generated_parents(attempt.run, profile.links)):
        return [], staged
    added = [field for link in profile.links for field in link.joined_columns]
    matches, joined = Join(attempt.spark(), staged, parents).with_parent_columns(added, scratch)
    return relation_figures(profile.links, matches, staged.rows, attempt.run.order.follows_parent), joined


def _wider_repeats(attempt: Attempt, profile: Profile, staged: Dataset) -> dict[str, int]:
    """Of the keys that one column of the batch cannot vouch for: those with a parent's key, and a growing table's."""
    run = attempt.run
    keys = [run.settings.primary_key] * (run.settings.main_column in run.settings.primary_key)
    keys += [[name] for name in unique_keys(profile) if run.order.kept_rows and name in staged.arrow_schema.names]
    if not keys:
        return {}
    sources = [staged, published(run)] if run.order.kept_rows else [staged]
    return dict(zip(map(" with ".join, keys), count_repeats(attempt.spark(), sources, keys), strict=True))


def _inherited(model: StoragePath) -> list[Figure]:
    """Only the rows that a model was trained on can show what it has memorised, and they are gone."""
    provenance = Provenance.of(model)
    return provenance.privacy if provenance else unmeasured(*ROW_TESTS, why="no audit is stored with the model")


def _staged(run: Run, schema: pa.Schema) -> Dataset:
    """The files that tasks reported, by their own footers."""
    partitions, in_folder, files = run.settings.partitions, run.target.partition, []
    in_files = pa.schema(
        [field for field in as_stored(schema, run.settings) if field.name not in [*partitions, *in_folder]]
    )
    for reported in run.batch().files:
        file, found = read_footer(run.staged(), reported.path)
        if not found.equals(in_files):
            raise InputError(f"{file.path} has other columns or types than the source")
        files.append(file)
    staged = Dataset(root=run.staged(), fields=list(schema), partition_by=partitions, files=files, partition=in_folder)
    if not staged.rows:
        raise InputError("the files are empty")
    return staged


def _as_written(card: ModelCard) -> Profile:
    """Without what the files cannot show: a dropped subject, and rules over a folder that null and "" share."""
    profile = card.profile
    dropped = set(profile.plans) - set(flat_names(profile.arrow_schema)) - profile.joined_columns
    partitions = profile.select(card.partition_by)
    blurred = {plan.name for plan in partitions if isinstance(plan, Categorical) and {"", None} <= set(plan.categories)}
    blurred |= {link.cell_column for link in profile.links}  # a row whose cell has no parent gets one of another
    return profile.replace(
        columns=[column for column in profile.columns if column.plan.name not in dropped],
        rules=[rule for rule in profile.rules if (dropped | blurred).isdisjoint(rule.reads)],
    )


if __name__ == "__main__":
    run_as_script(audit)
