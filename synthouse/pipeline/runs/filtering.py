"""Prepares the filter stage, which copies the rows that a `where` keeps, and hands its results to the runs.

The stage comes before the runs begin, because their sizes follow from the rows that are left. Its folder,
`WORKDIR/TABLE/filtered/DATE`, holds real rows, and is deleted when the table is published.
"""

import datetime
from collections.abc import Mapping
from contextlib import suppress

from synthouse.pipeline.config.keys import referred_columns
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.runs.failures import writing_to
from synthouse.pipeline.runs.ids import salted
from synthouse.pipeline.tables.binding import bind_tables, lacking
from synthouse.pipeline.tables.evolution import allowed_fields
from synthouse.pipeline.tables.plans import PinnedInput, date_folder_of, plan_table
from synthouse.pipeline.tables.row_filters import filtering_tables, where_of
from synthouse.pipeline.targets import target_of
from synthouse.synth.errors import Skipped
from synthouse.synth.storage.digests import digest
from synthouse.synth.storage.documents import Document, Record
from synthouse.synth.storage.paths import PathField, StoragePath

REQUEST, RESULT = "request.json", "result.json"


class Cascade(Record):
    """A foreign key to a table that is filtered too. A row is kept only if it has no parent, or one that is kept."""

    columns: list[str]
    parent: str
    key: list[str]


class TableFilter(Record):
    settings: TableConfig
    source: Dataset
    cascades: list[Cascade]
    folder: PathField
    inputs: str  # a digest of all that the result depends on


class FilterRequest(Document):
    """The filter stage's work for one table group, parents first."""

    tables: dict[str, TableFilter]

    def needs_spark(self, min_values: int) -> bool:
        return any(each.source.values >= min_values for each in self.tables.values())


class FilteredRows(Document):
    """The filter stage's result for one table."""

    inputs: str
    dataset: Dataset
    date_rows: int | None  # for a windowed table, the kept rows of the run's date
    left_out: str  # a hash of the keys that the table's own `where` left out


def filtered_folder(workdir: StoragePath, table: str, date: datetime.date | None = None) -> StoragePath:
    """Return the folder for a table's filtered rows of one date, or the folder that holds those of all dates."""
    folder = workdir / table / "filtered"
    return folder / date.isoformat() if date else folder


def request_filter(config: Config, dates: Mapping[str, datetime.date]) -> StoragePath | None:
    """Check a group's tables, and write the request for its filter stage. Return None if all of them are skipped."""
    inputs = {}
    for name, date in dates.items():
        with suppress(Skipped):  # it is reported when the runs begin
            inputs[name] = plan_table(config, name).pin(date, config.allows_small_tables)
    skipped = lacking(config, inputs)
    names = [name for name in inputs if name not in skipped]
    allowed = {name: _with_allowed_fields(config.tables[name], inputs[name], dates[name]) for name in names}
    bind_tables(config, {name: config.tables[name] for name in names}, allowed)  # so that a mistake costs no work
    filters: dict[str, TableFilter] = {}
    for name in (name for name in names if filtering_tables(config, name)):
        table, dataset = config.tables[name], inputs[name].dataset
        where_of(name, table, dataset.fields)
        cascades = [
            Cascade(columns=key.columns, parent=key.table, key=referred_columns(key, config.tables))
            for key in table.references
            if key.table in filters and key.table in config.graph.parents[name]
        ]
        content = plan_table(config, name).source.fingerprint(dataset, dates[name])
        above = [each.model_dump_json() + filters[each.parent].inputs for each in cascades]
        filters[name] = TableFilter(
            settings=table,
            source=dataset,
            cascades=cascades,
            folder=filtered_folder(config.workdir, name, dates[name]),
            inputs=salted(config.workdir, name, digest(content, str(dataset.look_back), table.where or "", *above)),
        )
    if not filters:
        return None
    with writing_to(config.workdir):
        for each in filters.values():
            each.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            each.folder.mkdir(exist_ok=True)
        path = next(iter(filters.values())).folder / REQUEST
        FilterRequest(tables=filters).write(path)
    return path


def _with_allowed_fields(table: TableConfig, pinned: PinnedInput, date: datetime.date) -> PinnedInput:
    published = target_of(table, date_folder_of(pinned.date_column, date)).source_fields(date)
    return pinned.with_fields(allowed_fields(published, pinned.fields, table))


def where_digest(config: Config, name: str) -> str | None:
    """Return what a run stores in place of the conditions that filter its table, which may name real people."""
    conditions = [f"{each}: {config.tables[each].where}" for each in filtering_tables(config, name)]
    return salted(config.workdir, name, digest(*conditions)) if conditions else None
