"""Finds the part of a source that a windowed table's run reads: the look-back, whose last day is the run's date."""

import datetime
import statistics
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.pipeline.config.table import WindowConfig
from synthouse.pipeline.parquet import hive
from synthouse.pipeline.parquet.dataset import Dataset, DatasetFile, LookBack, Split
from synthouse.pipeline.parquet.footers import list_files, merge_footers, read_footer, read_metadata
from synthouse.synth.arrow import values
from synthouse.synth.errors import InputError, Skipped, suggest
from synthouse.synth.storage.paths import StoragePath
from synthouse.synth.window.date_column import ISO, YYYYMMDD, DateColumn, day_number, may_hold_dates

UNUSUAL_VOLUME = 2  # a date with this many times more or fewer rows than usual gets a warning
MIN_RECENT_DAYS = 3


@dataclass(frozen=True)
class Window:
    """The pinned rows of one date and its look-back. Days count from 1970."""

    dataset: Dataset
    own_fields: list[pa.Field]  # the columns of the date's own files
    rows_by_day: Counter[int]
    date: datetime.date

    @property
    def date_column(self) -> DateColumn:
        assert self.dataset.look_back is not None
        return self.dataset.look_back.date_column

    @property
    def own_rows(self) -> int:
        """The number of rows on the date itself."""
        return self.rows_by_day[day_number(self.date)]

    def warnings(self) -> list[str]:
        """Warn if the date's volume is unlike both the recent median and the same weekday of the week before."""
        day, own = day_number(self.date), self.own_rows
        recent = [rows for other, rows in self.rows_by_day.items() if other != day]
        if len(recent) < MIN_RECENT_DAYS:
            return []
        usual = statistics.median(recent)
        if any(rows / UNUSUAL_VOLUME <= own <= rows * UNUSUAL_VOLUME for rows in (usual, self.rows_by_day[day - 7])):
            return []
        return [f"{self.date} has {own:,} rows, and the {len(recent)} days before it have a median of {usual:,.0f}."]


def missing_marker(source: StoragePath, window: WindowConfig, date: datetime.date) -> StoragePath | None:
    """Return the path of the date's ready marker if the config names one and it does not exist yet.

    A marker with `strftime` codes is a path under the source. Any other is a file in the date's partition folder.
    """
    if window.ready_marker is None:
        return None
    if "%" in window.ready_marker:
        paths = [source / date.strftime(window.ready_marker)]
    else:
        folders = (hive.folder_for({window.column: date.strftime(date_format)}) for date_format in (ISO, YYYYMMDD))
        paths = [source / folder / window.ready_marker for folder in folders]
    return None if any(path.exists() for path in paths) else paths[0]


def pin_window(path: StoragePath, window: WindowConfig, date: datetime.date) -> Window:
    """Pin a date and its look-back. Partition folders and row groups of other dates are pruned without being read."""
    last = day_number(date)
    days = range(last - window.lookback_days + 1, last + 1)

    def is_wanted(folder: str) -> bool:
        partition = hive.partition_of(f"{folder}/file")
        return window.column not in partition or _day_of_folder(partition, window, path) in days

    root, names = list_files(path, is_wanted)
    if marker := missing_marker(path, window, date):
        raise no_rows_error(window, f"{date} is not ready: {marker} does not exist")
    with ThreadPoolExecutor(8) as threads:
        counted = list(threads.map(lambda name: _count_file(root, name, window, days), names))
    counted = [each for each in counted if each.rows_by_day]
    own = [(each.file, each.schema) for each in counted if each.rows_by_day[last]]
    if not own:
        raise no_rows_error(window, f"The source {path} has no rows for {date}")
    own_source, source = merge_footers(root, own), merge_footers(root, [(each.file, each.schema) for each in counted])
    source = source.select_fields(own_source.fields)  # a column that only earlier dates have was dropped
    rows_by_day = sum((each.rows_by_day for each in counted), Counter[int]())
    look_back = LookBack(date_column=date_column_of(source, window), first=days[0], last=last, dates=len(rows_by_day))
    return Window(source.replace(look_back=look_back), own_source.fields, rows_by_day, date)


def date_column_of(source: Dataset, window: WindowConfig) -> DateColumn:
    """Describe how the window's column holds its dates, or raise if it holds none."""
    date_column = _date_column(source.arrow_schema, window, source.root)
    return date_column.replace(format=_date_format(source, date_column))


