"""Goes on from what the release of format 3 stored. Its models may hold real people."""

import datetime
import shutil
from pathlib import Path

import pytest

from synthouse.jobs.display import Display
from synthouse.jobs.publish_stage import publish
from synthouse.jobs.stage import run_stage
from synthouse.pipeline.runs import starting
from synthouse.pipeline.runs.run import Run
from synthouse.synth.errors import SynthouseError
from synthouse.synth.storage.migrations import FORMAT
from tests.jobs.published import begin_run, contents, manifest, published
from tests.tables import QUICK, customers
from tests.warehouse import people, write_payments, write_warehouse

pytestmark = pytest.mark.usefixtures("spark")

STORED = Path(__file__).parents[1] / "formats/3"
RUN, DATE = "2026-01-01-c4da3e9a2b219b4e", "2026-01-01"
AS_TRAINED = {"label": "churned", "partition_by": ["region"], "model": {"engine": "ctabgan", "epochs": 400}}
WARNING = "may hold real people"


def replace_in(folder, old, new):
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def root(tmp_path):
    """The stored target, with its run in the workdir."""
    shutil.copytree(STORED / "run", tmp_path / "work/customers" / RUN)
    shutil.copytree(STORED / "target", tmp_path / "out/customers")
    replace_in(tmp_path, '"/data/customers"', f'"{tmp_path}/out/customers"')
    replace_in(tmp_path, '"/data/', f'"{tmp_path}/')
    return tmp_path / "out/customers"


def as_if_unchanged(config, tmp_path, monkeypatch):
    """Gives the stored run the id that its release would have given it for this config, which has other paths."""
    with monkeypatch.context() as patch:
        patch.setattr(starting, "salted", lambda workdir, table, plain: plain)
        folder = begin_run(config, "customers", datetime.date.fromisoformat(DATE)).folder.path
    shutil.rmtree(folder)
    (tmp_path / "work/customers" / RUN).rename(folder)
    replace_in(tmp_path, RUN, folder.name)
    return folder


def test_an_older_batch_is_outdated_and_status_and_rollback_warn_of_it(synthouse, shop, root, tmp_path, monkeypatch):
    config = shop(customers(400), **AS_TRAINED | {"model": QUICK})
    as_if_unchanged(config, tmp_path, monkeypatch)
    before = contents(root)
    assert WARNING in synthouse("status", config).stdout

    assert "warning" not in synthouse("run", config, "--date", DATE).stderr
    assert (manifest(root)["trained"], "older release" in manifest(root)["why"]) == (True, True)
    assert WARNING not in synthouse("status", config).stdout
    assert "is up to date" in synthouse("run", config, "--date", DATE).stdout

    assert WARNING in synthouse("rollback", config, "--table", "customers").stdout
    assert contents(root) == before
    assert "is up to date" not in synthouse("run", config, "--date", DATE).stdout
    assert manifest(root)["model_format"] == FORMAT


def test_never_and_generate_go_on_with_an_older_model_and_warn(synthouse, shop, root, tmp_path, monkeypatch):
    config = shop(customers(400), retrain="never", **AS_TRAINED)
    as_if_unchanged(config, tmp_path, monkeypatch)
    model, unchanged = manifest(root)["model"], synthouse("run", config, "--date", DATE)
    assert ("is up to date" in unchanged.stdout, WARNING in unchanged.stderr) == (True, True)

    assert WARNING in synthouse("run", "--verbose", config, "--date", "2026-01-02").stdout
    assert (manifest(root)["model"], manifest(root)["format"]) == (model, FORMAT)
    assert WARNING in synthouse("status", config).stdout
    assert WARNING in synthouse("generate", "--verbose", model, "--target", "far").stdout
    assert len(published(tmp_path / "far")) == 400


def test_a_half_finished_run_starts_again_from_the_profile(synthouse, shop, root, tmp_path, monkeypatch):
    config = shop(customers(400), **AS_TRAINED | {"model": QUICK})
    folder = as_if_unchanged(config, tmp_path, monkeypatch)
    shutil.rmtree(root)
    (folder / "publish.done").unlink()
    with pytest.raises(SynthouseError, match="An older release began"):  # as a scheduler's next task would
        run_stage(publish, Run(folder), None, Display())
    assert "already done" not in synthouse("run", config, "--date", DATE).stderr
    assert folder not in Path(manifest(root)["model"]).parents


def test_tables_that_keep_older_rows_warn_as_long_as_they_do(synthouse, tmp_path):
    shutil.copytree(STORED / "family", tmp_path, dirs_exist_ok=True)
    replace_in(tmp_path, "/data/family", str(tmp_path))
    parents, older = people(330), set(published(tmp_path / "out/customers")["id"].to_pylist())
    keys = {
        "customers": {"columns": {"id": {"kind": "key"}}},
        "payments": {
            "window": {"column": "ds"},
            "columns": {"customer_id": {"references": "customers.id", "main": True}},
        },
    }
    config = write_warehouse(tmp_path, {"customers": parents}, keys)
    write_payments(tmp_path / "lake", datetime.date(2026, 3, 2), parents)
    warnings = [
        line for line in synthouse("run", config, "--date", "2026-03-02").stderr.splitlines() if WARNING in line
    ]
    assert ["customers" in warnings[0], "1 of its dates" in warnings[1]] == [True, True]

    grown, made = manifest(tmp_path / "out/customers"), published(tmp_path / "out/customers")["id"].to_pylist()
    assert (grown["trained"], grown["model_format"], grown["kept_format"]) == (True, FORMAT, 3)
    assert older < set(made)
    assert len(set(made)) == 330
    assert manifest(tmp_path / "out/payments/ds=2026-03-02")["trained"]
    assert synthouse("status", config).stdout.count(WARNING) == 2
