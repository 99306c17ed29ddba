"""A windowed table through the command line."""

import datetime
import shutil

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.jobs.published import contents, manifest
from tests.tables import days, orders, write_orders

pytestmark = pytest.mark.usefixtures("spark")
DATES = days("2026-01-24", 12)


@pytest.fixture
def nightly(shop, tmp_path):
    def write(lookback_days=7, window=None, **keys):
        if not (tmp_path / "lake").exists():
            write_orders(tmp_path / "lake", DATES)
        return shop(
            **{"source": "lake"} | keys, window={"column": "ds", "lookback_days": lookback_days} | (window or {})
        )

    return write


def test_dates_share_a_model_and_each_has_its_own_times_keys_and_volume(synthouse, nightly, spark, tmp_path):
    config, root = nightly(scale=2, partition_by=["ds", "channel", "month"]), tmp_path / "out/customers"
    write_orders(tmp_path / "lake", [DATES[8]], rows=100)
    result = synthouse("run", "--verbose", config, "--from", "2026-01-31", "--to", "2026-02-01")
    assert "2026-02-01 has 100 rows, and the 6 days before it have a median of 300" in result.stdout
    first, second = (manifest(root / f"ds={date}") for date in DATES[7:9])
    assert (first["trained"], second["trained"], second["model"]) == (True, False, first["model"])
    assert "have a median of 300" in (tmp_path / second["verdict"]["report"]).read_text()

    rows = duckdb.sql(f"from '{root}/**/*.parquet'").df()
    assert rows.groupby(["ds", "month", "weekday"]).size().to_dict() == {
        (datetime.datetime(2026, 1, 31), 1, "Saturday"): 600,
        (datetime.datetime(2026, 2, 1), 2, "Sunday"): 200,
    }
    assert (rows["ordered_at"].dt.floor("D") == rows["ds"]).all()
    assert (rows["shipped_at"] - rows["ordered_at"]).dt.total_seconds().between(0, 4 * 86_400).all()
    returns = duckdb.sql("select distinct if(year(returned_on) = 9999, -1, datediff('day', ds, returned_on)) from rows")
    assert sorted(returns.fetchall()) == [(-1,), (9,)]
    assert rows["order_id"].is_unique
    assert spark.read.parquet(str(root)).count() == len(pq.read_table(root)) == 800


def test_a_date_keeps_its_model_and_rows_and_a_backfill_displaces_no_newer_model(synthouse, nightly, tmp_path):
    config, root = nightly(lookback_days=3), tmp_path / "out/customers"
    write_orders(tmp_path / "lake", DATES[6:], web=0.9)
    synthouse("run", config, "--date", DATES[9])
    newest = contents(root)

    assert "drift: in 'channel'" in synthouse("run", "--verbose", config, "--from", DATES[2], "--to", DATES[3]).stdout
    assert newest.items() <= contents(root).items()
    synthouse("run", config, "--date", DATES[10])
    models = [manifest(root / f"ds={DATES[day]}")["model"] for day in (2, 3, 9, 10)]
    assert models[0] == models[1] != models[2] == models[3]

    # With its run folder and a file gone, the manifest alone says how the date was made.
    folder = root / f"ds={DATES[3]}"
    rows = pq.read_table(folder)
    shutil.rmtree(tmp_path / "work/customers" / manifest(folder)["run"])
    next(folder.glob("*.parquet")).unlink()
    assert "its input is unchanged" in synthouse("run", "--verbose", config, "--date", DATES[3]).stdout
    assert pq.read_table(folder) == rows

    assert "4 from 2026-01-26, with 1,200 rows; 5 missing" in synthouse("status", config).stdout
    assert str(DATES[3]) in synthouse("rollback", config, "--table", "customers", code=2).stderr
    model = models[3]
    assert "Give --rows" in synthouse("generate", model, "--target", "far", code=2).stderr
    synthouse("generate", model, "--target", "far", "--rows", 50, "--date", "2031-07-04")
    assert set(pq.read_table(tmp_path / "far/ds=2031-07-04")["weekday"].to_pylist()) == {"Friday"}


def test_a_timestamp_in_one_file_is_a_window_too_on_the_night_that_clocks_change(synthouse, nightly, tmp_path):
    table = pa.concat_tables(orders(date) for date in days("2026-03-24", 7)).select(["amount", "ordered_at"])
    table = table.cast(table.schema.set(1, pa.field("ordered_at", pa.timestamp("us", "Europe/Oslo"))))
    config = nightly(data=table, source="customers.parquet", window={"column": "ordered_at"}, rows=3000)
    synthouse("run", config, "--date", "2026-03-29")
    times = pq.read_table(tmp_path / "out/customers/ordered_at_date=2026-03-29")["ordered_at"].to_pandas()
    assert set(times.dt.date) == {datetime.date(2026, 3, 29)}
    assert set(times.dt.hour) == set(range(24)) - {2}


def test_without_a_date_a_run_takes_yesterday_and_an_empty_one_fails_or_is_skipped(synthouse, nightly, tmp_path):
    yesterday = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(1)
    assert f"no rows for {yesterday}" in synthouse("run", nightly(), code=2).stderr
    assert "skipped" in synthouse("run", nightly(window={"on_empty": "skip"})).stdout
    assert not (tmp_path / "out").exists()


def test_a_target_of_another_layout_is_not_mixed_with_dates(synthouse, nightly, tmp_path):
    (tmp_path / "out/customers/region=north").mkdir(parents=True)
    assert "holds region=north" in synthouse("run", nightly(), "--date", DATES[5], "--overwrite", code=2).stderr


def test_a_backfill_needs_a_window_and_both_ends(synthouse, nightly, shop):
    assert (
        "needs a table with a window" in synthouse("run", shop(), "--from", DATES[0], "--to", DATES[1], code=2).stderr
    )
    assert "both --from and --to" in synthouse("run", nightly(), "--from", DATES[0], code=2).stderr
    assert "lies after" in synthouse("run", nightly(), "--from", DATES[1], "--to", DATES[0], code=2).stderr
