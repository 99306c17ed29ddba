"""Delta and Iceberg as targets. Each is read back by its own library."""

import datetime
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from pyiceberg.table import StaticTable

from synthouse import InputError
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.parquet.writer import cast_to, write_chunk
from synthouse.pipeline.sources.files import pin_table
from synthouse.pipeline.targets import target_of, target_schema
from synthouse.pipeline.targets.manifest import SCHEMA_FILE, Manifest
from synthouse.synth.audit.gate import Verdict
from tests.lakes import configure_catalog

NAMED = {"iceberg": {"catalog": "lake", "target": "twin.orders"}}
KINDS = {
    "delta": {"target": "out", "target_format": "delta"},
    "iceberg in a folder": {"target": "out", "target_format": "iceberg"},
    "iceberg in a catalog": NAMED,
    "iceberg in a catalog, with a folder": NAMED | {"target": "out"},
}
DAY, MOMENT = datetime.date(2026, 3, 1), datetime.datetime(2026, 3, 1, 12, 30)


class Lake:
    def __init__(self, kind, folder, catalog):
        self.is_delta, self.folder, self.catalog = kind == "delta", folder / "out", catalog
        self.config = Config.of({"name": "c", "tables": {"t": {"source": "in", **KINDS[kind]}}}, folder).tables["t"]

    def target(self, day=None):
        return target_of(self.config, day and f"ds=2026-03-0{day}")

    def publish(self, columns, day=None, partition_by=(), appends=False):
        rows, target, name = pa.record_batch(columns), self.target(day), uuid.uuid4().hex
        rows = cast_to(rows, target_schema(rows.schema, self.config))
        target.check(overwrite=False)
        kept = target.manifest().files if appends else []
        files = kept + write_chunk([rows], target.staging / name, list(partition_by), 0)
        pq.write_metadata(rows.schema, target.staging / name / SCHEMA_FILE)
        about = {"table": "t", "date": DAY, "run": name, "batch": name, "published_at": MOMENT, "model": None}
        layout = {"partition_by": list(partition_by), "columns": list(rows.schema), "kept_files": len(kept)}
        manifest = Manifest(**about, **layout, files=files, rows=len(rows), verdict=Verdict(checks=[]))
        target.publish(manifest, target.batch(), overwrite=False)
        assert target.holds_run(name)

    def open(self):
        if self.is_delta:
            return DeltaTable(self.folder)
        named = self.config.iceberg.target
        return self.catalog.load_table(named) if named else StaticTable.from_metadata(str(self.folder))

    def rows(self):
        table = self.open().to_pyarrow_dataset().to_table() if self.is_delta else self.open().scan().to_arrow()
        return table.sort_by("id").to_pylist()

    def commits(self):
        return self.open().version() + 1 if self.is_delta else len(self.open().snapshots())


@pytest.fixture(params=KINDS)
def lake(request, tmp_path, monkeypatch):
    return Lake(request.param, tmp_path, configure_catalog(tmp_path, monkeypatch))


def test_a_batch_an_append_and_a_rollback_are_one_commit_each(lake):
    first = {"id": [1, 2], "region": ["a b/%", None], "tags": [["x"], []], "at": [{"x": 1}, None]}
    lake.publish(first, partition_by=["region"])
    assert (lake.rows(), lake.commits()) == (pa.table(first).to_pylist(), 1)
    second = {"new": [1.5], "id": ["three"], "region": ["north"], "at": [{"y": "z"}]}
    lake.publish(second, partition_by=["region"])
    assert (lake.rows(), lake.commits()) == (pa.table(second).to_pylist(), 2)
    assert list(lake.rows()[0]) == list(second)
    lake.target().roll_back()
    assert (lake.rows(), lake.commits()) == (pa.table(first).to_pylist(), 3)
    lake.publish(first | {"id": [3, 4]}, partition_by=["region"], appends=True)
    assert ([row["id"] for row in lake.rows()], lake.commits()) == ([1, 2, 3, 4], 4)
    with pytest.raises(InputError, match="is partitioned by"):
        lake.publish(first)


