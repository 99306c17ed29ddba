"""The S3 server behind a proxy that fails some of its requests, and with the markers that other clients leave."""

import json
import random
import time
from contextlib import suppress
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from synthouse.pipeline.parquet.footers import pin_dataset
from synthouse.pipeline.sources.files import pin_table
from synthouse.pipeline.targets.store import StoreTarget
from synthouse.synth.storage import locks, paths
from synthouse.synth.storage.paths import file_sizes, parse_path, write_parquet
from tests.pipeline.targets.test_target import stage
from tests.services.processes import finished, spark_connect
from tests.services.stores import proxied
from tests.tables import ON_SPARK, QUICK, customers

NOT_RETRIED = 400  # the S3 client would repeat a request after most other answers


@pytest.fixture(scope="module")
def behind(s3):
    with proxied(s3) as proxy:
        yield proxy


@pytest.fixture
def proxy(behind, monkeypatch):
    """This process reaches the store through it."""
    behind.fail(lambda _: None)
    for name, value in behind.store.variables.items():
        monkeypatch.setenv(name, value)
    paths._connect.cache_clear()
    yield behind
    paths._connect.cache_clear()


def test_runs_publish_while_one_request_in_twenty_fails(s3, proxy, synthouse_process, shop, tmp_path):
    write_deltalake("s3://lake/flaky/delta", customers(500), storage_options=s3.variables)
    formats = "parquet", "delta", "iceberg"
    tables = {
        name: {"source": "s3://lake/flaky/delta", "target": f"s3://lake/flaky/twin/{name}", "target_format": name}
        | ({"model": QUICK} if name == "parquet" else {"copy": True})
        for name in formats
    }
    draws, faults = random.Random(0), [500, 503, "lost answer"]
    with spark_connect(tmp_path, {}, **proxy.store.variables) as address:
        config = shop(
            top={"workdir": "s3://lake/flaky/work", "spark": {**ON_SPARK, "remote": address}, "tables": tables}
        )
        proxy.fail(lambda _: draws.choice(faults) if draws.random() < 0.05 else None)
        for rows in 500, 300:
            write_deltalake("s3://lake/flaky/delta", customers(rows), mode="overwrite", storage_options=s3.variables)
            for _ in range(3):  # as Airflow tries; it would give up after any other exit code
                said = (process := synthouse_process("run", config)).communicate()[0]
                assert process.returncode in (0, 1), said
                if process.returncode == 0:
                    break
            assert process.returncode == 0, said
            assert [pin_table(parse_path(tables[name]["target"])).rows for name in formats] == [rows] * 3
    for name in formats:
        finished(synthouse_process("rollback", config, "--table", name))
    assert [pin_table(parse_path(tables[name]["target"])).rows for name in formats] == [500] * 3
    assert DeltaTable(tables["delta"]["target"], storage_options=s3.variables).version() == 2
    assert len(proxy.faults) > 50


def test_a_failed_request_is_never_taken_for_damage(proxy):
    folder = parse_path("s3://lake/read")
    write_parquet(pa.table({"x": range(100_000)}), folder / "a.parquet")
    for failing in count():
        proxy.fail(lambda number, failing=failing: NOT_RETRIED if number >= failing else None)
        with suppress(OSError):
            dataset = pin_dataset(folder)
            assert sum(len(rows.batch) for rows in dataset.splits()[0].read(dataset.arrow_schema)) == 100_000
            break
    assert failing > 5


def test_a_publish_that_any_request_fails_loses_no_version(proxy, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 2)  # for the claim that a failed request leaves behind
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.2)
    target, failures = StoreTarget(parse_path("s3://lake/published/table")), 0
    target.publish(stage(target, "0"), None, overwrite=False)
    for version in count(1):
        manifest, before = stage(target, str(version)), target.batch()
        proxy.fail(lambda number, failing=3 * version: NOT_RETRIED if number == failing else None)
        try:
            target.publish(manifest, before, overwrite=False)
        except OSError:
            failures += 1
        is_past_the_end = not proxy.faults
        proxy.fail(lambda _: None)
        target.publish(manifest, before, overwrite=False)
        assert target.holds_run(str(version)) and target.previous_version().batch == before
        if is_past_the_end:
            break
    assert failures > 10


def test_a_lock_that_cannot_be_renewed_says_so(proxy, monkeypatch, caplog):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1)
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.1)
    with pytest.raises(OSError, match="could not be renewed"), locks.hold_lock(parse_path("s3://lake/lock")):
        proxy.fail(lambda _: NOT_RETRIED)
        time.sleep(1.2)
        proxy.fail(lambda _: None)
    assert "could not be renewed" in caplog.text


def test_folder_markers_are_no_files(s3, proxy):
    folder = parse_path("s3://lake/marked/table")
    for marker in "marked_$folder$", "marked/table_$folder$", "marked/table/ds=1_$folder$", "marked/table/ds=2":
        parse_path(f"s3://lake/{marker}").write_bytes(b"")
    pq.write_table(pa.table({"x": [1]}), "lake/marked/table/ds=1/a.parquet", filesystem=s3.files)
    assert (pin_dataset(folder).rows, list(file_sizes(folder))) == (1, ["ds=1/a.parquet"])

    parse_path("s3://lake/blob").write_bytes(b"")
    target = StoreTarget(parse_path("s3://lake/blob/table"))
    target.table.write_bytes(b"")
    target.publish(stage(target, "1"), None, overwrite=False)
    assert json.loads((target.root / "_manifest.json").read_bytes())["batch"] == "1"
