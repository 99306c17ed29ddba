"""Measures a run's staged batch for the audit: its files, every row, its joins, and its likeness to the real rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from synthouse.jobs.passes.inspection import count_repeats, inspect
from synthouse.jobs.passes.relational.generated import generated_parents, published_dataset
from synthouse.jobs.passes.relational.link_joins import LinkJoin
from synthouse.jobs.passes.scanning import read_parts
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.footers import read_footer
from synthouse.pipeline.runs.founder import founder_of
from synthouse.pipeline.runs.provenance import Provenance
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.targets import target_schema
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow.nesting import flat_names
from synthouse.synth.audit.comparison import Comparison, RealRows
from synthouse.synth.audit.metrics.behaviour import children_for_each_parent
from synthouse.synth.audit.metrics.classes import ClassShift
from synthouse.synth.audit.metrics.noise import unmeasured
from synthouse.synth.audit.metrics.privacy import ROW_TESTS
from synthouse.synth.audit.metrics.relations import agreement_figures, relation_figures
from synthouse.synth.audit.metrics.results import Figure, Measurements, Picture
from synthouse.synth.audit.metrics.validity import Violations, unique_keys
from synthouse.synth.columns import Categorical
from synthouse.synth.errors import InputError
from synthouse.synth.model.card import ModelCard
from synthouse.synth.model.training_sample import SampleRecord
from synthouse.synth.privacy.policy import NO_PROTECTION
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.unique_keys import overflowing_columns
from synthouse.synth.storage.paths import StoragePath, scratch_folder


def measure_copy(run: Run) -> Measurements:
    """Check that a copy has the source's columns and as many rows."""
    try:
        staged = _staged_dataset(run, run.producer.schema())
    except InputError as error:
        return _unreadable(error)
    return Measurements(rows={"synthetic": staged.rows}, checked=_size_figures(run, staged))


def measure_generated(workers: Workers, run: Run, card: ModelCard) -> Measurements:
    """Measure a model's batch. Without a source, as in `synthouse generate`, only its validity can be measured."""
    profile = _checkable_profile(card, run)
    try:
        staged = _staged_dataset(run, card.profile.arrow_schema)
        if not staged.rows:
            return Measurements(rows={"synthetic": 0}, checked=_size_figures(run, staged) + _shortfalls(run, profile))
        with scratch_folder(run.folder.private) as scratch:
            join_figures, fan_outs, joined = _join_with_parents(workers, run, profile, staged, scratch)
            found = inspect(workers, joined, profile, scratch, run.spec.date)
        found = replace(found, repeats=found.repeats | _other_key_repeats(workers, run, profile, staged))
    except InputError as error:
        return _unreadable(error)
    figures = _size_figures(run, staged) + _shortfalls(run, profile) + join_figures
    inherited = None if run.model.is_new else _inherited_privacy(run.model.path)
    if not run.model.needs("sample"):
        figures += found.validity(Violations(0, Counter()), exact=True)
        return Measurements(rows={"synthetic": staged.rows}, checked=figures + (inherited or []))
    folder = run.stages.result("sample")
    schema = card.profile.sample_schema  # unlike `profile`, it includes a subject column that is dropped
    sample, holdout = (read_parts([folder / f"{name}.parquet"], schema) for name in ("sample", "holdout"))
    figures += found.validity(Violations.of(holdout, profile), exact=True)
    real = RealRows.of(profile, SampleRecord.read(folder / "strata.json").strata, sample, holdout)
    shift = ClassShift.of(profile, card.strata, card.rebalance) if card.rebalance else None
    comparison = Comparison(
        profile, run.settings, run.settings.audit, real, found.drawn, shift, inherited, found.histories
    )
    measured = comparison.measure(figures)
    return measured.replace(behaviour=measured.behaviour.replace(pictures=measured.behaviour.pictures + fan_outs))


def _unreadable(error: InputError) -> Measurements:
    return Measurements(rows={}, checked=[Figure(name="schema", about=str(error).rstrip("."), value=1, excess=1)])


def _size_figures(run: Run, staged: Dataset) -> list[Figure]:
    """Return the figures of the `schema` check, which a batch that could be opened has passed, and of `row_count`."""
    wrong = abs(staged.rows - run.rows) / max(run.rows, 1)
    count = Figure(name="row_count", about=f"{staged.rows:,} rows of {run.rows:,}", value=wrong, excess=wrong)
    return [Figure(name="schema", value=0), count]


def _shortfalls(run: Run, profile: Profile) -> list[Figure]:
    """Return a figure if the rows are made up, and one if some of the planned rows were left out."""
    figures, left_out = [], run.batch().left_out
    if profile.is_made_up:
        about = "the source is too small to learn from" if run.spec.source_rows else "the source is empty"
        figures.append(
            Figure(name="made_up_rows", about=f"{about}, and the twin has {run.rows:,} rows", value=1, excess=1)
        )
    if left_out:
        share = left_out / (left_out + run.rows)
        figures.append(Figure(name="left_out_rows", about=f"{left_out:,} rows", value=share, excess=share))
    return figures