def test_every_type_is_read_back(lake):
    columns = {
        "id": pa.array([200], pa.uint8()),
        "huge": pa.array([2**64 - 1], pa.uint64()),
        "price": [Decimal("1.25")],
        "view": pa.array(["x"], pa.string_view()),
        "kind": pa.array(["x"]).dictionary_encode(),
        "local": pa.array([MOMENT], pa.timestamp("ns")),
        "times": pa.array([[MOMENT]], pa.large_list(pa.timestamp("ms"))),
        "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        "a.b c": [True],
        "day": [DAY],
        "instant": pa.array([MOMENT], pa.timestamp("s", "Europe/Berlin")),
    }
    columns |= {} if lake.is_delta else {"time": [MOMENT.time()], "uuid": pa.array([uuid.uuid4().bytes], pa.uuid())}
    lake.publish(columns, partition_by=["day", "kind", "id"])
    assert lake.rows() == pa.table(columns).to_pylist()


def test_dates_may_gain_and_lose_columns(lake):
    required = pa.schema([pa.field("id", pa.int64(), False), pa.field("old", pa.string(), False)])
    lake.publish(pa.record_batch({"id": [1], "old": ["x"]}, schema=required), day=1)
    lake.publish({"id": [2], "local": [MOMENT]}, day=2)
    lake.publish({"id": [3], "local": [MOMENT]}, day=2)
    assert lake.rows() == [
        {"id": 1, "old": "x", "ds": DAY, "local": None},
        {"id": 3, "old": None, "ds": DAY.replace(day=2), "local": MOMENT},
    ]
    assert not lake.is_delta or "timestampNtz" in lake.open().protocol().reader_features
    lake.target(2).roll_back()
    assert [row["id"] for row in lake.rows()] == [1, 2]
    assert len(lake.target().dates()) == 2


def test_a_date_may_change_a_type_only_as_the_format_allows(lake):
    lake.publish({"id": pa.array([1], pa.int32())}, day=1)
    with pytest.raises(InputError, match=r"'id' is int32 in the published dates .* and string now"):
        lake.publish({"id": ["two"]}, day=2)
    if lake.is_delta:
        with pytest.raises(InputError, match="Delta cannot read both"):
            lake.publish({"id": [2**40]}, day=2)
    else:
        lake.publish({"id": [2**40]}, day=2)
    assert [row["id"] for row in lake.rows()] == [1, 2**40][: lake.commits()]


def test_a_publish_that_dies_after_its_commit_is_finished_without_another(lake, monkeypatch):
    lake.publish({"id": [1]})
    kind = type(lake.target())

    def commit_and_die(*arguments, commit=kind._commit):
        commit(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(kind, "_commit", commit_and_die)
        lake.publish({"id": [2]})
    lake.target().recover()
    assert (lake.rows(), lake.commits(), len(lake.target().versions())) == ([{"id": 2}], 2, 2)


def test_someone_elses_table_or_files_are_not_replaced(lake):
    if lake.config.iceberg.target:
        lake.catalog.create_namespace("twin")
        lake.catalog.create_table("twin.orders", pa.schema({"id": pa.int64()})).append(pa.table({"id": [1]}))
    else:
        lake.folder.mkdir()
        (lake.folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds files"):
        lake.publish({"id": [2]})


@pytest.mark.parametrize("lake", list(KINDS)[:2], indirect=True)
def test_a_target_can_be_read_as_a_source(lake):
    lake.publish({"id": [1], "region": ["north"]}, day=1, partition_by=["region"])
    dataset = pin_table(lake.folder)
    [batch] = [rows.batch for split in dataset.splits() for rows in split.read(dataset.arrow_schema)]
    assert batch.to_pylist() == lake.rows() == [{"id": 1, "region": "north", "ds": DAY}]
