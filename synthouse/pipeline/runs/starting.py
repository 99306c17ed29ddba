"""Begins runs. All that can be checked without Spark is checked here."""

import datetime
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa

from synthouse.pipeline.config.keys import ancestors, outlasts_dates
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.parquet import hive
from synthouse.pipeline.parquet.dataset import pin_dataset
from synthouse.pipeline.runs.ids import digest, salted
from synthouse.pipeline.runs.model_choice import Provenance
from synthouse.pipeline.runs.retention import tidy
from synthouse.pipeline.runs.run import Run, RunSpec
from synthouse.pipeline.runs.upgrade_warnings import older_model_warning, run_warnings
from synthouse.pipeline.schema.changes import admitted, differences
from synthouse.pipeline.sources.extracted import Snapshot, forget_snapshot
from synthouse.pipeline.sources.window import dating_of, pin_window
from synthouse.pipeline.tables.binding import fitted
from synthouse.pipeline.tables.references import BoundTable
from synthouse.pipeline.targets import Target, as_stored, target_of
from synthouse.synth.errors import InputError, Skipped
from synthouse.synth.model.card import ModelCard
from synthouse.synth.window.date_column import DateColumn

# None of these changes a row, so a run that was refused or cut off goes on with its model once they are changed.
NO_PART_OF_A_RUN: dict[str, Any] = {
    "audit": True,
    "on_schema_change": True,
    "window": {"lag_days", "ready_marker", "on_empty"},
}


def check_tables(config: Config, today: datetime.date) -> dict[str, BoundTable]:
    """As a run would, but on the footers of whole sources, and without writing. Only Spark can open a `table`."""
    checked: dict[str, BoundTable] = {}
    for name, table in config.tables.items():
        if table.table is None and checked.keys() >= set(table.parents):
            source, date = pin_dataset(table.source), table.due(today)
            dating = dating_of(source, table.window) if table.window else None
            target = target_of(table, _unit(dating, date))
            target.check(overwrite=False)
            if dating is None:
                source = source.with_only(admitted(target.source_fields(date), source.fields, table))
            checked[name] = fitted(name, table, source, dating, 1 if dating else source.rows, checked)
    return checked


