"""Delta and Iceberg as sources, and the folders that only look like plain Parquet."""

import datetime
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.transforms import DayTransform
from pyiceberg.types import LongType, StringType

from synthouse import InputError
from synthouse.jobs.cli.init.tables import find_tables
from synthouse.pipeline.config.table import TableConfig, WindowConfig
from synthouse.pipeline.sources import source_of
from synthouse.pipeline.sources.files import pin_table
from tests import lakes
from tests.tables import days

DATE = datetime.date(2026, 3, 10)
ROWS = pa.table({"id": pa.array(range(6), pa.int32()), "region": ["a b/%", "north", None] * 2, "at": [{"x": 1}] * 6})


def rows_of(dataset):
    batches = [rows.batch for split in dataset.splits() for rows in split.read(dataset.arrow_schema)]
    table = pa.Table.from_batches(batches, dataset.arrow_schema)
    assert len(table) == sum(split.rows for split in dataset.splits())
    return table.sort_by(table.column_names[0]).to_pylist()


def source_at(**keys):
    return source_of(TableConfig.parse(keys | {"target": "out"}, ""))


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    return lakes.configure_catalog(tmp_path, monkeypatch)


@pytest.fixture
def iceberg(catalog):
    table = catalog.create_table("shop.orders", ROWS.schema)
    table.append(ROWS)
    return table


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "warehouse/shop/orders"


def test_delta_after_an_overwrite_a_delete_and_a_new_column(tmp_path):
    write_deltalake(tmp_path, ROWS.set_column(0, "id", [pa.array([99] * 6, pa.int32())]), partition_by=["region"])
    write_deltalake(tmp_path, ROWS, mode="overwrite")
    DeltaTable(tmp_path).delete("id = 0")
    write_deltalake(tmp_path, pa.table({"id": [7], "region": ["x"], "new": [1.5]}), mode="append", schema_mode="merge")
    dataset = pin_table(tmp_path)
    assert rows_of(dataset) == DeltaTable(tmp_path).to_pyarrow_dataset().to_table().sort_by("id").to_pylist()
    assert (dataset.rows, dataset.partition_by) == (6, ["region"])


@pytest.mark.parametrize("mode", ["name", "id"])
def test_deltas_renamed_columns_keep_their_meaning(tmp_path, mode):
    write_deltalake(tmp_path, ROWS, partition_by=["region"], configuration={"delta.columnMapping.mode": mode})
    lakes.rename_delta_columns(tmp_path, {"id": "number", "at": "id", "x": "y"})
    assert rows_of(pin_table(tmp_path))[0] == {"number": 0, "region": "a b/%", "id": {"y": 1}}


def test_rows_in_a_deletion_vector_stay_deleted(tmp_path):
    table, folder = pa.table({"id": range(3000), "region": ["a b"] * 3000}), tmp_path / "a table"
    options = {"configuration": {"delta.enableDeletionVectors": "true"}, "partition_by": ["region"]}
    write_deltalake(folder, table, writer_properties=WriterProperties(max_row_group_size=1000), **options)
    source = source_at(source=folder)
    before, deleted = source.fingerprint(source.pin(DATE), DATE), [0, 5, *range(1000, 2000), 2500]
    lakes.add_deletion_vector(folder, deleted)
    dataset = source.pin(DATE).replace(split_rows=10)
    assert [row["id"] for row in rows_of(dataset)] == sorted(set(range(3000)) - set(deleted))
    assert sum(len(rows.batch) for split in dataset.splits() for rows in split.read(pa.schema([]))) == dataset.rows
    assert source.fingerprint(dataset, DATE) != before


def test_a_feature_of_deltas_that_cannot_be_read_is_named(tmp_path):
    write_deltalake(tmp_path, ROWS)
    features = {"readerFeatures": ["fromTheFuture"], "writerFeatures": ["fromTheFuture"]}
    lakes.delta_commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(InputError, match="fromTheFuture"):
        pin_table(tmp_path)