def _join_with_parents(
    workers: Workers, run: Run, profile: Profile, staged: Dataset, scratch: StoragePath
) -> tuple[list[Figure], list[Picture], Dataset]:
    """Return the figures and pictures of the join with the generated parents, and the batch with their columns."""
    if not (parents := generated_parents(workers, run, profile.links, scratch)):
        return [], [], staged
    links, joined = [link for link, _ in parents], LinkJoin.of(workers, staged, parents, NO_PROTECTION, scratch)
    in_loops = [forest.in_loops if forest else 0 for forest in joined.forests]
    figures = relation_figures(links, joined.stats, in_loops, staged.rows, run.spec.follows_parent)
    figures += agreement_figures(links, joined.count_agreements(workers, links))
    pictures = list(children_for_each_parent(links, joined.stats, profile.policy))
    return (
        figures,
        pictures,
        joined.with_only(staged.fields + [column for link in links for column in link.joined_columns]),
    )


def _other_key_repeats(workers: Workers, run: Run, profile: Profile, staged: Dataset) -> dict[str, int]:
    """Count the repeats that `inspect` cannot see: in keys without a fresh column, and against published rows."""
    keys, datasets = [key for key in run.settings.unique_keys if set(key).isdisjoint(unique_keys(profile))], [staged]
    if run.spec.published_rows:
        keys += [[name] for name in unique_keys(profile) if name in staged.arrow_schema.names]
    if not keys:
        return {}
    if run.spec.published_rows:
        datasets.append(published_dataset(run))
    return dict(zip(map(" with ".join, keys), count_repeats(workers, datasets, keys), strict=True))


def _inherited_privacy(model: StoragePath) -> list[Figure]:
    """Return the privacy figures of a reused model's first batch. Its training rows are gone, so none can be new."""
    provenance = Provenance.of(model)
    return provenance.privacy if provenance else unmeasured(*ROW_TESTS, why="no audit is stored with the model")


def _staged_dataset(run: Run, schema: pa.Schema) -> Dataset:
    """Open the files that the generate stage reported. Raises `InputError` unless their footers have this schema."""
    root, partitions, date_partition = run.stages.staged_batch(), run.settings.partitions, run.target.partition
    in_folders = [*partitions, *date_partition]
    in_files = pa.schema([column for column in target_schema(schema, run.settings) if column.name not in in_folders])
    files = []
    for reported in run.batch().files:
        file, found = read_footer(root, reported.path)
        if not found.equals(in_files):
            raise InputError(f"{file.path} has other columns or types than the source")
        files.append(file)
    return Dataset(root=root, fields=list(schema), partition_by=partitions, files=files, partition=date_partition)


def _checkable_profile(card: ModelCard, run: Run) -> Profile:
    """Return the model's profile without the columns and rules that cannot be checked on the written files."""
    profile = card.profile
    dropped = set(profile.encoders) - set(flat_names(profile.arrow_schema)) - profile.joined_columns
    dropped -= profile.conversions.parts
    # A partition folder does not tell null from the empty string.
    partitions = profile.select(card.partition_by)
    inexact = {
        encoder.name
        for encoder in partitions
        if isinstance(encoder, Categorical) and {"", None} <= set(encoder.categories)
    }
    # A row whose cell has no generated parent is given a parent from another cell.
    inexact |= {link.cell_column for link in profile.links}
    # A rule that was found in the source held for the values that were drawn, and not for those that replaced them.
    replaced = _completed_columns(run, profile.encoders) | profile.overwritten
    replaced |= profile.history.computed if profile.history else set()
    # The subjects of a windowed table may come from an earlier model, whose ranges and categories were other ones.
    earlier = profile.history.levels[0].columns if profile.history and founder_of(run, card) else []
    replaced.update(earlier)
    rules = [rule for rule in profile.rules if rule.declared or replaced.isdisjoint(rule.reads)]
    if profile.history and profile.history.sister:  # the sister may have combinations that this table's source lacks
        inexact.update(profile.history.sister.columns)
    return profile.replace(
        unbounded=earlier
        + run.batch().completed
        + overflowing_columns(run.settings.unique_keys, profile.drawn, profile.links),
        columns=[column for column in profile.columns if column.encoder.name not in dropped],
        rules=[rule for rule in rules if (dropped | inexact).isdisjoint(rule.reads)],
    )


def _completed_columns(run: Run, names: Iterable[str]) -> set[str]:
    """Return which of these columns, of a table or of its ancestors, the complete stage has filled in."""
    names = set(names)
    found = names.intersection(run.batch().completed) if run.stages.is_marked("generate") else set()
    for reference in run.spec.references:
        if theirs := reference.in_parent(names):
            found.update(map(reference.in_child, _completed_columns(run.relative(reference.table), theirs)))
    return found
