"""Moving rows between dates."""

import datetime
from itertools import starmap

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synthouse import InputError
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.columns.base import Codes
from synthouse.synth.columns.key import check_key_capacity
from synthouse.synth.settings import TableSettings
from synthouse.synth.window.date_column import DateColumn, day_number, shifted
from synthouse.synth.window.discovery import find_timeline
from synthouse.synth.window.timeline import REFERENCE_DATE, ValidOnDate
from tests.tables import days, orders, plan_for, span

OSLO = "Europe/Oslo"


def scan_of(table):
    """Return a `Scan` that reads the table as one batch."""
    rows = RowBatch(table.combine_chunks().to_batches()[0])
    return lambda _, tally, settle: list(starmap(settle, enumerate(tally(rows))))


def timeline_of(table, column="ds", zone=None, **settings):
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    date_column = DateColumn(column=column, zone=zone)
    return find_timeline(
        scan_of(table), table.schema, len(table), date_column, TableSettings.parse(settings, "")
    ), columns


def with_dates(dates):
    return pa.concat_tables(orders(date, 50).append_column("ds", pa.array([date] * 50)) for date in dates)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (pa.array([datetime.date(2024, 2, 28), None]), [datetime.date(2024, 3, 1), None]),
        (pa.array([datetime.date(2024, 2, 28)], pa.date64()), [datetime.date(2024, 3, 1)]),
        (pa.array(["2024-02-28", "2024-02-28T23:59:59+02:00"]), ["2024-03-01", "2024-03-01T23:59:59+02:00"]),
        (
            pa.array(["20240228", "n/a", None, "2024-02-30"]).dictionary_encode(),
            ["20240301", "n/a", None, "2024-02-30"],
        ),
        (pa.array([20240228, 0, 99991231], pa.int32()), [20240301, 0, 99991231]),
        (pa.array([datetime.datetime(2024, 2, 28, 5)], pa.timestamp("ns")), [datetime.datetime(2024, 3, 1, 5)]),
    ],
)
def test_every_format_of_a_date_moves_and_keeps_its_type(before, after):
    moved = shifted(before, 2, None)
    assert (moved.to_pylist(), moved.type) == (after, before.type)


def test_placeholder_dates_are_not_moved():
    never = pa.array([datetime.datetime(*each) for each in ((9999, 12, 31), (1970, 1, 1), (1900, 1, 1), (1, 1, 1))])
    assert shifted(never, 400, None) == never


def test_a_timestamp_keeps_its_local_hour_over_a_change_to_summer_time():
    winter = pa.array([datetime.datetime(2024, 1, 15, 8)], pa.timestamp("us", OSLO))
    assert winter[0].as_py().hour == shifted(winter, 180, OSLO)[0].as_py().hour == 9


def test_a_time_that_the_date_lacks_is_rejected():
    times = pa.array([datetime.datetime(2024, 1, 15, hour, 30) for hour in (0, 1, 2)], pa.timestamp("us", OSLO))
    timeline, columns = timeline_of(pa.table({"at": times}), "at", OSLO)
    summer, winter = ((datetime.date(2026, *day) - REFERENCE_DATE).days for day in ((3, 29), (10, 25)))
    assert ValidOnDate(timeline=timeline, days=summer).holds(columns).tolist() == [True, False, True]
    assert ValidOnDate(timeline=timeline, days=winter).holds(columns).all()


@pytest.fixture(scope="module")
def timeline():
    return timeline_of(with_dates(days("2026-01-30", 4)))[0]


@given(date=st.dates(datetime.date(2000, 1, 1), datetime.date(2040, 1, 1)))
def test_rows_come_back_from_the_reference_date_as_they_were(timeline, date):
    rows = pa.concat_batches(with_dates([date]).to_batches())
    at_reference_date = timeline.at_reference_date(rows, day_number(date))
    assert [set(at_reference_date[name].to_pylist()) for name in ("ds", "month", "weekday")] == [
        {REFERENCE_DATE},
        {1},
        {"Monday"},
    ]
    moved = timeline.moved(
        dict(zip(rows.schema.names, at_reference_date.columns, strict=True)), (date - REFERENCE_DATE).days
    )
    assert pa.record_batch(moved) == rows


def test_within_one_month_names_tell_parts_from_constants():
    table = with_dates(days("2026-01-05", 7))
    day = np.repeat(np.arange(5, 12), 50)
    more = {"quantity": [1] * 350, "qtr": [1] * 350, "d": day, "day_of_year": day, "off": np.isin(day, (10, 11))}
    for name, column in more.items():
        table = table.append_column(name, pa.array(column))
    timeline, _ = timeline_of(table)
    assert set(timeline.shifted_columns) == {"ds", "ordered_at", "shipped_at", "returned_on"}
    assert {name: part.name for name, part in timeline.parts.items()} == {
        "month": "month",
        "weekday": "weekday's name",
        "qtr": "quarter",
        "d": "day",
        "day_of_year": "day of year",
        "off": "weekend",
    }


def test_a_derived_column_is_derived_again_after_a_move():
    table = with_dates(days("2026-01-05", 3)).append_column("label", pa.array(["x"] * 150))
    timeline, columns = timeline_of(table, columns={"label": {"derive": "strftime(ds, '%d.%m.')"}})
    assert timeline.moved(columns, 31)["label"][0].as_py() == "05.02."
    assert timeline.needs(["label"]) == {"label", "ds"}


def test_a_constraint_must_hold_on_any_date():
    table = with_dates(days("2026-01-05", 3))
    assert timeline_of(table, constraints=["shipped_at >= ds"])[0].derived == []
    with pytest.raises(InputError, match="depends on the calendar"):
        timeline_of(table, constraints=["shipped_at >= '2026-01-01'"])


@pytest.mark.parametrize("keys", [pa.array(range(1000, 2000), pa.int32()), [f"O-{n:06}" for n in range(1000)]])
def test_dates_share_no_key_whatever_their_volumes(keys):
    encoder, made = plan_for(keys, kind="key").replace(is_windowed=True), []
    for day, rows in enumerate([1, 30, 240, 250, 2000, 30_000] * 8):
        made += encoder.decode(Codes(np.zeros(rows, int), np.zeros(rows)), span(rows, seed=day, day=day)).to_pylist()
    assert len(set(made)) == len(made)


def test_a_type_too_narrow_for_years_of_keys_is_refused():
    check_key_capacity(pa.field("id", pa.int32()), 500_000, is_windowed=True)
    with pytest.raises(InputError, match="on each of 4,096 dates"):
        check_key_capacity(pa.field("id", pa.int32()), 600_000, is_windowed=True)