def test_iceberg_after_an_overwrite_a_delete_and_changed_columns(iceberg, folder):
    with iceberg.update_spec() as update:
        update.add_identity("region")
    iceberg.overwrite(ROWS.slice(1))
    iceberg.delete("id = 4")
    source = source_at(iceberg={"catalog": "lake", "source": "shop.orders"})
    before = source.fingerprint(source.pin(DATE), DATE)
    with iceberg.update_schema() as update:
        update.rename_column("id", "number").update_column("id", LongType()).rename_column("at.x", "y")
    iceberg.update_schema().add_column("id", StringType()).add_column(("at", "x"), StringType()).commit()
    expected = [
        {"number": row["id"], "region": row["region"], "at": {"y": 1, "x": None}, "id": None}
        for row in ROWS.take([1, 2, 3, 5]).to_pylist()
    ]
    dataset = source.pin(DATE)
    assert rows_of(dataset) == rows_of(pin_table(folder)) == expected
    assert (dataset.partition_by, dataset.fields[0].type, dataset.fields[0].metadata) == (["region"], pa.int64(), None)
    assert before != source.fingerprint(dataset, DATE) == source.fingerprint(source.pin(DATE), DATE)


def test_a_column_that_was_dropped_and_added_again_is_empty(iceberg, folder):
    iceberg.update_schema().delete_column("region").commit()
    iceberg.update_schema().add_column("region", StringType()).commit()
    assert {row["region"] for row in rows_of(pin_table(folder))} == {None}


def test_older_files_have_a_new_columns_initial_default(iceberg, folder):
    iceberg.update_schema().add_column("plan", StringType(), default_value="basic").commit()
    assert {row["plan"] for row in rows_of(pin_table(folder))} == {"basic"}


@pytest.mark.parametrize("file_format", [FileFormat.PARQUET, FileFormat.PUFFIN])
def test_position_deletes_are_applied_and_equality_deletes_refused(iceberg, folder, file_format):
    lakes.add_delete_file(iceberg, [1, 4], file_format=file_format)
    assert (
        [row["id"] for row in rows_of(pin_table(folder))] == iceberg.scan().to_arrow()["id"].to_pylist() == [0, 2, 3, 5]
    )
    lakes.add_delete_file(iceberg, [0], DataFileContent.EQUALITY_DELETES)
    with pytest.raises(InputError, match="equality deletes"):
        pin_table(folder)


def test_files_that_were_added_from_elsewhere_are_read_by_their_names(catalog, tmp_path, folder):
    table = catalog.create_table("shop.orders", ROWS.schema)
    pq.write_table(ROWS, tmp_path / "old.parquet")
    table.add_files([f"file://{tmp_path}/old.parquet"])
    table.update_schema().rename_column("id", "number").commit()
    assert [row["number"] for row in rows_of(pin_table(folder))] == list(range(6))


def test_an_iceberg_folder_may_have_been_moved(iceberg, folder, tmp_path):
    assert rows_of(pin_table(folder.rename(tmp_path / "moved"))) == ROWS.to_pylist()


def test_ambiguous_metadata_is_refused(catalog, iceberg, folder):
    latest = max(folder.glob("metadata/*.metadata.json"))
    failed = shutil.copy(latest, latest.with_name("00001-of-a-failed-commit.metadata.json"))
    with pytest.raises(InputError, match=r"ambiguous.*several metadata files.*iceberg: \{catalog"):
        pin_table(folder)
    iceberg.append(ROWS)
    assert pin_table(folder).rows == 12 and failed.exists()
    catalog.drop_table("shop.orders")
    catalog.create_table("shop.orders", ROWS.schema)
    with pytest.raises(InputError, match="several tables"):
        pin_table(folder)


def test_an_unknown_table_or_catalog_is_named(catalog):
    with pytest.raises(InputError, match=r"NoSuchTableError.*shop\.nothing"):
        source_at(iceberg={"catalog": "lake", "source": "shop.nothing"}).pin(DATE)
    with pytest.raises(InputError, match="PYICEBERG_CATALOG__POND__URI"):
        source_at(iceberg={"catalog": "pond", "source": "shop.orders"}).pin(DATE)


