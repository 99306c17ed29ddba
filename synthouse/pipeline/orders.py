"""Begins runs. All that can be checked without Spark is checked here."""

import datetime
import hashlib
from typing import Any

from synthouse.pipeline import hive
from synthouse.pipeline.config import Config, TableConfig
from synthouse.pipeline.models import Provenance
from synthouse.pipeline.retention import tidy
from synthouse.pipeline.runs import Order, Run
from synthouse.pipeline.schemas import admitted
from synthouse.pipeline.sources import Source, pin_source
from synthouse.pipeline.target import Target
from synthouse.pipeline.windows import dating_of, pin_window
from synthouse.synth.card import ModelCard
from synthouse.synth.columns.key import check_room_for_keys
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.selection import Selection
from synthouse.synth.window.dating import Dating

# None of these changes a row, so a run that was refused or cut off goes on with its model once they are changed.
NO_PART_OF_A_RUN: dict[str, Any] = {
    "audit": True,
    "on_schema_change": True,
    "window": {"lag_days", "ready_marker", "on_empty"},
}


def check_table(table: TableConfig, date: datetime.date) -> tuple[TableConfig, Source]:
    """As a run would, but on the footers of the whole source, and without writing."""
    source = pin_source(table.source)
    dating = dating_of(source, table.window) if table.window else None
    target = Target(table.target, _unit(dating, date))
    target.check(overwrite=False)
    if dating is None:
        source = source.with_only(admitted(target.source_fields(date), source.fields, table))
    return _fitted(table, source, dating, 1 if dating else source.rows), source


def begin_run(
    config: Config,
    name: str,
    date: datetime.date,
    rows: int | None = None,
    overwrite: bool = False,
    rebalance: dict[str, Any] | None = None,
) -> Run:
    """Create the run, or take it up again."""
    tidy(config, name)
    table = config.tables[name].with_rows(rows).with_rebalance(rebalance)
    window = table.window and pin_window(table.source, table.window, date)
    source = window.source if window else pin_source(table.source)
    dating = source.look_back.dating if source.look_back else None
    target = _writable(Target(table.target, _unit(dating, date)), overwrite)
    found = window.own_fields if window else source.fields
    fields = admitted(target.source_fields(date), found, table)
    source = source.with_only(fields)
    settings = _fitted(table, source, dating, window.own_rows if window else source.rows)
    config_hash = _config_hash(config.seed, settings)
    files = _digest(*(file.model_dump_json(exclude={"kept"}) for file in source.files))
    ignored = [field.name for field in found if field.name not in source.arrow_schema.names]
    order = Order(
        id=f"{date}-{_digest(name, config_hash, files, *ignored)}",
        table=name,
        date=date,
        seed=config.seed,
        config_hash=config_hash,
        settings=settings,
        source_rows=source.rows,
        source_fields=fields,
        date_rows=window.own_rows if window else None,
        unit=target.unit,
        warnings=window.warnings() if window else [],
        retention=config.retention,
        overwrite=overwrite,
        replaces=target.batch(),
    )
    return Run.take_up(config.workdir, order, source)


def begin_from_model(config: Config, date: datetime.date, overwrite: bool) -> Run:
    """A run that only generates. The config's one table has the model's folder as its source."""
    [(name, asked)] = config.tables.items()
    card, provenance = ModelCard.of(asked.source), Provenance.of(asked.source)
    trained = provenance.settings if provenance else asked.model_copy(update={"partition_by": card.partition_by})
    timeline = card.profile.timeline
    if timeline and asked.rows is None:
        raise InputError("This model makes one date at a time, and cannot know that date's volume. Give --rows.")
    settings = trained.model_copy(update={"source": asked.source, "target": asked.target}).with_rows(asked.rows)
    unit, config_hash = _unit(timeline.dating if timeline else None, date), _config_hash(config.seed, settings)
    order = Order(
        id=f"{date}-{_digest(name, config_hash, card.model_dump_json())}",
        table=name,
        date=date,
        seed=config.seed,
        config_hash=config_hash,
        settings=settings,
        source_rows=card.profile.rows,
        model=asked.source,
        unit=unit,
        overwrite=overwrite,
        replaces=_writable(Target(settings.target, unit), overwrite).batch(),
    )
    return Run.take_up(config.workdir, order, source=None)


def _unit(dating: Dating | None, date: datetime.date) -> str | None:
    return str(hive.folder_for(dating.partition(date))) if dating else None


def _writable(target: Target, overwrite: bool) -> Target:
    target.recover()
    target.check(overwrite)
    return target


def _fitted(table: TableConfig, source: Source, dating: Dating | None, rows: int) -> TableConfig:
    """The settings with the source's partitions as their default. Raises if the two do not fit."""
    partitions = table.partition_by
    if partitions is None:
        partitions = [name for name in source.partition_by if table.column(name).kind != "drop"]
    if dating and dating.spelling:
        partitions = [name for name in partitions if name != dating.column]  # it names the date's own folder
    table = table.model_copy(update={"partition_by": partitions})
    flat = Selection.of(source.arrow_schema, table).flat
    for field in flat:
        if table.column(field.name).kind == "key":
            check_room_for_keys(field, table.output_rows(rows), is_dated=table.window is not None)
    for name in table.drift.ignore:
        if name not in flat.names:
            raise InputError(f"drift.ignore: the source has no column {name!r}. {suggest(name, flat.names)}")
    if dating and not dating.spelling:
        [folder] = dating.partition(datetime.date.min)
        if folder in source.arrow_schema.names:
            raise InputError(
                f"window.column: the dates' folders would be named {folder!r}, as a column is. Use that one."
            )
    return table


def _config_hash(seed: int, settings: TableConfig) -> str:
    # Without the defaults, a release that adds a key does not change every hash.
    return _digest(str(seed), settings.model_dump_json(exclude_defaults=True, exclude=NO_PART_OF_A_RUN))


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
