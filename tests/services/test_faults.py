"""Real kills, real rivals and a real full disk: the last good version stays, and the next run gives the exact rows."""

import datetime
import multiprocessing
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.jobs.published import begin_run, contents, manifest, published, with_stage
from tests.services.killing import die_at
from tests.services.processes import alive, family, wait_for
from tests.tables import ON_SPARK, customers, days, write_orders

pytestmark = pytest.mark.usefixtures("spark")
DATE = datetime.date(2026, 3, 3)
CHECKOUT = Path(__file__).parents[2]


def rows_in(root):
    return pq.read_table(root) if root.exists() else None


def after_each_kill(tmp_path, action, run, atomic):
    """Yields after a kill at each step in turn, each time from the files as they are now."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([die_at.__module__])
    folders = tmp_path / "out", tmp_path / "work"
    for folder in folders:
        shutil.rmtree(folder.with_suffix(".saved"), ignore_errors=True)
        shutil.copytree(folder, folder.with_suffix(".saved"))
    for step in count():
        child = context.Process(target=die_at, args=(step, action, run.folder.path, atomic))
        child.start()
        child.join()
        if child.exitcode == 0:
            assert step > 4
            return
        assert child.exitcode == -signal.SIGKILL
        yield
        for folder in folders:
            shutil.rmtree(folder)
            shutil.copytree(folder.with_suffix(".saved"), folder)


@pytest.mark.parametrize(("atomic", "window"), [(True, None), (False, {"column": "ds"})], ids=["table", "date on NFS"])
def test_the_publisher_is_killed_after_each_of_its_steps(synthouse, shop, tmp_path, monkeypatch, atomic, window):
    write_orders(tmp_path / "lake", days("2026-03-01", 3))
    for rows in 100, 200:
        synthouse("run", shop(source="lake", window=window, rows=rows), "--date", DATE)
    config = shop(source="lake", window=window, rows=300, rows_per_file=100)
    with monkeypatch.context() as patch:
        with_stage(patch, "publish", lambda _: sys.exit(9))
        synthouse("run", config, "--date", DATE, code=9)
    run = begin_run(config, "customers", DATE)
    root, old, new = run.target.root, rows_in(run.target.root), rows_in(run.stages.staged_batch())
    assert (len(old), len(new)) == (200, 300)

    for _ in after_each_kill(tmp_path, "publish", run, atomic):
        assert rows_in(root) in ((old, new) if atomic else (old, new, None))
        assert "generate: started" not in synthouse("run", config, "--date", DATE).stderr
        assert (rows_in(root), rows_in(run.target.previous)) == (new, old)
        assert not (run.folder.private.exists() or any(run.target.staging.iterdir()))

    for _ in after_each_kill(tmp_path, "rollback", run, atomic):
        run.target.recover()
        kept = run.target.previous if rows_in(root) == new else run.target.withdrawn
        assert (rows_in(root), rows_in(kept)) in ((new, old), (old, new))


def test_a_run_is_killed_in_each_stage_in_turn(synthouse, synthouse_process, shop, tmp_path):
    keys = {"rows": 200_000, "rows_per_file": 10_000, "model": {"epochs": 8}, "retrain": "always"}
    synthouse("run", shop(target="undisturbed", **keys), "--date", DATE)
    synthouse("run", shop(rows=100), "--date", "2026-03-01")
    config = shop(top={"spark": ON_SPARK}, **keys)
    root, known = tmp_path / "out/customers", set(tmp_path.glob("work/customers/*"))
    before, [folder] = contents(root), {begin_run(config, "customers", DATE).folder.path} - known
    at_work = {
        "profile": lambda: folder.glob("profile/*"),
        "sample": lambda: folder.glob("private/sample/*"),
        "train": lambda: folder.glob("train/*"),
        "generate": lambda: tmp_path.glob("out/.*/staging/*/part-00003-*"),
        "audit": lambda: folder.glob("audit/*"),
    }
    for stage, signs in at_work.items():
        process = synthouse_process("run", config, "--date", DATE)
        wait_for(lambda: any(signs()), every=0.01)  # noqa: B023
        started = family(process)
        process.kill()
        process.wait()
        assert not (folder / f"{stage}.done").exists()
        wait_for(lambda: not alive(started))  # noqa: B023
        assert contents(root) == before
    assert "unfinished, generate done" in synthouse("status", config).stdout
    synthouse("run", config, "--date", DATE)
    assert published(root) == published(tmp_path / "undisturbed")
    assert not list(tmp_path.glob("out/.*/staging/*"))


def test_runs_at_once_share_a_date_and_leave_other_dates_alone(synthouse_process, shop, tmp_path):
    write_orders(tmp_path / "lake", days("2026-03-01", 3))
    config = shop(source="lake", window={"column": "ds"}, top={"spark": {"master": "local[1]"}})
    processes = [synthouse_process("run", config, "--date", f"2026-03-0{day}") for day in (3, 3, 2)]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0], outputs
    assert "waiting for another process" in "".join(outputs[:2])
    assert "".join(outputs[:2]).count("generate: started") == 1
    rows = pq.read_table(tmp_path / "out/customers").to_pandas()
    assert rows["ds"].value_counts().to_dict() == {"2026-03-02": 300, "2026-03-03": 300}
    assert rows["order_id"].is_unique


def test_of_two_runs_for_one_target_the_later_to_publish_gives_way(synthouse, shop, tmp_path, monkeypatch):
    config, root = shop(rows=100), tmp_path / "out/customers"

    def overtake(attempt):
        if attempt.run.spec.date == DATE:
            synthouse("run", config, "--date", "2026-03-04")

    with_stage(monkeypatch, "publish", overtake)
    assert "Another run published" in synthouse("run", config, "--date", DATE, code=1).stderr
    assert (manifest(root)["date"], len(published(root))) == ("2026-03-04", 100)


def test_a_full_disk_is_named(shop):
    if not shutil.which("unshare") or subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("this system lets no user mount a disk of their own")
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-m", "tests.services.full_disk"]
    config = shop(customers().append_column("id", [range(4000)]), rows=40_000)
    result = subprocess.run([*command, config], cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-5000:]
