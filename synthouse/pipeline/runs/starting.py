"""Begins runs: pins each table's source, checks it against the config and the target, and writes the run's spec."""

import datetime
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from synthouse.pipeline.config.keys import referred_columns
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.filtering import RESULT, FilteredRows, filtered_folder, where_digest
from synthouse.pipeline.runs.ids import config_hash, salted
from synthouse.pipeline.runs.provenance import Provenance
from synthouse.pipeline.runs.resuming import create, create_or_resume
from synthouse.pipeline.runs.retention import delete_expired
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.spec import RunSpec
from synthouse.pipeline.runs.statements import request_path, request_sql
from synthouse.pipeline.runs.upgrade_warnings import older_model_warning, upgrade_warnings
from synthouse.pipeline.schema.changes import differences
from synthouse.pipeline.sources import source_of
from synthouse.pipeline.sources.window import no_rows_error
from synthouse.pipeline.tables.binding import bind_tables, lacking
from synthouse.pipeline.tables.bound_table import BoundTable
from synthouse.pipeline.tables.evolution import allowed_fields
from synthouse.pipeline.tables.plans import PinnedInput, TablePlan, date_folder_of, plan_of
from synthouse.pipeline.tables.row_filters import filtering_tables
from synthouse.pipeline.targets import Target, target_of, target_schema
from synthouse.synth.errors import InputError, Skipped
from synthouse.synth.model.card import ModelCard
from synthouse.synth.storage.digests import digest
from synthouse.synth.storage.paths import remove_tree

MAX_SISTERS = 4


@dataclass(frozen=True)
class RunOptions:
    """What one command, or one DAG run, may ask for in place of the config."""

    rows: int | None = None
    rebalance: dict[str, Any] | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class GroupRuns:
    """The runs of a group of tables, parents first."""

    runs: dict[str, Run]
    skipped: dict[str, str]  # why each of the other tables has no run
    failed: dict[str, str] = field(default_factory=dict)  # the same, for an error (see `begin_parts`)


def begin_parts(config: Config, dates: dict[str, datetime.date], options: RunOptions) -> GroupRuns:
    """Begin a group as `begin_group` does, but leave out its faulty parts if there are others (see `parts_of`)."""
    try:
        return begin_group(config, dates, options)
    except InputError:
        parts, failed = config.parts_of(list(dates)), dict[str, str]()
        for part in parts if len(parts) > 1 else ():
            needed = config.graph.referred_by(part).union(part)
            try:
                _GroupStarter(config, {name: dates[name] for name in dates if name in needed}, options).specs()
            except InputError as error:
                failed |= dict.fromkeys(part, str(error))
        if len(failed) in (0, sum(map(len, parts))):
            raise
    return replace(begin_group(config, dates, options, without=failed), failed=failed)


def begin_group(
    config: Config, dates: dict[str, datetime.date], options: RunOptions, without: Collection[str] = ()
) -> GroupRuns:
    """Create or resume a run for each table of a group. `dates` lists the tables, parents first."""
    names, dates = list(dates), {name: date for name, date in dates.items() if name not in without}
    starter = _GroupStarter(config, dates, options)
    specs, graph = starter.specs(), config.graph
    request, named = request_path(config.workdir, names, specs.values()), config.named_by_statements(names)
    for name, spec in specs.items():
        failed_children = [child for child in graph.children[name] if child in without]
        specs[name] = spec.replace(statements=request if name in named else None, failed_children=failed_children)
        create(config.workdir, specs[name])  # whether a run is published can depend on the runs after it
    runs = {}
    for name, spec in specs.items():
        datasets = {each: starter.bound[each].dataset for each in (name, *graph.referred_by([name]), *spec.sisters)}
        runs[name] = create_or_resume(config.workdir, spec, datasets)
    group = GroupRuns(runs, starter.skipped)
    queries_need_sources = request_sql(config, names, group.runs, starter.bound)
    if not queries_need_sources and all(run.is_published for run in group.runs.values()):
        for name, date in dates.items():
            source_of(config.tables[name]).release(date)
            remove_tree(filtered_folder(config.workdir, name, date))
    return group