@pytest.mark.parametrize("column", ["day", "text", "digits", "number", "at", "local"])
@pytest.mark.parametrize("lake", ["delta", "iceberg"])
def test_a_window_opens_no_file_of_distant_dates(catalog, folder, lake, column):
    dates = pa.array([day for day in days("2026-03-01", 20) for _ in range(3)])
    text, local = dates.cast(pa.string()), dates.cast(pa.timestamp("us"))
    digits = pa.array([day.replace("-", "") for day in text.to_pylist()])
    columns = {"day": dates, "text": text, "digits": digits, "number": digits.cast(pa.int64()), "local": local}
    rows = pa.table(columns | {"at": local.cast(pa.timestamp("us", "UTC"))})
    if lake == "delta":
        write_deltalake(folder, rows, partition_by=["day" if column in ("at", "local") else column])
    else:
        table = catalog.create_table("shop.orders", rows.schema)
        table.update_spec().add_field("at", DayTransform()).commit()
        for day in range(20):
            (path := folder / f"data/{day + 1:02}").mkdir(parents=True)
            pq.write_table(rows.slice(3 * day, 3), path / "rows.parquet")
        table.add_files([f"file://{path}" for path in folder.rglob("rows.parquet")])
    for file in folder.rglob("*.parquet"):
        if file.parent.name.endswith(("01", "20")):
            file.unlink()
    window = source_at(source=folder).pin_window(WindowConfig(column=column, lookback_days=2), DATE)
    assert (window.own_rows, window.dataset.rows, len(rows_of(window.dataset))) == (3, 6, 6)


def test_a_window_counts_no_deleted_row(tmp_path):
    rows = pa.table({"id": range(5), "day": [DATE, DATE, DATE, None, None]})
    write_deltalake(tmp_path, rows, configuration={"delta.enableDeletionVectors": "true"})
    lakes.add_deletion_vector(tmp_path, [0, 4])
    assert source_at(source=tmp_path).pin_window(WindowConfig(column="day"), DATE).own_rows == 2


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("delta/region=north", "inside the Delta table .*delta"),
        ("warehouse/shop/orders/data", "inside the Iceberg table .*orders"),
        ("warehouse", "The Iceberg table .*orders cannot be read as plain Parquet"),
        ("", "table .* cannot be read as plain Parquet"),
        ("hudi", "The Hudi table .*Spark's catalog"),
        ("hudi/a/part.parquet", "inside the Hudi table"),
    ],
)
def test_a_part_of_a_lake_is_not_read_as_plain_parquet(iceberg, tmp_path, path, message):
    write_deltalake(tmp_path / "delta", ROWS, partition_by=["region"])
    for name in ".hoodie", "a":
        (tmp_path / "hudi" / name).mkdir(parents=True)
    pq.write_table(ROWS, tmp_path / "hudi/a/part.parquet")
    with pytest.raises(InputError, match=message):
        pin_table(tmp_path / path)


def test_a_folder_named_metadata_is_no_iceberg_table(tmp_path):
    (tmp_path / "metadata").mkdir()
    pq.write_table(ROWS, tmp_path / "metadata/a.parquet")
    assert pin_table(tmp_path).rows == pin_table(tmp_path / "metadata").rows == 6


def test_a_streaming_sink_has_only_its_committed_files(spark, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(12):  # the tenth batch compacts the log
        (tmp_path / f"in/{number}.json").write_text(json.dumps({"id": number, "odd": number % 2}))
    stream = spark.readStream.schema("id int, odd int").option("maxFilesPerTrigger", 1).json(str(tmp_path / "in"))
    sink = stream.writeStream.partitionBy("odd").option("checkpointLocation", str(tmp_path / "checkpoint"))
    sink.trigger(availableNow=True).start(str(tmp_path / "sink")).awaitTermination()
    shutil.copy(next(tmp_path.glob("sink/odd=1/*.parquet")), tmp_path / "sink/odd=1/part-of-a-failed-batch.parquet")
    assert rows_of(pin_table(tmp_path / "sink")) == [{"id": number, "odd": number % 2} for number in range(12)]


def test_init_finds_the_lakes_in_a_folder(iceberg, tmp_path):
    for name in "sales_1", "sales_2":  # as plain Parquet, these would be the parts of one table
        write_deltalake(tmp_path / "warehouse/delta" / name, ROWS)
    pq.write_table(ROWS, tmp_path / "warehouse/plain.parquet")
    (tmp_path / "warehouse/events/.hoodie").mkdir(parents=True)
    found = find_tables(tmp_path / "warehouse")
    assert {name: each.rows for name, each in found.sources.items()} == dict.fromkeys(
        ["orders", "sales_1", "sales_2", "plain"], 6
    )
    assert "events is left out. The Hudi table" in found.notes[0]