@dataclass
class Family:
    """Begins the runs of tables that refer to each other, parents first."""

    config: Config
    rows: int | None = None
    overwrite: bool = False
    rebalance: dict[str, Any] | None = None
    runs: dict[str, Run] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # with the reason
    _fitted: dict[str, BoundTable] = field(default_factory=dict)

    def begin(self, dates: dict[str, datetime.date]) -> Self:
        """Create each table's run, or take it up again."""
        for name, date in dates.items():
            tidy(self.config, name)
            try:
                order = self._order(name, date)
            except Skipped as reason:
                self.skipped[name] = str(reason)
                continue
            sources = {each: self._fitted[each].source for each in (name, *ancestors(self.config.tables, name))}
            self.runs[name] = Run.take_up(self.config.workdir, order, sources)
        if all(run.is_published for run in self.runs.values()):
            for name, date in dates.items():
                forget_snapshot(self.config.tables[name], date)
        return self

    def _order(self, name: str, date: datetime.date) -> RunSpec:
        config, table = self.config, self.config.tables[name].as_asked(self.rows, self.rebalance)
        if absent := self.skipped.keys() & set(table.parents):
            raise Skipped(f"Its parent {min(absent)} is skipped.")
        snapshot = Snapshot.of(table, date) if table.table else None
        path = snapshot.folder if snapshot else table.source
        if snapshot and not (table.window or any(path.iterdir())):
            raise InputError(f"The source {table.table} has no rows.")
        window = table.window and pin_window(path, table.window, date)
        source = window.source if window else pin_dataset(path)
        dating = source.look_back.dating if source.look_back else None
        target = _writable(target_of(table, _unit(dating, date)), self.overwrite)
        found = window.own_fields if window else source.fields
        fields = admitted(target.source_fields(date), found, table)
        source = source.with_only(fields)
        own = self._fitted[name] = fitted(
            name, table, source, dating, window.own_rows if window else source.rows, self._fitted
        )
        order = RunSpec(
            id="",
            table=name,
            date=date,
            seed=config.seed,
            config_hash=_config_hash(config.seed, own.settings),
            settings=own.settings,
            source_rows=source.rows,
            source_fields=fields,
            date_rows=window.own_rows if window else None,
            unit=target.unit,
            warnings=window.warnings() if window else [],
            retention=config.retention,
            overwrite=self.overwrite,
            replaces=target.batch(),
            references=own.references,
            parents={each.table: self.runs[each.table].order for each in own.references},
            grows=outlasts_dates(config.tables, name) and not table.is_copied,
        )
        content = (
            snapshot.digest if snapshot else digest(*(file.model_dump_json(exclude={"kept"}) for file in source.files))
        )
        ignored = [field.name for field in found if field.name not in source.arrow_schema.names]
        inputs = list(order.parents) if order.grows else order.bound_to
        order = self._with_id(
            order, digest(name, order.config_hash, content, *ignored, *(order.parents[each].id for each in inputs))
        )
        order = self._as_addition(order, target, own.output) if order.grows else order
        return order.replace(warnings=order.warnings + run_warnings(table, target, date, order.kept_rows > 0))

    def _with_id(self, order: RunSpec, inputs: str) -> RunSpec:
        """Ids had no salt before format 4. So an older release's run is never taken up, and its batch is outdated."""
        # Neither a copy nor a growing table changes with the date alone.
        prefix, workdir = "" if order.settings.is_copied or order.grows else f"{order.date}-", self.config.workdir
        older = order.replace(id=prefix + inputs)
        if order.settings.retrain == "never" and Run(workdir / order.table / older.id, older).is_published:
            return older
        return order.replace(id=prefix + salted(workdir, order.table, inputs))

    def _as_addition(self, order: RunSpec, target: Target, output: pa.Schema) -> RunSpec:
        """With nothing to add, it is the order of the run that is published."""
        published, parent = target.manifest(), order.main and self.runs[order.main.table]
        if not (published and published.grows) or (parent and not parent.order.kept_rows):
            return order
        changes = differences(published.columns, as_stored(output, order.settings))
        changes += ["partition_by has changed"] * (published.partition_by != order.settings.partitions)
        changes += ["its files have changed"] * (not target.holds(published.run))
        if changes:
            raise InputError(
                f"{order.table} only grows, because published dates refer to it, but {'; '.join(changes)}. "
                "Undo that, or give it and the tables that refer to it new targets."
            )
        is_complete = parent.is_published if parent else order.expected_rows <= published.rows
        return order.replace(id=published.run if is_complete else order.id, kept_rows=published.rows)


def begin_from_model(config: Config, date: datetime.date, overwrite: bool) -> Run:
    """A run that only generates. The config's one table has the model's folder as its source."""
    [(name, asked)] = config.tables.items()
    card, provenance = ModelCard.of(asked.source), Provenance.of(asked.source)
    card.check_has_no_parents()
    trained = provenance.settings if provenance else asked.model_copy(update={"partition_by": card.partition_by})
    timeline = card.profile.timeline
    if timeline and asked.rows is None:
        raise InputError("This model makes one date at a time, and cannot know that date's volume. Give --rows.")
    places = {"source": asked.source, "table": None, "jdbc": None, "target": asked.target, "target_format": "parquet"}
    settings = trained.model_copy(update=places).as_asked(asked.rows)
    unit, config_hash = _unit(timeline.dating if timeline else None, date), _config_hash(config.seed, settings)
    target = _writable(target_of(settings, unit), overwrite)
    order = RunSpec(
        id=f"{date}-{salted(config.workdir, name, digest(name, config_hash, card.model_dump_json()))}",
        table=name,
        date=date,
        seed=config.seed,
        config_hash=config_hash,
        settings=settings,
        source_rows=card.profile.rows,
        model=asked.source,
        unit=unit,
        overwrite=overwrite,
        replaces=target.batch(),
        warnings=[older_model_warning("Train a new one.")] * card.may_hold_people,
    )
    return Run.take_up(config.workdir, order, sources={})


def _unit(dating: DateColumn | None, date: datetime.date) -> str | None:
    return str(hive.folder_for(dating.partition(date))) if dating else None


def _writable(target: Target, overwrite: bool) -> Target:
    target.recover()
    target.check(overwrite)
    return target


def _config_hash(seed: int, settings: TableConfig) -> str:
    # Without the defaults, a release that adds a key does not change every hash.
    return digest(str(seed), settings.model_dump_json(exclude_defaults=True, exclude=NO_PART_OF_A_RUN))