def _date_column(schema: pa.Schema, window: WindowConfig, where: StoragePath) -> DateColumn:
    if window.column not in schema.names:
        raise InputError(
            f"window.column: {where} has no column {window.column!r}. {suggest(window.column, schema.names)}"
        )
    type = values.value_type(schema.field(window.column).type)
    if not may_hold_dates(type):
        raise InputError(f"window.column: {window.column!r} has type {type}, which holds no dates.")
    if window.timezone and not pa.types.is_timestamp(type):
        raise InputError(f"window.timezone is for timestamps, and {window.column!r} has type {type}.")
    return DateColumn(column=window.column, zone=window.timezone or getattr(type, "tz", None))


def no_rows_error(window: WindowConfig, reason: str) -> Exception:
    """Return what `on_empty` asks to be raised for a date without rows."""
    if window.on_empty == "skip":
        return Skipped(f"{reason}.")
    return InputError(f"{reason}. To pass over such dates, set window.on_empty: skip.")


def _no_dates(column: str, where: StoragePath) -> InputError:
    return InputError(f"window.column: {column!r} has a value in {where} that is no date like 2026-03-01 or 20260301.")


def _day_of_folder(partition: dict[str, str | None], window: WindowConfig, where: StoragePath) -> int | None:
    text = partition[window.column]
    day = DateColumn(column=window.column).days(pa.array([text], pa.string()))[0].as_py()
    if day is None and text is not None:
        raise _no_dates(window.column, where)
    return day


@dataclass(frozen=True)
class _FileCounts:
    file: DatasetFile
    schema: pa.Schema
    rows_by_day: Counter[int]


def _count_file(root: StoragePath, name: str, window: WindowConfig, days: range) -> _FileCounts:
    """Count the rows that one file has on each of these days."""
    (file, schema), partition = read_footer(root, name), hive.partition_of(name)
    if window.column in partition and window.column not in schema.names:
        groups = [Counter({_day_of_folder(partition, window, root): rows}) for rows in file.row_groups]
    else:
        groups = _days_in_groups(root, file, schema, window, days)
    kept = [Counter({day: rows for day, rows in group.items() if day is not None and day in days}) for group in groups]
    return _FileCounts(
        file.replace(rows_in_window=[group.total() for group in kept]), schema, sum(kept, Counter[int]())
    )


def _days_in_groups(
    root: StoragePath, file: DatasetFile, schema: pa.Schema, window: WindowConfig, days: range
) -> list[Counter[int | None]]:
    """Count each row group's rows by day. The column is read only where the group's statistics leave that open."""
    date_column, field = _date_column(schema, window, root / file.path), schema.field(window.column)
    metadata = read_metadata(root / file.path)
    position = [metadata.schema.column(index).path for index in range(metadata.num_columns)].index(field.name)
    groups: list[Counter[int | None]] = [Counter() for _ in file.row_groups]
    for group, counts in enumerate(groups):
        stats, low, high = metadata.row_group(group).column(position).statistics, None, None
        if stats is not None and stats.has_min_max and stats.has_null_count:
            low, high = date_column.days(
                pa.array([stats.min, stats.max]).cast(values.value_type(field.type))
            ).to_pylist()
        if low is not None and high is not None and (low == high or high < days[0] or low > days[-1]):
            counts[low] = file.row_groups[group] - stats.null_count
            continue
        for rows in Split(root, [(file, [group])]).read(pa.schema([field])):
            found = date_column.days(rows.batch[0].drop_null())
            if found.null_count:
                raise _no_dates(window.column, root / file.path)
            counts.update(dict(zip(*(each.to_pylist() for each in pc.value_counts(found).flatten()), strict=True)))
    return groups


def _date_format(source: Dataset, date_column: DateColumn) -> str | None:
    """Return the strftime format of the column's dates, judged by its first value, or None for timestamps."""
    field = source.arrow_schema.field(date_column.column)
    if pa.types.is_timestamp(values.value_type(field.type)):
        return None
    batches = (rows.batch[0].drop_null() for split in source.splits() for rows in split.read(pa.schema([field])))
    example = next(filter(len, batches), pa.array([""]))[:1]
    if date_column.days(example).null_count:
        raise _no_dates(date_column.column, source.root)
    return {len("2026-03-01"): ISO, len("20260301"): YYYYMMDD}.get(len(example.cast(pa.string())[0].as_py()))
