"""Begins runs: pins each table's source, checks it against the config and the target, and writes the run's spec."""

import datetime
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.ids import config_hash, salted
from synthouse.pipeline.runs.provenance import Provenance
from synthouse.pipeline.runs.resuming import create_or_resume
from synthouse.pipeline.runs.retention import delete_expired
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.spec import RunSpec
from synthouse.pipeline.runs.upgrade_warnings import older_model_warning, upgrade_warnings
from synthouse.pipeline.schema.changes import differences
from synthouse.pipeline.sources import source_of
from synthouse.pipeline.tables.binding import bind_table
from synthouse.pipeline.tables.bound_table import BoundTable
from synthouse.pipeline.tables.evolution import allowed_fields
from synthouse.pipeline.tables.plans import TablePlan, date_folder_of, plan_of
from synthouse.pipeline.targets import Target, target_of, target_schema
from synthouse.synth.errors import InputError, Skipped
from synthouse.synth.model.card import ModelCard
from synthouse.synth.storage.digests import digest


@dataclass(frozen=True)
class RunOptions:
    """What one command, or one DAG run, may ask for in place of the config."""

    rows: int | None = None
    rebalance: dict[str, Any] | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class GroupRuns:
    """The runs of a group of tables, parents first."""

    runs: dict[str, Run] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # why each of the other tables has no run


def begin_group(config: Config, dates: dict[str, datetime.date], options: RunOptions) -> GroupRuns:
    """Create or resume a run for each table of a group. `dates` lists the tables, parents first."""
    starter = _GroupStarter(config, options)
    for name, date in dates.items():
        starter.begin(name, date)
    if all(run.is_published for run in starter.group.runs.values()):
        for name, date in dates.items():
            source_of(config.tables[name]).release(date)
    return starter.group


class _GroupStarter:
    def __init__(self, config: Config, options: RunOptions) -> None:
        self.config, self.options = config, options
        self.group = GroupRuns()
        self._bound: dict[str, BoundTable] = {}

    def begin(self, name: str, date: datetime.date) -> None:
        delete_expired(self.config, name)
        table = self.config.tables[name].with_overrides(self.options.rows, self.options.rebalance)
        try:
            if absent := self.group.skipped.keys() & set(table.parents):
                raise Skipped(f"Its parent {min(absent)} is skipped.")
            spec = self._spec(plan_of(name, table, name in self.config.referenced_by_dates), date)
        except Skipped as reason:
            self.group.skipped[name] = str(reason)
            return
        datasets = {each: self._bound[each].dataset for each in (name, *self.config.graph.ancestors(name))}
        self.group.runs[name] = create_or_resume(self.config.workdir, spec, datasets)

    def _spec(self, plan: TablePlan, date: datetime.date) -> RunSpec:
        pinned = plan.pin(date)
        target = _writable_target(plan.table, date_folder_of(pinned.date_column, date), self.options.overwrite)
        fields = allowed_fields(target.source_fields(date), pinned.fields, plan.table)
        bound = self._bound[plan.name] = bind_table(plan.name, plan.table, pinned, fields, self._bound)
        parents = {reference.table: self.group.runs[reference.table] for reference in bound.references}
        main = next((parents[each.table] for each in bound.references if each.role == "main"), None)
        spec = RunSpec(
            id="",
            table=plan.name,
            date=date,
            seed=self.config.seed,
            config_hash=config_hash(self.config.seed, bound.settings),
            settings=bound.settings,
            source_rows=bound.dataset.rows,
            source_fields=fields,
            date_rows=pinned.date_rows,
            date_folder=target.date_folder,
            retention=self.config.retention,
            overwrite=self.options.overwrite,
            replaces=target.batch(),
            references=bound.references,
            parents={name: parent.spec.id for name, parent in parents.items()},
            tied_parents=[name for name, parent in parents.items() if plan.is_tied_to(parent.plan)],
            parent_scale=main.spec.scale if main else 1,
            append_only=plan.is_append_only,
        )
        ignored_columns = [each.name for each in pinned.fields if each.name not in bound.dataset.arrow_schema.names]
        parent_ids = [parent.spec.id for parent in parents.values() if plan.depends_on(parent.plan)]
        content = plan.source.fingerprint(bound.dataset, date)
        inputs = digest(plan.name, spec.config_hash, content, *ignored_columns, *parent_ids)
        spec = self._with_id(spec, plan.run_id_prefix(date), inputs)
        if plan.is_append_only:
            spec = _appending(spec, target, bound.output, main)
        return spec.replace(warnings=[*pinned.warnings, *upgrade_warnings(plan, target, spec)])

    def _with_id(self, spec: RunSpec, prefix: str, inputs: str) -> RunSpec:
        """Ids had no salt before format 4, so an older batch counts as outdated, unless `retrain` is never."""
        unsalted = spec.replace(id=prefix + inputs)
        if spec.settings.retrain == "never" and Run.of(self.config.workdir, unsalted).is_published:
            return unsalted
        return spec.replace(id=prefix + salted(self.config.workdir, spec.table, inputs))


def _appending(spec: RunSpec, target: Target, output: pa.Schema, main_parent: Run | None) -> RunSpec:
    """Make a run add to an append-only table's rows. With nothing to add, it takes the id of the published run."""
    published = target.manifest()
    if not (published and published.append_only) or (main_parent and not main_parent.spec.published_rows):
        return spec  # the table is made whole, for the first time or under a parent that is
    changes = differences(published.columns, target_schema(output, spec.settings))
    if published.partition_by != spec.settings.partitions:
        changes.append("partition_by has changed")
    if not target.holds_run(published.run):
        changes.append("its files have changed")
    if changes:
        raise InputError(
            f"{spec.table} is append-only, because published dates refer to it, but {'; '.join(changes)}. "
            "Undo that, or give it and the tables that refer to it new targets."
        )
    is_complete = main_parent.is_published if main_parent else spec.expected_rows <= published.rows
    return spec.replace(id=published.run if is_complete else spec.id, published_rows=published.rows)


def begin_from_model(config: Config, date: datetime.date, overwrite: bool) -> Run:
    """Begin a run for `synthouse generate`. The config's only table has the model's folder as its source."""
    [(name, table)] = config.tables.items()
    card, provenance = ModelCard.of(table.source), Provenance.of(table.source)
    card.check_has_no_parents()
    as_trained = provenance.settings if provenance else table.model_copy(update={"partition_by": card.partition_by})
    timeline = card.profile.timeline
    if timeline and table.rows is None:
        raise InputError("This model makes one date at a time, and cannot know that date's volume. Give --rows.")
    paths = {"source": table.source, "table": None, "jdbc": None, "target": table.target, "target_format": "parquet"}
    settings = as_trained.model_copy(update=paths).with_overrides(table.rows)
    settings_hash = config_hash(config.seed, settings)
    target = _writable_target(settings, date_folder_of(timeline.date_column if timeline else None, date), overwrite)
    spec = RunSpec(
        id=f"{date}-{salted(config.workdir, name, digest(name, settings_hash, card.model_dump_json()))}",
        table=name,
        date=date,
        seed=config.seed,
        config_hash=settings_hash,
        settings=settings,
        source_rows=card.profile.rows,
        model=table.source,
        date_folder=target.date_folder,
        overwrite=overwrite,
        replaces=target.batch(),
        warnings=[older_model_warning("Train a new one.")] if card.may_hold_people else [],
    )
    return create_or_resume(config.workdir, spec, datasets={})


def _writable_target(table: TableConfig, date_folder: str | None, overwrite: bool) -> Target:
    target = target_of(table, date_folder)
    target.recover()
    target.check(overwrite)
    return target