class _GroupStarter:
    def __init__(self, config: Config, dates: dict[str, datetime.date], options: RunOptions) -> None:
        self.config, self.dates, self.options = config, dates, options
        self.bound: dict[str, BoundTable] = {}
        self.skipped: dict[str, str] = {}
        self._plans: dict[str, TablePlan] = {}
        self._inputs: dict[str, PinnedInput] = {}
        self._targets: dict[str, Target] = {}
        self._filtered: dict[str, FilteredRows] = {}
        self._specs: dict[str, RunSpec] = {}

    def specs(self) -> dict[str, RunSpec]:
        """Pin and check each table, and return the specs of those that are not skipped."""
        config, graph, skipped = self.config, self.config.graph, self.skipped
        for name in self.dates:
            delete_expired(config, name)
            try:
                if absent := skipped.keys() & set(graph.parents[name]):
                    raise Skipped(f"Its parent {min(absent)} is skipped.")
                self._pin(name)
            except Skipped as reason:
                skipped[name] = str(reason)
        skipped |= {
            name: f"It needs {other}, which is skipped." for name, other in lacking(config, self._inputs).items()
        }
        names = [name for name in self.dates if name not in skipped]
        bound = self.bound = bind_tables(config, {name: self._plans[name].table for name in names}, self._inputs)
        for name in names:
            self._specs[name] = self._spec(name, bound[name])
        return {name: self._with_relatives(spec) for name, spec in self._specs.items()}

    def _pin(self, name: str) -> None:
        config, date = self.config, self.dates[name]
        table = config.tables[name].with_overrides(self.options.rows, self.options.rebalance)
        plan = self._plans[name] = plan_of(name, table, name in config.referenced_by_dates)
        pinned = plan.pin(date, config.allows_small_tables)
        if filtering_tables(config, name):
            kept = self._filtered[name] = FilteredRows.read(filtered_folder(config.workdir, name, date) / RESULT)
            pinned = replace(pinned, dataset=kept.dataset, date_rows=kept.date_rows)
            if table.window and not kept.date_rows:
                raise no_rows_error(table.window, f"No row of {name} is left for {date} once where is applied")
            if table.where and not kept.dataset.rows and filtering_tables(config, name) == [name]:
                raise InputError(f"tables.{name}.where: no row of the source meets it.")
        target = _writable_target(table, date_folder_of(pinned.date_column, date), self.options.overwrite)
        fields = allowed_fields(target.source_fields(date), pinned.fields, table)
        self._inputs[name], self._targets[name] = pinned.with_fields(fields), target

    def _spec(self, name: str, bound: BoundTable) -> RunSpec:
        plan, pinned, target, date = self._plans[name], self._inputs[name], self._targets[name], self.dates[name]
        generated_from = [] if plan.table.is_copied else [x for x in bound.references if x.is_to_earlier_table]
        parents = {each.table: self._specs[each.table] for each in generated_from}
        main = next((parents[each.table] for each in generated_from if each.role == "main"), None)
        settings = bound.settings.model_copy(update={"where": where_digest(self.config, name)})
        target.check_columns(list(target_schema(bound.output, settings)), settings.partitions)
        spec = RunSpec(
            id="",
            table=name,
            date=date,
            seed=self.config.seed,
            config_hash=config_hash(self.config.seed, settings),
            settings=settings,
            source_rows=bound.dataset.rows,
            source_fields=[each for each in pinned.fields if each.name in bound.dataset.arrow_schema.names],
            date_rows=pinned.date_rows,
            date_folder=target.date_folder,
            retention=self.config.retention,
            overwrite=self.options.overwrite,
            replaces=target.batch(),
            references=bound.references,
            parents={other: parent.id for other, parent in parents.items()},
            tied_parents=[other for other in parents if plan.is_tied_to(self._plans[other])],
            referred_keys=self._referred_keys(name) if plan.table.is_copied else [],
            aggregates=bound.aggregates,
            may_be_made_up=self.config.allows_small_tables,
            left_out=self._left_out(name),
            parent_scale=main.scale if main else 1,
            append_only=plan.is_append_only,
        )
        ignored_columns = [each.name for each in pinned.fields if each.name not in bound.dataset.arrow_schema.names]
        parent_ids = [parent.id for other, parent in parents.items() if plan.depends_on(self._plans[other])]
        kept = self._filtered.get(name)
        content = kept.inputs if kept else plan.source.fingerprint(bound.dataset, date)
        # A date that goes on from earlier ones is outdated as soon as one of those is replaced or rolled back.
        earlier = [manifest.batch for _, manifest in target.earlier_dates(date)] if settings.carries_totals else []
        inputs = digest(name, spec.config_hash, content, *ignored_columns, *parent_ids, *earlier)
        spec = self._with_id(spec, plan.run_id_prefix(date), inputs)
        if plan.is_append_only:
            spec = _appending(spec, target, bound.output, Run.of(self.config.workdir, main) if main else None)
        warnings = [
            *pinned.warnings,
            *later_dates_warning(settings, target, date),
            *upgrade_warnings(plan, target, spec),
        ]
        return spec.replace(warnings=warnings)

    def _referred_keys(self, name: str) -> list[list[str]]:
        tables = self.config.tables
        keys = (key for child in self.config.graph.children[name] for key in tables[child].references)
        return list(map(list, sorted({tuple(referred_columns(key, tables)) for key in keys if key.table == name})))

    def _left_out(self, name: str) -> str | None:
        """A windowed table's `where` leaves out other rows every day, so it would not show a withdrawn consent."""
        tables = [each for each in filtering_tables(self.config, name) if not self._plans[each].is_windowed]
        hashes = [self._filtered[each].left_out for each in tables]
        return salted(self.config.workdir, name, digest(*hashes)) if hashes else None

    def _with_relatives(self, spec: RunSpec) -> RunSpec:
        names = {*self.config.graph.children[spec.table], *(each.table for each in spec.references)}
        sisters = self._elder_sisters(spec)
        names = (names.union(sisters) & self._specs.keys()) - {spec.table, *spec.parents}
        return spec.replace(relatives={name: self._specs[name].id for name in sorted(names)}, sisters=sisters)

    def _elder_sisters(self, spec: RunSpec) -> list[str]:
        """Return the first few earlier tables under a table's main parent, if the table may be aligned with them.

        A table that has children may not, because they were generated from its rows as they were drawn.
        """
        main, graph = spec.main_reference, self.config.graph
        if main is None or graph.children[spec.table] or type(self._plans[spec.table]) is not TablePlan:
            return []
        earlier = graph.children[main.table][: graph.children[main.table].index(spec.table)]
        earlier = [name for name in earlier if name in self._specs and name not in spec.parents]
        others = (self._specs[name] for name in earlier if type(self._plans[name]) is TablePlan)
        return [x.table for x in others if x.main_reference and x.main_reference.table == main.table][:MAX_SISTERS]

    def _with_id(self, spec: RunSpec, prefix: str, inputs: str) -> RunSpec:
        """Ids had no salt before format 4, so an older batch counts as outdated, unless `retrain` is never."""
        unsalted = spec.replace(id=prefix + inputs)
        if spec.settings.retrain == "never" and Run.of(self.config.workdir, unsalted).is_published:
            return unsalted
        return spec.replace(id=prefix + salted(self.config.workdir, spec.table, inputs))


