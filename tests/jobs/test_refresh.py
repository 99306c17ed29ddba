"""A table that is refreshed day after day: reusing and retraining, schema changes, rollback and retention."""

import json
import os
import shutil
import time
from pathlib import Path

import pyarrow as pa
import pytest

from synthouse import Synthesizer
from tests.jobs.published import contents, manifest, published, report_of, with_stage
from tests.tables import QUICK, customers

pytestmark = pytest.mark.usefixtures("spark")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "out/customers"


@pytest.fixture
def refresh(synthouse, shop, root):
    def run(day, data=None, **keys):
        synthouse("run", shop(data, **keys), "--date", f"2026-03-{day:02}")
        return manifest(root)

    return run


def drifted():
    table = customers(seed=1).to_pandas()
    table.loc[:1200, "region"] = "east"
    return pa.table(table)


def checks(listed):
    return {check["name"]: check["figure"] for check in report_of(listed)["verdict"]["checks"]}


def test_a_model_is_reused_until_the_data_the_config_or_its_age_say_otherwise(refresh):
    first = refresh(1)
    reused = refresh(2, customers(5000, seed=1))
    assert (reused["model"], reused["why"], reused["rows"]) == (first["model"], "no drift", 5000)
    assert checks(reused)["membership"] == checks(first)["membership"]
    assert checks(reused)["columns"] != checks(first)["columns"]

    assert refresh(3, drifted(), retrain="never")["model"] == first["model"]
    moved = refresh(4)
    assert moved["why"] == "drift"
    assert "drift: in 'region', one category went from" in str(report_of(moved)["facts"])
    assert refresh(5, label="churned")["why"] == "the config has changed in label"
    assert "is 3 days old" in refresh(8, label="churned", max_model_age_days=2)["why"]
    assert refresh(9, label="churned", retrain="always")["trained"]


def test_a_refused_model_never_becomes_current_and_a_rollback_takes_a_model_back(refresh, synthouse, shop, root):
    first, before = refresh(1), contents(root)
    impossible = {"checks": {"columns": {"level": "error"}}}
    config = shop(drifted(), retrain="never", audit=impossible)
    assert "columns:" in synthouse("run", config, "--date", "2026-03-02", code=3).stderr
    status = synthouse("status", config).stdout
    assert "failed in audit" in status
    assert "4,000 rows for 2026-03-01" in status
    assert first["model"] in status

    assert refresh(3)["trained"]
    synthouse("rollback", config, "--table", "customers")
    assert contents(root) == before
    assert "No earlier version" in synthouse("rollback", config, "--table", "customers", code=2).stderr
    assert refresh(4, customers(seed=2))["model"] == first["model"]

    config = shop(privacy={"min_count": 20}, retrain="never")
    assert "retrain is never, but the config has changed in privacy" in synthouse("run", config, code=2).stderr


def test_a_model_whose_batch_failed_the_gate_is_not_reused_even_if_it_was_published(refresh):
    lenient = {"strict": True, "enforce": False}
    assert refresh(1, customers(200), audit=lenient)["verdict"]["outcome"] == "refused"
    assert refresh(2, audit=lenient)["why"] == "no earlier model could be reused"


def test_a_changed_schema_does_not_publish_itself(refresh, synthouse, shop, root):
    first, wider = refresh(1), customers().append_column("religion", pa.array(["a", "b"] * 2000))
    for command in "validate", "run":
        assert "'religion' is new (string)" in synthouse(command, shop(wider), code=2).stderr
    assert refresh(2, on_schema_change="ignore_new")["model"] == first["model"]
    assert published(root).schema == customers().schema
    assert "the schema has changed" in refresh(2, on_schema_change="evolve")["why"]
    assert published(root).schema == wider.schema


def test_a_damaged_or_newer_model_is_named_and_replaced(refresh, synthouse, shop, root, monkeypatch):
    card = Path(refresh(1)["model"]) / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 99}))
    assert "has format 99" in synthouse("run", shop(retrain="never"), code=2).stderr
    before = contents(root)

    def flip_a_bit(attempt):
        weights = bytearray((attempt.run.model.path / "weights.safetensors").read_bytes())
        weights[-9] ^= 1
        (attempt.run.model.path / "weights.safetensors").write_bytes(weights)

    with monkeypatch.context() as patch:
        with_stage(patch, "generate", flip_a_bit)
        error = synthouse("run", shop(), "--date", "2026-03-02", code=2).stderr
    assert "weights.safetensors is missing, is damaged" in error
    assert contents(root) == before
    assert "has format 99" in str(report_of(refresh(2))["facts"])
    assert len(published(root)) == 4000


def test_a_source_that_changes_mid_run_is_named_and_the_next_run_reads_it_afresh(refresh, synthouse, shop, monkeypatch):
    with monkeypatch.context() as patch:
        with_stage(patch, "sample", lambda _: shop(customers(3000)))
        assert "customers.parquet changed while the run was reading it" in synthouse("run", shop(), code=2).stderr
    assert refresh(1)["rows"] == 3000


def test_generate_needs_the_model_alone(refresh, synthouse, tmp_path):
    first = refresh(1, partition_by=["region"])
    membership = checks(first)["membership"]
    shutil.copytree(first["model"], tmp_path / "copy")
    shutil.rmtree(tmp_path / "work")
    (tmp_path / "customers.parquet").unlink()
    synthouse("generate", "copy", "--target", "far", "--rows", 9000)
    assert (len(published(tmp_path / "far")), len(list(tmp_path.glob("far/region=*")))) == (9000, 3)
    assert checks(manifest(tmp_path / "far"))["membership"] == membership

    Synthesizer.fit(customers(), model=QUICK).save(tmp_path / "notebook")
    assert (
        "no audit is stored with the model"
        in synthouse("generate", "--verbose", "notebook", "--target", "other").stdout
    )


def age(folder, hours):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 3600 * hours,) * 2)


def test_real_rows_and_old_runs_expire_but_no_model_that_a_kept_version_needs(
    refresh, synthouse, shop, tmp_path, monkeypatch
):
    runs = [refresh(day, customers(200))["run"] for day in (1, 2, 3)]
    with monkeypatch.context() as patch:
        with_stage(patch, "publish", lambda _: (tmp_path / "nowhere").read_text())
        synthouse("run", shop(), "--date", "2026-03-04", code=1)

    def left():
        return len(list(tmp_path.glob("work/*/*/private"))), len(list(tmp_path.glob("out/.*/staging/*")))

    age(tmp_path / "work", hours=47)
    synthouse("clean", shop())
    assert left() == (1, 1)
    age(tmp_path / "work", hours=49)
    synthouse("run", shop(source="nowhere"), code=2)
    assert left() == (0, 0)

    age(tmp_path / "work", hours=31 * 24)
    assert "2 expired runs deleted" in synthouse("clean", shop()).stdout
    assert sorted(path.name for path in tmp_path.glob("work/customers/2*")) == [runs[0], runs[2]]
