"""Finds the part of a source that a windowed table's run reads: the look-back, whose last day is the run's date."""

import datetime
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.pipeline.config.table import WindowConfig
from synthouse.pipeline.lakes.snapshot import DateRange, LakeSnapshot
from synthouse.pipeline.parquet import hive
from synthouse.pipeline.parquet.column_mapping import current_fields
from synthouse.pipeline.parquet.dataset import Dataset, DatasetFile, LookBack, Split, open_parquet
from synthouse.pipeline.parquet.footers import merge_footers, read_footer
from synthouse.pipeline.parquet.listing import list_files
from synthouse.synth.arrow import values
from synthouse.synth.errors import InputError, Skipped, suggest
from synthouse.synth.storage.paths import StoragePath
from synthouse.synth.window.date_column import ISO, YYYYMMDD, DateColumn, day_number, may_hold_dates

UNUSUAL_VOLUME = 2  # a date with this many times more or fewer rows than usual gets a warning
MIN_RECENT_DAYS = 3
LOOK_BACK_MARGIN = datetime.timedelta(2)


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


@dataclass(frozen=True)
class _FileCounts:
    file: DatasetFile
    schema: pa.Schema
    rows_by_day: Counter[int]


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
    days = _days_of(window, date)

    def is_wanted(folder: str) -> bool:
        partition = hive.partition_of(f"{folder}/file")
        return window.column not in partition or _day_of_folder(partition, window, path) in days

    def count(name: str) -> _FileCounts:
        file, schema = read_footer(root, name)
        return _count_file(Split(root, [(file, [])]), schema, window, days)

    root, names = list_files(path, is_wanted)
    check_ready(path, window, date)
    with ThreadPoolExecutor(8) as threads:
        counted = _with_rows(threads.map(count, names), window, date, path)
    own = merge_footers(root, [(each.file, each.schema) for each in counted if each.rows_by_day[days[-1]]])
    source = merge_footers(root, [(each.file, each.schema) for each in counted])
    # A column that only earlier dates have was dropped.
    return _window(source.select_fields(own.fields), own.fields, counted, window, date)


def pin_lake_window(snapshot: LakeSnapshot, window: WindowConfig, date: datetime.date) -> Window:
    """Pin a date and its look-back. The table's partitions and statistics prune files without opening them."""
    _date_column(snapshot.schema, window, snapshot.root)
    source = snapshot.pin(DateRange(snapshot.schema.field(window.column), *rough_look_back(window, date)))

    def count(file: DatasetFile) -> _FileCounts:
        whole = Split(source.root, [(file, [])], mapping=source.mapping)
        return _count_file(whole, source.arrow_schema, window, _days_of(window, date))

    with ThreadPoolExecutor(8) as threads:
        counted = _with_rows(threads.map(count, source.files), window, date, source.root)
    return _window(source.replace(files=[each.file for each in counted]), source.fields, counted, window, date)


def rough_look_back(window: WindowConfig, date: datetime.date) -> tuple[datetime.date, datetime.date]:
    """Return two dates between which the look-back lies in any time zone. The run later picks the exact rows."""
    return date - datetime.timedelta(window.lookback_days) - LOOK_BACK_MARGIN, date + LOOK_BACK_MARGIN


def check_ready(source: StoragePath, window: WindowConfig, date: datetime.date) -> None:
    if marker := missing_marker(source, window, date):
        raise no_rows_error(window, f"{date} is not ready: {marker} does not exist")


def _days_of(window: WindowConfig, date: datetime.date) -> range:
    return range(day_number(date) - window.lookback_days + 1, day_number(date) + 1)


def _with_rows(
    files: Iterable[_FileCounts], window: WindowConfig, date: datetime.date, source: StoragePath
) -> list[_FileCounts]:
    """Return the files that have rows in the look-back. Raises if none has rows on the date itself."""
    counted = [each for each in files if each.rows_by_day]
    if not any(each.rows_by_day[day_number(date)] for each in counted):
        raise no_rows_error(window, f"The source {source} has no rows for {date}")
    return counted


def _window(
    source: Dataset, own_fields: list[pa.Field], counted: list[_FileCounts], window: WindowConfig, date: datetime.date
) -> Window:
    days, rows_by_day = _days_of(window, date), sum((each.rows_by_day for each in counted), Counter[int]())
    date_column = date_column_of(source, window)
    look_back = LookBack(date_column=date_column, first=days[0], last=days[-1], dates=len(rows_by_day))
    return Window(source.replace(look_back=look_back), own_fields, rows_by_day, date)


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


def _count_file(whole: Split, schema: pa.Schema, window: WindowConfig, days: range) -> _FileCounts:
    """Count the rows that a split's one file has on each of these days."""
    [(file, _)] = whole.parts
    if window.column in file.partition and window.column not in schema.names:
        groups = [Counter({_day_of_folder(file.partition, window, whole.root): rows}) for rows in file.row_groups]
    else:
        groups = _days_in_groups(whole, schema, window, days)
    kept = [Counter({day: rows for day, rows in group.items() if day is not None and day in days}) for group in groups]
    counted = file.replace(rows_in_window=[group.total() for group in kept])
    return _FileCounts(counted, schema, sum(kept, Counter[int]()))


def _days_in_groups(whole: Split, schema: pa.Schema, window: WindowConfig, days: range) -> list[Counter[int | None]]:
    """Count each row group's rows by day. The column is read only where the group's statistics leave that open."""
    [(file, _)] = whole.parts
    path = file.under(whole.root)
    date_column, field = _date_column(schema, window, path), schema.field(window.column)
    groups: list[Counter[int | None]] = [Counter() for _ in file.row_groups]
    for group, (low, high, nulls) in enumerate(_ranges(whole, field)):
        low, high = date_column.days(pa.array([low, high]).cast(values.value_type(field.type))).to_pylist()
        is_known = low is not None and high is not None and not (nulls and file.deleted)
        if is_known and (low == high or high < days[0] or low > days[-1]):
            groups[group][low] = file.row_groups[group] - nulls
            continue
        for rows in replace(whole, parts=[(file, [group])]).read(pa.schema([field])):
            found = date_column.days(rows.batch[0].drop_null())
            if found.null_count:
                raise _no_dates(window.column, path)
            days_found, counts = (each.to_pylist() for each in pc.value_counts(found).flatten())
            groups[group].update(dict(zip(days_found, counts, strict=True)))
    return groups


def _ranges(whole: Split, field: pa.Field) -> Iterator[tuple[Any, Any, int]]:
    """Yield a column's least value, greatest value and nulls in each row group. The values are None if unknown."""
    [(file, _)] = whole.parts
    with open_parquet(file.under(whole.root)) as parquet:
        metadata, current = parquet.metadata, current_fields(parquet.schema_arrow, whole.mapping)
    paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
    position = next((paths.index(name) for name, each in current.items() if each.name == field.name), None)
    for group in range(metadata.num_row_groups):
        stats = None if position is None else metadata.row_group(group).column(position).statistics
        if position is None:  # a lake's partition column
            yield file.partition.get(field.name), file.partition.get(field.name), 0
        elif stats is not None and stats.has_min_max and stats.has_null_count:
            yield stats.min, stats.max, stats.null_count
        else:
            yield None, None, 0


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