def later_dates_warning(table: TableConfig, target: Target, date: datetime.date) -> list[str]:
    """Return a warning if the running totals of later published dates went on from what this date held before."""
    later = [other for other in target.dates() if other > date] if table.carries_totals else []
    if not later:
        return []
    dates = f"--from {later[0]} --to {later[-1]}"
    return [f"The running totals of later dates do not follow on this one until they are run again: {dates}."]


def _appending(spec: RunSpec, target: Target, output: pa.Schema, main_parent: Run | None) -> RunSpec:
    """Make a run add to an append-only table's rows. With nothing to add, it takes the id of the published run."""
    published = target.manifest()
    is_under_new_rows = main_parent and not main_parent.spec.published_rows
    if not (published and published.append_only and published.rows) or is_under_new_rows:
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
    spec = spec.replace(published_rows=published.rows, skipped_rows=published.left_out)
    if main_parent and not main_parent.is_published:
        return spec
    # Customers keep coming to the same few shops. A table that is part of its parent's subject grows only with that.
    main = spec.main_reference
    may_grow = not (main and main_parent and (main.has_subject or main.is_unique or main_parent.spec.aggregates))
    if may_grow and spec.expected_rows > published.rows + published.left_out:
        return spec.replace(appends_under_old_parents=main is not None)
    return spec.replace(id=published.run)


def begin_from_model(config: Config, date: datetime.date, overwrite: bool) -> Run:
    """Begin a run for `synthouse generate`. The config's only table has the model's folder as its source."""
    [(name, table)] = config.tables.items()
    card, provenance = ModelCard.of(table.source), Provenance.of(table.source)
    card.check_has_no_parents()
    as_trained = provenance.settings if provenance else table.model_copy(update={"partition_by": card.partition_by})
    timeline = card.profile.timeline
    if timeline and table.rows is None:
        raise InputError("This model makes one date at a time, and cannot know that date's volume. Give --rows.")
    paths = {key: getattr(table, key) for key in ("source", "table", "jdbc", "iceberg", "target", "target_format")}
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
