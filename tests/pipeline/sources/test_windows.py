import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from synthouse import InputError
from synthouse.pipeline.config.table import WindowConfig
from synthouse.pipeline.sources.window import pin_window
from synthouse.synth.errors import Skipped
from tests.tables import days, orders, write_orders

DATES = days("2026-03-01", 10)


def pin(source, date=DATES[6], **keys):
    return pin_window(source, WindowConfig(**{"column": "ds", "lookback_days": 3} | keys), date)


def test_folders_outside_the_window_are_never_opened(tmp_path):
    write_orders(tmp_path, DATES)
    for date in DATES[3], DATES[7], "__HIVE_DEFAULT_PARTITION__":
        (tmp_path / f"ds={date}").mkdir(exist_ok=True)
        (tmp_path / f"ds={date}/0.parquet").write_text("not Parquet")
    window = pin(tmp_path)
    assert [file.path for file in window.dataset.files] == [f"ds={date}/0.parquet" for date in DATES[4:7]]
    assert (window.dataset.rows, window.own_rows) == (900, 300)


@pytest.mark.parametrize("options", [{}, {"write_statistics": False}, {"use_deprecated_int96_timestamps": True}])
@pytest.mark.parametrize(
    ("spell", "folder"),
    [
        (lambda at: at, {"ds_date": "2026-03-07"}),
        (lambda at: at.isoformat(), {"ds_date": "2026-03-07"}),
        (lambda at: at.date(), {"ds": "2026-03-07"}),
        (lambda at: str(at.date()), {"ds": "2026-03-07"}),
        (lambda at: int(f"{at:%Y%m%d}"), {"ds": "20260307"}),
    ],
)
def test_a_column_in_the_files_is_counted_exactly(tmp_path, spell, folder, options):
    times = [at for place, date in enumerate(DATES) for at in orders(date, 100 + place)["ordered_at"].to_pylist()]
    column = [*map(spell, times[:650]), None, *map(spell, times[650:])]
    pq.write_table(pa.table({"ds": column}), tmp_path / "all.parquet", row_group_size=70, **options)
    window = pin(tmp_path / "all.parquet")
    assert (window.dataset.rows, window.own_rows) == (104 + 105 + 106, 106)
    assert [group for _, groups in window.dataset.splits()[0].parts for group in groups] == [5, 6, 7, 8, 9, 10]
    assert window.dataset.look_back.date_column.partition(DATES[6]) == folder


def test_a_time_zone_says_where_a_day_ends(tmp_path):
    times = pa.array([datetime.datetime(2026, 3, 7, hour) for hour in (2, 12)], pa.timestamp("us", "UTC"))
    pq.write_table(pa.table({"ds": times}), tmp_path / "0.parquet")
    assert (pin(tmp_path).own_rows, pin(tmp_path, timezone="America/New_York").own_rows) == (2, 1)


def test_an_empty_date_fails_or_is_skipped(tmp_path):
    write_orders(tmp_path, DATES[:6])
    with pytest.raises(InputError, match="has no rows for 2026-03-07"):
        pin(tmp_path)
    with pytest.raises(Skipped):
        pin(tmp_path, on_empty="skip")


@pytest.mark.parametrize(("marker", "path"), [("_SUCCESS", "ds=2026-03-07/_SUCCESS"), ("_%Y%m%d.ok", "_20260307.ok")])
def test_a_date_waits_for_its_marker(tmp_path, marker, path):
    write_orders(tmp_path, DATES)
    with pytest.raises(InputError, match=f"not ready: .*{path} does not exist"):
        pin(tmp_path, ready_marker=marker)
    (tmp_path / path).touch()
    assert pin(tmp_path, ready_marker=marker).own_rows == 300


@pytest.mark.parametrize(
    ("column", "message"), [("dss", "has no column"), ("amount", "holds no dates"), ("channel", "is no date like")]
)
def test_a_column_without_dates_is_not_taken_for_an_empty_day(tmp_path, column, message):
    write_orders(tmp_path, DATES)
    with pytest.raises(InputError, match=message):
        pin(tmp_path, column=column, on_empty="skip")


def test_an_unusual_volume_is_a_warning_unless_it_is_weekly(tmp_path):
    write_orders(tmp_path, DATES)
    write_orders(tmp_path, [DATES[0], DATES[6], DATES[7]], rows=40)
    assert pin(tmp_path, lookback_days=30).warnings() == [
        "2026-03-07 has 40 rows, and the 6 days before it have a median of 300."
    ]
    assert pin(tmp_path, DATES[7], lookback_days=30).warnings() == pin(tmp_path, DATES[8]).warnings() == []


def test_a_column_that_the_date_lacks_is_gone(tmp_path):
    write_orders(tmp_path, DATES)
    pq.write_table(orders(DATES[6]).drop_columns("amount"), tmp_path / f"ds={DATES[6]}/0.parquet")
    assert "amount" not in pin(tmp_path).dataset.arrow_schema.names
